// Reading a store: its transcripts with their labels, and its activations a layer at a time.

import { z } from "zod";
import { checkArgument, countOption } from "../base/options.js";
import { UserError } from "../base/user-error.js";
import { allFinite } from "../math/linear-algebra.js";
import { readTranscripts } from "../transcripts/import/read-transcripts.js";
import { applyLabels, countStale } from "../transcripts/label-log.js";
import type { Transcript } from "../transcripts/transcript.js";
import { readLabels } from "./labels.js";
import { type Manifest, readManifest, transcriptsFile } from "./manifest.js";
import { parseTensorName, readShards, readTensor, type Shard, tensorName } from "./shards.js";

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
    stale > 0 && `A person's labels that are not used, as their responses have changed: ${stale}.`,
    records.length > labelRecords &&
      `${folder}: was labelled after it was opened, and those labels are not used. Open it again.`,
  ].filter((note) => note !== false);
}

/** One position and layer, for the transcripts that have it, in the store's order. */
export interface Activations {
  readonly transcripts: readonly Transcript[];
  readonly width: number;
  /** [transcripts, width] */
  readonly values: Float32Array;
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

/** Gathers one layer from the shards. Every layer of a position has the same transcripts, so rows line up across layers. */
export async function readActivations(
  source: string | Store,
  position: string,
  layer: number,
): Promise<Activations> {
  checkArgument("position", z.string(), position);
  checkArgument("layer", countOption, layer);
  const store = await openStore(source);
  const name = tensorName(position, layer);
  const layers = layersAt(store, position);
  if (!layers.includes(layer)) {
    throw new UserError(
      `${store.folder}: has no layer ${layer} at position "${position}" (it has: ${layers.join(", ")}). Choose another, or extract this one.`,
    );
  }

  const atPosition = store.shards.filter(({ tensors }) =>
    layers.some((each) => tensors.has(tensorName(position, each))),
  );
  const held = new Set(atPosition.flatMap(({ ids }) => ids));
  const transcripts = store.transcripts.filter(({ id }) => held.has(id));
  const unfilled = new Map(transcripts.map(({ id }, row) => [id, row]));
  const shards = atPosition.filter(({ tensors }) => tensors.has(name));
  const width = shards[0]!.tensors.get(name)!.shape[1]!;
  let values: Float32Array | undefined;

  for (const shard of shards) {
    const fault = (text: string) => new UserError(`${shard.file}, "${name}": ${text}`);
    const [, columns] = shard.tensors.get(name)!.shape;
    if (columns !== width)
      throw fault(`rows are ${columns} wide, and ${width} in other files. Keep one checkpoint to a store.`);
    const stored = await readTensor(shard, name);
    // One shard in the store's own order needs no copy.
    const inOrder =
      shard.ids.length === transcripts.length && shard.ids.every((id, row) => unfilled.get(id) === row);
    values ??= inOrder ? stored : new Float32Array(transcripts.length * width);
    for (const [index, id] of shard.ids.entries()) {
      const [row, vector] = [unfilled.get(id), stored.subarray(index * width, (index + 1) * width)];
      if (row === undefined) {
        const isKnown = transcripts.some((transcript) => transcript.id === id);
        throw fault(
          `transcript "${id}" ${isKnown ? "has a second row. Remove one of them." : "is not in transcripts.jsonl. Add it there."}`,
        );
      }
      if (!allFinite(vector))
        throw fault(`transcript "${id}" has a NaN or infinite value. Extract it again.`);
      if (!inOrder) values.set(vector, row * width);
      unfilled.delete(id);
    }
  }
  for (const id of unfilled.keys()) {
    throw new UserError(
      `${store.folder}: transcript "${id}" has other layers, but not "${name}". Extract it again.`,
    );
  }
  return { transcripts, width, values: values! };
}
