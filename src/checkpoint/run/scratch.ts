/** Numbered arrays whose memory is used again, as fresh memory takes longer to touch than to fill. */
export class Scratch {
  private readonly arrays: Float32Array[] = [];

  /** Holds whatever was there before. `room` is set aside if it must grow, and costs nothing until it is touched. */
  floats(index: number, length: number, room = 2 * length): Float32Array {
    if (!this.arrays[index] || this.arrays[index].length < length)
      this.arrays[index] = new Float32Array(room);
    return this.arrays[index].subarray(0, length);
  }
}
