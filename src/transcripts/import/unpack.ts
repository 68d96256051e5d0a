// What the readers of compressed files share: the limit on what they unpack to, and Zstandard.
import { Decompress } from "fzstd";
import { MAX_EXPANSION } from "../../base/files.js";

/** The most that is unpacked in one piece. */
export const MAX_PIECE_BYTES = 500_000_000;

/** The most that a whole file of this size may unpack to. */
export const mostUnpacked = (fileSize: number): number => Math.max(MAX_PIECE_BYTES, MAX_EXPANSION * fileSize);

/** Decompresses Zstandard, which Node 20 cannot. The stream may hold several frames, and must come to the size given. */
export function unzstd(bytes: Uint8Array, size: number): Buffer {
  const whole = Buffer.allocUnsafeSlow(size);
  let filled = 0;
  new Decompress((chunk) => {
    whole.set(chunk, filled);
    filled += chunk.length;
  }).push(bytes, true);
  if (filled !== size) throw new Error("its compressed data are cut short");
  return whole;
}
