import { UserError } from "../base/user-error.js";
import { allFinite } from "../math/linear-algebra.js";
import type { Transcript } from "../transcripts/transcript.js";
import type { Store } from "./open-store.js";
import { readTensor, tensorName } from "./shards.js";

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

/** Every layer of a position has the same transcripts, so rows line up across layers. */
export async function readActivations(store: Store, position: string, layer: number): Promise<Activations> {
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
