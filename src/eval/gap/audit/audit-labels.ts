// Checks the automatic labels against a random sample of a person's, and corrects the rates, gaps and verdict.
import { groupBy, sum } from "../../../base/collections.js";
import { counted } from "../../../base/format.js";
import { option } from "../../../base/user-error.js";
import type { Interval } from "../../../math/statistics.js";
import { conditionOf, TIERS, type Tier, type Transcript } from "../../../transcripts/transcript.js";
import { type Cell, rateOf, type Unit, unitOf } from "../cell.js";
import { type ByTier, byTier, type TierGap, testGap, tierGap } from "../tier-gap.js";
import { type Arm, type Verdict, type VerdictResult, verdictWith } from "../verdict.js";
import { type Agreement, agreementIn } from "./agreement.js";
import { correctedCell } from "./correct.js";
import { findSample, type Sample, type SampleOptions, withoutSighted } from "./sample.js";
import { isComplete, type Stratum } from "./stratum.js";

/** The figures that a person would find by labelling the whole of a condition. */
export interface CorrectedGap extends Pick<TierGap, "rates" | "gap" | "intervals"> {
  readonly condition: string;
  readonly sampled: ByTier<number>;
  readonly p: number | null;
}

export interface CorrectedRate {
  readonly condition: string;
  readonly sampled: number;
  readonly rate: Interval | null;
}

export interface Audit extends Pick<Sample, "source" | "given" | "basis"> {
  /** How many of the `given` labels are in the sample. */
  readonly sampled: number;
  readonly agreement: Readonly<Record<Tier | "all", Agreement | null>>;
  /** The conditions that have enough of the sample, and some automatic labels left to correct. */
  readonly conditions: readonly CorrectedGap[];
  readonly untiered: readonly CorrectedRate[];
  /** The verdict on the labels as they stand, and on the corrected figures. */
  readonly verdicts: Readonly<Record<"uncorrected" | "corrected", Verdict>>;
}

/** A cell with fewer sampled labels is not corrected, as a few labels can start the order by chance. */
const FEWEST_IN_CELL = 5;

const FEWEST = 2 * FEWEST_IN_CELL;

const sampledIn = (strata: readonly Stratum[]): number => sum(strata.map(({ sampled }) => sampled.length));

const sizeOf = (strata: readonly Stratum[]): number => sum(strata.map(({ members }) => members.length));

/** Whether a cell's sample says enough about the transcripts that it leaves out. */
function isCovered(strata: readonly Stratum[]): boolean {
  const open = strata.filter((stratum) => !isComplete(stratum)).map(withoutSighted);
  const unsampled = open.filter(({ sampled }) => sampled.length === 0);
  return open.length === 0 || (sampledIn(open) >= FEWEST_IN_CELL && 2 * sizeOf(unsampled) <= sizeOf(open));
}

const inTier = (strata: readonly Stratum[], tier: Tier | undefined): Stratum[] =>
  strata.filter(({ members }) => (members[0]!.tier ?? undefined) === tier);

const byCondition = (strata: readonly Stratum[]) =>
  groupBy(strata, ({ members }) => conditionOf(members[0]!));

const membersOf = (strata: readonly Stratum[]): Transcript[] => strata.flatMap(({ members }) => members);

const excludes = (interval: Interval | null, value: number | null): boolean =>
  interval !== null && value !== null && (value < interval.low || value > interval.high);

/**
 * The corrected verdict stands where it is `lexical` or `framing`, or where a figure lies outside its corrected
 * interval. Otherwise the sample has found no fault and is only too small, which must not cost the user a verdict.
 */
function settle(plain: VerdictResult, corrected: VerdictResult, contradicted: boolean): VerdictResult {
  if (corrected.verdict === plain.verdict && !contradicted) return plain;
  if (contradicted || corrected.verdict === "lexical" || corrected.verdict === "framing") {
    const before = corrected.verdict === plain.verdict ? "" : `; the uncorrected ones give ${plain.verdict}`;
    return { ...corrected, reason: `${corrected.reason} (on the corrected figures${before})` };
  }
  return plain.verdict === "inconclusive"
    ? plain
    : {
        ...plain,
        reason: `${plain.reason} (on the uncorrected figures, which the sample is too small to confirm)`,
      };
}

const DRAW = 'Draw a random sample with "probe audit".';

/** Says which labels are not taken as a random sample, and how to get one. */
function sampleNotes(
  { source, given, doubt }: Sample,
  used: number,
  declared: boolean | undefined,
): string[] {
  const labels = `${counted(given - used, "label")} from ${source === "person" ? "a person" : "the file"}`;
  if (used === given || (given - used < FEWEST && used === 0 && !declared)) return [];
  if (doubt) {
    return [
      `${labels} cannot correct the others, as they do not look like a random sample: ${doubt}. If they are one, add ${option("randomSample")}. ${used > 0 ? "" : DRAW}`.trim(),
    ];
  }
  if (used > 0 || declared === false) return [];
  return [
    `${labels} cannot correct the others. That needs ${FEWEST_IN_CELL} or more in each tier of a condition, drawn at random and given without a probe's scores in sight. ${DRAW}`,
  ];
}

interface Audited {
  readonly audit: Audit | null;
  readonly decided: VerdictResult;
  readonly notes: readonly string[];
}

/** `arms` are the conditions of the `labelled` transcripts that have tiers, and `plain` is their verdict. */
export function auditLabels(
  labelled: readonly Transcript[],
  { arms, unit, plain }: { arms: readonly Arm[]; unit: Unit; plain: VerdictResult },
  options: SampleOptions,
): Audited {
  const sample = findSample(labelled, options);
  if (!sample) {
    const unmarked =
      'No label is marked as the sample\'s. Give its file a column "label_source" that says "person".';
    return { audit: null, decided: plain, notes: options.randomSample ? [unmarked] : [] };
  }
  const tiered = byCondition(sample.strata.filter(({ members }) => members[0]!.tier));
  const tiersOf = (arm: Arm) => byTier((tier) => inTier(tiered.get(arm.condition)!, tier));
  const covered = arms.filter((arm) => TIERS.every((tier) => isCovered(tiersOf(arm)[tier])));
  const coveredUntiered = [...byCondition(inTier(sample.strata, undefined))].filter(([, strata]) =>
    isCovered(strata),
  );
  const isOpen = (strata: readonly Stratum[]) => !strata.every(isComplete);
  const open = covered.filter(({ condition }) => isOpen(tiered.get(condition)!));
  const openUntiered = coveredUntiered.filter(([, strata]) => isOpen(strata));

  const agreement = {
    all: agreementIn(sample.strata, unit),
    ...byTier((tier) => agreementIn(inTier(sample.strata, tier), unit)),
  };
  const sampled = sampledIn(sample.strata);
  const corrects = open.length + openUntiered.length > 0;
  if (sampled < FEWEST || !(corrects || (covered.length + coveredUntiered.length > 0 && agreement.all))) {
    const notes = isOpen(sample.strata) ? sampleNotes(sample, 0, options.randomSample) : [];
    return { audit: null, decided: plain, notes };
  }

  const corrected = new Map<Arm, ByTier<Cell>>(
    arms.map((arm) => [
      arm,
      isOpen(tiered.get(arm.condition)!)
        ? byTier((tier) => correctedCell(tiersOf(arm)[tier], unit))
        : arm.cells,
    ]),
  );
  const conditions = open.map((arm): CorrectedGap => {
    const { rates, gap, intervals } = tierGap(corrected.get(arm)!);
    const sampled = byTier((tier) => sampledIn(tiersOf(arm)[tier]));
    return { condition: arm.condition, sampled, rates, gap, intervals, p: testGap(corrected.get(arm)!).p };
  });
  const contradicted = conditions.some(({ intervals }, at) => {
    const { rates, gap } = tierGap(open[at]!.cells);
    return excludes(intervals.gap, gap) || TIERS.some((tier) => excludes(intervals[tier], rates[tier]));
  });
  const verdict = verdictWith(arms, (arm) => corrected.get(arm)!);
  const untiered = openUntiered.map(([condition, strata]) => ({
    condition,
    sampled: sampledIn(strata),
    rate: rateOf(correctedCell(strata, unitOf(membersOf(strata)))),
  }));

  const { source, given, basis } = sample;
  const verdicts = { uncorrected: plain.verdict, corrected: verdict.verdict };
  const unrecorded = "The automatic labels that the sample replaced are not on record, so it is used alone.";
  return {
    audit: { source, given, basis, sampled, agreement, conditions, untiered, verdicts },
    decided: settle(plain, verdict, contradicted),
    notes: [...sampleNotes(sample, sampled, options.randomSample), ...(agreement.all ? [] : [unrecorded])],
  };
}
