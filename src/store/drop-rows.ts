// Takes transcripts' rows out of a shard, and leaves the other rows as they are.
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { range, sum } from "../base/collections.js";
import { type FloatTensor, readHeader } from "../safetensors.js";
import { readShard, readTensor, rowCounts, type Shard, writeShard } from "./shards.js";

/** Whether the row of this id is to go. A shard of ours also gives the fingerprint of the row's text. */
export type RowTest = (id: string, text: string | undefined) => boolean;

const keptRows = ({ ids, texts }: Shard, isStale: RowTest): number[] =>
  range(ids.length).filter((row) => !isStale(ids[row]!, texts?.[row]));

async function keptPart(shard: Shard, name: string, kept: readonly number[]): Promise<FloatTensor> {
  const [counts, width] = [rowCounts(shard, name), shard.tensors.get(name)!.shape[1]!];
  const starts = [0];
  for (const count of counts) starts.push(starts.at(-1)! + count * width);
  const [all, rows] = [await readTensor(shard, name), sum(kept.map((row) => counts[row]!))];
  const values = new Float32Array(rows * width);
  let filled = 0;
  for (const row of kept) {
    values.set(all.subarray(starts[row], starts[row + 1]), filled);
    filled += counts[row]! * width;
  }
  return { shape: [rows, width], values };
}

/** The file is replaced in one step and under its own name, so writers that share a store may all do this at once. */
export async function dropRows(file: string, isStale: RowTest): Promise<void> {
  const shard = existsSync(file) && (await readShard(file));
  if (!shard) return;
  const kept = keptRows(shard, isStale);
  if (kept.length === shard.ids.length) return;
  if (kept.length === 0) return rm(file, { force: true });

  const tensors = new Map<string, FloatTensor>();
  try {
    for (const name of shard.tensors.keys()) tensors.set(name, await keptPart(shard, name, kept));
  } catch (error) {
    // Another writer replaced the file while it was being read.
    if ((await readShard(file)).ids.length < shard.ids.length) return;
    throw error;
  }
  const { metadata } = await readHeader(file, "");
  const keep = <T>(values: readonly T[]) => kept.map((row) => values[row]!);
  const rows = {
    ids: JSON.stringify(keep(shard.ids)),
    ...(shard.lengths && { lengths: JSON.stringify(keep(shard.lengths)) }),
  };
  const ours = shard.texts && { texts: keep(shard.texts), markers: shard.markers };
  await writeShard(file, tensors, { ...metadata, ...rows }, ours);
}
