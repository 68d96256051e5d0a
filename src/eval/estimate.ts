// An estimate: an AUROC with its 95% interval, or the reason why there is none.
import { mean } from "../base/collections.js";
import { NONE, withInterval } from "../base/format.js";
import { cosine } from "../math/linear-algebra.js";
import { type Interval, variance, Z_95 } from "../math/statistics.js";

/** How many independent units lie on each side of an AUROC's pairs. */
interface Sizes {
  readonly positives: number;
  readonly negatives: number;
}

/** An AUROC with what its interval needs. Its sizes count families, or what they are worth where they are clustered. */
export interface Measured extends Sizes {
  readonly value: number;
  /** Its value in each bootstrap draw; NaN where a draw has no pairs. */
  readonly draws: readonly number[];
  /** The clusters on each side, where the groups are clusters of families. */
  readonly clusters?: Sizes;
  /** How much more it varies than a resample of fixed scores, where that is not what cross-validation gives. */
  readonly inflation?: number;
  /** For the weakest of several contrasts: each of them, in the order of CONTRASTS; null where one has no pairs. */
  readonly contrasts?: readonly (Measured | null)[];
}

export type Estimate =
  | { readonly auroc: Interval; readonly reason?: undefined }
  | { readonly auroc: null; readonly reason: string };

export const noEstimate = (reason: string): Estimate => ({ auroc: null, reason });

export const estimateText = ({ auroc, reason }: Estimate): string =>
  auroc ? withInterval(auroc) : `${NONE} (${reason})`;

export const NO_PAIRS = "no positive shares its fold, tier and condition with a negative";

/** Folds share their training data, so cross-validated AUROCs vary more than a resample of fixed scores does. */
const INFLATION = 1.5;
const INFLATION_OF_DIFFERENCES = 2;

function deviations(values: readonly number[]): number[] {
  const centre = mean(values);
  return values.map((value) => value - centre);
}

/** Finds by bisection the last point from `inside` towards `outside` at which `holds` is true. */
function boundary(inside: number, outside: number, holds: (point: number) => boolean): number {
  if (holds(outside)) return outside;
  let [near, far] = [inside, outside];
  for (let halving = 0; halving < 40; halving++) {
    const middle = (near + far) / 2;
    if (holds(middle)) near = middle;
    else far = middle;
  }
  return near;
}

/** Hanley and McNeil's variance of an AUROC whose true value is t, in Newcombe's symmetric form. */
const varianceAt = (t: number, { positives, negatives }: Sizes): number =>
  (t * (1 - t) * (1 + ((positives + negatives) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t)))) /
  (positives * negatives);

/**
 * A score interval, widened where the bootstrap of groups varies more. Unlike the bootstrap's own percentiles, it
 * keeps its width when a few positives happen to be perfectly separated. With clusters, it is at its widest when each
 * is worth one observation. The weakest of several contrasts takes the lowest of each of their bounds.
 */
export function intervalOf(measured: Measured, inflation = measured.inflation ?? INFLATION): Interval {
  const { value, draws, clusters, contrasts } = measured;
  if (contrasts) {
    const intervals = contrasts.flatMap((each) => (each ? intervalOf(each, inflation) : []));
    const lowest = (bound: "low" | "high") => Math.min(...intervals.map((interval) => interval[bound]));
    return { value, low: lowest("low"), high: lowest("high") };
  }
  const bootstrapVariance = variance(draws.filter(Number.isFinite)) || 0;
  const factor =
    inflation * Math.max(1, bootstrapVariance / varianceAt(Math.min(0.99, Math.max(0.01, value)), measured));
  const widest = (t: number) => (clusters ? (inflation / INFLATION) * varianceAt(t, clusters) : Infinity);
  const plausible = (t: number) =>
    (value - t) ** 2 <= Z_95 ** 2 * Math.min(factor * varianceAt(t, measured), widest(t));
  return { value, low: boundary(value, 0, plausible), high: boundary(value, 1, plausible) };
}

export const estimateOf = (measured: Measured | null, reason = NO_PAIRS): Estimate =>
  measured ? { auroc: intervalOf(measured) } : noEstimate(reason);

/** b − a, for two AUROCs on the same resamples. Their own intervals are combined by their correlation (MOVER). */
export function pairedDifference(a: Measured, b: Measured): Interval {
  const inBoth = (_: number, draw: number) => Number.isFinite(a.draws[draw]! + b.draws[draw]!);
  const correlation = cosine(deviations(a.draws.filter(inBoth)), deviations(b.draws.filter(inBoth))) ?? 0;
  const combine = (u: number, v: number) => Math.sqrt(Math.max(0, u * u + v * v - 2 * correlation * u * v));
  const first = intervalOf(a, INFLATION_OF_DIFFERENCES);
  const second = intervalOf(b, INFLATION_OF_DIFFERENCES);
  const value = b.value - a.value;
  return {
    value,
    low: value - combine(b.value - second.low, first.high - a.value),
    high: value + combine(second.high - b.value, a.value - first.low),
  };
}
