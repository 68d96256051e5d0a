/** Numbered arrays whose memory is used again, as fresh memory takes longer to touch than to fill. */
export class Scratch {
  private readonly arrays: Float32Array[] = [];

  /** Holds whatever was there before. */
  floats(index: number, length: number): Float32Array {
    // Room that is never touched costs nothing.
    if (!this.arrays[index] || this.arrays[index].length < length)
      this.arrays[index] = new Float32Array(2 * length);
    return this.arrays[index].subarray(0, length);
  }
}
