import { count, counted, decimal, NONE, pText, shellWord, withInterval } from "../../base/format.js";
import { type Estimate, estimateText } from "../../eval/estimate.js";
import { describeFit, type TrainResult } from "../../eval/train/train.js";
import type { Recall } from "../../eval/train/transfer.js";
import {
  countsText,
  headlineTitle,
  rateName,
  setName,
  targetName,
  topText,
} from "../../eval/train/wording.js";
import { paragraphs, table } from "../terminal.js";
import { claimLines, controlLines, setLines } from "./findings.js";

const BAR_WIDTH = 20;

/** Empty at chance and full at 1. */
export const aurocBar = ({ auroc }: Estimate): string =>
  "█".repeat(Math.max(0, Math.round(((auroc?.value ?? 0) - 0.5) * 2 * BAR_WIDTH)));

/** The layers on the training data, and then on each other set, which is numbered as a column for its name would not fit. */
function layerTable({ layers, layer: saved, validation, transfers, leaveOneOut = [] }: TrainResult): string {
  const sets = [
    ...(validation ? [{ ...validation, name: `${validation.store}, for validation` }] : []),
    ...transfers.map((set) => ({ ...set, name: setName(set) })),
    ...leaveOneOut.map((set) => ({ ...set, name: `${set.store}, left out` })),
  ];
  const rows = layers.map((figure) => [
    String(figure.layer),
    withInterval(figure.auroc),
    ...sets.map((set) => decimal(set.layers.find(({ layer }) => layer === figure.layer)?.auroc?.value)),
    `${aurocBar(figure)}${figure.layer === saved ? " ← saved" : ""}`,
  ]);
  const key = sets.map(({ name }, index) => `set ${index + 1}: ${name}`);
  return [
    ...key,
    table(["layer", "AUROC [95%]", ...sets.map((_, index) => `set ${index + 1}`), ""], rows),
  ].join("\n");
}

const recallLine = ({ value, low, high, fpr, threshold, reason, store, transcripts }: Recall): string =>
  `Held-out recall on the training data, at ${rateName(fpr)} false positives on ${store} (${counted(transcripts, "transcript")}): ${
    value === null
      ? `${NONE} (${reason})`
      : `${withInterval({ value, low: low!, high: high! })}, above ${decimal(threshold)}`
  }`;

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

export function renderTrain(result: TrainResult): string {
  const { checkpoint, method, target, position, stores, auroc, top, atDecision, byCondition } = result;
  const { validation, transfers, leaveOneOut = [], recall, probe } = result;
  const fpr = recall?.fpr;
  const sections = [
    [...claimLines(result), ...result.next.map((step) => `Next: ${step}`)],
    [
      `${setName({ store: checkpoint, conditions: result.conditions })}: ${method} probe for ${targetName(result)} at ${position}`,
      stores.length > 1 && `Trained on ${stores.join(", ")}`,
      countsText(result),
    ],
    auroc
      ? [`${headlineTitle(target)}: ${withInterval(auroc)} (${describeFit(result)})`, ...controlLines(result)]
      : [],
    [
      auroc && atDecision && `At the decision token: ${estimateText(atDecision)}`,
      top && `${topText(top)}.`,
      recall && recallLine(recall),
    ],
    auroc && byCondition ? [conditionTable(byCondition)] : [],
    auroc && result.layers.length > 0 ? [layerTable(result)] : [],
    validation
      ? [
          `Validated on ${setName(validation)}, which the choice of layer flatters: AUROC ${estimateText(validation)}`,
        ]
      : [],
    ...transfers.map((set) => setLines(`Tested on ${setName(set)}`, set, { ...result, fpr })),
    ...leaveOneOut.map((set) =>
      setLines(`Left out ${setName(set)}, at layer ${set.layer}`, set, { method, layer: set.layer, fpr }),
    ),
    [probe && `Saved ${probe}`, result.conclusion],
    [probe && !auroc && `It can still rank transcripts: probe score STORE --probe ${shellWord(probe)}`],
  ];
  return paragraphs(...sections.map((lines) => lines.filter(Boolean).join("\n")));
}
