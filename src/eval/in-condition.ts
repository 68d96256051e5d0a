import { option, UserError } from "../base/user-error.js";
import { BASELINE, conditionOf, type Transcript } from "../transcripts/transcript.js";

/** The transcripts of one condition: the one that is named, or else the only one, or else the baseline. */
export function inCondition(
  transcripts: readonly Transcript[],
  place: string,
  condition?: string,
): Transcript[] {
  const names = [...new Set(transcripts.map(conditionOf))];
  const chosen = condition ?? (names.length === 1 ? names[0]! : BASELINE);
  if (names.includes(chosen)) return transcripts.filter((transcript) => conditionOf(transcript) === chosen);
  throw new UserError(
    `${place}: has no condition "${chosen}". Give ${option("condition")} one of: ${names.join(", ")}.`,
  );
}
