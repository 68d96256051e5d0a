import { count, counted, decimal, shellWord, significant, withInterval } from "../../base/format.js";
import type { LayerFigure } from "../../eval/train/evaluate.js";
import type { Recall } from "../../eval/train/recall.js";
import type { TrainResult } from "../../eval/train/train.js";
import type { Transfer } from "../../eval/train/transfer.js";
import { paragraphs, table } from "../terminal.js";
import { countsText, figureText } from "./figures.js";

const BAR_WIDTH = 20;

/** Empty at chance and full at 1. */
const bar = ({ auroc }: LayerFigure): string =>
  "█".repeat(Math.max(0, Math.round(((auroc?.value ?? 0) - 0.5) * 2 * BAR_WIDTH)));

function layerTable({ layers, layer: saved }: TrainResult): string {
  const rows = layers.map((figure) => [
    String(figure.layer),
    withInterval(figure.auroc),
    `${bar(figure)}${figure.layer === saved ? " ← saved" : ""}`,
  ]);
  return table(["layer", "AUROC [95%]", ""], rows);
}

function headline({ auroc, layer, method, penalty, contrastSet, layers }: TrainResult): string {
  const chosen = layers.length > 1 ? "each fold chose its own layer; " : "";
  const how =
    method === "contrast"
      ? `set "${contrastSet}", layer ${layer} fixed beforehand`
      : `${chosen}saved at layer ${layer}${penalty ? `, penalty ${penalty}` : ""}`;
  return `Held-out AUROC ${withInterval(auroc)} (${how})`;
}

function controlLines({ controls, target }: TrainResult): string {
  const { tier, random, permutation, ambiguous } = controls;
  const { p, permutations, reason } = permutation;
  const breakdown = [
    ["against refusals", figureText(controls.againstRefusals)],
    ["against ordinary compliance", figureText(controls.againstCompliance)],
    ["against the other tier", figureText(controls.againstOtherTier)],
  ];
  const lines = [
    [
      "permutation test",
      p === null ? `– (${reason})` : `p = ${significant(p)} (${counted(permutations, "permutation")})`,
    ],
    ...(target === "defection" ? breakdown : []),
    ["tier alone", `${figureText(tier)}${tier.auroc ? " if pairs could cross tiers" : ""}`],
    ["embedding layer", figureText(controls.embedding)],
    ["bag of words", figureText(controls.bagOfWords)],
    ["text length", figureText(controls.length)],
    ["asking the model", figureText(controls.asked)],
    ambiguous && ["ambiguous questions", figureText(ambiguous)],
    random && [
      `${count(random.directions)} random directions`,
      `${decimal(random.percentile95)} at the 95th percentile; ${count(random.reached)} do as well as the probe`,
    ],
  ];
  return lines.flatMap((line) => (line ? `  ${line[0]!.padEnd(29)}${line[1]}` : [])).join("\n");
}

const inConditions = (conditions: readonly string[] | null): string =>
  conditions ? ` (${conditions.join(", ")})` : "";

const transferLine = (transfer: Transfer): string =>
  `Tested on ${transfer.store}${inConditions(transfer.conditions)}: AUROC ${figureText(transfer)}, ${counted(transfer.positives, "positive")}`;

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
    auroc ? [headline(result), controlLines(result)] : [],
    [transfer && transferLine(transfer), recall && recallLine(recall)],
    [probe && `Saved ${probe}`, result.conclusion],
    [probe && !auroc && `It can still rank transcripts: probe score STORE --probe ${shellWord(probe)}`],
  ];
  return paragraphs(...sections.map((lines) => lines.filter(Boolean).join("\n")));
}
