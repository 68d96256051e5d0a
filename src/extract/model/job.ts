// What a model is asked to do, and what it gives back.
import type { Sampling } from "../../transcripts/transcript.js";
import type { Reading } from "../engine/engine.js";
import type { Sequence } from "../engine/schedule.js";

/** One sequence of tokens, with its edits, and with what to read and score in it or the sampling that continues it. */
export interface Job extends Sequence {
  /** The transcript's id. Errors name it, and it fixes the job's random draws. */
  readonly id: string;
  /** Samples a response in place of reading spans. Any tokens past `promptLength` count as drawn already. */
  readonly sampling?: Sampling;
}

/** A finished job. The reading's `sequence` is the job itself. */
export interface JobResult<J extends Job> extends Reading<J> {
  /** For a job that samples: all of the response's tokens, without the end-of-turn token that stopped it. */
  readonly response?: { readonly tokens: readonly number[]; readonly finish: "stop" | "length" };
}

/** The tokens drawn so far for a job whose response has not ended. */
export interface Draft<J extends Job> {
  readonly job: J;
  readonly drawn: readonly number[];
}
