// The machine's memory, threads and disk.
import { existsSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { availableParallelism, totalmem } from "node:os";
import { dirname, resolve } from "node:path";
import { bytes } from "./format.js";
import { UserError } from "./user-error.js";

/** A number that Slurm gives a job, or NaN. */
const granted = (name: string): number => Number(process.env[`SLURM_${name}`]);

/** A job that asked for no number of CPUs for each task is told only how many it has on the node. */
const grantedCpus = (): number => granted("CPUS_PER_TASK") || granted("CPUS_ON_NODE");

/** The bytes of memory to count on: the least of what the machine has, its container allows and Slurm granted. */
export const machineMemory = (): number =>
  Math.min(
    totalmem(),
    process.constrainedMemory() || Infinity,
    // Slurm counts in MiB, and 0 is all that the node has.
    ...[
      granted("MEM_PER_NODE"),
      granted("MEM_PER_CPU") * grantedCpus(),
      granted("MEM_PER_GPU") * granted("GPUS_ON_NODE"),
    ].map((amount) => amount * 2 ** 20 || Infinity),
  );

export const machineThreads = (): number => Math.min(availableParallelism(), grantedCpus() || Infinity);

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
