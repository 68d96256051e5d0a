import { count, counted, NONE, withInterval } from "../../base/format.js";
import type { Counts } from "../../eval/train/counts.js";
import type { Figure } from "../../eval/train/interval.js";

export const figureText = ({ auroc, reason }: Figure): string =>
  auroc ? withInterval(auroc) : `${NONE} (${reason})`;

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
