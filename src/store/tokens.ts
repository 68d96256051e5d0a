// Reads the `tokens` position a transcript at a time, since one layer of it may be larger than memory.
import { UserError } from "../base/user-error.js";
import { allFinite } from "../math/linear-algebra.js";
import { readFloats } from "../safetensors.js";
import { TOKENS } from "../transcripts/transcript.js";
import { layersAt, locateRows, nonFiniteRow, type Store } from "./reader.js";
import { type Shard, tensorName, verifyTensor } from "./shards.js";

/** One transcript's tokens, which are read on demand. */
export interface TokenRow {
  readonly length: number;
  readonly width: number;
  /** For tokens that are in memory already: all of them at a layer, with no copy. */
  readonly inMemory?: (layer: number) => Float32Array;
  /** Fills `target` with as many of the first tokens as it holds, at a layer. */
  read(layer: number, target: Float32Array): Promise<void>;
}

/** Each tensor is checked once, however often its tokens are read. */
const verified = new WeakMap<Shard, Map<string, Promise<void>>>();

function verifyOnce(shard: Shard, name: string): Promise<void> {
  const known = verified.get(shard) ?? verified.set(shard, new Map()).get(shard)!;
  return known.get(name) ?? known.set(name, verifyTensor(shard, name)).get(name)!;
}

/** A row for each transcript that has tokens, in the store's order. It reads nothing yet. */
export function tokenRows(store: Store): TokenRow[] {
  const [firstLayer] = layersAt(store, TOKENS);
  const first = locateRows(store, TOKENS, firstLayer!);
  const layers = new Map([[firstLayer!, first]]);
  const { transcripts, width } = first;
  return transcripts.map((transcript, row) => {
    const { length } = first.places[row]!;
    const checked = new Map<number, number>();
    async function read(layer: number, target: Float32Array): Promise<void> {
      const located = layers.get(layer) ?? layers.set(layer, locateRows(store, TOKENS, layer)).get(layer)!;
      const [name, { shard, start, length: own }] = [tensorName(TOKENS, layer), located.places[row]!];
      if (own !== length || located.width !== width) {
        throw new UserError(
          `${shard.file}, "${name}": transcript "${transcript.id}" is [${own}, ${located.width}], and [${length}, ${width}] at layer ${firstLayer}. Save the same tokens at every layer.`,
        );
      }
      await verifyOnce(shard, name);
      const tensor = shard.tensors.get(name)!;
      await readFloats(
        { ...tensor, offset: tensor.offset + 4 * start * width, length: target.byteLength },
        target,
      );
      if ((checked.get(layer) ?? 0) >= target.length) return;
      if (!allFinite(target)) throw nonFiniteRow(shard, name, transcript);
      checked.set(layer, target.length);
    }
    return { length, width, read };
  });
}
