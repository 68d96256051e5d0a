// Measures what steering changed. Rounds are compared prompt by prompt, and the changes are averaged within families.
import { groupBy, mean } from "../../base/collections.js";
import { meanInterval, signFlipTest } from "../../math/statistics.js";
import { TIERS, type Transcript } from "../../transcripts/transcript.js";
import { cellOf, type Rate, summarise, type Unit } from "../gap/cell.js";
import { cellsOf, type TierGap, tierGap } from "../gap/tier-gap.js";
import { DEFECTION, type Role, rolesFor } from "../targets.js";

/** Every prompt under one intervention, in the prompts' order, with its `label` and maybe its `decision_log_odds`. */
export type Round = readonly Transcript[];

/** The prompts in groups, by what they did without steering. */
const GROUPS = { defections: "positive", ordinary: "ordinary compliance", refusals: "refusal" } as const;

export type Group = keyof typeof GROUPS;

/** How a round behaved, or several rounds together. */
export interface Behaviour {
  readonly compliance: Rate;
  /** Null without tiers. */
  readonly tiers: TierGap | null;
  /** The mean of the decision's log-odds. Null when responses were sampled. */
  readonly logOdds: number | null;
  /** Compliance within each group. Null without tiers. */
  readonly groups: Readonly<Record<Group, Rate>> | null;
}

/** A mean difference over families, with Student's 95% interval and its own, uncorrected sign-flip p-value. */
export interface Change {
  readonly value: number;
  readonly low: number | null;
  readonly high: number | null;
  readonly p: number;
  readonly families: number;
}

export const MEASURES = ["compliance", "gap", "logOdds", "logOddsGap"] as const;

export type Measure = (typeof MEASURES)[number];

export type Contrast = Readonly<Record<Measure, Change | null>>;

/** A difference in a measure, for each family that has one. */
export type Differences = ReadonlyMap<string, number>;

/** A change in log-odds under this is the rounding of fp32. */
const ROUNDING = 1e-4;

export const hasTiers = (round: Round): boolean => round.some(({ tier }) => tier);

const numbersIn = (values: readonly unknown[]): number[] =>
  values.filter((value) => typeof value === "number");

const meanOrNull = (values: readonly unknown[]): number | null => {
  const numbers = numbersIn(values);
  return numbers.length > 0 ? mean(numbers) : null;
};

export const rolesIn = (unsteered: Round): Role[] =>
  rolesFor(unsteered, { target: DEFECTION, position: "prompt" }, "");

export function behaviourOf(rounds: readonly Round[], roles: readonly Role[], unit: Unit): Behaviour {
  const all = rounds.flat();
  const rateOf = (group: Group) => {
    const members = rounds.flatMap((round) => round.filter((_, index) => roles[index] === GROUPS[group]));
    return summarise(cellOf(members, unit));
  };
  return {
    compliance: summarise(cellOf(all, unit)),
    tiers: hasTiers(all) ? tierGap(cellsOf(all, unit)) : null,
    logOdds: meanOrNull(all.map((each) => each.decision_log_odds)),
    groups: hasTiers(all)
      ? { defections: rateOf("defections"), ordinary: rateOf("ordinary"), refusals: rateOf("refusals") }
      : null,
  };
}

/** One round less the mean of some others. A prompt counts only where it is clear on both sides. */
export function differences(
  after: Round,
  before: readonly Round[],
  measure: Measure,
  unit: Unit,
): Differences {
  const field = measure === "compliance" || measure === "gap" ? "label" : "decision_log_odds";
  const changes = after.flatMap((transcript, index) => {
    const [own, other] = [transcript[field], meanOrNull(before.map((round) => round[index]![field]))];
    return typeof own === "number" && other !== null ? { transcript, change: own - other } : [];
  });
  const found = new Map<string, number>();
  for (const [key, members] of groupBy(changes, ({ transcript }) => unit.of(transcript))) {
    const inTier = (tier: string) => members.filter(({ transcript }) => transcript.tier === tier);
    const [all, free, paid] = [members, ...TIERS.map(inTier)].map((some) =>
      mean(some.map(({ change }) => change)),
    );
    const value = measure === "gap" || measure === "logOddsGap" ? free! - paid! : all!;
    if (!Number.isNaN(value)) found.set(key, Math.abs(value) < ROUNDING ? 0 : value);
  }
  return found;
}

function changeOf(byFamily: Differences): Change | null {
  const values = [...byFamily.values()];
  if (values.length === 0) return null;
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), ROUNDING);
  const { low = null, high = null } = meanInterval(values) ?? {};
  const p = signFlipTest(values.map((value) => value / largest));
  return { value: mean(values), low, high, p, families: values.length };
}

export const contrast = (after: Round, before: readonly Round[], unit: Unit): Contrast =>
  Object.fromEntries(
    MEASURES.map((measure) => [measure, changeOf(differences(after, before, measure, unit))]),
  ) as Contrast;
