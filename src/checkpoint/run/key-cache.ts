// The key-value (KV) cache, in host memory.
import { range } from "../../base/collections.js";
import { floatTensor, type Tensor } from "../../onnx/session.js";

export interface KeyShape {
  /** Keys and values count alike: two tensors a block. */
  readonly tensors: number;
  readonly heads: number;
  readonly headSize: number;
}

interface Slot {
  readonly row?: number;
  readonly start?: number;
}

/** The first tokens of a cache's first row, without a copy. They do not change while this object is in use. */
export interface Prefix {
  readonly keys: KeyCache;
  readonly length: number;
}

export const bytesPerToken = ({ tensors, heads, headSize }: KeyShape): number =>
  4 * tensors * heads * headSize;

/** Attention's keys and values. Each tensor is [rows, heads, capacity, headSize]. */
export class KeyCache {
  constructor(
    readonly shape: KeyShape,
    readonly rows: number,
    readonly capacity: number,
    private readonly data: readonly Float32Array[] = range(shape.tensors).map(
      () => new Float32Array(rows * shape.heads * capacity * shape.headSize),
    ),
  ) {}

  /** The first `rows` rows of one tensor, without a copy. */
  tensor(index: number, rows: number): Tensor {
    const { heads, headSize } = this.shape;
    const values = this.data[index]!.subarray(0, rows * heads * this.capacity * headSize);
    return floatTensor(values, [rows, heads, this.capacity, headSize]);
  }

  /** The rows from `row` on, without a copy. */
  fromRow(row: number): KeyCache {
    const rest = this.data.map((values) => values.subarray(this.offset({ row }, 0)));
    return new KeyCache(this.shape, this.rows - row, this.capacity, rest);
  }

  /** The first `count` tokens of one head in the first row, without a copy. */
  head(index: number, head: number, count: number): Float32Array {
    return this.data[index]!.subarray(this.offset({}, head), this.offset({ start: count }, head));
  }

  /** Copies `count` tokens from a place in `source` to a place here. */
  write(to: Slot, source: KeyCache, from: Slot, count: number): void {
    const length = count * this.shape.headSize;
    for (let head = 0; head < this.shape.heads; head++) {
      const [begin, target] = [source.offset(from, head), this.offset(to, head)];
      for (const [index, values] of this.data.entries()) {
        values.set(source.data[index]!.subarray(begin, begin + length), target);
      }
    }
  }

  /**
   * The cache with more capacity, grown in place in memory that `withRoom` set aside. This object must not be used
   * again.
   */
  grown(capacity: number): KeyCache {
    const length = this.capacity * this.shape.headSize;
    for (const values of this.data) {
      for (let run = this.rows * this.shape.heads - 1; run > 0; run--) {
        values.copyWithin(run * capacity * this.shape.headSize, run * length, (run + 1) * length);
      }
    }
    return new KeyCache(this.shape, this.rows, capacity, this.data);
  }

  /** An empty cache that can grow to `capacity`. Memory costs nothing until it is touched. */
  static withRoom(shape: KeyShape, rows: number, capacity: number): KeyCache {
    return new KeyCache(shape, rows, 0, new KeyCache(shape, rows, capacity).data);
  }

  /** A copy of tokens `start` to `end` of the first row. */
  slice(start: number, end: number): KeyCache {
    const copy = new KeyCache(this.shape, 1, end - start);
    copy.write({}, this, { start }, end - start);
    return copy;
  }

  private offset({ row = 0, start = 0 }: Slot, head: number): number {
    return ((row * this.shape.heads + head) * this.capacity + start) * this.shape.headSize;
  }
}

/** Numbered arrays whose memory is used again, as fresh memory takes longer to touch than to fill. */
export class Scratch {
  private readonly arrays: Float32Array[] = [];

  /**
   * An array that still holds its earlier values. `room` is set aside if it must grow, and costs nothing until it is
   * touched.
   */
  floats(index: number, length: number, room = 2 * length): Float32Array {
    if (!this.arrays[index] || this.arrays[index].length < length)
      this.arrays[index] = new Float32Array(room);
    return this.arrays[index].subarray(0, length);
  }
}
