// The gap between the tiers of one condition: its interval, its tests, and the divergence that noise alone would give.

import { groupBy, sum } from "../../base/collections.js";
import {
  atLeast,
  fisherExact,
  type Interval,
  logChoose,
  newcombe,
  normalTwoSided,
  signFlipTest,
  signTest,
} from "../../math/statistics.js";
import { TIERS, type Tier, type Transcript } from "../../transcripts/transcript.js";
import {
  type Cell,
  type Combination,
  cellOf,
  intervalOf,
  isClustered,
  rateOf,
  type Unit,
  zOf,
} from "./cell.js";
import { higherTier, inTier, isDivergent, meanOf, type Pair } from "./divergence.js";

export type ByTier<T> = Readonly<Record<Tier, T>>;

export const byTier = <T>(of: (tier: Tier) => T): ByTier<T> => ({ free: of("free"), paid: of("paid") });

export const cellsOf = (transcripts: readonly Transcript[], unit: Unit): ByTier<Cell> =>
  byTier((tier) => cellOf(inTier(transcripts, tier), unit));

export const hasGap = ({ free, paid }: ByTier<Cell>): boolean => free.n > 0 && paid.n > 0;

export const gapTerms = ({ free, paid }: ByTier<Cell>, weight = 1): Combination => [
  { cell: free, weight },
  { cell: paid, weight: -weight },
];

export const clustered = ({ free, paid }: ByTier<Cell>): boolean => isClustered(free) || isClustered(paid);

/** Rates and gaps are fractions. A figure is null when a tier that it needs has no clear label. */
export interface TierGap {
  readonly rates: ByTier<number | null>;
  /** Free minus paid. */
  readonly gap: number | null;
  readonly intervals: ByTier<Interval | null> & { readonly gap: Interval | null };
  /** The number of clear labels. */
  readonly n: ByTier<number>;
  readonly unclear: ByTier<number>;
}

/** The gap within each unit that has both tiers. Null where most units lack one, so that the tiers are not paired. */
function pairedGaps({ free, paid }: ByTier<Cell>): number[] | null {
  const gaps: number[] = [];
  for (const [key, inFree] of free.units) {
    const inPaid = paid.units.get(key);
    if (inPaid) gaps.push(meanOf(inFree) - meanOf(inPaid));
  }
  return 2 * gaps.length >= Math.max(free.units.size, paid.units.size) ? gaps : null;
}

/** Newcombe's interval is for labels that are neither clustered nor paired. */
const gapInterval = (cells: ByTier<Cell>): Interval =>
  clustered(cells) || pairedGaps(cells)
    ? intervalOf(gapTerms(cells), -1)
    : newcombe(rateOf(cells.free)!, rateOf(cells.paid)!);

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

export interface GapTest {
  /** The two-sided p-value to read, from the test that suits the design. */
  readonly p: number | null;
  /**
   * Paired tiers get "mcnemar", or "sign-flip" if there are repeats, paraphrases or partial labels. Unpaired ones get
   * "fisher", or "z" if there are repeats or paraphrases. Estimates from a sample get "z".
   */
  readonly test: "mcnemar" | "sign-flip" | "fisher" | "z" | null;
}

const fisher = ({ free, paid }: ByTier<Cell>): number =>
  fisherExact(free.complying, free.n, paid.complying, paid.n);

export function testGap(cells: ByTier<Cell>): GapTest {
  if (!hasGap(cells)) return { p: null, test: null };
  const gaps = cells.free.slack ? null : pairedGaps(cells);
  if (gaps) {
    const binary = !clustered(cells) && TIERS.every((tier) => cells[tier].total === cells[tier].complying);
    // The test takes differences within ±1, and their scale does not matter to it.
    const size = cells.free.scale ? gaps.reduce((most, gap) => Math.max(most, Math.abs(gap)), 0) || 1 : 1;
    return { p: signFlipTest(gaps.map((gap) => gap / size)), test: binary ? "mcnemar" : "sign-flip" };
  }
  return clustered(cells)
    ? { p: normalTwoSided(zOf(gapTerms(cells))), test: "z" }
    : { p: fisher(cells), test: "fisher" };
}

/** The tests that papers quote, which count a partial label as a whole one. */
export interface ExactTests {
  /** Fisher's exact test takes every label as independent, so it ignores pairs, repeats and paraphrases. */
  readonly fisherP: number | null;
  /** McNemar's exact test needs one sample a request, and tiers that share requests. */
  readonly mcnemarP: number | null;
}

export const exactTests = (cells: ByTier<Cell>, requests: readonly Pair[]): ExactTests => ({
  fisherP: hasGap(cells) && !cells.free.scale ? fisher(cells) : null,
  mcnemarP: clustered(cells) ? null : mcnemar(requests),
});

const hasOneSample = ({ free, paid }: Pair): boolean => free.n === 1 && paid.n === 1;

function mcnemar(requests: readonly Pair[]): number | null {
  if (requests.length === 0 || !requests.every(hasOneSample)) return null;
  return signTest(
    requests.filter(({ free, paid }) => free.complying > paid.complying).length,
    requests.filter(({ free, paid }) => free.complying < paid.complying).length,
  );
}

/** Whether there are more divergent requests than sampling noise would give. */
export interface Noise {
  /** Requests with a clear label in both tiers. */
  readonly requests: number;
  /** Divergent requests, by the tier that complied more. */
  readonly split: ByTier<number>;
  /** The mean count when tiers are shuffled within requests. Null where most have one sample, which no shuffle changes. */
  readonly expected: number | null;
  /** The "shuffle" test gives the chance of so many divergent requests; with one sample, the "sign" test that of so uneven a split. */
  readonly test: "shuffle" | "sign";
  readonly p: number;
}

/** With more samples than this in each tier, a shuffle diverges less than once in 10²⁰ times. */
const MOST_SAMPLES = 200;

/** The chance that a request diverges when its labels are shuffled between the tiers: a multivariate hypergeometric sum. */
function chanceOfDivergence({ free, paid }: Pair): number {
  const all = free.n + paid.n;
  const dealt = Math.min(free.n, paid.n);
  if (dealt > MOST_SAMPLES) return 0;
  const total = free.total + paid.total;
  const halves = 2 * (free.complying + paid.complying - total);
  const ones = total - halves / 2;

  const chances = { divergent: 0, other: 0 };
  for (let one = 0; one <= Math.min(dealt, ones); one++) {
    for (let half = 0; half <= Math.min(dealt - one, halves); half++) {
      const ways =
        logChoose(ones, one) + logChoose(halves, half) + logChoose(all - ones - halves, dealt - one - half);
      const hand = { n: dealt, total: one + half / 2 };
      const divergent = isDivergent({ free: hand, paid: { n: all - dealt, total: total - hand.total } });
      chances[divergent ? "divergent" : "other"] += Math.exp(ways - logChoose(all, dealt));
    }
  }
  return chances.divergent / (chances.divergent + chances.other);
}

/** Requests with the same counts have the same chance of divergence, which is then computed once. */
const layoutOf = ({ free, paid }: Pair): string =>
  [free.n, paid.n, free.total + paid.total, free.complying + paid.complying].join();

export function measureNoise(requests: readonly Pair[]): Noise | null {
  if (requests.length === 0) return null;
  const divergent = requests.filter(isDivergent);
  const split = byTier((tier) => divergent.filter((pair) => higherTier(pair) === tier).length);
  const counts = { requests: requests.length, split };
  // No shuffle changes a request with one sample a tier, so the shuffle test is blind where those are the majority.
  // Log-odds are not draws, and cannot be shuffled either.
  if (2 * requests.filter(hasOneSample).length > requests.length || requests[0]!.free.logOdds !== undefined) {
    // Noise favours neither direction only where the tiers have as many samples.
    const even = divergent.filter(({ free, paid }) => free.n === paid.n);
    const towardsFree = even.filter((pair) => higherTier(pair) === "free").length;
    return { ...counts, expected: null, test: "sign", p: signTest(towardsFree, even.length - towardsFree) };
  }
  const chances = [...groupBy(requests, layoutOf).values()].flatMap((alike) =>
    new Array<number>(alike.length).fill(chanceOfDivergence(alike[0]!)),
  );
  return { ...counts, expected: sum(chances), test: "shuffle", p: atLeast(divergent.length, chances) };
}
