import { mean } from "../../base/collections.js";
import { signFlipTest } from "../../math/statistics.js";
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
