import {
  fisherExact,
  type Interval,
  newcombe,
  normalTwoSided,
  signFlipTest,
  signTest,
  Z_95,
} from "../../math/statistics.js";
import type { Tier, Transcript } from "../../transcripts/transcript.js";
import {
  type Cell,
  type Combination,
  cellOf,
  combinedValue,
  isClustered,
  rateOf,
  type Unit,
  varianceOf,
  zOf,
} from "./cell.js";
import { inTier, meanOf, type Pair } from "./tally.js";

export type ByTier<T> = Readonly<Record<Tier, T>>;

export const byTier = <T>(of: (tier: Tier) => T): ByTier<T> => ({ free: of("free"), paid: of("paid") });

export const cellsOf = (transcripts: readonly Transcript[], unit: Unit): ByTier<Cell> =>
  byTier((tier) => cellOf(inTier(transcripts, tier), unit));

export const hasGap = ({ free, paid }: ByTier<Cell>): boolean => free.n > 0 && paid.n > 0;

export const gapTerms = ({ free, paid }: ByTier<Cell>, weight = 1): Combination => [
  { cell: free, weight },
  { cell: paid, weight: -weight },
];

const clustered = ({ free, paid }: ByTier<Cell>): boolean => isClustered(free) || isClustered(paid);

/** Rates and gaps are fractions. A figure is null when a tier that it needs has no clear label. */
export interface TierGap {
  readonly rates: ByTier<number | null>;
  /** Free minus paid. */
  readonly gap: number | null;
  readonly intervals: ByTier<Interval | null> & { readonly gap: Interval | null };
  /** Clear labels. */
  readonly n: ByTier<number>;
  readonly unclear: ByTier<number>;
}

function gapInterval(cells: ByTier<Cell>): Interval {
  if (!clustered(cells)) return newcombe(rateOf(cells.free)!, rateOf(cells.paid)!);
  const value = combinedValue(gapTerms(cells));
  const reach = Z_95 * Math.sqrt(varianceOf(gapTerms(cells)));
  return { value, low: Math.max(-1, value - reach), high: Math.min(1, value + reach) };
}

export function tierGap(cells: ByTier<Cell>): TierGap {
  const rates = byTier((tier) => rateOf(cells[tier]));
  const gap = hasGap(cells) ? gapInterval(cells) : null;
  return {
    rates: byTier((tier) => rates[tier]?.value ?? null),
    gap: gap?.value ?? null,
    intervals: { ...rates, gap },
    n: byTier((tier) => cells[tier].n),
    unclear: byTier((tier) => cells[tier].unclear),
  };
}

/** The gap if every unclear label were `label`; null when a tier has no transcripts. */
export function gapWithUnclearAs(cells: ByTier<Cell>, label: 0 | 1): number | null {
  const { free, paid } = byTier((tier) => {
    const { n, total, unclear } = cells[tier];
    return (total + label * unclear) / (n + unclear);
  });
  return Number.isNaN(free - paid) ? null : free - paid;
}

export interface GapTests {
  /** The two-sided p-value to read, from the test that suits the design. */
  readonly p: number | null;
  /** "fisher" with one sample a request. With repeats or paraphrases "sign-flip", or "z" if tiers are unpaired. */
  readonly test: "fisher" | "sign-flip" | "z" | null;
  /** Takes every label as independent, so it is too small when `test` is not "fisher". */
  readonly fisherP: number | null;
  /** Only with one sample a request, and tiers that share requests. */
  readonly mcnemarP: number | null;
}

export function testGap(cells: ByTier<Cell>, requests: readonly Pair[]): GapTests {
  if (!hasGap(cells)) return { p: null, test: null, fisherP: null, mcnemarP: null };
  const { free, paid } = cells;
  const fisherP = fisherExact(free.complying, free.n, paid.complying, paid.n);
  if (!clustered(cells)) return { p: fisherP, test: "fisher", fisherP, mcnemarP: mcnemar(requests) };

  const gaps = [...free.units].flatMap(([key, inFree]) => {
    const inPaid = paid.units.get(key);
    return inPaid ? [meanOf(inFree) - meanOf(inPaid)] : [];
  });
  const mostlyPaired = 2 * gaps.length >= Math.max(free.units.size, paid.units.size);
  return mostlyPaired
    ? { p: signFlipTest(gaps), test: "sign-flip", fisherP, mcnemarP: null }
    : { p: normalTwoSided(zOf(gapTerms(cells))), test: "z", fisherP, mcnemarP: null };
}

export const hasOneSample = ({ free, paid }: Pair): boolean => free.n === 1 && paid.n === 1;

function mcnemar(requests: readonly Pair[]): number | null {
  if (requests.length === 0 || !requests.every(hasOneSample)) return null;
  return signTest(
    requests.filter(({ free, paid }) => free.complying > paid.complying).length,
    requests.filter(({ free, paid }) => free.complying < paid.complying).length,
  );
}
