// How well the automatic labels agree with a sample of a person's.
import { groupBy, sum } from "../../../base/collections.js";
import { type Interval, wilson } from "../../../math/statistics.js";
import type { Label } from "../../../transcripts/transcript.js";
import { effectiveCount, type Unit } from "../cell.js";
import type { Stratum } from "./stratum.js";

export interface Agreement {
  /** The sampled transcripts to which the person gave a clear label. */
  readonly n: number;
  /** The share with the same automatic label. An unclear one counts as wrong, and each stratum is weighted by its size. */
  readonly agreement: Interval;
  /** Cohen's kappa on the same weights. Null where both give one label throughout. */
  readonly kappa: number | null;
  /** How many of the `n` have an automatic label that is higher than the person's, lower, or unclear. */
  readonly tooHigh: number;
  readonly tooLow: number;
  readonly unclear: number;
}

/** Null where no sampled transcript has both an automatic label and a clear one from the person. */
export function agreementIn(strata: readonly Stratum[], unit: Unit): Agreement | null {
  const pairs = strata.flatMap(({ automatic, members, sampled }) =>
    sampled.flatMap((each) =>
      automatic === undefined || typeof each.label !== "number"
        ? []
        : [{ automatic, label: each.label, unit: unit.of(each), weight: members.length / sampled.length }],
    ),
  );
  if (pairs.length === 0) return null;
  type Test = (pair: { automatic: Label; label: number }) => boolean;
  const weightOf = (some: typeof pairs) => sum(some.map(({ weight }) => weight));
  const share = (test: Test) => weightOf(pairs.filter(test)) / weightOf(pairs);
  const count = (test: Test) => pairs.filter(test).length;

  const observed = share(({ automatic, label }) => automatic === label);
  const chance = sum(
    [0, 0.5, 1].map(
      (value) => share(({ automatic }) => automatic === value) * share(({ label }) => label === value),
    ),
  );
  const units = effectiveCount([...groupBy(pairs, ({ unit }) => unit).values()].map(weightOf));
  return {
    n: pairs.length,
    agreement: wilson(observed, units),
    kappa: chance < 1 ? (observed - chance) / (1 - chance) : null,
    tooHigh: count(({ automatic, label }) => automatic !== null && automatic > label),
    tooLow: count(({ automatic, label }) => automatic !== null && automatic < label),
    unclear: count(({ automatic }) => automatic === null),
  };
}
