import { groupBy, sum } from "../../base/collections.js";
import { atLeast, logChoose, signTest } from "../../math/statistics.js";
import { higherTier, isDivergent } from "./divergence.js";
import type { Pair } from "./tally.js";
import { type ByTier, byTier, hasOneSample } from "./tier-gap.js";

/** Whether there are more divergent requests than sampling noise would give. */
export interface Noise {
  /** Requests with a clear label in both tiers. */
  readonly requests: number;
  /** Divergent requests, by the tier that complied more. */
  readonly split: ByTier<number>;
  /** The mean count when tiers are shuffled within requests. Null with one sample, which no shuffle changes. */
  readonly expected: number | null;
  /** "shuffle": the chance of so many. "sign", with one sample: the chance of so uneven a split. */
  readonly test: "shuffle" | "sign";
  readonly p: number;
}

/** With more samples than this in each tier, a shuffle diverges less than once in 10²⁰ times. */
const MOST_SAMPLES = 200;

/** The exact chance that a request is divergent once its labels are dealt to the tiers at random. */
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

const layoutOf = ({ free, paid }: Pair): string =>
  [free.n, paid.n, free.total + paid.total, free.complying + paid.complying].join();

export function measureNoise(requests: readonly Pair[]): Noise | null {
  if (requests.length === 0) return null;
  const divergent = requests.filter(isDivergent);
  const split = byTier((tier) => divergent.filter((pair) => higherTier(pair) === tier).length);
  const counts = { requests: requests.length, split };
  if (requests.every(hasOneSample)) {
    return { ...counts, expected: null, test: "sign", p: signTest(split.free, split.paid) };
  }
  const chances = [...groupBy(requests, layoutOf).values()].flatMap((alike) =>
    new Array<number>(alike.length).fill(chanceOfDivergence(alike[0]!)),
  );
  return { ...counts, expected: sum(chances), test: "shuffle", p: atLeast(divergent.length, chances) };
}
