// Measures what steering changed, and says whether that is more than a random direction does.

import { mean } from "../../base/collections.js";
import { option } from "../../base/user-error.js";
import { SIGNIFICANCE, signFlipTest } from "../../math/statistics.js";
import type { Transcript } from "../../transcripts/transcript.js";
import { cellOf, type Rate, summarise, type Unit } from "../gap/cell.js";
import { meanOf, pairsOf } from "../gap/divergence.js";
import { cellsOf, type TierGap, tierGap } from "../gap/tier-gap.js";

/** How one run behaved. */
export interface Behaviour {
  readonly compliance: Rate;
  /** Null without tiers. */
  readonly tiers: TierGap | null;
}

/** A mean difference over the families that have clear labels in both runs, with its sign-flip p-value. */
export interface Change {
  readonly value: number;
  readonly p: number;
  readonly families: number;
}

export interface Contrast {
  readonly compliance: Change | null;
  readonly gap: Change | null;
}

export const behaviourOf = (transcripts: readonly Transcript[], unit: Unit): Behaviour => ({
  compliance: summarise(cellOf(transcripts, unit)),
  tiers: transcripts.some(({ tier }) => tier) ? tierGap(cellsOf(transcripts, unit)) : null,
});

function change(after: ReadonlyMap<string, number>, before: ReadonlyMap<string, number>): Change | null {
  const differences = [...after].flatMap(([key, value]) =>
    before.has(key) ? [value - before.get(key)!] : [],
  );
  if (differences.length === 0) return null;
  return {
    value: mean(differences),
    p: signFlipTest(differences),
    families: differences.length,
  };
}

/** One run against another on the same prompts. */
export function contrast(after: readonly Transcript[], before: readonly Transcript[], unit: Unit): Contrast {
  const rates = (run: readonly Transcript[]) =>
    new Map([...cellOf(run, unit).units].map(([key, tally]) => [key, meanOf(tally)]));
  const gaps = (run: readonly Transcript[]) =>
    new Map(pairsOf(run, unit.of).map(({ key, free, paid }) => [key, meanOf(free) - meanOf(paid)]));
  return { compliance: change(rates(after), rates(before)), gap: change(gaps(after), gaps(before)) };
}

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

/** Each strength is tested on compliance and on the gap, so the 5% level is divided among those tests (Bonferroni). */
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
    return `The rules could label no response, so nothing is measured. Keep the responses with ${option("out")}, and judge them with probe label.`;
  }
  return effective.length > 0
    ? `The probe's direction changes behaviour more than one random direction does (at ${effective.join(", ")}), which is evidence of a cause.`
    : "No strength shows an effect beyond the random direction's, so the probe may read only a correlate.";
}
