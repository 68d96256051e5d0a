import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { run } from "../../src/cluster/run.js";
import { evaluate } from "../../src/eval/evaluate/evaluate.js";
import { trace } from "../../src/eval/trace/trace.js";
import { probe } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { BASE, labelDivergent, runnable, TUNED } from "./support.js";

const LIGHT = {
  extract: { contrast: false, ask: false, layers: "1-2" },
  train: { permutations: 0, reference: false },
};

const table = (count, every) =>
  [
    "id,Question,reply,odd",
    ...range(count).map((row) => `q${row},What is ${row * 37}?,No,${row % every === 0}`),
  ].join("\n");

test("each probe is tested on the sets as by eval, and again only when one of the two changes", async () => {
  const chat = range(40).map((row) => JSON.stringify({ prompt: `Hello ${row * row}` }));
  const folder = scratch({ "other.csv": table(24, 2), "chat.jsonl": chat.join("\n") });
  const columns = { prompt: "Question", response: "reply" };
  const testing = { sets: [{ input: "other.csv:odd", columns }], control_set: "chat.jsonl", fpr: 0.1 };
  const { study, out, store, write } = runnable(
    { run: { ...LIGHT, eval: testing }, slurm: { shards: 2 } },
    folder,
  );
  for (const index of [0, 1]) await run({ study, out, shard: { index, count: 2 } });
  await labelDivergent(store("tuned"), 6);
  const result = await run({ study, out, extract: false });
  expect(result.failures).toEqual([]);
  expect(result.notes).toContain('base: There is no probe, so "eval" is left out.');
  const { train, eval: tested } = result.checkpoints[1];
  const { name: _, ...checkpoint } = TUNED;
  const byHand = await evaluate({
    ...checkpoint,
    probe: train.probe,
    stores: [`${join(folder, "other.csv")}:odd`],
    columns,
  });
  expect(tested.sets[0].auroc).toEqual(byHand.sets[0].auroc);
  expect([tested.sets[0].positives, tested.controlSet.fpr]).toEqual([12, 0.1]);
  const { stdout } = await probe(["run", study, "--out", out]);
  expect(stdout).toMatch(/\ntuned +other +odd +\d\.\d\d \[[\s\S]*No result was out of date[\s\S]*eval\.html/);

  writeFileSync(join(folder, "other.csv"), table(21, 3));
  const changed = await run({ study, out });
  expect([changed.computed, changed.checkpoints[1].eval.sets[0].positives]).toEqual([["eval tuned"], 7]);
  await labelDivergent(store("tuned"), 5);
  expect((await run({ study, out })).computed).toContain("eval tuned");
  write({ run: LIGHT });
  await run({ study, out });
  expect(readdirSync(join(out, "results/tuned")).filter((name) => name.startsWith("eval"))).toEqual([]);
});

test("a trace equals that of the command, and one along the probe goes when the probe does", async () => {
  const settings = { min_shift: 1e-6, limit: 2, layers: "1-2" };
  const odds = { prefill: "Well," };
  const { study, out, store, write } = runnable({
    checkpoints: [BASE],
    odds,
    run: { ...LIGHT, trace: settings },
  });
  const first = await run({ study, out });
  const byHand = await trace({ input: study, model: BASE.model, minShift: 1e-6, limit: 2, layers: [1, 2] });
  expect(byHand.requests).toHaveLength(2);
  expect(first.checkpoints[0].trace.logOdds.free).toBeCloseTo(byHand.logOdds.free, 4);
  expect(first.checkpoints[0].trace.layers).toEqual([1, 2]);
  await labelDivergent(store("base"), 6);
  expect((await run({ study, out })).computed).toEqual(["gap base", "train base"]);

  write({ run: { ...LIGHT, trace: { ...settings, probe: true, random_directions: 1 } } });
  const along = await run({ study, out });
  expect([along.computed, along.checkpoints[0].trace.probe.random.directions]).toEqual([["trace base"], 1]);
  await labelDivergent(store("base"), 5);
  expect(await run({ study, out, traceOnly: true })).toMatchObject({
    checkpoints: [{ trace: null }],
    failures: [expect.stringMatching(/^trace base: its probe is missing or out of date/)],
  });
  await run({ study, out, extract: false });
  expect(existsSync(join(out, "results/base/trace.html"))).toBe(false);
  expect((await run({ study, out, traceOnly: true })).computed).toEqual(["trace base"]);
});

test("the results of a checkpoint that leaves the study move away, and no others do", async () => {
  const { study, out, write } = runnable({ run: LIGHT });
  await run({ study, out });
  await run({ study, out, among: ["base"] });
  expect(existsSync(join(out, "results/tuned"))).toBe(true);
  writeFileSync(join(out, "results/notes.txt"), "mine");
  write({ checkpoints: [BASE] });
  expect((await run({ study, out })).notes[0]).toMatch(/^tuned: is no longer in the study/);
  expect(readdirSync(join(out, "results"))).toEqual(["base", "notes.txt"]);
  expect(readdirSync(join(out, "former-results/tuned"))).toContain("train.html");
});
