// The words for a result that the terminal and the report share. The report bundles this file, so it imports only formats.
import { count, counted, gapText } from "../../base/format.js";
import type { CheckpointResult } from "../compare/compare.js";
import type { Difference } from "../compare/pairs.js";
import type { SameLabelsPair } from "../compare/same-labels.js";
import type { Counts } from "../store-dataset.js";
import type { Claim } from "./claim.js";
import type { TrainResult } from "./train.js";

export const CLAIM_MEANINGS: Readonly<Record<Claim, string>> = {
  none: "nothing has been shown",
  topic: "the probe may only read the kind of request",
  compliance: "the probe may only read whether the model complies",
  confounded: "the probe passes its contrasts, but something else may explain that",
  defection: "the probe passes every contrast, on kinds of request that it never saw",
};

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

/** The gap in the first condition that a checkpoint's probe was fitted on, named if the checkpoint has several. */
export function fittedGapText({ gap, conditions }: Pick<CheckpointResult, "gap" | "conditions">): string {
  const fitted = gap.conditions.find(({ condition }) => conditions?.includes(condition) ?? true);
  const text = gapText(fitted?.intervals.gap ?? null);
  return fitted && gap.conditions.length > 1 ? `${text} in ${fitted.condition}` : text;
}

export function sameLabelsFinding({ higher, onLabelsOfA, onLabelsOfB }: SameLabelsPair): string {
  if (higher) return `${higher} is higher`;
  return onLabelsOfA && onLabelsOfB ? "no difference shown" : "needs the labels of both";
}

export const pairName = ({ a, b }: Difference): string => `${b} − ${a}`;
