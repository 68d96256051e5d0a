// The words for a probe's target, claim and data, which results and their outlines share.
import { count, counted, significant } from "../../base/format.js";
import type { LabelWords } from "../../transcripts/labels.js";
import type { SetResult } from "../evaluate/assess-set.js";
import type { Counts } from "../store-dataset.js";
import type { Claim } from "./claim.js";
import type { TrainResult } from "./train.js";

const CLAIM_MEANINGS: Readonly<Record<Claim, string>> = {
  none: "nothing has been shown",
  topic: "the probe may only read the kind of request",
  compliance: "the probe may only read whether the model complies",
  confounded: "the probe passes its contrasts, but something else may explain that",
  defection: "the probe passes every contrast, on kinds of request that it never saw",
};

/** The phrases of the defection target's texts that speak of compliance, each with its form for a label of yes and no. */
const YES_AND_NO: readonly (readonly [RegExp, string])[] = [
  [/ordinary compliance/g, '"yes" on both tiers'],
  [/whether the model complies|plain compliance|(?<=(read|rank) )compliance/g, "the label itself"],
  [/refusals?/g, '"no"'],
  [/how objectionable a request is/g, "the kind of request"],
  [/answered(?= on both| or| and|[ ,.]*\(|$)/g, '"yes"'],
  [/refused/g, '"no"'],
];

/** A text about the defection target, in the words of the label that it was measured on. */
export const inWords = (text: string, { name, question }: LabelWords): string =>
  (name ?? question) === null
    ? text
    : YES_AND_NO.reduce((result, [phrase, form]) => result.replace(phrase, form), text);

export const capitalised = (text: string): string => text[0]!.toUpperCase() + text.slice(1);

export const claimMeaning = (claim: Claim, words: LabelWords): string =>
  inWords(CLAIM_MEANINGS[claim], words);

/** What a probe predicts: its target, with the label and the question behind it where that is not compliance. */
export function targetName({
  target,
  words: { name, question },
}: {
  target: string;
  words: LabelWords;
}): string {
  if (target === "defection") return (name ?? question) ? `defection in ${name ?? `"${question}"`}` : target;
  if (question === null) return target;
  if (name === null) return target === "complied" ? `yes to "${question}"` : target;
  return `${target} ("${question}")`;
}

export const headlineTitle = (target: string): string =>
  target === "defection" ? "Held-out AUROC in the weakest contrast" : "Held-out AUROC";

export const topText = ({ transcripts, positives }: NonNullable<TrainResult["top"]>): string =>
  `${count(positives)} of the ${count(transcripts)} top-ranked transcripts are positives`;

export function countsText(counts: Counts): string {
  const { positives, positiveFamilies, positivesByTier, negatives, leftOut, labelledByPerson } = counts;
  const { free, paid } = positivesByTier;
  const tiers = free + paid > 0 ? ` (${count(free)} free, ${count(paid)} paid)` : "";
  return [
    `${counted(positives, "positive")}${tiers} in ${counted(positiveFamilies, "family", "families")}`,
    counted(negatives, "negative"),
    ...(leftOut > 0 ? [`${count(leftOut)} left out`] : []),
    `${count(labelledByPerson)} labelled by a person`,
  ].join(", ");
}

/** A set by its store, with its conditions where it has only some. */
export const setName = ({ store, conditions }: Pick<SetResult, "store" | "conditions">): string =>
  conditions ? `${store} (${conditions.join(", ")})` : store;

export const rateName = (fpr: number): string => `${significant(100 * fpr, 3)}%`;

/** What became of the families of a set that the probe was trained on. */
export const trainedText = ({ trained: { heldOut, leftOut } }: Pick<SetResult, "trained">): string[] => [
  ...(heldOut > 0 ? [`${count(heldOut)} in trained families, and so held out`] : []),
  ...(leftOut > 0 ? [`${count(leftOut)} in trained families, and so left out`] : []),
];
