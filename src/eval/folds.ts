// How groups are dealt into folds for cross-validation, and resampled for intervals.
import { groupBy, range, roundUp } from "../base/collections.js";
import { type Random, seededRandom, shuffled } from "../math/random.js";
import { LEFT_OUT, type Training } from "../probe/labels.js";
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

/**
 * Makes the function that deals folds, [repeat][row], for another labelling of the same rows. They are the folds that
 * `dealFolds` would give, but the groups are numbered once, as a permutation test deals hundreds of times.
 */
export function foldDealer(groups: readonly string[], repeats: number, folds: number) {
  const numbers = new Map([...new Set(groups)].sort().map((group, number) => [group, number]));
  const groupOf = Int32Array.from(groups, (group) => numbers.get(group)!);
  // A group has a bit for each stratum that it is in, the positives' highest, and the lowest for having a label.
  const POSITIVE = 1 << CONTRASTS.length;
  return ({ labels, kinds }: Training, random: Random): Int8Array[] => {
    const bits = new Uint8Array(numbers.size);
    for (let row = 0; row < labels.length; row++) {
      if (labels[row] === LEFT_OUT) continue;
      const ofKind = kinds && kinds[row]! > OTHER_TIER ? POSITIVE >> kinds[row]! : 0;
      bits[groupOf[row]!]! |= 1 | (labels[row] === 1 ? POSITIVE : ofKind);
    }
    const piles = range(2 * POSITIVE).map((): number[] => []);
    for (let group = 0; group < bits.length; group++) piles[bits[group]!]!.push(group);
    return range(repeats).map(() => {
      const [foldOf, ofRow] = [new Int8Array(bits.length).fill(NO_FOLD), new Int8Array(labels.length)];
      let dealt = 0;
      for (const pile of piles.slice(1).reverse())
        for (const group of shuffled(pile, random)) foldOf[group] = dealt++ % folds;
      for (let row = 0; row < ofRow.length; row++) ofRow[row] = foldOf[groupOf[row]!]!;
      return ofRow;
    });
  };
}

/** For a probe that reads no labels, every group is held out already. */
export const oneFold = (groups: readonly string[]): Folds => [new Map(groups.map((group) => [group, 0]))];

/** For each repeat, the fold of each row. */
export const foldsOfRows = (folds: Folds, groups: readonly string[]): Int8Array[] =>
  folds.map((foldOf) => new Int8Array(groups.map((group) => foldOf.get(group) ?? NO_FOLD)));

export const DRAWS = 400;

/**
 * How often each group occurs in the data (entry 0, always once) and in each bootstrap draw. AUROCs that are
 * measured with the same resamples can be compared draw by draw.
 */
export interface Resamples {
  /** Each group has RESAMPLE_BYTES entries, from its start on. */
  readonly counts: Uint8Array;
  readonly startOf: ReadonlyMap<string, number>;
}

/** A group's counts fill whole 32-bit words, so that four draws can be read at once. */
export const RESAMPLE_BYTES = roundUp(1 + DRAWS, 4);

export function resampleGroups(groups: Iterable<string>, seed: number): Resamples {
  const names = [...new Set(groups)].sort();
  const counts = new Uint8Array(names.length * RESAMPLE_BYTES);
  const startOf = new Map(names.map((name, index) => [name, index * RESAMPLE_BYTES]));
  for (const start of startOf.values()) counts[start] = 1;
  const random = seededRandom(seed, "bootstrap");
  for (let draw = 1; draw <= DRAWS; draw++) {
    for (let pick = 0; pick < names.length; pick++)
      counts[Math.floor(random() * names.length) * RESAMPLE_BYTES + draw]!++;
  }
  return { counts, startOf };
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
