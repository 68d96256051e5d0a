import { readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportCheckpoint } from "../../src/checkpoint/export-checkpoint.js";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { ort } from "../../src/onnx/session.js";
import { readShard, readVectors, vectorError, worstError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { extractTo, model } from "../support/models.js";

test.for(["lora-biases", "resized"])(
  "an export of %s is the same checkpoint, wherever it is moved",
  async (name) => {
    const root = scratch();
    const { fingerprint } = await exportCheckpoint({ adapter: model(name), out: join(root, "first") });
    const folder = join(root, "moved");
    renameSync(join(root, "first"), folder);
    expect((await openCheckpoint({ model: folder })).provenance.fingerprint).toBe(fingerprint);
    const { store } = await extractTo({ model: join(folder, "model.onnx") });
    expect(
      worstError(readVectors(store), readShard(fixture(`activations/${name}.safetensors`)).vectors),
    ).toBeLessThan(1e-4);
  },
);

test("the exported graph runs in plain ONNX Runtime, with the inputs that the docs give", async () => {
  const { graph } = await exportCheckpoint({ adapter: model("lora"), out: join(scratch(), "export") });
  const { vectors, details } = readShard(fixture("activations/lora.safetensors"));
  const { tokens } = details[0];
  const { length } = tokens;
  const floats = (values, shape) => new ort.Tensor("float32", values, shape);
  const ints = (values, shape) => new ort.Tensor("int32", values, shape);
  const counting = [...tokens.keys()];
  const mask = tokens.flatMap((_, row) => [-1e30, ...tokens.map((_, column) => (column <= row ? 0 : -1e30))]);
  const standIn = [...Array(16).fill(0), 1, 0, 0, 0];
  const given = {
    tokens: ints(tokens, [1, length]),
    ...Object.fromEntries(["positions", "bands", "near"].map((name) => [name, ints(counting, [1, length])])),
    ...Object.fromEntries(["read", "read_places"].map((name) => [name, ints(counting, [length])])),
    logits_at: ints([length - 1], [1]),
    mask: floats(mask, [1, length, length + 1]),
    pool: floats(
      tokens.map((_, index) => Number(index === length - 1)),
      [1, length],
    ),
  };
  const noPast = (name) => {
    if (name.startsWith("own")) return floats(new Float32Array(32), [1, 2, 1, 16]);
    if (/[13579]$/.test(name)) return floats(new Float32Array(32), [2, 1, 1, 16]);
    return floats([...standIn, ...standIn], [2, 1, 1, 20]);
  };
  const session = await ort.InferenceSession.create(graph);
  const { pooled } = await session.run(
    Object.fromEntries(session.inputNames.map((name) => [name, given[name] ?? noPast(name)])),
  );
  expect(vectorError(pooled.data.slice(-32), vectors.get("free final.3"))).toBeLessThan(1e-4);
});

test("an export repeats harmlessly, and replaces nothing else", async () => {
  const out = join(scratch(), "export");
  const first = await exportCheckpoint({ model: model("llama3"), out });
  expect(await exportCheckpoint({ model: model("llama3"), out })).toEqual(first);
  await expect(exportCheckpoint({ adapter: model("lora"), out })).rejects.toThrow(/holds other files/);

  const notes = scratch();
  writeFileSync(join(notes, "notes.txt"), "mine");
  await expect(exportCheckpoint({ model: model("llama3"), out: notes })).rejects.toThrow(/holds other files/);
  expect(readdirSync(notes)).toEqual(["notes.txt"]);
});
