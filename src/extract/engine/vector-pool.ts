/** The most numbers in one slab: a gigabyte. */
const SLAB = 2 ** 28;

/**
 * Hands out vectors of one length from a few large slabs, whose memory costs nothing until it is touched. An array for
 * each vector would make the garbage collector mark the whole heap every few steps.
 */
export class VectorPool {
  private readonly spare: Float32Array[] = [];
  private slab = new Float32Array();

  /** `most` is how many vectors may be in use at once. */
  constructor(private readonly most: number) {}

  /** A vector that still holds its earlier values. */
  private take(length: number): Float32Array {
    const spare = this.spare.pop();
    if (spare) return spare;
    if (this.slab.length < length)
      this.slab = new Float32Array(length * Math.min(this.most, Math.ceil(SLAB / length)));
    const vector = this.slab.subarray(0, length);
    this.slab = this.slab.subarray(length);
    return vector;
  }

  /** A copy of one of the vectors in [layers, count, hidden], as [layers, hidden]. */
  copyOf(vectors: Float32Array, layers = 1, count = 1, index = 0): Float32Array {
    const hidden = vectors.length / layers / count;
    const copy = this.take(layers * hidden);
    for (let layer = 0; layer < layers; layer++) {
      const start = (layer * count + index) * hidden;
      copy.set(vectors.subarray(start, start + hidden), layer * hidden);
    }
    return copy;
  }

  giveBack(vectors: readonly Float32Array[]): void {
    for (const vector of vectors) this.spare.push(vector);
  }
}
