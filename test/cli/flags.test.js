import { join } from "node:path";
import { expect, test } from "vitest";
import { probe, probeJson } from "../support/cli.js";
import { fixture, scratch } from "../support/files.js";

const store = fixture("format-1/store");

test("a list flag that is given again replaces the earlier one, so that a script's default can be overridden", async () => {
  const out = join(scratch(), "probe.json");
  const { layers } = await probeJson(["train", store, "--out", out, "--layers", "1", "--layers", "2"]);
  expect(layers.map(({ layer }) => layer)).toEqual([2]);
});

test.each([
  [["generate", store, "--samples", "0"], "--samples: Give a whole number from 1 up."],
  [["generate", store, "--top-p", "many"], "--top-p: Give a number above 0 and at most 1."],
  [["generate", store, "--seed", ""], "--seed: Give a whole number from 0 up."],
  [["gap", store, "--tiers", "XX,xx"], "--tiers: Give two different words."],
])("the library's limits refuse a flag's value, and name the flag: %#", async (words, message) => {
  expect(await probe(words)).toMatchObject({ code: 2, stderr: `error: ${message}\n` });
});
