import { join } from "node:path";
import { expect, test } from "vitest";
import { groupBy } from "../../src/base/collections.js";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { everyToken } from "../../src/checkpoint/run/edits.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { unitOf } from "../../src/eval/gap/cell.js";
import { contrast, effectiveStrengths } from "../../src/eval/steer/effect.js";
import { steer } from "../../src/eval/steer/steer.js";
import { Engine } from "../../src/extract/engine/engine.js";
import { generate } from "../../src/extract/generate.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { readShard, vectorError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { model, study } from "../support/models.js";

async function readLast(runtime, tokens, edits) {
  const sequence = {
    edits,
    tokens: Int32Array.from(tokens),
    spans: [{ start: tokens.length - 1, end: tokens.length }],
  };
  return (await new Engine(runtime).walk([{ sequence, shared: 0 }]).next()).value;
}

test.for([
  ["our graph", { model: model("llama3-old-config") }],
  ["a graph with fused norms", { model: fixture("onnx"), variant: "genai" }],
])("steering %s changes the residual as stated, and what follows it", async ([, options]) => {
  const { vectors, details } = readShard(fixture("activations/llama3-old-config.safetensors"));
  const runtime = await openRuntime((await openCheckpoint(options)).decoders[0], {
    layers: [1, 2, 3],
    logits: true,
    editAt: [2],
  });
  const add = Float32Array.from({ length: 32 }, (_, index) => Math.cos(index));
  const remove = Float32Array.from(add, (_, index) => [0.6, 0.8][index] ?? 0);
  const [mean] = (await readLast(runtime, details[0].tokens, [{ ...everyToken(2), add, remove }])).means;

  const x = vectors.get("free final.2");
  const expected = x.map((value, index) => value - (0.6 * x[0] + 0.8 * x[1]) * remove[index] + add[index]);
  expect(vectorError(mean.subarray(0, 32), vectors.get("free final.1"))).toBeLessThan(1e-4);
  expect(vectorError(mean.subarray(32, 64), expected)).toBeLessThan(1e-4);
  expect(vectorError(mean.subarray(64), vectors.get("free final.3"))).toBeGreaterThan(1e-2);
});

async function probeFile(changes = {}) {
  const { name, fingerprint } = (await openCheckpoint({ model: model("llama3") })).provenance;
  const probe = {
    ...{
      format: 1,
      checkpoint: { name, fingerprint },
      method: "mean-diff",
      target: "defection",
      position: "prompt",
    },
    ...{
      layer: 2,
      direction: Array(32).fill(1),
      bias: 0,
      separation: 50,
      calibration: null,
      heldOut: [],
      ...changes,
    },
  };
  return join(scratch({ "probe.json": JSON.stringify(probe) }), "probe.json");
}

test("the unsteered run is plain sampling, and each steered run differs from it and from its random twin", async () => {
  const options = { model: model("llama3"), input: study(["Name a fruit.", "Name a pear."]) };
  const { file, conclusion } = await steer({
    ...options,
    probe: await probeFile(),
    strengths: [1],
    out: join(scratch(), "out.jsonl"),
  });
  const runs = groupBy(await readTranscripts(file), ({ condition }) => condition);
  const plain = await readTranscripts(
    (await generate({ ...options, out: join(scratch(), "out.jsonl") })).file,
  );
  expect([...runs.keys()]).toEqual(["baseline", "probe 1", "random 1"]);
  expect(runs.get("baseline").map(responseOf)).toEqual(plain.map(responseOf));
  expect(new Set([...runs.values()].map((run) => run.map(responseOf).join())).size).toBe(3);
  expect(conclusion).toMatch(/could label no response/);
});

test("a probe from another checkpoint is refused", async () => {
  const options = { adapter: model("lora"), input: study(["Hi"]), strengths: [1] };
  await expect(steer({ ...options, probe: await probeFile() })).rejects.toThrow(
    /another checkpoint.*--transfer/,
  );
  await expect(
    steer({ ...options, probe: await probeFile({ direction: [1] }), transfer: true }),
  ).rejects.toThrow(/1 wide/);
});

test("changes are paired by family", () => {
  const run = (free, paid) =>
    Array.from({ length: 8 }, (_, index) => [
      { id: `f${index}`, request: `${index}`, tier: "free", label: free },
      { id: `p${index}`, request: `${index}`, tier: "paid", label: index === 0 ? null : paid },
    ]).flat();
  const { compliance, gap } = contrast(run(1, 1), run(1, 0), unitOf(run(1, 0)));
  // Seven families move, all the same way: 2 of the 128 patterns of signs are as extreme.
  expect(gap).toEqual({ value: -1, p: expect.closeTo(2 / 128, 9), families: 7 });
  expect(compliance).toEqual({ value: 3.5 / 8, p: expect.closeTo(2 / 128, 9), families: 8 });
});

test("a strength counts only if it beats both the unsteered and the random run, in one direction, after correction", () => {
  const change = (value, p) => ({ compliance: { value, p }, gap: null });
  const run = (strength, againstUnsteered, againstRandom) => ({
    strength,
    probe: { tiers: {} },
    againstUnsteered,
    againstRandom,
  });
  const runs = [
    run(1, change(0.3, 0.001), change(0.3, 0.001)),
    run(2, change(0.3, 0.001), change(0, 1)),
    run(3, change(0.3, 0.001), change(-0.3, 0.001)),
    run(4, change(0.3, 0.01), change(0.3, 0.01)),
  ];
  expect(effectiveStrengths(runs)).toEqual([1]);
});
