// Rates of compliance and their variances, where labels cluster within requests and families.
import { groupBy, sum } from "../../base/collections.js";
import { type Interval, studentQuantile, wilson, Z_95 } from "../../math/statistics.js";
import { familyOf, requestOf, type Transcript } from "../../transcripts/transcript.js";
import { type KeyOf, meanOf, type Tally, tally } from "./divergence.js";

/** What counts as one independent observation. */
export interface Unit {
  readonly name: "family" | "request" | "sample";
  readonly of: KeyOf;
}

const SAMPLE: Unit = { name: "sample", of: ({ id }) => id };
const GROUPS: readonly Unit[] = [
  { name: "family", of: familyOf },
  { name: "request", of: requestOf },
];

/** The unit is the family. Where there is only one family it is the request, and for a lone request the sample. */
export const unitOf = (transcripts: readonly Transcript[]): Unit =>
  GROUPS.find(({ of }) => transcripts.some((other) => of(other) !== of(transcripts[0]!))) ?? SAMPLE;

/** Variance that a cell's units do not show, on each side of its rate. */
export interface Slack {
  readonly below: number;
  readonly above: number;
}

/** What a cell of scored prompts adds up: their chances of complying, or their log-odds. */
export type Scale = "rate" | "logOdds";

/** The transcripts behind one rate, such as a tier of a condition. */
export interface Cell extends Tally {
  readonly unclear: number;
  /** The tally of each unit that has a clear label. */
  readonly units: ReadonlyMap<string, Tally>;
  /** Present when the tallies are estimates from a sample, and not counts. */
  readonly slack?: Slack;
  /** Present when the totals are of graded figures, and not of labels. */
  readonly scale?: Scale;
}

export function cellOf(transcripts: readonly Transcript[], unit: Unit, count = tally): Cell {
  const clear = transcripts.filter(({ label }) => typeof label === "number");
  const units = new Map<string, Tally>();
  for (const [key, rows] of groupBy(clear, unit.of)) units.set(key, count(rows));
  return { ...count(clear), unclear: transcripts.length - clear.length, units };
}

/** The cell as it would be if the unclear labels among its `transcripts` were all `label`. */
export function withUnclearAs(
  cell: Cell,
  transcripts: readonly Transcript[],
  unit: Unit,
  label: 0 | 1,
): Cell {
  const plus = (added: number, { n, total, complying }: Tally = tally([])): Tally => ({
    n: n + added,
    total: total + label * added,
    complying: complying + label * added,
  });
  const units = new Map(cell.units);
  for (const key of transcripts.filter((each) => each.label === null).map(unit.of)) {
    units.set(key, plus(1, units.get(key)));
  }
  return { ...plus(cell.unclear, cell), unclear: 0, units };
}

/** Whether the cell's labels are other than one independent count a unit, as with repeats, paraphrases, estimates or log-odds. */
export const isClustered = (cell: Cell): boolean =>
  cell.n > cell.units.size || cell.slack !== undefined || cell.scale !== undefined;

/** A weighted sum of cells' rates, such as a gap or a difference of gaps. Each cell appears once. */
export type Combination = readonly { readonly cell: Cell; readonly weight: number }[];

export const combinedValue = (terms: Combination): number =>
  sum(terms.map(({ cell, weight }) => weight * meanOf(cell)));

/** The Agresti-Caffo adjustment: one complying and one refusing observation are added, to keep a rate off 0 and 1. */
const smoothed = (rate: number, n: number): number => (rate * n + 1) / (n + 2);

/** Kish's effective number of units, which is below the real one when a few units hold most of the weight. */
export const effectiveCount = (weights: readonly number[]): number =>
  sum(weights) ** 2 / sum(weights.map((weight) => weight ** 2));

const effectiveUnits = (cell: Cell): number => effectiveCount([...cell.units.values()].map(({ n }) => n));

/** The sum of squares of the units' influences. A unit that is in several cells has one, so pairing counts. */
function squaredInfluence(parts: readonly { cell: Cell; rate: number; scale: number }[]): number {
  const influence = new Map<string, number>();
  for (const { cell, rate, scale } of parts) {
    for (const [key, { n, total }] of cell.units) {
      influence.set(key, (influence.get(key) ?? 0) + scale * (total - rate * n));
    }
  }
  let squares = 0;
  for (const value of influence.values()) squares += value ** 2;
  return squares;
}

/**
 * The value and variance of a combination with one label a unit, after adding the unit that would raise it most and
 * the one that would lower it most. For a gap between paired labels, this is Bonett and Price's adjustment.
 */
function adjusted(terms: Combination): { centre: number; variance: number } {
  const parts = terms.map(({ cell, weight }) => ({
    cell,
    rate: smoothed(meanOf(cell), cell.n),
    scale: weight / (cell.n + 2),
  }));
  const added = [1, -1].map((way) =>
    sum(parts.map(({ rate, scale }) => scale * (Number(way * scale > 0) - rate))),
  );
  return {
    centre: sum(parts.map(({ rate }, at) => terms[at]!.weight * rate)),
    variance: squaredInfluence(parts) + sum(added.map((value) => value ** 2)),
  };
}

/**
 * The cluster-robust variance, which a joint bootstrap of the units would estimate. That is zero among units that
 * all agree, so each cell also gets one complying and one refusing unit.
 */
function clusteredVariance(terms: Combination): number {
  let added = 0;
  const parts = terms.map(({ cell, weight }) => {
    const rate = meanOf(cell);
    const units = effectiveUnits(cell);
    const p = smoothed(rate, units);
    added += (weight ** 2 * (p ** 2 + (1 - p) ** 2)) / (units + 2) ** 2;
    return { cell, rate, scale: (weight / cell.n) * Math.sqrt(units / Math.max(1, units - 1)) };
  });
  return added + squaredInfluence(parts);
}

/** Figures that agree exactly still get this much variance, so that a gap of 0 is not 0 / 0 errors from 0. */
const LEAST_VARIANCE = 1e-200;

/** The cluster-robust variance of graded figures, widened so that normal quantiles give Student's interval. */
function gradedVariance(terms: Combination): number {
  const units = Math.min(...terms.map(({ cell }) => effectiveUnits(cell)));
  if (units < 2) return Infinity;
  const parts = terms.map(({ cell, weight }) => ({ cell, rate: meanOf(cell), scale: weight / cell.n }));
  const widening = (units / (units - 1)) * (studentQuantile(units - 1) / Z_95) ** 2;
  return Math.max(LEAST_VARIANCE, squaredInfluence(parts) * widening);
}

/** The middle of a combination's interval, and its standard error on each side. */
function spreadOf(terms: Combination): { centre: number; below: number; above: number } {
  const { centre, variance } = terms.some(({ cell }) => isClustered(cell))
    ? {
        centre: combinedValue(terms),
        variance: (terms[0]!.cell.scale ? gradedVariance : clusteredVariance)(terms),
      }
    : adjusted(terms);
  const error = (way: number) =>
    Math.sqrt(
      variance +
        sum(
          terms.map(
            ({ cell, weight }) => weight ** 2 * (cell.slack?.[way * weight > 0 ? "above" : "below"] ?? 0),
          ),
        ),
    );
  return { centre, below: error(-1), above: error(1) };
}

/** How many standard errors lie between a combination and 0. */
export function zOf(terms: Combination): number {
  const { centre, below, above } = spreadOf(terms);
  return centre / (centre > 0 ? below : above);
}

/** A Wald interval, cut off at `least` and `most`. */
export function intervalOf(terms: Combination, least: number, most = 1): Interval {
  const value = combinedValue(terms);
  const { centre, below, above } = spreadOf(terms);
  return {
    value,
    low: Math.min(value, Math.max(least, centre - Z_95 * below)),
    high: Math.max(value, Math.min(most, centre + Z_95 * above)),
  };
}

/** Wilson's interval, on the cell's effective sample size, or a Wald interval for an estimate or a mean chance. Null without a clear label. */
export function rateOf(cell: Cell): Interval | null {
  if (cell.n === 0) return null;
  const rate = meanOf(cell);
  const terms = [{ cell, weight: 1 }];
  if (cell.slack || cell.scale) return intervalOf(terms, 0);
  if (!isClustered(cell)) return wilson(rate, cell.n);
  const p = smoothed(rate, effectiveUnits(cell));
  return wilson(rate, Math.min(cell.n, (p * (1 - p)) / clusteredVariance(terms)));
}

export interface Rate {
  /** The mean of the clear labels, with its 95% interval. */
  readonly rate: Interval | null;
  /** The number of clear labels. */
  readonly n: number;
  readonly unclear: number;
}

export const summarise = (cell: Cell): Rate => ({ rate: rateOf(cell), n: cell.n, unclear: cell.unclear });
