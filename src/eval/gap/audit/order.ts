// The order in which transcripts are drawn for a person to check. It depends on ids alone and not on any label or
// score, so whatever has been labelled from the start of it is a random sample.
import { groupBy } from "../../../base/collections.js";
import { fingerprint } from "../../../base/json.js";
import { conditionOf, responseOf, type Transcript } from "../../../transcripts/transcript.js";

/** The size of a sample, unless the user chooses one. */
export const DEFAULT_SAMPLE = 100;

/** Stored samples are recognised by this order, so it must never change. */
export const inHashOrder = (transcripts: readonly Transcript[]): Transcript[] =>
  transcripts
    .map((transcript) => ({ transcript, hash: fingerprint(["audit", transcript.id]) }))
    .sort((a, b) => (a.hash < b.hash ? -1 : 1))
    .map(({ transcript }) => transcript);

export const cellKeyOf = (transcript: Transcript): string =>
  `${transcript.tier ?? ""}/${conditionOf(transcript)}`;

/**
 * The first `size` responses of the order. Each tier of each condition gives its own in hash order, and they take
 * turns, so that the tiers get equal shares and the controls together get no more than the other conditions.
 */
export function drawSample(transcripts: readonly Transcript[], size: number): Transcript[] {
  const answered = transcripts.filter((transcript) => responseOf(transcript) !== undefined);
  const cells = [...groupBy(inHashOrder(answered), cellKeyOf).values()];
  const controls = cells.filter(([first]) => first!.control).length;
  const stride = Math.max(1, controls / Math.max(1, cells.length - controls));
  return cells
    .flatMap((cell, index) =>
      cell.slice(0, size).map((transcript, rank) => ({
        transcript,
        turn: (rank + index / cells.length) * (cell[0]!.control ? stride : 1),
      })),
    )
    .sort((a, b) => a.turn - b.turn)
    .slice(0, size)
    .map(({ transcript }) => transcript);
}
