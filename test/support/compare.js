// Comparisons with reference shards, for the tests and for bench/accuracy.js.
import { deepStrictEqual, ok } from "node:assert";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** A safetensors shard, read without the code under test: its metadata, and its vectors by "<id> <tensor>". */
export function readShard(file) {
  const bytes = readFileSync(file);
  const start = 8 + Number(bytes.readBigUInt64LE());
  const { __metadata__: metadata, ...tensors } = JSON.parse(bytes.toString("utf8", 8, start));
  const vectors = new Map();
  for (const [name, { shape, data_offsets: offsets }] of Object.entries(tensors)) {
    const values = new Float32Array(
      Uint8Array.from(bytes.subarray(start + offsets[0], start + offsets[1])).buffer,
    );
    const lengths = name.startsWith("tokens.") ? JSON.parse(metadata.lengths) : [];
    let end = 0;
    for (const [row, id] of JSON.parse(metadata.ids).entries()) {
      const size = (lengths[row] ?? 1) * shape[1];
      end += size;
      vectors.set(`${id} ${name}`, values.subarray(end - size, end));
    }
  }
  return { vectors, details: JSON.parse(metadata.details ?? "null") };
}

export const readVectors = (store) =>
  new Map(
    readdirSync(store)
      .filter((name) => name.endsWith(".safetensors"))
      .flatMap((name) => [...readShard(join(store, name)).vectors]),
  );

export function vectorError(actual, expected) {
  const difference = Array.from(expected, (value, index) => value - actual[index]);
  return Math.hypot(...difference) / Math.hypot(...expected);
}

/** The largest relative error of any vector. Throws unless both have the same vectors. */
export function worstError(actual, expected) {
  deepStrictEqual([...actual.keys()].sort(), [...expected.keys()].sort());
  ok(expected.size > 0);
  return Math.max(...[...expected].map(([key, vector]) => vectorError(actual.get(key), vector)));
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
