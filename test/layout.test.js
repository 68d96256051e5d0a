import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, normalize, sep } from "node:path";
import { expect, test } from "vitest";
import { repoFile } from "./support/files.js";

/** A module imports only from rows above its own. */
const ROWS = [
  ["base"],
  ["math"],
  ["transcripts", "onnx", "safetensors", "gguf"],
  ["endpoint"],
  ["study"],
  ["store", "checkpoint"],
  ["extract", "probe"],
  ["eval"],
  ["review"],
  ["cluster"],
  ["index"],
  ["cli"],
];

const moduleOf = (path) => path.split(sep)[0].replace(/\.[jt]s$/, "");
const rowOf = (path) => ROWS.findIndex((row) => row.includes(moduleOf(path)));
const sources = readdirSync(repoFile("src"), { recursive: true })
  .filter((path) => /\.tsx?$/.test(path))
  .map((path) => ({ path, text: readFileSync(repoFile(`src/${path}`), "utf8") }));

test("every module has a row", () => {
  expect(sources.filter(({ path }) => rowOf(path) < 0).map(({ path }) => path)).toEqual([]);
});

test("modules import only from rows above them", () => {
  const imports = sources.flatMap(({ path, text }) =>
    [...text.matchAll(/(?:from |import\(?\s*)"(\.[^"]+)"/g)].map(([, target]) => ({
      from: path,
      to: normalize(join(dirname(path), target)),
    })),
  );
  expect(imports.length).toBeGreaterThan(0);
  const crossing = imports.filter(({ from, to }) => moduleOf(from) !== moduleOf(to));
  expect(crossing.filter(({ from, to }) => rowOf(to) >= rowOf(from))).toEqual([]);
});

test("only the command line prints, reads argv or exits", () => {
  const library = sources.filter(({ path }) => moduleOf(path) !== "cli");
  const offenders = library.filter(({ text }) => /process\.(stdout|stderr|argv|exit)/.test(text));
  expect(offenders.map(({ path }) => path)).toEqual([]);
});

/** The files that write Slurm's options and the commands in its scripts, or CSS variables. */
const OTHER_DASHES = /^cluster\/slurm\/(client|jobs|slurm-schema)\.ts$|\/token-colours\.ts$/;

test("only the command line spells a flag, except in a quoted command", () => {
  const flags = sources
    .filter(({ path }) => moduleOf(path) !== "cli" && !OTHER_DASHES.test(path.replaceAll(sep, "/")))
    .flatMap(({ path, text }) => {
      const code = text.replace(/^\s*(\/\/|\/?\*).*|"(probe|npm) [^"\n]*"/gm, "");
      return [...code.matchAll(/(?<![\w-])--[a-z][\w-]*/g)].map(([flag]) => `${path}: ${flag}`);
    });
  expect(flags).toEqual([]);
});
