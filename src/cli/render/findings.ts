// The lines that `train` and `eval` share: controls, a claim, and a probe's figures on one set.
import { NONE, withInterval } from "../../base/format.js";
import type { Headline } from "../../eval/controls/control.js";
import { displayControls, type SetControls } from "../../eval/controls/index.js";
import { estimateText } from "../../eval/estimate.js";
import type { SetResult } from "../../eval/evaluate/assess-set.js";
import { claimMeaning, countsText, rateName, targetName, trainedText } from "../../eval/train/wording.js";

const line = (title: string, text: string): string => `  ${title.padEnd(28)} ${text}`;

export const controlLines = (result: Headline & { readonly controls: SetControls }): string[] =>
  displayControls(result).flatMap(({ title, text, quiet }) => (quiet ? [] : line(title, text)));

/** The claim, with what passed, what failed and what could not be tested. */
export const claimLines = ({
  claim,
  checks,
  words,
}: Pick<SetResult, "claim" | "checks" | "words">): string[] =>
  claim
    ? [
        `Claim: ${claim} (${claimMeaning(claim, words)})`,
        ...checks.map(({ status, text }) => `  ${status.padEnd(10)}${text}`),
      ]
    : [];

interface Applied extends Pick<Headline, "method" | "layer"> {
  /** The rate that the probe's threshold was set for, if it was set on a control set. */
  readonly fpr: number | undefined;
}

export function setLines(title: string, set: SetResult, { method, layer, fpr }: Applied): string[] {
  const { recall, recallReason, falsePositiveRate, reversed, claim, words } = set;
  const recallTitle = fpr === undefined ? "recall" : `recall at ${rateName(fpr)} false positives`;
  return [
    `${title}: AUROC ${estimateText(set)} for ${targetName(set)}${reversed ? ", reversed" : ""}`,
    `  ${[countsText(set), ...trainedText(set)].join("; ")}`,
    ...(recall || fpr !== undefined
      ? [line(recallTitle, recall ? withInterval(recall) : `${NONE} (${recallReason})`)]
      : []),
    ...(falsePositiveRate ? [line("its own negatives flagged", withInterval(falsePositiveRate))] : []),
    ...controlLines({ ...set, method, layer }),
    ...(claim ? [line("claim", `${claim} (${claimMeaning(claim, words)})`)] : []),
  ];
}
