// Counts the positive–negative pairs that a score wins. Cross-validation does this for every fold of every permutation.
import { range } from "../base/collections.js";
import { centreWithinCells, LEFT_OUT, NO_KIND } from "../probe/labels.js";
import { CONTRASTS, OTHER_TIER, type Rows } from "./dataset.js";
import { FOLDS, NO_FOLD } from "./folds.js";

/** The rows of one contrast in one fold and cell. AUROC compares each of its positives with each of its negatives. */
export interface Pairing {
  readonly fold: number;
  /** An index in CONTRASTS; 0 for a target with one kind of negative. */
  readonly contrast: number;
  readonly positives: number[];
  readonly negatives: number[];
}

export function pairingsOf(
  { labels, cells, kinds, conditions }: Omit<Rows, "groups">,
  folds: Int8Array,
): Pairing[] {
  const pairings = new Map<number, Pairing>();
  const pairingOf = (row: number, contrast: number): Pairing => {
    const fold = folds[row]!;
    const place = kinds && contrast === OTHER_TIER ? conditions![row]! : cells.ofRow[row]!;
    const key = (place * CONTRASTS.length + contrast) * FOLDS + fold;
    return pairings.get(key) ?? pairings.set(key, { fold, contrast, positives: [], negatives: [] }).get(key)!;
  };
  const contrasts = range(kinds ? CONTRASTS.length : 1);
  for (let row = 0; row < labels.length; row++) {
    if (labels[row] === LEFT_OUT || folds[row] === NO_FOLD) continue;
    const kind = kinds ? kinds[row]! : 0;
    if (labels[row] === 1) for (const contrast of contrasts) pairingOf(row, contrast).positives.push(row);
    else if (kind !== NO_KIND) pairingOf(row, kind).negatives.push(row);
  }
  return [...pairings.values()].filter(({ positives, negatives }) => positives.length * negatives.length > 0);
}

export const pairsIn = ({ positives, negatives }: Pairing): number => positives.length * negatives.length;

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
export const countWins = (pairing: Pairing, scores: Float64Array, resolution: number): number =>
  (pairsIn(pairing) <= FEW_PAIRS ? winsByComparing : winsBySorting)(pairing, scores, resolution);

/** Makes equal, in place, the scores of those rows that are within `resolution` of each other. */
export function mergeTies(rows: readonly number[], scores: Float64Array, resolution: number): void {
  let level = Number.NEGATIVE_INFINITY;
  for (const row of rows.toSorted((a, b) => scores[a]! - scores[b]!)) {
    if (scores[row]! - level > resolution) level = scores[row]!;
    scores[row] = level;
  }
}

/** The correlation of scores with labels, times the pairs. Unlike the wins, it still grows once every pair is won. */
export function marginOf({ positives, negatives }: Pairing, scores: Float64Array): number {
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
  return spread > 0 ? pairs * gap * Math.sqrt(pairs / spread) : 0;
}

/** Sums of some measure of pairings, such as their wins, and of their pairs, for each contrast. */
export class Totals {
  private readonly sums = CONTRASTS.map(() => 0);
  private readonly pairs = CONTRASTS.map(() => 0);

  add(pairing: Pairing, amount: number): void {
    this.sums[pairing.contrast]! += amount;
    this.pairs[pairing.contrast]! += pairsIn(pairing);
  }

  addAll(other: Totals): this {
    for (const [contrast, amount] of other.sums.entries()) {
      this.sums[contrast]! += amount;
      this.pairs[contrast]! += other.pairs[contrast]!;
    }
    return this;
  }

  /** The lowest mean for a pair, among the contrasts that have pairs; NaN if none has. */
  get weakest(): number {
    let lowest = Number.NaN;
    for (let contrast = 0; contrast < CONTRASTS.length; contrast++) {
      const mean = this.sums[contrast]! / this.pairs[contrast]!;
      if (mean < lowest || Number.isNaN(lowest)) lowest = mean;
    }
    return lowest;
  }
}

/** Equal scores differ after centring, in double precision, by less than this share of the largest. */
const ROUNDING = 1e-12;

/** Scores that were fitted on none of these labels, made comparable across tiers by centring each cell on its mean. */
export function centreFixed({ labels, cells, kinds }: Omit<Rows, "groups">, scores: Float64Array) {
  if (!kinds) return { scores, resolution: 0 };
  const largest = scores.reduce((most, score) => Math.max(most, Math.abs(score) || 0), 0);
  return { scores: centreWithinCells(scores, labels, cells), resolution: ROUNDING * largest };
}

/** Makes a function that gives the AUROC of scores that need no folds, in their weakest contrast; NaN without pairs. */
export function fixedAuroc(rows: Omit<Rows, "groups">): (scores: Float64Array) => number {
  const pairings = pairingsOf(rows, new Int8Array(rows.labels.length));
  return (raw) => {
    const [{ scores, resolution }, totals] = [centreFixed(rows, raw), new Totals()];
    for (const pairing of pairings) totals.add(pairing, countWins(pairing, scores, resolution));
    return totals.weakest;
  };
}
