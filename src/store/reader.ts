// Reading a store: its transcripts with their labels, and its activations a layer at a time.

import { z } from "zod";
import { groupBy, sum } from "../base/collections.js";
import { checkArgument, countOption } from "../base/options.js";
import type { Slab } from "../base/slab.js";
import { UserError } from "../base/user-error.js";
import { allFinite, joined } from "../math/linear-algebra.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { applyLabels, countStale } from "../transcripts/label-log.js";
import { TOKENS, type Transcript } from "../transcripts/transcript.js";
import { readLabels } from "./labels.js";
import { type Manifest, readManifest, transcriptsFile } from "./manifest.js";
import { checkReading } from "./misread.js";
import { parseTensorName, readShards, readTensor, rowCounts, type Shard, tensorName } from "./shards.js";

export interface Store {
  readonly folder: string;
  readonly manifest: Manifest;
  readonly transcripts: readonly Transcript[];
  /** The layers held at each position, ascending. */
  readonly layers: ReadonlyMap<string, readonly number[]>;
  readonly shards: readonly Shard[];
  /** How many records of the label log `transcripts` account for. Later labels need the store opened again. */
  readonly labelRecords: number;
}

const openedStore = z.object({
  folder: z.string(),
  manifest: z.object({ checkpoint: z.object({ name: z.string() }) }),
  transcripts: z.instanceof(Array),
  layers: z.instanceof(Map),
  shards: z.instanceof(Array),
});

export const isOpenedStore = (value: unknown): value is Store => openedStore.safeParse(value).success;

/** For an option that takes a store. */
export const storeSchema = z.custom<string | Store>(
  (value) => (typeof value === "string" && value !== "") || isOpenedStore(value),
  "Give a store's folder, or a store from openStore",
);

export const storeFolder = (store: string | Store): string =>
  typeof store === "string" ? store : store.folder;

/** Reads the manifest, the transcripts and the shards' headers. Activations stay on disk. An opened store passes through. */
export async function openStore(store: string | Store): Promise<Store> {
  const folder = checkArgument("store", storeSchema, store);
  if (typeof folder !== "string") return folder;
  const manifest = await readManifest(folder);
  if (manifest.complete === false) {
    throw new UserError(
      `${folder}: extraction did not finish. Run the same "probe extract" again to resume.`,
    );
  }
  const records = await readLabels(folder);
  const transcripts = applyLabels(await readTranscripts(transcriptsFile(folder)), records);
  const shards = await readShards(folder, manifest.shards);

  const layers = new Map<string, number[]>();
  for (const name of new Set(shards.flatMap((shard) => [...shard.tensors.keys()]))) {
    const { position, layer } = parseTensorName(name)!;
    layers.set(
      position,
      [...(layers.get(position) ?? []), layer].sort((a, b) => a - b),
    );
  }
  return { folder, manifest, transcripts, layers, shards, labelRecords: records.length };
}

/** Warns of labels in a store's log that its transcripts do not carry. */
export async function staleNotes({ folder, transcripts, labelRecords }: Store): Promise<string[]> {
  const records = await readLabels(folder);
  const stale = countStale(transcripts, records);
  return [
    stale > 0 &&
      `A person's labels that are not used, as their questions, requests or responses have changed: ${stale}.`,
    records.length > labelRecords &&
      `${folder}: was labelled after it was opened, and those labels are not used. Open it again.`,
  ].filter((note) => note !== false);
}

/** One position and layer, for the transcripts that have it, in the store's order. */
export interface Activations {
  readonly transcripts: readonly Transcript[];
  readonly width: number;
  /** [transcripts, width]. At `tokens` it is [tokens, width], with one transcript's tokens after another's. */
  readonly values: Float32Array;
  /** At `tokens`, how many each transcript has. */
  readonly lengths?: readonly number[];
}

/** The layers held at a position; an error when there are none. */
export function layersAt(store: Store, position: string): readonly number[] {
  const layers = store.layers.get(position);
  if (layers) return layers;
  const held = [...store.layers.keys()].join(", ") || "none";
  throw new UserError(
    `${store.folder}: has no activations at position "${position}" (it has: ${held}). Choose another, or extract this one.`,
  );
}

/** Where a transcript's vectors lie in a shard's tensor: `length` rows from `start` on. */
export interface RowPlace {
  readonly shard: Shard;
  readonly start: number;
  readonly length: number;
}

export const nonFiniteRow = ({ file }: Shard, name: string, { id }: Transcript): UserError =>
  new UserError(`${file}, "${name}": transcript "${id}" has a NaN or infinite value. Extract it again.`);

/** Finds one layer in the shards' headers. Every layer of a position has the same transcripts, so rows line up across layers. */
export function locateRows(store: Store, position: string, layer: number) {
  const name = tensorName(position, layer);
  const layers = layersAt(store, position);
  if (!layers.includes(layer)) {
    throw new UserError(
      `${store.folder}: has no layer ${layer} at position "${position}" (it has: ${layers.join(", ")}). Choose another, or extract this one.`,
    );
  }

  checkReading(store, position);

  const atPosition = store.shards.filter(({ tensors }) =>
    layers.some((each) => tensors.has(tensorName(position, each))),
  );
  const held = new Set(atPosition.flatMap(({ ids }) => ids));
  const transcripts = store.transcripts.filter(({ id }) => held.has(id));
  const unfilled = new Map(transcripts.map(({ id }, row) => [id, row]));
  const shards = atPosition.filter(({ tensors }) => tensors.has(name));
  const width = shards[0]!.tensors.get(name)!.shape[1]!;
  const places = new Array<RowPlace>(transcripts.length);

  for (const shard of shards) {
    const fault = (text: string) => new UserError(`${shard.file}, "${name}": ${text}`);
    const [, columns] = shard.tensors.get(name)!.shape;
    if (columns !== width)
      throw fault(`rows are ${columns} wide, and ${width} in other files. Keep one checkpoint to a store.`);
    const lengths = rowCounts(shard, name);
    let start = 0;
    for (const [index, id] of shard.ids.entries()) {
      const row = unfilled.get(id);
      if (row === undefined) {
        const isKnown = transcripts.some((transcript) => transcript.id === id);
        throw fault(
          `transcript "${id}" ${isKnown ? "has a second row. Remove one of them." : "is not in transcripts.jsonl. Add it there."}`,
        );
      }
      places[row] = { shard, start, length: lengths[index]! };
      start += lengths[index]!;
      unfilled.delete(id);
    }
  }
  for (const id of unfilled.keys()) {
    throw new UserError(
      `${store.folder}: transcript "${id}" has other layers, but not "${name}". Extract it again.`,
    );
  }
  return { transcripts, width, places };
}

/** One layer's values for each transcript that has it, as views of the shards' tensors. A `slab` holds those end to end. */
export async function readLayer(store: Store, position: string, layer: number, slab?: Slab) {
  const name = tensorName(position, layer);
  const { transcripts, width, places } = locateRows(store, position, layer);
  const rows = new Array<Float32Array>(places.length);
  const shards = [...groupBy(places.keys(), (row) => places[row]!.shard)];
  const sizes = shards.map(([{ tensors }]) => tensors.get(name)!.length / 4);
  const memory = slab?.take(sum(sizes));
  let filled = 0;
  const targets = sizes.map((size) => {
    filled += size;
    return memory?.subarray(filled - size, filled);
  });
  // The next shard is read on another thread while this one is checked.
  const begin = (index: number) => {
    const reading = shards[index] && readTensor(shards[index][0], name, targets[index]);
    reading?.catch(() => {});
    return reading;
  };
  let reading = begin(0);
  for (const [index, [shard, own]] of shards.entries()) {
    const current = reading!;
    reading = begin(index + 1);
    const stored = await current;
    for (const row of own) {
      const { start, length } = places[row]!;
      rows[row] = stored.subarray(start * width, (start + length) * width);
      if (!allFinite(rows[row])) throw nonFiniteRow(shard, name, transcripts[row]!);
    }
  }
  return { transcripts, width, rows };
}

/** Gathers one layer from the shards. */
export async function readActivations(
  source: string | Store,
  position: string,
  layer: number,
): Promise<Activations> {
  checkArgument("position", z.string(), position);
  checkArgument("layer", countOption, layer);
  const { transcripts, width, rows } = await readLayer(await openStore(source), position, layer);
  // One shard in the store's own order needs no copy.
  const inOrder = rows.every(
    ({ buffer, byteOffset }, row) =>
      buffer === rows[0]!.buffer && byteOffset >= (rows[row - 1]?.byteOffset ?? 0),
  );
  const values = inOrder && rows[0] ? new Float32Array(rows[0].buffer) : joined(rows);
  const lengths = rows.map(({ length }) => length / width);
  return { transcripts, width, values, ...(position === TOKENS && { lengths }) };
}
