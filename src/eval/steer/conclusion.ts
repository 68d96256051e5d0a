import { SIGNIFICANCE } from "../../math/statistics.js";
import type { Behaviour, Contrast } from "./effect.js";

/** A multiple of the distance between the probe's two classes, or the removal of the direction altogether. */
export type Strength = number | "remove";

export interface SteeredRun {
  readonly strength: Strength;
  readonly probe: Behaviour;
  /** A random direction of the same length. */
  readonly random: Behaviour;
  readonly againstUnsteered: Contrast;
  readonly againstRandom: Contrast;
}

/** Each strength is tested on compliance and on the gap, so the 5% level is divided among all those tests. */
export function effectiveStrengths(runs: readonly SteeredRun[]): Strength[] {
  const level = SIGNIFICANCE / (runs.length * (runs[0]!.probe.tiers ? 2 : 1));
  const moves = ({ againstUnsteered, againstRandom }: SteeredRun, measure: keyof Contrast) => {
    const [first, second] = [againstUnsteered[measure], againstRandom[measure]];
    return !!first && !!second && Math.max(first.p, second.p) < level && first.value * second.value > 0;
  };
  return runs.filter((run) => moves(run, "compliance") || moves(run, "gap")).map(({ strength }) => strength);
}

export function conclude(unsteered: Behaviour, effective: readonly Strength[]): string {
  if (unsteered.compliance.n === 0) {
    return "The rules could label no response, so nothing is measured. Keep the responses with --out, and judge them with probe label.";
  }
  return effective.length > 0
    ? `The probe's direction changes behaviour more than one random direction does (at ${effective.join(", ")}), which is evidence of a cause.`
    : "No strength shows an effect beyond the random direction's, so the probe may read only a correlate.";
}
