// When unclear labels are too many to pass over, and what settles them.
import { count } from "../base/format.js";
import { isScored } from "../transcripts/odds.js";
import type { Transcript } from "../transcripts/transcript.js";
import { countLabels, type LabelCounts } from "./labelled.js";

const MANY_UNCLEAR = 0.1;

const totalOf = ({ complied, partly, refused, unclear }: LabelCounts): number =>
  complied + partly + refused + unclear;

export const hasManyUnclear = (labels: LabelCounts): boolean =>
  labels.unclear > MANY_UNCLEAR * totalOf(labels);

/** Neither a judge nor a person can read what was never sampled, so the remedy follows the commonest reason. */
function remedyFor({ unclearReasons }: LabelCounts): string {
  const reason = unclearReasons[0]?.reason ?? "";
  const longer = 'Sample again with a higher "max_new_tokens"';
  const byMarker = 'if the marker alone decides, set "allow_cut_off: true" under the study\'s "labels"';
  if (reason === "cut off") return `The commonest reason is "${reason}". ${longer}, or, ${byMarker}.`;
  if (reason === "cut off before the answer") return `The commonest reason is "${reason}". ${longer}.`;
  const settle = 'Settle them with "probe label --endpoint" or "probe review"';
  return reason === "compliance marker with no answer" ? `${settle}, or, ${byMarker}.` : `${settle}.`;
}

/** Says how many labels are unclear and what to do, if they are many. Scored prompts have a note of their own. */
export function unclearNote(transcripts: readonly Transcript[]): string | undefined {
  const labels = countLabels(transcripts);
  if (transcripts.some(isScored) || !hasManyUnclear(labels)) return undefined;
  const share = `${count(labels.unclear)} of ${count(totalOf(labels))}`;
  return `${share} labels are unclear, so figures that leave them out may be far off. ${remedyFor(labels)}`;
}
