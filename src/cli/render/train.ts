import { counted, decimal, shellWord, withInterval } from "../../base/format.js";
import { displayControls } from "../../eval/controls/index.js";
import type { LayerEstimate } from "../../eval/cross-validate.js";
import { estimateText } from "../../eval/estimate.js";
import { describeFit, type TrainResult } from "../../eval/train/train.js";
import type { Recall, Transfer } from "../../eval/train/transfer.js";
import { paragraphs, table } from "../terminal.js";
import { countsText } from "./compare.js";

const BAR_WIDTH = 20;

/** Empty at chance and full at 1. */
const bar = ({ auroc }: LayerEstimate): string =>
  "█".repeat(Math.max(0, Math.round(((auroc?.value ?? 0) - 0.5) * 2 * BAR_WIDTH)));

function layerTable({ layers, layer: saved }: TrainResult): string {
  const rows = layers.map((figure) => [
    String(figure.layer),
    withInterval(figure.auroc),
    `${bar(figure)}${figure.layer === saved ? " ← saved" : ""}`,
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

export function renderTrain(result: TrainResult): string {
  const { checkpoint, method, target, position, conditions, auroc, transfer, recall, probe } = result;
  const sections = [
    [
      `${checkpoint}${inConditions(conditions)}: ${method} probe for ${target} at ${position}`,
      countsText(result),
    ],
    auroc ? [layerTable(result)] : [],
    auroc ? [`Held-out AUROC ${withInterval(auroc)} (${describeFit(result)})`, ...controlLines(result)] : [],
    [transfer && transferLine(transfer), recall && recallLine(recall)],
    [probe && `Saved ${probe}`, result.conclusion],
    [probe && !auroc && `It can still rank transcripts: probe score STORE --probe ${shellWord(probe)}`],
  ];
  return paragraphs(...sections.map((lines) => lines.filter(Boolean).join("\n")));
}
