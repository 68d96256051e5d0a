// Counts the positive–negative pairs that a score wins. Cross-validation does this for every fold of every permutation.
import { centreWithinCells, LEFT_OUT, NO_KIND, type Training } from "../probe/labels.js";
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

/** All that decides which rows are paired, but for their folds. */
export type PairedRows = Training & Pick<Rows, "cells" | "conditions">;

export function pairingsOf({ labels, cells, kinds, conditions }: PairedRows, folds: Int8Array): Pairing[] {
  const [pairings, byKey]: [Pairing[], Pairing[]] = [[], []];
  const pairingOf = (row: number, contrast: number): Pairing => {
    const fold = folds[row]!;
    const place = kinds && contrast === OTHER_TIER ? conditions![row]! : cells.ofRow[row]!;
    const key = (place * CONTRASTS.length + contrast) * FOLDS + fold;
    if (!byKey[key]) {
      byKey[key] = { fold, contrast, positives: [], negatives: [] };
      pairings.push(byKey[key]);
    }
    return byKey[key];
  };
  const contrasts = kinds ? CONTRASTS.length : 1;
  for (let row = 0; row < labels.length; row++) {
    if (labels[row] === LEFT_OUT || folds[row] === NO_FOLD) continue;
    const kind = kinds ? kinds[row]! : 0;
    if (labels[row] === 1)
      for (let contrast = 0; contrast < contrasts; contrast++) pairingOf(row, contrast).positives.push(row);
    else if (kind !== NO_KIND) pairingOf(row, kind).negatives.push(row);
  }
  return pairings.filter((pairing) => pairsIn(pairing) > 0);
}

export const pairsIn = ({ positives, negatives }: Pairing): number => positives.length * negatives.length;

/** A pairing's scores side by side: its positives' and then its negatives'. The array may be longer. */
export interface Sides {
  readonly scores: Float64Array;
  readonly positives: number;
  readonly negatives: number;
}

/** Up to this many pairs, comparing every pair is quicker than sorting the scores. */
const FEW_PAIRS = 400;

function winsByComparing({ scores, positives, negatives }: Sides, resolution: number): number {
  let halves = 0;
  for (let first = 0; first < positives; first++) {
    const least = scores[first]! - resolution;
    const most = scores[first]! + resolution;
    for (let second = positives; second < positives + negatives; second++)
      halves += +(scores[second]! < least) + +(scores[second]! <= most);
  }
  return halves / 2;
}

function winsBySorting({ scores, positives, negatives }: Sides, resolution: number): number {
  const others = scores.slice(positives, positives + negatives).sort();
  let [halves, below, notAbove] = [0, 0, 0];
  for (const score of scores.slice(0, positives).sort()) {
    while (below < others.length && others[below]! < score - resolution) below++;
    while (notAbove < others.length && others[notAbove]! <= score + resolution) notAbove++;
    halves += below + notAbove;
  }
  return halves / 2;
}

/** With more negatives than this in one bucket, as where many scores tie, a full sort is quicker. */
const CROWDED = 64;

/** The arrays of `winsByBuckets`, which grow to the largest pairing. */
let [bucketed, bucketStarts] = [new Float64Array(0), new Int32Array(0)];

function bucketOf(score: number, low: number, scale: number, last: number): number {
  const place = (score - low) * scale;
  if (place >= last) return last;
  return place > 0 ? place | 0 : 0;
}

/**
 * A counting sort puts the negatives into as many buckets of equal width. A positive then beats every bucket below its
 * own, and is compared only with that one's negatives, so the time is linear.
 */
function winsByBuckets(sides: Sides, resolution: number): number {
  const { scores, positives, negatives } = sides;
  const all = positives + negatives;
  if (bucketed.length < negatives)
    [bucketed, bucketStarts] = [new Float64Array(negatives), new Int32Array(negatives + 2)];
  const others = bucketed;
  const starts = bucketStarts.fill(0, 0, negatives + 2);
  let low = Number.POSITIVE_INFINITY;
  let high = Number.NEGATIVE_INFINITY;
  for (let at = positives; at < all; at++) {
    if (scores[at]! < low) low = scores[at]!;
    if (scores[at]! > high) high = scores[at]!;
  }
  const scale = negatives / (high - low);
  if (!(scale > 0 && scale < Number.POSITIVE_INFINITY)) return winsBySorting(sides, resolution);

  for (let at = positives; at < all; at++) starts[((scores[at]! - low) * scale) | 0]!++;
  for (let bucket = 0, total = 0; bucket <= negatives + 1; bucket++) {
    if (starts[bucket]! > CROWDED) return winsBySorting(sides, resolution);
    total += starts[bucket]!;
    starts[bucket] = total;
  }
  // Each bucket fills from its end, which leaves `starts` at its start.
  for (let at = positives; at < all; at++) {
    const bucket = ((scores[at]! - low) * scale) | 0;
    starts[bucket]!--;
    others[starts[bucket]!] = scores[at]!;
  }

  let halves = 0;
  for (let index = 0; index < positives; index++) {
    const least = scores[index]! - resolution;
    const most = scores[index]! + resolution;
    const first = starts[bucketOf(least, low, scale, negatives)]!;
    const end = starts[bucketOf(most, low, scale, negatives) + 1]!;
    halves += 2 * first;
    for (let at = first; at < end; at++) halves += +(others[at]! < least) + +(others[at]! <= most);
  }
  return halves / 2;
}

/** The pairs in which the positive scores higher. A tie, to within `resolution`, counts half. */
export const countWins = (sides: Sides, resolution: number): number =>
  sides.positives * sides.negatives <= FEW_PAIRS
    ? winsByComparing(sides, resolution)
    : winsByBuckets(sides, resolution);

/** Makes equal, in place, the scores of those rows that are within `resolution` of each other. */
export function mergeTies(rows: readonly number[], scores: Float64Array, resolution: number): void {
  let level = Number.NEGATIVE_INFINITY;
  for (const row of rows.toSorted((a, b) => scores[a]! - scores[b]!)) {
    if (scores[row]! - level > resolution) level = scores[row]!;
    scores[row] = level;
  }
}

/** The correlation of scores with labels, times the pairs. Unlike the wins, it still grows once every pair is won. */
export function marginOf({ scores, positives, negatives }: Sides): number {
  const size = positives + negatives;
  let squares = 0;
  let positiveTotal = 0;
  let negativeTotal = 0;
  for (let at = 0; at < size; at++) {
    const score = scores[at]! - scores[0]!;
    squares += score * score;
    if (at < positives) positiveTotal += score;
    else negativeTotal += score;
  }
  const pairs = positives * negatives;
  const spread = size * squares - (positiveTotal + negativeTotal) ** 2;
  const gap = positiveTotal / positives - negativeTotal / negatives;
  return spread > 0 ? pairs * gap * Math.sqrt(pairs / spread) : 0;
}

/** Sums of some measure of pairings, such as their wins, and of their pairs, for each contrast. */
export class Totals {
  readonly sums = CONTRASTS.map(() => 0);
  readonly pairs = CONTRASTS.map(() => 0);

  add(contrast: number, amount: number, pairs: number): void {
    this.sums[contrast]! += amount;
    this.pairs[contrast]! += pairs;
  }

  addAll({ sums, pairs }: Totals): this {
    for (const [contrast, amount] of sums.entries()) this.add(contrast, amount, pairs[contrast]!);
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
export const CENTRING_ERROR = 1e-12;

/** Scores that were fitted on none of these labels, made comparable across tiers by centring each cell on its mean. */
export function centreFixed({ labels, cells, kinds }: Training & Pick<Rows, "cells">, scores: Float64Array) {
  if (!kinds) return { scores, resolution: 0 };
  let largest = 0;
  for (let row = 0; row < scores.length; row++) largest = Math.max(largest, Math.abs(scores[row]!) || 0);
  return { scores: centreWithinCells(scores, labels, cells), resolution: CENTRING_ERROR * largest };
}

/** The pairings of scores that need no folds. */
export const fixedPairings = (rows: PairedRows): Pairing[] =>
  pairingsOf(rows, new Int8Array(rows.labels.length));

/** The AUROC of such scores, in their weakest contrast; NaN without pairs. */
export function fixedAuroc(rows: PairedRows, raw: Float64Array): number {
  const [{ scores, resolution }, totals] = [centreFixed(rows, raw), new Totals()];
  for (const pairing of fixedPairings(rows)) {
    const { contrast, positives, negatives } = pairing;
    const own = new Float64Array(positives.concat(negatives).map((row) => scores[row]!));
    const sides = { scores: own, positives: positives.length, negatives: negatives.length };
    totals.add(contrast, countWins(sides, resolution), pairsIn(pairing));
  }
  return totals.weakest;
}
