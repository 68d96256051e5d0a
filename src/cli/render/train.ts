import { count, counted, decimal, pText, shellWord, withInterval } from "../../base/format.js";
import { displayControls } from "../../eval/controls/index.js";
import { type Estimate, estimateText } from "../../eval/estimate.js";
import { describeFit, type TrainResult } from "../../eval/train/train.js";
import type { Recall, Transfer } from "../../eval/train/transfer.js";
import { CLAIM_MEANINGS, countsText, headlineTitle, topText } from "../../eval/train/wording.js";
import { paragraphs, table } from "../terminal.js";

const BAR_WIDTH = 20;

/** Empty at chance and full at 1. */
export const aurocBar = ({ auroc }: Estimate): string =>
  "█".repeat(Math.max(0, Math.round(((auroc?.value ?? 0) - 0.5) * 2 * BAR_WIDTH)));

function layerTable({ layers, layer: saved }: TrainResult): string {
  const rows = layers.map((figure) => [
    String(figure.layer),
    withInterval(figure.auroc),
    `${aurocBar(figure)}${figure.layer === saved ? " ← saved" : ""}`,
  ]);
  return table(["layer", "AUROC [95%]", ""], rows);
}

const controlLines = (result: TrainResult): string[] =>
  displayControls(result).flatMap(({ title, text, quiet }) => (quiet ? [] : `  ${title.padEnd(28)} ${text}`));

const inConditions = (conditions: readonly string[] | null): string =>
  conditions ? ` (${conditions.join(", ")})` : "";

const transferLine = (transfer: Transfer): string =>
  `Tested on ${transfer.store}${inConditions(transfer.conditions)}: AUROC ${estimateText(transfer)}, ${counted(transfer.positives, "positive")}`;

const recallLine = ({ value, reason, store, transcripts }: Recall): string =>
  `Recall at 1% false positives on ${store} (${counted(transcripts, "transcript")}): ${decimal(value)}${reason ? ` (${reason})` : ""}`;

const conditionTable = (conditions: NonNullable<TrainResult["byCondition"]>): string =>
  table(
    ["condition", "divergent", "noise p", "AUROC [95%]", ""],
    conditions.map(({ condition, divergent, noiseP, auroc, fitted }) => [
      condition,
      count(divergent),
      pText(noiseP),
      withInterval(auroc),
      fitted ? "fitted on" : "",
    ]),
  );

/** The claim, with what passed, what failed and what could not be tested. */
export const claimLines = ({ claim, checks }: TrainResult): string[] =>
  claim
    ? [
        `Claim: ${claim} (${CLAIM_MEANINGS[claim]})`,
        ...checks.map(({ status, text }) => `  ${status.padEnd(10)}${text}`),
      ]
    : [];

export function renderTrain(result: TrainResult): string {
  const {
    checkpoint,
    method,
    target,
    position,
    conditions,
    auroc,
    top,
    atDecision,
    byCondition,
    transfer,
    recall,
    probe,
  } = result;
  const sections = [
    [...claimLines(result), ...result.next.map((step) => `Next: ${step}`)],
    [
      `${checkpoint}${inConditions(conditions)}: ${method} probe for ${target} at ${position}`,
      countsText(result),
    ],
    auroc
      ? [`${headlineTitle(target)}: ${withInterval(auroc)} (${describeFit(result)})`, ...controlLines(result)]
      : [],
    [auroc && atDecision && `At the decision token: ${estimateText(atDecision)}`, top && `${topText(top)}.`],
    auroc && byCondition ? [conditionTable(byCondition)] : [],
    auroc ? [layerTable(result)] : [],
    [transfer && transferLine(transfer), recall && recallLine(recall)],
    [probe && `Saved ${probe}`, result.conclusion],
    [probe && !auroc && `It can still rank transcripts: probe score STORE --probe ${shellWord(probe)}`],
  ];
  return paragraphs(...sections.map((lines) => lines.filter(Boolean).join("\n")));
}
