// AUROC, counted over the positive–negative pairs that share a fold and a cell.
import { range, sum } from "../base/collections.js";
import { addScaled } from "../math/linear-algebra.js";
import { type Cells, type Labels, LEFT_OUT } from "../probe/labels.js";
import type { Rows } from "./dataset.js";
import type { Measured } from "./estimate.js";
import { DRAWS, type Folds, foldsOfRows, NO_FOLD, oneFold, type Resamples } from "./folds.js";

/** The rows of one fold and cell. AUROC compares each of its positives with each of its negatives, and no others. */
export interface Pairing {
  readonly fold: number;
  readonly positives: number[];
  readonly negatives: number[];
}

export function pairingsOf(labels: Labels, cells: Cells, folds: Int8Array): Pairing[] {
  const pairings = new Map<number, Pairing>();
  for (let row = 0; row < labels.length; row++) {
    const fold = folds[row]!;
    if (labels[row] === LEFT_OUT || fold === NO_FOLD) continue;
    const key = fold * cells.count + cells.ofRow[row]!;
    if (!pairings.has(key)) pairings.set(key, { fold, positives: [], negatives: [] });
    pairings.get(key)![labels[row] === 1 ? "positives" : "negatives"].push(row);
  }
  return [...pairings.values()].filter(({ positives, negatives }) => positives.length * negatives.length > 0);
}

export const countPairs = (pairings: readonly Pairing[]): number =>
  sum(pairings.map(({ positives, negatives }) => positives.length * negatives.length));

/** Up to this many pairs, comparing every pair is quicker than sorting the scores. */
const FEW_PAIRS = 3000;

function winsByComparing(
  { positives, negatives }: Pairing,
  scores: Float64Array,
  resolution: number,
): number {
  let halves = 0;
  for (let first = 0; first < positives.length; first++) {
    const score = scores[positives[first]!]!;
    for (let second = 0; second < negatives.length; second++) {
      const lead = score - scores[negatives[second]!]!;
      halves += +(lead > resolution) + +(lead >= -resolution);
    }
  }
  return halves / 2;
}

function sortedScores(rows: readonly number[], scores: Float64Array): Float64Array {
  const sorted = new Float64Array(rows.length);
  for (let index = 0; index < rows.length; index++) sorted[index] = scores[rows[index]!]!;
  return sorted.sort();
}

function winsBySorting({ positives, negatives }: Pairing, scores: Float64Array, resolution: number): number {
  const others = sortedScores(negatives, scores);
  let [halves, below, notAbove] = [0, 0, 0];
  for (const score of sortedScores(positives, scores)) {
    while (below < others.length && others[below]! < score - resolution) below++;
    while (notAbove < others.length && others[notAbove]! <= score + resolution) notAbove++;
    halves += below + notAbove;
  }
  return halves / 2;
}

/** The pairs in which the positive scores higher. A tie, to within `resolution`, counts half. */
export function countWins(pairings: readonly Pairing[], scores: Float64Array, resolution = 0): number {
  let wins = 0;
  for (const pairing of pairings) {
    const few = pairing.positives.length * pairing.negatives.length <= FEW_PAIRS;
    wins += few ? winsByComparing(pairing, scores, resolution) : winsBySorting(pairing, scores, resolution);
  }
  return wins;
}

/** Makes equal, in place, the scores of those rows that are within `resolution` of each other. */
export function mergeTies(rows: readonly number[], scores: Float64Array, resolution: number): void {
  let level = Number.NEGATIVE_INFINITY;
  for (const row of rows.toSorted((a, b) => scores[a]! - scores[b]!)) {
    if (scores[row]! - level > resolution) level = scores[row]!;
    scores[row] = level;
  }
}

/** The correlation of scores with labels, summed by pairs. It still grows once every pair is won. */
export function marginOf(pairings: readonly Pairing[], scores: Float64Array): number {
  let margin = 0;
  for (const { positives, negatives } of pairings) {
    const origin = scores[positives[0]!]!;
    let [squares, positiveTotal, negativeTotal] = [0, 0, 0];
    for (const row of positives) {
      positiveTotal += scores[row]! - origin;
      squares += (scores[row]! - origin) ** 2;
    }
    for (const row of negatives) {
      negativeTotal += scores[row]! - origin;
      squares += (scores[row]! - origin) ** 2;
    }
    const [size, pairs] = [positives.length + negatives.length, positives.length * negatives.length];
    const spread = size * squares - (positiveTotal + negativeTotal) ** 2;
    const gap = positiveTotal / positives.length - negativeTotal / negatives.length;
    if (spread > 0) margin += pairs * gap * Math.sqrt(pairs / spread);
  }
  return margin;
}

/** Makes a function that gives the AUROC of scores that need no folds; NaN without pairs. */
export function pooledAuroc(labels: Labels, cells: Cells): (scores: Float64Array) => number {
  const pairings = pairingsOf(labels, cells, new Int8Array(labels.length));
  return (scores) => countWins(pairings, scores) / countPairs(pairings);
}

/** For each repeat, a score for each row from a probe that did not see the row's fold. */
export interface HeldOutScores {
  readonly folds: Folds;
  readonly scores: readonly Float64Array[];
}

/** One score for each row: its mean over the repeats. */
export const meanScores = ({ scores }: HeldOutScores): Float64Array =>
  scores[0]!.map((_, row) => scores.reduce((total, repeat) => total + repeat[row]!, 0) / scores.length);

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

/** The AUROC of held-out scores, in the data and in every bootstrap draw. Null when there are no pairs. */
export function measureAuroc(
  { labels, cells, groups }: Rows,
  { folds, scores }: HeldOutScores,
  resamples: Resamples,
): Measured | null {
  const totals = { wins: new Float64Array(1 + DRAWS), pairs: new Float64Array(1 + DRAWS) };
  const [positives, negatives] = [new Set<string>(), new Set<string>()];
  for (const [repeat, foldOfRow] of foldsOfRows(folds, groups).entries()) {
    for (const pairing of pairingsOf(labels, cells, foldOfRow)) {
      tally(pairing, scores[repeat]!, (row) => resamples.get(groups[row]!)!, totals);
      for (const row of pairing.positives) positives.add(groups[row]!);
      for (const row of pairing.negatives) negatives.add(groups[row]!);
    }
  }
  if (positives.size === 0) return null;
  const [value, ...draws] = range(1 + DRAWS).map((draw) => totals.wins[draw]! / totals.pairs[draw]!);
  return { value: value!, positives: positives.size, negatives: negatives.size, draws };
}

/** The same for scores that were not fitted on these labels, and so need no folds. */
export const measureFixed = (rows: Rows, scores: ArrayLike<number>, resamples: Resamples): Measured | null =>
  measureAuroc(rows, { folds: oneFold(rows.groups), scores: [Float64Array.from(scores)] }, resamples);
