// Brings dist up to date with the sources, and does nothing when it already is.
//
// A running job imports modules lazily and forks workers from dist, so dist is never emptied. The build compiles into a
// folder of its own, and then renames into dist each file whose content differs. There is no lock: builds of the same
// sources publish the same bytes, and a build whose sources changed while it compiled starts again.
import { execSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";

const SOURCES = ["src", "scripts", "tsconfig.json", "package.json", "package-lock.json"];
/** Holds the builds in progress and the record of the last one. It lies beside dist, so that a rename is atomic. */
const WORKSPACE = ".build";
const RECORD = join(WORKSPACE, "last-build.json");
const FOLDER = "folder";
const DAY_MS = 86_400_000;

// Output goes to stderr, so that stdout belongs to the command that follows the build.
const run = (command) => execSync(command, { stdio: ["ignore", 2, 2] });

function readJson(file) {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
}

/** Whether node_modules holds every package of the lock file, apart from those for other platforms. */
function isInstalled() {
  const installed = readJson("node_modules/.package-lock.json")?.packages;
  const locked = Object.entries(readJson("package-lock.json")?.packages ?? {}).filter(
    ([path]) => path !== "",
  );
  return (
    installed !== undefined &&
    locked.every(([path, { version, optional }]) =>
      installed[path] ? installed[path].version === version : optional,
    )
  );
}

/** `[path, digest]` for everything at or under `path`, with each folder before its content. */
function digests(root, path = "") {
  const file = join(root, path);
  try {
    const stats = statSync(file);
    if (stats.isDirectory()) {
      return [[path, FOLDER], ...readdirSync(file).flatMap((name) => digests(root, join(path, name)))];
    }
    const hash = createHash("sha256").update(readFileSync(file)).digest("hex");
    return [[path, stats.mode & 0o100 ? `${hash} executable` : hash]];
  } catch (error) {
    // Another build, or an editor, may remove a file after it was listed.
    if (error.code === "ENOENT") return [];
    throw error;
  }
}

const sourceDigests = () => Object.fromEntries(SOURCES.flatMap((path) => digests(".", path)));
const outputDigests = (folder) => Object.fromEntries(digests(folder));

async function compile(out) {
  run(`"${process.execPath}" node_modules/typescript/bin/tsc --outDir ${out}`);
  const { bundlePages } = await import("./bundle-pages.js");
  await bundlePages(join(out, "review/assets"));
  chmodSync(join(out, "cli/main.js"), 0o755);
}

/** Makes dist equal to `staged`. Files are added, replaced and removed in that order, so no import ever dangles. */
function publish(staged, wanted) {
  const present = outputDigests("dist");
  const remove = (path) => rmSync(join("dist", path), { recursive: true, force: true });
  const differing = Object.keys(wanted).filter((path) => wanted[path] !== present[path]);
  const isReplaced = (path) => path in present && present[path] !== FOLDER && wanted[path] !== FOLDER;
  for (const path of [...differing.filter((path) => !isReplaced(path)), ...differing.filter(isReplaced)]) {
    if (path in present && !isReplaced(path)) remove(path);
    if (wanted[path] === FOLDER) mkdirSync(join("dist", path), { recursive: true });
    else renameSync(join(staged, path), join("dist", path));
  }
  // The outputs of deleted sources would otherwise be packed.
  for (const path of Object.keys(outputDigests("dist"))) if (!(path in wanted)) remove(path);
}

/** Removes what killed builds have left. */
function sweep() {
  for (const name of readdirSync(WORKSPACE).filter((name) => name.startsWith("staged-"))) {
    const folder = join(WORKSPACE, name);
    const age = Date.now() - statSync(folder, { throwIfNoEntry: false })?.mtimeMs;
    if (age > DAY_MS) rmSync(folder, { recursive: true, force: true });
  }
}

async function build() {
  const sources = sourceDigests();
  if (isDeepStrictEqual(readJson(RECORD), { sources, outputs: outputDigests("dist") })) return;
  mkdirSync(WORKSPACE, { recursive: true });
  sweep();
  const staged = mkdtempSync(join(WORKSPACE, "staged-"));
  try {
    await compile(staged);
    if (!isDeepStrictEqual(sources, sourceDigests())) return await build();
    const outputs = outputDigests(staged);
    publish(staged, outputs);
    writeFileSync(join(staged, "record"), JSON.stringify({ sources, outputs }));
    renameSync(join(staged, "record"), RECORD);
  } finally {
    rmSync(staged, { recursive: true, force: true });
  }
}

if (!isInstalled()) {
  console.error("Installing dependencies…");
  // An `npm pack` or `npm install --global` that runs this script hands its own settings down.
  run("npm ci --include=dev --ignore-scripts --global=false");
}
try {
  await build();
} catch (error) {
  // tsc and esbuild have already printed their diagnostics.
  if (!error.status && !error.errors) throw error;
  console.error("The build failed, and dist is as it was.");
  process.exitCode = 1;
}
