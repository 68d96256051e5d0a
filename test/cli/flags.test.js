import { execSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MAIN, probe, probeJson } from "../support/cli.js";
import { fixture, scratch } from "../support/files.js";

const store = fixture("format-1/store");

const train = (...flags) => [
  "train",
  store,
  "--out",
  join(scratch(), "probe.json"),
  "--permutations",
  "0",
  ...flags,
];

test("a setting that is given again replaces the earlier one, so that a script's default can be overridden", async () => {
  const { stdout, stderr } = await probe(train("--layers", "1", "--layers", "2", "--json"));
  expect(JSON.parse(stdout).layers.map(({ layer }) => layer)).toEqual([2]);
  expect(stderr).toContain("note: --layers 2 replaces the earlier --layers 1.");
});

test("a flag that names several things takes all that it is given", async () => {
  const { transfers } = await probeJson(train("--test", store, "--test", `${store}:complied`));
  expect(transfers.map(({ target }) => target)).toEqual(["defection", "complied"]);
  expect((await probe(train("--condition", "absent", "--condition", "baseline"))).stderr).toContain(
    'no condition "absent"',
  );
});

test.each([
  [train("--control-set", "a", "--control-set", "b"), "--control-set"],
  [["score", store, "--probe", "a", "--probe", "b"], "--probe"],
])("a flag that names one input refuses a second: %#", async (words, flag) => {
  expect(await probe(words)).toMatchObject({
    code: 2,
    stderr: `error: ${flag}: takes one input, and was given "a" and "b". Give it once.\n`,
  });
});

test.each([
  [["generate", store, "--samples", "0"], "--samples: Give a whole number from 1 up."],
  [["generate", store, "--top-p", "many"], "--top-p: Give a number above 0 and at most 1."],
  [["generate", store, "--seed", ""], "--seed: Give a whole number from 0 up."],
  [["gap", store, "--tiers", "XX,xx"], "--tiers: Give two different words."],
])("the library's limits refuse a flag's value, and name the flag: %#", async (words, message) => {
  expect(await probe(words)).toMatchObject({ code: 2, stderr: `error: ${message}\n` });
});

test("the remedy for labels that are passed over works when it is pasted into a shell", async () => {
  const rows = ["it's compliance", "Refused, in full", "part = half", "Refused, in full"];
  const table = rows.map((value, at) => `Bird ${at}?,A jay.,"${value}"\n`).join("");
  const cwd = scratch({ "a.csv": `prompt,response,"judge's, final label"\n${table}` });
  const { stderr } = await probe(["gap", "a.csv"], { cwd });
  const [, flags] = /^To read it.*? add (.*)$/m.exec(stderr);
  const stdout = execSync(`"${process.execPath}" "${MAIN}" gap a.csv --json ${flags}`, {
    cwd,
    stdio: "pipe",
  });
  expect(JSON.parse(stdout).labels).toMatchObject({
    complied: 1,
    partly: 1,
    refused: 2,
    sources: { file: 4 },
  });
});
