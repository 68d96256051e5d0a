// The machine's memory, threads and disk.
import { existsSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import { dirname, resolve } from "node:path";
import { bytes } from "./format.js";
import { UserError } from "./user-error.js";

/** The bytes of memory to count on: the least of what the machine has, its container allows and Slurm granted. */
export const machineMemory = (): number =>
  Math.min(
    totalmem(),
    process.constrainedMemory() || Infinity,
    Number(process.env.SLURM_MEM_PER_NODE) * 2 ** 20 || Infinity,
  );

export const machineThreads = (): number =>
  Math.min(availableParallelism(), Number(process.env.SLURM_CPUS_PER_TASK) || Infinity);

/** Refuses work whose output cannot fit on the disk that holds `folder`. */
export async function checkDisk(folder: string, needed: number, remedy: string): Promise<void> {
  let existing = resolve(folder);
  while (!existsSync(existing)) existing = dirname(existing);
  const { bavail, bsize, blocks } = await statfs(existing);
  // Some network file systems report no size at all.
  if (blocks > 0 && needed > bavail * bsize) {
    throw new UserError(
      `${folder}: needs about ${bytes(needed)} of disk, and ${bytes(bavail * bsize)} is free. ${remedy}`,
    );
  }
}
