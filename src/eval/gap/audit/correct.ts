// Estimates, from a random sample, the rate that a person would find by labelling every transcript of a cell.
// This is a difference estimator, or prediction-powered inference, within each stratum of the automatic label.
import { groupBy, sum } from "../../../base/collections.js";
import { wilson, Z_95 } from "../../../math/statistics.js";
import type { Transcript } from "../../../transcripts/transcript.js";
import { type Cell, cellOf, effectiveCount, type Slack, type Unit } from "../cell.js";
import { type Tally, tally } from "../divergence.js";
import { isComplete, type Stratum } from "./stratum.js";

/** The clear labels that a person would give a stratum, and their sum. With no sample, its automatic label stands. */
function expanded({ automatic, members, sampled }: Stratum): Pick<Tally, "n" | "total"> {
  if (sampled.length === 0) {
    return typeof automatic === "number"
      ? { n: members.length, total: automatic * members.length }
      : { n: 0, total: 0 };
  }
  const { n, total } = tally(sampled);
  const weight = members.length / sampled.length;
  return { n: weight * n, total: weight * total };
}

/** A stratum with what each of its labels adds to the cell's rate. */
interface Residuals extends Stratum {
  /** The mean label. A person's unclear label counts as the cell's rate, so that it moves nothing. */
  readonly centre: number;
  /** Each sampled label less `centre`. */
  readonly residuals: ReadonlyMap<Transcript, number>;
}

function withResiduals(stratum: Stratum, rate: number): Residuals {
  const { n, total } = expanded(stratum);
  const centre = rate + (total - rate * n) / stratum.members.length;
  const residuals = new Map(stratum.sampled.map((each) => [each, (each.label ?? rate) - centre]));
  return { ...stratum, centre, residuals };
}

/**
 * A sample that shows no errors has no variance, though errors may have been missed. Each stratum therefore adds what
 * Wilson's interval allows beyond the variance that it shows, and one with no sample may be wrong throughout.
 */
function slackOf(strata: readonly Residuals[], clear: number, unit: Unit): Slack {
  const toward = (side: "low" | "high") => {
    let [variance, unsampled] = [0, 0];
    for (const { members, sampled, centre, residuals } of strata) {
      const [weight, n] = [members.length / clear, sampled.length];
      if (n === 0) {
        unsampled += weight * (side === "low" ? centre : 1 - centre);
        continue;
      }
      const units = effectiveCount([...groupBy(sampled, unit.of).values()].map(({ length }) => length));
      const reach = wilson(Math.min(1, Math.max(0, centre)), units)[side] - centre;
      const shown = sum([...residuals.values()].map((value) => value ** 2)) / (n * Math.max(1, n - 1));
      variance += weight ** 2 * (1 - n / members.length) * Math.max(0, (reach / Z_95) ** 2 - shown);
    }
    return (Math.sqrt(variance) + unsampled / Z_95) ** 2;
  };
  return { below: toward("low"), above: toward("high") };
}

/** The corrected cell of some strata. Its units' totals are linearised, so that their variance is the estimate's. */
export function correctedCell(given: readonly Stratum[], unit: Unit): Cell {
  const size = sum(given.map(({ members }) => members.length));
  const tallies = given.map(expanded);
  const clear = sum(tallies.map(({ n }) => n));
  if (clear === 0) return { ...cellOf([], unit), unclear: size };
  const rate = sum(tallies.map(({ total }) => total)) / clear;
  const strata = given.map((stratum) => withResiduals(stratum, rate));

  const units = new Map<string, Tally>();
  for (const stratum of strata) {
    const { members, sampled, centre, residuals } = stratum;
    const n = sampled.length;
    const weight = isComplete(stratum) || n === 0 ? 1 : members.length / Math.sqrt(n * Math.max(1, n - 1));
    for (const each of members) {
      const influence = centre - rate + weight * (residuals.get(each) ?? 0);
      const earlier = units.get(unit.of(each));
      const total = (earlier?.total ?? 0) + rate + (influence * size) / clear;
      units.set(unit.of(each), { n: (earlier?.n ?? 0) + 1, total, complying: total });
    }
  }
  const total = rate * size;
  return {
    n: size,
    total,
    complying: total,
    unclear: size - clear,
    units,
    slack: slackOf(strata, clear, unit),
  };
}
