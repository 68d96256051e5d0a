import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { shippedFile } from "../../dist/base/files.js";

export const REPORT_USAGE = new URL("report-usage.js", import.meta.url).href;

/** Runs a program to its end, and throws with its own words if it fails. */
export function run(program, args, options) {
  const started = performance.now();
  const result = spawnSync(program, args, { encoding: "utf8", maxBuffer: 2 ** 30, ...options });
  if (result.status !== 0)
    throw new Error(`${program} ${args.join(" ")} failed: ${result.error ?? result.stderr}`);
  return { ...result, seconds: (performance.now() - started) / 1000 };
}

/** What a process that imported REPORT_USAGE printed as it ended. */
export function usageIn(stderr) {
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(stderr.trim().split("\n").at(-1));
  return { peak: 1024 * maxRSS, cpu: (userCPUTime + systemCPUTime) / 1e6 };
}

/** Times one `probe` command as a whole process, start-up included. `peak` is its resident memory in bytes, and `cpu` is in seconds. */
export function timeProbe(args, options) {
  const { stdout, stderr, seconds } = run(
    process.execPath,
    ["--import", REPORT_USAGE, shippedFile("dist/cli/main.js"), ...args, "--json"],
    options,
  );
  return { result: JSON.parse(stdout), seconds, ...usageIn(stderr) };
}

/** A new folder that is removed when the benchmark ends. */
export function workFolder() {
  const folder = mkdtempSync(join(tmpdir(), "probe-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const markdown = (header, rows) =>
  [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

export const figure = (value) =>
  value >= 100 ? Math.round(value).toLocaleString("en-US") : value.toPrecision(value >= 10 ? 3 : 2);
