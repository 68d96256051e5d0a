/** The memory of work that needs one large array at a time. Each array that is taken from it overwrites the last. */
export class Slab {
  private values = new Float32Array(0);

  take(length: number): Float32Array {
    if (this.values.length < length) this.values = new Float32Array(length);
    return this.values.subarray(0, length);
  }

  holds({ buffer }: Float32Array): boolean {
    return buffer === this.values.buffer;
  }
}
