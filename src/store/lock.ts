// Locks a share of a store, so that the parts of one run may be written at once and nothing else may.
import { join } from "node:path";
import { type Lock, tryLock } from "../base/lock.js";
import { option, UserError } from "../base/user-error.js";

export type { Lock };

/** Part `index` of `count` equal parts of a run, counted from 0. */
export interface Share {
  readonly index: number;
  readonly count: number;
}

export const WHOLE: Share = { index: 0, count: 1 };

/** Claims a share of a store, on any machine that sees its folder. `run` identifies the input and the settings. */
export async function lockStore(folder: string, run: string, share: Share): Promise<Lock> {
  const lock = await tryLock(join(folder, ".locks"), folder, { ...share, run });
  if (typeof lock !== "string") return lock;
  throw new UserError(
    `${folder}: ${lock} is writing to it. Wait for that to end, or give each writer its own ${option("shard")} I/N with the same input and N.`,
  );
}

/** Claims a file that one run writes alone. */
export async function lockFile(file: string): Promise<Lock> {
  const lock = await tryLock(`${file}.lock`, file);
  if (typeof lock !== "string") return lock;
  throw new UserError(
    `${file}: ${lock} is writing to it. Wait for that to end, or choose another ${option("out")}.`,
  );
}
