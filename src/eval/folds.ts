// How groups are dealt into folds for cross-validation, and resampled for intervals.
import { groupBy, range } from "../base/collections.js";
import { type Random, seededRandom, shuffled } from "../math/random.js";
import { CONTRASTS, type Grouped, groupsWith, labelledGroups, OTHER_TIER } from "./dataset.js";

export const FOLDS = 5;

/** Nested cross-validation holds out two folds at a time, and must have one left to fit on. */
export const FEWEST_FOLDS = 3;

export const REPEATS = 5;

/** For each repeat, the fold of each group. */
export type Folds = readonly ReadonlyMap<string, number>[];

export const NO_FOLD = -1;

/** The groups that hold positives, and then those that hold each kind of negative on the positives' own tier. */
export function strataOf(rows: Grouped): Set<string>[] {
  const { labels, groups, kinds } = rows;
  const ofKind = (kind: number) =>
    new Set(groups.filter((_, row) => labels[row] === 0 && kinds![row] === kind));
  const ownTier = kinds ? range(CONTRASTS.length).filter((kind) => kind !== OTHER_TIER) : [];
  return [groupsWith(rows, 1), ...ownTier.map(ofKind)];
}

export const countFolds = (folds: Folds): number => new Set(folds[0]!.values()).size;

/** Five, or as many as can each have a cluster of every stratum. */
function foldsFor(datasets: readonly Grouped[]): number {
  const sizes = datasets.flatMap((rows) => (rows.families ? strataOf(rows).map(({ size }) => size) : []));
  return Math.min(FOLDS, ...sizes.filter((size) => size >= FEWEST_FOLDS));
}

/**
 * One assignment for all the datasets. Groups that are in the same strata of the same datasets are dealt round-robin
 * together, so that each stratum spreads over the folds. The order of the rows does not matter.
 */
export function dealFolds(
  datasets: readonly Grouped[],
  random: Random,
  { repeats = REPEATS, folds = foldsFor(datasets) } = {},
): Folds {
  // Only the first dataset's strata are sure to be dealt without a break, so the one with the most contrasts leads.
  const contrastsIn = (own: readonly Set<string>[]) => own.slice(1).filter(({ size }) => size > 0).length;
  const strata = datasets
    .map(strataOf)
    .sort((a, b) => contrastsIn(b) - contrastsIn(a))
    .flat();
  const groups = [...new Set(datasets.flatMap((dataset) => [...labelledGroups(dataset)]))].sort();
  const piles = groupBy(groups, (group) => strata.map((stratum) => Number(stratum.has(group))).join(""));
  const order = [...piles.keys()].sort().reverse();
  return range(repeats).map(() => {
    const dealt = order.flatMap((pile) => shuffled(piles.get(pile)!, random));
    return new Map(dealt.map((group, index) => [group, index % folds]));
  });
}

/** For a probe that reads no labels, every group is held out already. */
export const oneFold = (groups: readonly string[]): Folds => [new Map(groups.map((group) => [group, 0]))];

/** For each repeat, the fold of each row. */
export const foldsOfRows = (folds: Folds, groups: readonly string[]): Int8Array[] =>
  folds.map((foldOf) => Int8Array.from(groups, (group) => foldOf.get(group) ?? NO_FOLD));

export const DRAWS = 400;

/**
 * How often each group occurs in the data (entry 0, always once) and in each bootstrap draw. AUROCs that are
 * measured with the same resamples can be compared draw by draw.
 */
export type Resamples = ReadonlyMap<string, Float64Array>;

export function resampleGroups(groups: Iterable<string>, seed: number): Resamples {
  const names = [...new Set(groups)].sort();
  const counts = names.map(() => new Float64Array(1 + DRAWS).fill(1, 0, 1));
  const random = seededRandom(seed, "bootstrap");
  for (let draw = 1; draw <= DRAWS; draw++) {
    for (const _ of names) counts[Math.floor(random() * names.length)]![draw]!++;
  }
  return new Map(names.map((name, index) => [name, counts[index]!]));
}

/** The folds and draws that all the estimates of a run share. */
export interface Protocol {
  readonly folds: Folds;
  readonly resamples: Resamples;
  readonly seed: number;
}

export function protocolFor(datasets: readonly Grouped[], seed: number): Protocol {
  const groups = datasets.flatMap((dataset) => [...labelledGroups(dataset)]);
  return {
    folds: dealFolds(datasets, seededRandom(seed, "folds")),
    resamples: resampleGroups(groups, seed),
    seed,
  };
}
