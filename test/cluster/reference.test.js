import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { run } from "../../src/cluster/run.js";
import { submit } from "../../src/cluster/slurm/submit.js";
import { train } from "../../src/eval/train/train.js";
import { openStore } from "../../src/store/reader.js";
import { readVectors, worstError } from "../support/compare.js";
import { copyOf, extractTo, model } from "../support/models.js";
import { BASE, labelDivergent, runnable, TUNED } from "./support.js";

const OTHER = {
  name: "other",
  model: model("llama3"),
  adapter: copyOf(model("lora"), { "adapter_config.json": { lora_alpha: 1 } }),
};
const settings = (more) => ({
  extract: { contrast: false, ask: false, layers: "1-2" },
  train: { permutations: 0, layers: 2, ...more },
});
const referencesOf = ({ checkpoints }) => checkpoints.map(({ reference }) => reference);

test("adapters share one store of their base, which train and compare both use", async () => {
  const { study, out, store } = runnable({ checkpoints: [TUNED, OTHER], run: settings() });
  await run({ study, out });
  await labelDivergent(store("tuned"), 6);
  const result = await run({ study, out });
  const [reference, second] = referencesOf(result);
  expect([second, result.failures]).toEqual([reference, []]);
  expect(readdirSync(join(out, "references"))).toHaveLength(1);

  const byHand = await extractTo({
    model: BASE.model,
    input: store("tuned"),
    layers: [2],
    positions: ["prompt"],
  });
  expect(worstError(readVectors(reference), readVectors(byHand.store))).toBeLessThan(1e-4);
  const { controls } = await train({
    store: store("tuned"),
    reference: byHand.store,
    layers: [2],
    permutations: 0,
  });
  expect(result.checkpoints[0].train.controls.reference.auroc.value).toBe(controls.reference.auroc.value);
  expect(result.compare.checkpoints[0].controls.reference.auroc.value).toBeTypeOf("number");
  expect((await run({ study, out, extract: false })).computed).toEqual([]);
});

test("a listed base is reused, and the study can choose another reference or none", async () => {
  const { study, out, store, write } = runnable({ checkpoints: [TUNED, BASE, OTHER], run: settings() });
  const choosing = (reference) => {
    write({ run: settings({ reference }) });
    return run({ study, out });
  };
  expect(referencesOf(await choosing())).toEqual([store("base"), null, store("base")]);
  expect(referencesOf(await choosing("other"))).toEqual([store("other"), store("other"), store("base")]);
  const without = await choosing(false);
  expect(referencesOf(without)).toEqual([null, null, null]);
  expect(without.computed).toEqual(["train tuned", "train base", "train other", "compare"]);
  expect(existsSync(join(out, "references"))).toBe(false);

  const own = await extractTo({ model: BASE.model, input: store("tuned") });
  expect(referencesOf(await choosing(own.store))).toEqual([own.store, own.store, own.store]);
  await expect(choosing("bose")).rejects.toThrow(/line \d+: .*Did you mean "base"/);
});

test.for([
  ["prompt", [0, 1]],
  ["final", [0]],
])("at %s, shards compute the reference and the analysis never does", async ([position, resubmitted]) => {
  const { study, out } = runnable({
    checkpoints: [TUNED, OTHER],
    run: settings({ position }),
    slurm: { shards: 2 },
  });
  for (const checkpoint of ["other", "tuned"]) {
    for (const index of [0, 1]) await run({ study, out, checkpoint, shard: { index, count: 2 } });
  }
  const whole = await run({ study, out, extract: false });
  expect(whole.failures).toEqual([]);
  expect(new Set(referencesOf(whole)).size).toBe(position === "prompt" ? 1 : 2);

  const [reference] = referencesOf(whole);
  rmSync(reference, { recursive: true });
  const { failures, checkpoints } = await run({ study, out, extract: false });
  expect(failures[0]).toMatch(/reference of tuned: work is missing/);
  expect([checkpoints[0].train, existsSync(reference)]).toEqual([null, false]);
  const submission = await submit({ study, out, dryRun: true });
  expect(submission.checkpoints.map(({ submitted }) => submitted)).toEqual([resubmitted, []]);
});

test("the base reads with the adapter's chat template, and gets pairs for a contrast probe", async () => {
  const adapter = copyOf(TUNED.adapter);
  const template =
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}";
  writeFileSync(join(adapter, "chat_template.jinja"), template);
  const { extract, train: training } = settings({ method: "contrast" });
  const { study, out } = runnable({
    checkpoints: [BASE, { ...TUNED, adapter }],
    run: { extract: { ...extract, contrast: "single+study" }, train: training },
  });
  const result = await run({ study, out });
  const reference = referencesOf(result)[1];
  expect(result.failures).toEqual([]);
  expect(JSON.parse(readFileSync(join(reference, "manifest.json"))).checkpoint.chatTemplate).toBe(template);
  expect((await openStore(join(reference, "contrast/single+study"))).transcripts).toHaveLength(2);
});
