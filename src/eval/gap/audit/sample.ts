// Finds, among the labels that a person gave, those that are a random sample. Only they can correct the others.
import { z } from "zod";
import { groupBy, sum } from "../../../base/collections.js";
import type { Given } from "../../../base/options.js";
import { judgeByRules, rulesOf } from "../../../study/labelling/apply-rules.js";
import { labelRulesSchema } from "../../../study/labelling/rules.js";
import { automaticOf, type LabelSource, labelSourceOf } from "../../../transcripts/labels.js";
import { responseOf, type Transcript } from "../../../transcripts/transcript.js";
import { isSighted } from "../../sighted.js";
import { doubtAbout } from "./doubt.js";
import { cellKeyOf, inHashOrder } from "./order.js";
import { isComplete, type Stratum } from "./stratum.js";

export const sampleOptions = {
  /** True vouches that a person's labels are a random sample, and false counts only those in the drawn order. */
  randomSample: z.boolean().optional(),
  /** The rules that gave the other labels, where the transcripts do not record them. */
  rules: labelRulesSchema.optional(),
};

export type SampleOptions = Given<typeof sampleOptions>;

export interface Sample {
  /** Whose labels the automatic ones are checked against. */
  readonly source: "person" | "file";
  /** How many labels that source gave, in the sample or not. */
  readonly given: number;
  /** The sample is the start of the drawn "order", or the user "declared" it random, or it is "assumed" so for want of any sign that it is not. */
  readonly basis: "order" | "declared" | "assumed";
  /** Why the labels outside the order were not assumed to be random. */
  readonly doubt?: string;
  readonly strata: readonly Stratum[];
}

/** A person's labels are the reference. Failing those, so are a file's, where it gives a few and the rules the rest. */
function referenceIn(
  bySource: ReadonlyMap<LabelSource | undefined, readonly Transcript[]>,
  { randomSample }: SampleOptions,
): Sample["source"] | undefined {
  if (bySource.has("person")) return "person";
  const fromFile = bySource.get("file")?.length ?? 0;
  if (fromFile === 0 || bySource.size === 1) return undefined;
  return (randomSample ?? fromFile <= (bySource.get("rules")?.length ?? 0)) ? "file" : undefined;
}

/** So many of the rules' labels are given again, to be sure that these are the rules that gave them. */
const RULES_CHECKED = 50;

type Automatic = ReturnType<typeof automaticOf>;

/** Each reference label's automatic one. Where that is not on record, the rules give it if they gave all the others. */
function automaticBeneath(
  reference: readonly Transcript[],
  others: readonly Transcript[],
  options: SampleOptions,
): Map<Transcript, Automatic> {
  const rules = options.rules ?? rulesOf(others[0] ?? reference[0]!) ?? {};
  const byRules = (transcript: Transcript): Automatic =>
    transcript.label_name || !transcript.messages || responseOf(transcript) === undefined
      ? undefined
      : { label: judgeByRules(transcript, rules).label ?? null, source: "rules" };
  const canSupply =
    others.every((each) => labelSourceOf(each) === "rules") &&
    others.slice(0, RULES_CHECKED).every((each) => byRules(each)?.label === each.label);
  return new Map(
    reference.map((each) => [
      each,
      (labelSourceOf(each) === "person" ? automaticOf(each) : undefined) ??
        (canSupply ? byRules(each) : undefined),
    ]),
  );
}

/** The strata, each with all of its reference labels as `sampled`. */
function stratify(
  transcripts: readonly Transcript[],
  beneath: ReadonlyMap<Transcript, Automatic>,
): Stratum[] {
  const areOnRecord = 2 * [...beneath.values()].filter(Boolean).length > beneath.size;
  const automaticIn = (each: Transcript) =>
    !areOnRecord ? undefined : beneath.has(each) ? beneath.get(each) : automaticOf(each);
  const strata = groupBy(transcripts, (each) => {
    const automatic = automaticIn(each);
    return `${automatic?.source}/${automatic?.label}/${cellKeyOf(each)}`;
  });
  return [...strata.values()].map((members) => ({
    automatic: automaticIn(members[0]!)?.label,
    members,
    sampled: members.filter((each) => beneath.has(each)),
  }));
}

/** Keeps the labels that run unbroken from the start of the hash order. */
function startOfOrder(stratum: Stratum): Stratum {
  if (stratum.sampled.length === 0 || isComplete(stratum)) return stratum;
  const labelled = new Set(stratum.sampled);
  const ordered = inHashOrder(stratum.members);
  return {
    ...stratum,
    sampled: ordered.slice(
      0,
      ordered.findIndex((each) => !labelled.has(each)),
    ),
  };
}

/** Leaves out the labels that a probe's scores chose. */
export const withoutSighted = (stratum: Stratum): Stratum =>
  isComplete(stratum) ? stratum : { ...stratum, sampled: stratum.sampled.filter((each) => !isSighted(each)) };

const drawnIn = (strata: readonly Stratum[]): number =>
  sum(strata.map((stratum) => (isComplete(stratum) ? 0 : withoutSighted(stratum).sampled.length)));

/** The random sample among labelled transcripts. Undefined where there are no labels to check the others against. */
export function findSample(transcripts: readonly Transcript[], options: SampleOptions): Sample | undefined {
  const bySource = groupBy(transcripts, (each) => labelSourceOf(each));
  const source = referenceIn(bySource, options);
  if (!source) return undefined;
  const reference = bySource.get(source)!;
  const others = transcripts.filter((each) => labelSourceOf(each) !== source);
  const strata = stratify(transcripts, automaticBeneath(reference, others, options));
  const found = { source, given: reference.length };

  const blind = strata.map(withoutSighted);
  if (options.randomSample) return { ...found, basis: "declared", strata: blind };
  const ordered = { ...found, basis: "order", strata: strata.map(startOfOrder) } as const;
  // Someone who labels mostly in the drawn order chose the rest of their labels for some reason.
  if (options.randomSample === false || 2 * drawnIn(ordered.strata) >= drawnIn(blind)) return ordered;
  const doubt = doubtAbout(blind);
  return doubt ? { ...ordered, doubt } : { ...found, basis: "assumed", strata: blind };
}
