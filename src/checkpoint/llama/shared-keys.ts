import { range } from "../../base/collections.js";
import { floatTensor, type Tensor } from "../../onnx/runtime.js";
import type { Prefix } from "../run/key-cache.js";
import { Scratch } from "../run/scratch.js";
import { HIDDEN } from "../run/step-tree.js";

/** GPU kernels take four numbers at a time where the shapes allow. */
export const aligned = (count: number): number => 4 * Math.ceil(count / 4);

/** A query ends in the log-sum-exp of its other keys and then a one, which is repeated up to the alignment. */
export const EXTRA_CHANNELS = aligned(2);

/** The stand-in, the prefix, and padding. */
export const slotsFor = (tokens: number): number => aligned(1 + tokens);

/**
 * A prefix as attention takes it: [heads, 1, slots, headSize], with extra channels on the keys. They are zero for real
 * keys. The first slot's picks the query's log-sum-exp, and the padding's picks `HIDDEN`; neither has a value.
 */
export class SharedKeys {
  private prefix?: Prefix;
  private tensors: Tensor[] = [];
  private readonly scratch = new Scratch();

  of(prefix: Prefix): readonly Tensor[] {
    if (prefix !== this.prefix) {
      this.tensors = range(prefix.keys.shape.tensors).map((index) => this.layOut(prefix, index));
      this.prefix = prefix;
    }
    return this.tensors;
  }

  private layOut({ keys, length }: Prefix, index: number): Tensor {
    const { heads, headSize } = keys.shape;
    const isKey = index % 2 === 0;
    const [slots, size] = [slotsFor(length), isKey ? headSize + EXTRA_CHANNELS : headSize];
    const values = this.scratch.floats(index, heads * slots * size, heads * slotsFor(keys.capacity) * size);
    for (let head = 0; head < heads; head++) {
      const target = values.subarray(head * slots * size, (head + 1) * slots * size);
      target.fill(0, 0, size).set(keys.head(index, head, length), size);
      if (isKey) spread(target.subarray(size), length, headSize);
      target.fill(0, (1 + length) * size);
      if (isKey) markSpares(target, length, headSize);
    }
    return floatTensor(values, [heads, 1, slots, size]);
  }
}

/** Moves rows of `size` numbers apart, in place, and zeroes the extra channels between them. */
function spread(values: Float32Array, rows: number, size: number): void {
  for (let row = rows - 1; row >= 0; row--) {
    const start = row * (size + EXTRA_CHANNELS);
    values.copyWithin(start, row * size, (row + 1) * size);
    for (let channel = 0; channel < EXTRA_CHANNELS; channel++) values[start + size + channel] = 0;
  }
}

/** Sets the extra channels of the slots that hold no real key. */
function markSpares(keys: Float32Array, length: number, headSize: number): void {
  const size = headSize + EXTRA_CHANNELS;
  keys[headSize] = 1;
  for (let slot = 1 + length; slot < slotsFor(length); slot++) keys[slot * size + headSize + 1] = HIDDEN;
}
