import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { repoFile, scratch } from "../support/files.js";

const built = (path) => JSON.stringify(pathToFileURL(repoFile(`dist/${path}`)));

const run = (script, cwd) =>
  new Promise((resolve) => {
    execFile(process.execPath, ["--input-type=module", "-e", script], { cwd }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

test("neither importing the library nor a finished write leaves a handler on the process", async () => {
  const script = `
    const listeners = () => process.eventNames().map((name) => [String(name), process.listenerCount(name)]);
    const before = listeners();
    const { writeTranscripts } = await import(${built("index.js")});
    const imported = listeners();
    await Promise.all(Array.from({ length: 20 }, (_, index) => writeTranscripts(index + ".jsonl", [])));
    console.log(JSON.stringify({ before, imported, written: listeners() }));`;
  const { stdout, stderr } = await run(script, scratch());
  expect(stderr).toBe("");
  const { before, imported, written } = JSON.parse(stdout);
  expect(imported).toEqual(before);
  expect(written).toEqual(before);
});

test.each([
  ["exit", "process.exit(130)"],
  // Loading the command line installs its handler of Ctrl-C.
  [
    "Ctrl-C",
    `process.argv = ["node", "--version"]; await import(${built("cli/main.js")}); process.kill(process.pid, "SIGINT")`,
  ],
])("a half-written file is removed on %s, also after another write has finished", async (_, stop) => {
  const folder = scratch();
  const script = `
    import { readdirSync } from "node:fs";
    import { setTimeout } from "node:timers/promises";
    const { writeWhole } = await import(${built("base/files.js")});
    await writeWhole("half", (async function* () {
      yield "start";
      await writeWhole("whole", "text");
      while (!readdirSync(".").some((name) => name.endsWith(".partial"))) await setTimeout(10);
      ${stop};
      await setTimeout(60_000);
    })());`;
  expect((await run(script, folder)).code).toBe(130);
  expect(readdirSync(folder)).toEqual(["whole"]);
});
