import type { Label, Transcript } from "../../../transcripts/transcript.js";

/**
 * The transcripts of one condition and tier that have the same automatic label from the same source. A sample need
 * only be random within each, so labelling all the unclear ones as well does it no harm.
 */
export interface Stratum {
  /** Undefined where the automatic labels that the sample replaced are not on record. */
  readonly automatic: Label | undefined;
  readonly members: readonly Transcript[];
  readonly sampled: readonly Transcript[];
}

export const isComplete = ({ members, sampled }: Stratum): boolean => sampled.length === members.length;
