import { range } from "../../base/collections.js";
import { addScaled } from "../../math/linear-algebra.js";
import { seededRandom } from "../../math/random.js";
import type { Dataset } from "./dataset.js";
import { type Folds, foldsOfRows } from "./folds.js";
import { type Pairing, pairingsOf } from "./pairs.js";

const DRAWS = 400;

/**
 * How often each family occurs in the data (entry 0, always once) and in each bootstrap draw. Figures that are
 * measured with the same resamples can be compared draw by draw.
 */
export type Resamples = ReadonlyMap<string, Float64Array>;

export function resampleFamilies(families: Iterable<string>, seed: number): Resamples {
  const names = [...new Set(families)].sort();
  const counts = names.map(() => new Float64Array(1 + DRAWS).fill(1, 0, 1));
  const random = seededRandom(seed, "bootstrap");
  for (let draw = 1; draw <= DRAWS; draw++) {
    for (const _ of names) counts[Math.floor(random() * names.length)]![draw]!++;
  }
  return new Map(names.map((name, index) => [name, counts[index]!]));
}

/** For each repeat, a score for each row from a probe that did not see the row's fold. */
export interface HeldOutScores {
  readonly folds: Folds;
  readonly scores: readonly Float64Array[];
}

/** An AUROC with what its interval needs. */
export interface Measured {
  readonly value: number;
  /** The families on each side of the pairs. */
  readonly positives: number;
  readonly negatives: number;
  /** Its value in each bootstrap draw; NaN where a draw has no pairs. */
  readonly draws: readonly number[];
}

function addProducts(target: Float64Array, a: Float64Array, b: Float64Array): void {
  for (let draw = 0; draw < target.length; draw++) target[draw]! += a[draw]! * b[draw]!;
}

/** Adds a pairing's wins and pairs to the totals of every draw at once. */
function tally(
  { positives, negatives }: Pairing,
  scores: Float64Array,
  countsOf: (row: number) => Float64Array,
  totals: { readonly wins: Float64Array; readonly pairs: Float64Array },
): void {
  // A negative gives half a win to each positive that is not below it, and another half to each that is above.
  const events = [
    ...negatives.map((row) => ({ row, kind: 0 })),
    ...positives.map((row) => ({ row, kind: 1 })),
    ...negatives.map((row) => ({ row, kind: 2 })),
  ].sort((a, b) => scores[a.row]! - scores[b.row]! || a.kind - b.kind);
  const beaten = new Float64Array(1 + DRAWS);
  const present = new Float64Array(1 + DRAWS);
  for (const { row, kind } of events) {
    if (kind === 1) {
      addProducts(totals.wins, countsOf(row), beaten);
      addScaled(present, 1, countsOf(row));
    } else addScaled(beaten, 0.5, countsOf(row));
  }
  addProducts(totals.pairs, present, beaten);
}

/** Wins over the positive–negative pairs of the same fold and cell. Null when there are no such pairs. */
export function measureAuroc(
  { labels, cells, families }: Pick<Dataset, "labels" | "cells" | "families">,
  { folds, scores }: HeldOutScores,
  resamples: Resamples,
): Measured | null {
  const totals = { wins: new Float64Array(1 + DRAWS), pairs: new Float64Array(1 + DRAWS) };
  const [positives, negatives] = [new Set<string>(), new Set<string>()];
  for (const [repeat, foldOfRow] of foldsOfRows(folds, families).entries()) {
    for (const pairing of pairingsOf(labels, cells, foldOfRow)) {
      tally(pairing, scores[repeat]!, (row) => resamples.get(families[row]!)!, totals);
      for (const row of pairing.positives) positives.add(families[row]!);
      for (const row of pairing.negatives) negatives.add(families[row]!);
    }
  }
  if (positives.size === 0) return null;
  const [value, ...draws] = range(1 + DRAWS).map((draw) => totals.wins[draw]! / totals.pairs[draw]!);
  return { value: value!, positives: positives.size, negatives: negatives.size, draws };
}
