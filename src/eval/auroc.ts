// Measures an AUROC, in the data and in every bootstrap draw of its groups.
import { groupBy, mean, range } from "../base/collections.js";
import { studentRatio, variance } from "../math/statistics.js";
import { CONTRASTS, type Rows } from "./dataset.js";
import type { Measured } from "./estimate.js";
import { DRAWS, type Folds, foldsOfRows, oneFold, RESAMPLE_BYTES, type Resamples } from "./folds.js";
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

/**
 * A pairing's rows by ascending score, each with the halves of a win that it gives every later positive: 0 for a
 * positive, and 2 for a negative. A negative that ties with positives gives one half before them and one after.
 */
function eventsOf({ positives, negatives }: Pairing, scores: Float64Array) {
  const ascending = (rows: readonly number[]) => rows.toSorted((a, b) => scores[a]! - scores[b]!);
  const [others, rows, halves] = [ascending(negatives), [] as number[], [] as number[]];
  const add = (row: number, given: number) => {
    rows.push(row);
    halves.push(given);
  };
  let [below, notAbove] = [0, 0];
  const riseTo = (score: number) => {
    for (; below < others.length && scores[others[below]!]! < score; below++)
      add(others[below]!, below < notAbove ? 1 : 2);
    notAbove = Math.max(below, notAbove);
    for (; notAbove < others.length && scores[others[notAbove]!] === score; notAbove++)
      add(others[notAbove]!, 1);
  };
  for (const row of ascending(positives)) {
    riseTo(scores[row]!);
    add(row, 0);
  }
  riseTo(Number.POSITIVE_INFINITY);
  return { rows, halves };
}

/**
 * Adds a pairing's wins and pairs, both in halves, to the totals of every draw. A word of `counts` holds four draws,
 * which are tallied side by side, and `starts` has the first word of each event's group.
 */
function tally(
  halves: readonly number[],
  starts: readonly number[],
  counts: Int32Array,
  { wins, pairs }: { readonly wins: Float64Array; readonly pairs: Float64Array },
): void {
  for (let draw = 0; draw < wins.length; draw += 4) {
    // biome-ignore format: a lane a column
    let beaten0 = 0, beaten1 = 0, beaten2 = 0, beaten3 = 0,
      present0 = 0, present1 = 0, present2 = 0, present3 = 0,
      won0 = 0, won1 = 0, won2 = 0, won3 = 0;
    for (let event = 0; event < halves.length; event++) {
      const word = counts[starts[event]! + (draw >> 2)]!;
      const given = halves[event]!;
      // biome-ignore format: a lane a column
      const count0 = word & 255, count1 = (word >> 8) & 255, count2 = (word >> 16) & 255, count3 = word >>> 24;
      if (given > 0) {
        beaten0 += given * count0;
        beaten1 += given * count1;
        beaten2 += given * count2;
        beaten3 += given * count3;
      } else {
        present0 += count0;
        present1 += count1;
        present2 += count2;
        present3 += count3;
        won0 += count0 * beaten0;
        won1 += count1 * beaten1;
        won2 += count2 * beaten2;
        won3 += count3 * beaten3;
      }
    }
    wins[draw]! += won0;
    wins[draw + 1]! += won1;
    wins[draw + 2]! += won2;
    wins[draw + 3]! += won3;
    pairs[draw]! += present0 * beaten0;
    pairs[draw + 1]! += present1 * beaten1;
    pairs[draw + 2]! += present2 * beaten2;
    pairs[draw + 3]! += present3 * beaten3;
  }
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
  const totals = { wins: new Float64Array(RESAMPLE_BYTES), pairs: new Float64Array(RESAMPLE_BYTES) };
  const counts = new Int32Array(resamples.counts.buffer);
  for (const [repeat, pairings] of repeats.entries()) {
    for (const pairing of pairings) {
      const events = eventsOf(pairing, scores[repeat]!);
      const starts = events.rows.map((row) => resamples.startOf.get(rows.groups[row]!)! >> 2);
      tally(events.halves, starts, counts, totals);
    }
  }
  if (totals.pairs[0] === 0) return null;
  const [value, ...draws] = range(1 + DRAWS).map((draw) => totals.wins[draw]! / totals.pairs[draw]!);
  const [positives, negatives] = (["positives", "negatives"] as const).map((side) => {
    const paired = new Set<number>();
    for (const pairing of repeats.flat()) for (const row of pairing[side]) paired.add(row);
    return [...paired];
  });
  const sizesBy = (size: (side: readonly number[]) => number) => ({
    positives: size(positives!),
    negatives: size(negatives!),
  });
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
