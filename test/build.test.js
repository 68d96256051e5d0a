// Runs the real build script on a project of a few lines.
import { execFile } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeEach, expect, test } from "vitest";
import { repoFile, scratch } from "./support/files.js";

let project;
const at = (path) => join(project, path);
const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: project });
const build = () => node("scripts/build.js");
const output = async () => (await node("dist/cli/main.js")).stdout.trim();
const setWord = (word) => writeFileSync(at("src/word.ts"), `export const word: string = ${word};`);

const describeFiles = (folder, describe) =>
  Object.fromEntries(
    readdirSync(at(folder), { recursive: true })
      .filter((path) => statSync(at(`${folder}/${path}`)).isFile())
      .map((path) => [path, describe(at(`${folder}/${path}`))]),
  );
const contents = () => describeFiles("dist", (file) => [readFileSync(file, "utf8"), statSync(file).mode]);
/** A file's identity changes when the file is written or replaced. */
const identities = (folder) => describeFiles(folder, (file) => [statSync(file).ino, statSync(file).ctimeMs]);

beforeEach(async () => {
  project = scratch({
    "package.json": '{"type": "module"}',
    "package-lock.json": '{"packages": {}}',
    "src/cli/main.ts": 'console.log((await import("../word.js")).word);',
    "src/spare/unused.ts": "export const unused = 1;",
    "src/review/page/review/main.tsx": "alert(1);",
    "src/review/page/report/main.tsx": "alert(2);",
  });
  setWord('"old"');
  for (const path of ["scripts", "tsconfig.json"]) cpSync(repoFile(path), at(path), { recursive: true });
  // The packages are linked one by one, so that nothing that the script does can reach the real node_modules.
  mkdirSync(at("node_modules"));
  writeFileSync(at("node_modules/.package-lock.json"), '{"packages": {}}');
  for (const name of ["typescript", "esbuild", "@types"]) {
    symlinkSync(repoFile(`node_modules/${name}`), at(`node_modules/${name}`));
  }
  await build();
});

test("with nothing changed but times, nothing is installed, compiled or written", async () => {
  const before = [identities("dist"), identities(".build")];
  const later = new Date(Date.now() + 60_000);
  for (const path of ["src/word.ts", "package-lock.json"]) utimesSync(at(path), later, later);
  rmSync(at("node_modules/typescript"));
  expect(await build()).toEqual({ stdout: "", stderr: "" });
  expect([identities("dist"), identities(".build")]).toEqual(before);
});

test("an edit that keeps the size and the time replaces its own output, and no other", async () => {
  const { "word.js": before, ...others } = identities("dist");
  const { atime, mtime } = statSync(at("src/word.ts"));
  setWord('"new"');
  utimesSync(at("src/word.ts"), atime, mtime);
  await build();
  expect(await output()).toBe("new");
  expect(identities("dist")).toMatchObject(others);
  expect(statSync(at("dist/word.js")).ino).not.toBe(before[0]);
});

test("the outputs of a deleted source are removed", async () => {
  rmSync(at("src/spare"), { recursive: true });
  await build();
  expect(existsSync(at("dist/spare"))).toBe(false);
});

test.each([
  ["a truncated file", () => writeFileSync(at("dist/word.js"), "")],
  ["a missing folder", () => rmSync(at("dist/review"), { recursive: true })],
  ["a stray file", () => writeFileSync(at("dist/stray.js"), "")],
  ["a command that cannot be run", () => chmodSync(at("dist/cli/main.js"), 0o644)],
  [
    "a file in place of a folder",
    () => {
      rmSync(at("dist/cli"), { recursive: true });
      writeFileSync(at("dist/cli"), "");
    },
  ],
])("a dist with %s is repaired", async (_, damage) => {
  const whole = contents();
  damage();
  await build();
  expect(contents()).toEqual(whole);
});

test.each([
  ["a module", () => setWord("1"), /word\.ts/],
  ["a page", () => writeFileSync(at("src/review/page/report/main.tsx"), "alert("), /main\.tsx/],
])("a fault in %s fails every build, and leaves dist as it was", async (_, breakIt, place) => {
  const before = identities("dist");
  setWord('"new"');
  breakIt();
  await expect(build()).rejects.toThrow(place);
  await expect(build()).rejects.toThrow(place);
  expect(identities("dist")).toEqual(before);
  expect(readdirSync(at(".build"))).toEqual(["last-build.json"]);
});

test("during three builds at once, a reader finds every module whole", async () => {
  const read = () =>
    ["cli/main.js", "word.js"].map((path) => readFileSync(at(`dist/${path}`), "utf8")).join();
  const before = read();
  setWord('"new"');
  const seen = new Set([before]);
  let building = true;
  const builds = Promise.all([build(), build(), build()]).finally(() => {
    building = false;
  });
  while (building) {
    seen.add(read());
    await new Promise((resolve) => setTimeout(resolve, 1));
  }
  await builds;
  expect([...seen.add(read())]).toEqual([before, before.replace("old", "new")]);
  expect(await output()).toBe("new");
});
