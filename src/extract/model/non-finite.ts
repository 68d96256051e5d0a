// Refuses NaN and infinite values, and finds the transcript in which they began.

import { UserError } from "../../base/user-error.js";
import type { Runtime } from "../../checkpoint/run/runtime.js";
import { allFinite } from "../../math/linear-algebra.js";
import { Engine, outputsOf, type Reading } from "../engine/engine.js";
import { prefixTree } from "../engine/prefix-tree.js";
import type { Job } from "./job.js";

/** How many jobs are run alone in the search: more than a step can pack together, short of repeats. */
const SUSPECTS = 256;

const isAllFinite = (reading: Reading<unknown>): boolean => outputsOf(reading).every(allFinite);

async function firstToFailAlone(runtime: Runtime, suspects: readonly Job[]): Promise<Job | undefined> {
  const engine = new Engine(runtime);
  for (const sequence of suspects) {
    for await (const reading of engine.walk([{ sequence, shared: 0 }]))
      if (!isAllFinite(reading)) return sequence;
  }
  return undefined;
}

/**
 * The error for a NaN or an infinity that showed in `failed`. It spreads to all that shares its step, so the
 * transcripts around it are run alone to find where it began, if there is a runtime to do that on. `batch` holds those
 * that were being sampled, with their tokens so far.
 */
export async function nonFiniteError(
  all: readonly Job[],
  failed: Job,
  runtime?: Runtime,
  batch: readonly Job[] = [],
): Promise<UserError> {
  const ordered = prefixTree(all).map(({ sequence }) => sequence);
  const suspects = [...batch, ...ordered.slice(ordered.indexOf(failed)).slice(0, SUSPECTS)];
  const culprit = runtime && (await firstToFailAlone(runtime, suspects));
  return new UserError(
    `Transcript "${(culprit ?? failed).id}": the model computes NaN or infinite values for it${culprit ? "" : ", or for one that ran with it"}. Check the weights and the adapter; 16-bit arithmetic can overflow where fp32 does not.`,
  );
}

/** Passes readings on, and throws at the first that is not finite. */
export async function* checkFinite<T extends Job>(
  readings: AsyncIterable<Reading<T>>,
  all: readonly T[],
  runtime?: Runtime,
): AsyncGenerator<Reading<T>> {
  for await (const reading of readings) {
    if (!isAllFinite(reading)) throw await nonFiniteError(all, reading.sequence, runtime);
    yield reading;
  }
}
