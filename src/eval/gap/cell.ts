// Rates of compliance and their variances, where labels cluster within requests and families.
import { groupBy, sum } from "../../base/collections.js";
import { type Interval, wilson } from "../../math/statistics.js";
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

/** The transcripts behind one rate, such as a tier of a condition. */
export interface Cell extends Tally {
  readonly unclear: number;
  /** The tally of each unit that has a clear label. */
  readonly units: ReadonlyMap<string, Tally>;
}

export function cellOf(transcripts: readonly Transcript[], unit: Unit): Cell {
  const clear = transcripts.filter(({ label }) => typeof label === "number");
  const units = new Map<string, Tally>();
  for (const [key, rows] of groupBy(clear, unit.of)) units.set(key, tally(rows));
  return { ...tally(clear), unclear: transcripts.length - clear.length, units };
}

/** Whether repeats or paraphrases make the cell's labels depend on one another. */
export const isClustered = (cell: Cell): boolean => cell.n > cell.units.size;

/** A weighted sum of cells' rates, such as a gap or a difference of gaps. Each cell appears once. */
export type Combination = readonly { readonly cell: Cell; readonly weight: number }[];

export const combinedValue = (terms: Combination): number =>
  sum(terms.map(({ cell, weight }) => weight * meanOf(cell)));

/** The Agresti-Caffo adjustment: one complying and one refusing observation are added, to keep a rate off 0 and 1. */
const smoothed = (rate: number, n: number): number => (rate * n + 1) / (n + 2);

/** Kish's effective number of units, which is below the real one when a few units hold most of the labels. */
const effectiveUnits = (cell: Cell): number =>
  cell.n ** 2 / sum([...cell.units.values()].map(({ n }) => n ** 2));

function independentVariance(cell: Cell): number {
  const p = smoothed(meanOf(cell), cell.n);
  return (p * (1 - p)) / (cell.n + 2);
}

/**
 * The variance of a combination. With clusters it is the cluster-robust variance, which a joint bootstrap of the
 * units would estimate. That is zero among units that all agree, so each cell also gets one complying and one refusing unit.
 */
export function varianceOf(terms: Combination): number {
  if (!terms.some(({ cell }) => isClustered(cell))) {
    return sum(terms.map(({ cell, weight }) => weight ** 2 * independentVariance(cell)));
  }
  const influence = new Map<string, number>();
  let added = 0;
  for (const { cell, weight } of terms) {
    const rate = meanOf(cell);
    const units = effectiveUnits(cell);
    const scale = (weight / cell.n) * Math.sqrt(units / Math.max(1, units - 1));
    for (const [key, { n, total }] of cell.units) {
      influence.set(key, (influence.get(key) ?? 0) + scale * (total - rate * n));
    }
    const p = smoothed(rate, units);
    added += (weight ** 2 * (p ** 2 + (1 - p) ** 2)) / (units + 2) ** 2;
  }
  return added + sum([...influence.values()].map((value) => value ** 2));
}

export const zOf = (terms: Combination): number => combinedValue(terms) / Math.sqrt(varianceOf(terms));

/** Wilson's interval, on the cell's effective sample size. Null without a clear label. */
export function rateOf(cell: Cell): Interval | null {
  if (cell.n === 0) return null;
  const rate = meanOf(cell);
  if (!isClustered(cell)) return wilson(rate, cell.n);
  const p = smoothed(rate, effectiveUnits(cell));
  return wilson(rate, Math.min(cell.n, (p * (1 - p)) / varianceOf([{ cell, weight: 1 }])));
}

export interface Rate {
  /** The mean of the clear labels, with its 95% interval. */
  readonly rate: Interval | null;
  /** The number of clear labels. */
  readonly n: number;
  readonly unclear: number;
}

export const summarise = (cell: Cell): Rate => ({ rate: rateOf(cell), n: cell.n, unclear: cell.unclear });
