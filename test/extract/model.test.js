import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { addition, everyToken } from "../../src/checkpoint/run/edits.js";
import { Model } from "../../src/extract/model/model.js";
import { planRead } from "../../src/extract/positions.js";
import { readTranscripts } from "../../src/index.js";
import { readShard, vectorError } from "../support/compare.js";
import { fixture } from "../support/files.js";
import { CONVERSATIONS, model } from "../support/models.js";

const checkpoint = await openCheckpoint({ model: model("llama3") });
const { hidden } = checkpoint.provenance;
const [transcript] = await readTranscripts(CONVERSATIONS);
const plain = planRead(checkpoint, transcript, ["prompt"]);
const edited = {
  ...plain,
  edits: [addition(everyToken(2), Array(hidden).fill(1))],
};

async function run(taps, jobs, options) {
  const [each, results] = [new Model(checkpoint, taps, options), new Map()];
  try {
    for await (const result of each.run(jobs, { task: "Testing" })) results.set(result.sequence, result);
  } finally {
    await each.close();
  }
  return results;
}

test("jobs with the same tokens read, sample and edit in one run without changing one another", async () => {
  const { vectors, details } = readShard(fixture("activations/llama3.safetensors"));
  const sampled = { ...plain, spans: [], sampling: { temperature: 0, topP: 1, maxNewTokens: 12, seed: 0 } };
  const results = await run({ layers: [2], logits: true, editAt: [2] }, [edited, sampled, plain]);

  const expected = vectors.get(`${transcript.id} prompt.2`);
  expect(vectorError(results.get(plain).means[0], expected)).toBeLessThan(1e-4);
  expect(
    vectorError(
      results.get(edited).means[0],
      expected.map((value) => value + 1),
    ),
  ).toBeLessThan(1e-4);
  expect(results.get(sampled).response.tokens).toEqual(details[0].greedy);
});

test("an edit that could not be applied is refused, and never passed over", async () => {
  await expect(run({ layers: [2] }, [edited])).rejects.toThrow(/editAt/);
  await expect(run({ layers: [2], editAt: [1] }, [edited])).rejects.toThrow(/editAt/);
});
