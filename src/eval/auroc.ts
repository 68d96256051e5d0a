// Measures an AUROC, in the data and in every bootstrap draw of its groups.
import { groupBy, mean, range } from "../base/collections.js";
import { addScaled } from "../math/linear-algebra.js";
import { studentRatio, variance } from "../math/statistics.js";
import { CONTRASTS, type Rows } from "./dataset.js";
import type { Measured } from "./estimate.js";
import { DRAWS, type Folds, foldsOfRows, oneFold, type Resamples } from "./folds.js";
import { centreFixed, mergeTies, type Pairing, pairingsOf } from "./pairs.js";

/** For each repeat, a score for each row from a probe that did not see the row's fold. */
export interface HeldOutScores {
  readonly folds: Folds;
  /** Where a contrast crosses tiers, each cell is centred on the mean of the rows that its fold's probe was fitted on. */
  readonly scores: readonly Float64Array[];
}

/** One score for each row: its mean over the repeats. */
export const meanScores = (scores: readonly Float64Array[]): Float64Array =>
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

/**
 * How many independent families the rows on one side of the pairs are worth, when those of a cluster score alike.
 * It is the variance of the families' scores over the variance of their mean, which the clusters' means estimate.
 * Few clusters estimate that badly, so the variance is raised by Student's t.
 */
function effectiveSize(rows: readonly number[], scores: Float64Array, { groups, families }: Rows): number {
  const meansBy = (keys: readonly string[]) =>
    [...groupBy(rows, (row) => keys[row]).values()].map((own) => mean(own.map((row) => scores[row]!)));
  const [ofClusters, ofFamilies] = [meansBy(groups), meansBy(families!)];
  const clusters = ofClusters.length;
  const size = (clusters * variance(ofFamilies)) / (variance(ofClusters) * studentRatio(clusters - 1) ** 2);
  return size > clusters ? Math.min(size, ofFamilies.length) : clusters;
}

function measureContrast(
  rows: Rows,
  repeats: readonly (readonly Pairing[])[],
  scores: readonly Float64Array[],
  resamples: Resamples,
): Measured | null {
  const totals = { wins: new Float64Array(1 + DRAWS), pairs: new Float64Array(1 + DRAWS) };
  const countsOf = (row: number) => resamples.get(rows.groups[row]!)!;
  for (const [repeat, pairings] of repeats.entries()) {
    for (const pairing of pairings) tally(pairing, scores[repeat]!, countsOf, totals);
  }
  if (totals.pairs[0] === 0) return null;
  const [value, ...draws] = range(1 + DRAWS).map((draw) => totals.wins[draw]! / totals.pairs[draw]!);
  const sizesBy = (size: (side: readonly number[]) => number) => {
    const of = (side: "positives" | "negatives") =>
      size([...new Set(repeats.flat().flatMap((pairing) => pairing[side]))]);
    return { positives: of("positives"), negatives: of("negatives") };
  };
  const groups = sizesBy((side) => new Set(side.map((row) => rows.groups[row])).size);
  if (!rows.families) return { value: value!, draws, ...groups };
  const means = meanScores(scores);
  return { value: value!, draws, ...sizesBy((side) => effectiveSize(side, means, rows)), clusters: groups };
}

/** The AUROC of held-out scores. For a target with contrasts it is the weakest, and has them all. Null without pairs. */
export function measureAuroc(
  rows: Rows,
  { folds, scores }: HeldOutScores,
  resamples: Resamples,
): Measured | null {
  const repeats = foldsOfRows(folds, rows.groups).map((foldOfRow) => pairingsOf(rows, foldOfRow));
  if (!rows.kinds) return measureContrast(rows, repeats, scores, resamples);
  const contrasts = CONTRASTS.map((_, wanted) => {
    const own = repeats.map((pairings) => pairings.filter(({ contrast }) => contrast === wanted));
    return measureContrast(rows, own, scores, resamples);
  });
  const tested = contrasts.filter((each) => each !== null).sort((a, b) => a.value - b.value);
  if (tested.length === 0) return null;
  const draws = range(DRAWS).map((draw) => Math.min(...tested.map((each) => each.draws[draw]!)));
  return { ...tested[0]!, draws, contrasts };
}

/** Scores that were not fitted on these labels need no folds. */
function withoutFolds(rows: Rows, raw: ArrayLike<number>): HeldOutScores {
  const { scores, resolution } = centreFixed(rows, Float64Array.from(raw));
  if (resolution > 0) mergeTies(range(scores.length), scores, resolution);
  return { folds: oneFold(rows.groups), scores: [scores] };
}

export const measureFixed = (rows: Rows, scores: ArrayLike<number>, resamples: Resamples): Measured | null =>
  measureAuroc(rows, withoutFolds(rows, scores), resamples);
