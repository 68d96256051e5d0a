// Divides a store's transcripts among the writers that share it.
import { promptOf, type Transcript } from "../transcripts/transcript.js";
import type { Share } from "./lock.js";

function byPrompt(a: Transcript, b: Transcript): number {
  const [first, second] = [promptOf(a), promptOf(b)];
  for (const [index, { content }] of first.entries()) {
    const other = second[index]?.content;
    if (content !== other) return other !== undefined && content < other ? -1 : 1;
  }
  return first.length - second.length;
}

/**
 * For each id, the place of its prompt in dictionary order, where equal prompts all have the first one's place.
 * A share is a range of these places, which keeps shared prefixes and equal prompts with one writer.
 */
function promptRanks(transcripts: readonly Transcript[]): Map<string, number> {
  const sorted = transcripts.toSorted(byPrompt);
  let first = 0;
  return new Map(
    sorted.map((transcript, place) => {
      if (byPrompt(sorted[first]!, transcript) !== 0) first = place;
      return [transcript.id, first];
    }),
  );
}

/** Makes the function that says whether the transcript with an id is in a share. */
export function shareTest(transcripts: readonly Transcript[]): (id: string, share: Share) => boolean {
  let ranks: Map<string, number> | undefined;
  return (id, { index, count }) => {
    if (count === 1) return true;
    ranks ??= promptRanks(transcripts);
    return Math.floor((ranks.get(id)! * count) / ranks.size) === index;
  };
}
