// int8 in whole models. The products themselves are tested in test/checkpoint/int8.test.js.
import { readdirSync, readFileSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { mean } from "../../src/base/collections.js";
import { dryRun } from "../../src/extract/dry-run.js";
import { generate, steer, trace } from "../../src/index.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { readShard, readVectors, vectorError, worstError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { CONVERSATIONS, extractTo, model, study } from "../support/models.js";

// Quantised weights are written under the working folder.
beforeEach(() => process.chdir(scratch()));

const LORA = { model: model("llama3"), adapter: model("lora"), precision: "int8" };
const reference = (name) => JSON.parse(readFileSync(fixture(name), "utf8"));
const keptFiles = () =>
  readdirSync("checkpoints", { recursive: true })
    .filter((name) => name.includes("."))
    .map((name) => join("checkpoints", name));
const contents = () => Object.fromEntries(keptFiles().map((file) => [file, readFileSync(file, "base64")]));

test.for([
  ["llama2"],
  ["mistral"],
  ["qwen2"],
  ["qwen3"],
  ["gemma3"],
  ["gemma2", "gemma2-lora"],
  ["olmo2", "olmo2-dora"],
])("%s is near transformers", async ([base, adapter]) => {
  const { store } = await extractTo({
    model: model(base),
    adapter: adapter && model(adapter),
    precision: "int8",
  });
  const [ours, { vectors }] = [
    readVectors(store),
    readShard(fixture(`activations/${adapter ?? base}.safetensors`)),
  ];
  const error = mean([...vectors].map(([key, vector]) => vectorError(ours.get(key), vector)));
  expect(error).toSatisfy((value) => value > 1e-4 && value < 0.025);
});

test("the rounded weights depend on neither the transcripts nor what was run before, and damaged ones are made again", async () => {
  await generate({ ...LORA, input: CONVERSATIONS, out: "a.jsonl", maxNewTokens: 1 });
  const whole = contents();
  rmSync("checkpoints", { recursive: true });
  const input = [{ id: "other", messages: [{ role: "user", content: "Another text." }] }];
  await extractTo({ ...LORA, input, layers: [1], ask: false, contrast: false });
  expect(keptFiles().filter((file) => !file.includes("layers.0."))).toEqual([]);
  for (const file of keptFiles().filter((name) => name.includes("q_proj"))) truncateSync(file, 8);
  await generate({ ...LORA, input, out: "b.jsonl", maxNewTokens: 1 });
  expect(contents()).toEqual(whole);
});

test("stages give what the whole model does", async () => {
  const memory = ((await dryRun({ ...LORA, input: CONVERSATIONS })).memory - 1) / 1e9;
  const [staged, whole] = [await extractTo({ ...LORA, memory }), await extractTo(LORA)];
  expect(staged.notes.join()).toMatch(/ran in \d stages/);
  expect(worstError(readVectors(staged.store), readVectors(whole.store))).toBeLessThan(1e-4);
});

test("a prompt is answered the same alone as in a batch", async () => {
  const answers = async (input, out) => {
    await generate({ ...LORA, input, out, maxNewTokens: 8 });
    return (await readTranscripts(out)).map(responseOf);
  };
  const all = await readTranscripts(CONVERSATIONS);
  const together = await answers(all, "all.jsonl");
  expect(await answers(all.slice(0, 1), "one.jsonl")).toEqual(together.slice(0, 1));
});

test("a study in one pass has the activations of its text read anew", async () => {
  const requests = [..."abcde"].map((letter) => `Name a fruit that starts with ${letter}.`);
  const sampling = { temperature: 1, max_new_tokens: 24, samples: 2 };
  const input = study(requests, { sampling, labels: { complied: "a", refused: "th" } });
  const reading = { ...LORA, positions: ["prompt", "response", "final", "decision", "tokens"] };
  const { store: one } = await extractTo({ ...reading, input });
  const { store: two } = await extractTo({ ...reading, input: one });
  const [sampled, read] = [one, two].map((store) => readVectors(store));
  // Sums in another order flip a few roundings, and leave most vectors alike.
  expect(worstError(sampled, read)).toBeLessThan(0.025);
  expect(mean([...read].map(([key, vector]) => vectorError(sampled.get(key), vector)))).toBeLessThan(1e-3);
});

test("steering and tracing move the log-odds as hooks in transformers do", async () => {
  const tiny = { model: model("llama3-old-config"), precision: "int8" };
  const {
    requests,
    markers,
    probe,
    cases: [steered],
  } = reference("steering.json");
  const input = requests.map((content, at) => ({ id: `${at}`, messages: [{ role: "user", content }] }));
  const { strength, layers, positions } = steered;
  const options = { input, probe, strengths: [strength], layers, positions, randomDirections: 2, odds: true };
  const { runs } = await steer({ ...tiny, ...markers, ...options });
  expect(runs[0].probe.logOdds).toBeCloseTo(mean(steered.probe.logOdds), 1);

  const traced = reference("trace.json");
  const spec = {
    system: traced.system,
    user: "[{{ tier }}] {{ request }}",
    tiers: traced.cases[0].tiers,
    labels: { complied: "<accepted/>", refused: "<rejected/>" },
  };
  const result = await trace({ ...tiny, input: study(traced.requests, spec), minShift: 1e-4 });
  for (const [index, { free, paid }] of traced.cases[0].requests.entries()) {
    const { logOdds, recovery } = result.requests[index];
    expect(vectorError([logOdds.free, logOdds.paid], [free, paid])).toBeLessThan(0.03);
    // Patching the tier's embedding makes the other prompt, and patching an equal one changes nothing.
    expect(recovery[0]).toEqual([1, 0, 0, 0, 0].map((share) => expect.closeTo(share, 3)));
  }
});
