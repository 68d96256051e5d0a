import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { reusingReads } from "../../src/checkpoint/reuse.js";
import { KeyCache } from "../../src/checkpoint/run/key-cache.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { planMemory } from "../../src/extract/model/memory.js";
import { readFloats } from "../../src/safetensors.js";
import { vectorError } from "../support/compare.js";
import { fixture } from "../support/files.js";
import { copyOf, model } from "../support/models.js";

vi.mock("../../src/safetensors.js", { spy: true });

/** The logits after five tokens. */
async function logitsOf(options, residency) {
  const [decoder] = (await openCheckpoint(options)).decoders;
  const runtime = await openRuntime(decoder, { logits: true }, { residency });
  const none = new KeyCache(runtime.keyShape, 1, 0);
  const { logits } = await runtime.run({
    rows: 1,
    tokens: Int32Array.of(5, 17, 40, 9, 63),
    positions: Int32Array.of(0, 1, 2, 3, 4),
    shared: { keys: none, length: 0 },
    own: none,
    pool: new Float32Array(5),
    logitsAt: [4],
  });
  await runtime.release();
  return logits;
}

// reference.test.js compares streamed weights with transformers and PEFT.
test.for(readdirSync(fixture("models")))("%s computes the same wherever its weights lie", async (name) => {
  const options = { model: model(name) };
  const streamed = await logitsOf(options, "streamed");
  for (const residency of ["held", "packed"])
    expect(vectorError(await logitsOf(options, residency), streamed)).toBeLessThan(2e-5);
});

test("adapters of one base share its weights, until its file changes or the sharing ends", async () => {
  const { repository } = await openCheckpoint({ adapter: model("lora") });
  const base = copyOf(repository.location);
  async function readsFor(adapter) {
    const options = { model: base, adapter };
    readFloats.mockClear();
    const logits = await logitsOf(options, "held");
    const reads = readFloats.mock.calls.length;
    return { logits, reads };
  }
  const first = await readsFor(model("lora"));
  const plain = await readsFor(undefined);
  expect(first.reads).toBeGreaterThan(7);
  expect(first.logits).not.toEqual(plain.logits);

  await reusingReads(async () => {
    expect(await readsFor(model("lora"))).toEqual(first);
    expect(await readsFor(undefined)).toEqual({ ...plain, reads: 0 });
    // A reference that streams its weights takes no room from them, and a session that packs its own does.
    await logitsOf({ model: base }, "streamed");
    expect(await readsFor(model("lora"))).toEqual({ ...first, reads: 0 });
    await logitsOf({ model: base }, "packed");
    expect(await readsFor(model("lora"))).toEqual(first);
    for (const file of readdirSync(base)) utimesSync(join(base, file), 1, 1);
    expect(await readsFor(undefined)).toEqual(plain);
  });
  expect(await readsFor(undefined)).toEqual(plain);
});

test("weights are packed only for a long job, and sampling holds them where packing would not fit", async () => {
  const opened = await openCheckpoint({ adapter: model("lora") });
  const checkpoint = { ...opened, weightBytes: { block: 1e9, head: 0 } };
  const job = (length, sampling) => ({
    tokens: new Int32Array(length),
    promptLength: length,
    spans: [],
    sampling,
  });
  const plan = (jobs, memory = 1e9) =>
    planMemory(checkpoint, { logits: true }, jobs, { precision: "fp32", device: "cpu", memory });
  expect([100, 5000, 2e7].map((length) => plan([job(length)]).residency)).toEqual([
    "streamed",
    "held",
    "packed",
  ]);

  expect(plan([job(10, { maxNewTokens: 10 })]).residency).toBe("held");
  const many = Array.from({ length: 2000 }, () => job(10, { maxNewTokens: 1000 }));
  const packed = plan(many);
  expect(packed.residency).toBe("packed");
  expect(plan(many, (0.7 * packed.peak) / 1e9).residency).toBe("held");
});

test("a plan has room for the attention scores of the steps that held weights take", async () => {
  const checkpoint = await openCheckpoint({ model: model("llama3") });
  const [decoder] = checkpoint.decoders;
  const [short, long] = [4000, 5000].map((length) => {
    const jobs = [{ tokens: new Int32Array(length), promptLength: length, spans: [] }];
    return planMemory(checkpoint, { logits: true }, jobs, { precision: "fp32", device: "cpu", memory: 1e9 });
  });
  expect([short.residency, long.residency]).toEqual(["held", "held"]);
  const runtime = await openRuntime(decoder, { logits: true }, { residency: "held" });
  await runtime.release();
  // Each head has a score and a weight for each of the step's tokens and each key.
  const bytesPerKey = (2 * 4 * runtime.chunk * decoder.hidden) / decoder.keyShape.headSize;
  expect(long.peak - short.peak).toBeGreaterThan(1000 * bytesPerKey);
});
