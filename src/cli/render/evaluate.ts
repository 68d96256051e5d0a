import { decimal, withInterval } from "../../base/format.js";
import { layerText } from "../../base/ranges.js";
import type { SetResult } from "../../eval/evaluate/assess-set.js";
import type { EvaluateResult, ProbeEvaluation } from "../../eval/evaluate/evaluate.js";
import { matrixNames, setName, thresholdText } from "../../eval/train/wording.js";
import { paragraphs, table } from "../terminal.js";
import { claimLines, setLines } from "./findings.js";

const probeLine = (each: ProbeEvaluation): string =>
  `${each.probe}: ${each.method} probe at ${each.position}, ${layerText(each)}, with ${thresholdText(each)}`;

function renderOne(evaluation: ProbeEvaluation): string {
  const applied = { ...evaluation, fpr: evaluation.controlSet?.fpr };
  const sections = evaluation.sets.map((set) => [
    ...setLines(setName(set), set, applied),
    ...claimLines(set).slice(1),
    set.conclusion,
  ]);
  return paragraphs(probeLine(evaluation), ...sections.map((lines) => lines.join("\n")));
}

/** `*` marks a cell in which families were held out, and `!` one that is reversed. */
const marks = ({ trained, reversed }: SetResult): string =>
  `${trained.heldOut > 0 ? "*" : " "}${reversed ? "!" : " "}`;

function renderMatrix(probes: readonly ProbeEvaluation[]): string {
  const { rows, columns } = matrixNames(probes);
  const matrix = (title: string, cellOf: (set: SetResult) => string) =>
    table(
      [title, ...columns],
      probes.map(({ sets }, row) => [rows[row]!, ...sets.map(cellOf)]),
    );
  const all = probes.flatMap(({ sets }) => sets);
  const key = [
    all.some(({ trained }) => trained.heldOut > 0) && "* families that the probe was trained on are held out",
    all.some(({ reversed }) => reversed) && "! reversed: the probe ranks the negatives above the positives",
  ];
  const hasRecall = all.some(({ recall }) => recall);
  // Probes that share a target and a position share their text baselines, which then need one line.
  const baselines = columns.flatMap((name, column) => {
    const texts = probes.flatMap(({ sets, position }) => {
      const { target, controls } = sets[column]!;
      const { bagOfWords, length } = controls;
      return bagOfWords
        ? JSON.stringify([
            name,
            target,
            position,
            withInterval(bagOfWords.auroc),
            withInterval(length?.auroc),
          ])
        : [];
    });
    return [...new Set(texts)].map((text): string[] => JSON.parse(text));
  });
  const untested = probes.flatMap(({ sets }, row) =>
    sets.flatMap(({ auroc, reason }, column) =>
      auroc ? [] : `${rows[row]} on ${columns[column]}: ${reason}.`,
    ),
  );
  return paragraphs(
    probes.map(probeLine).join("\n"),
    [matrix("AUROC [95%]", (set) => `${withInterval(set.auroc)}${marks(set)}`), ...key, ...untested]
      .filter(Boolean)
      .join("\n"),
    hasRecall && matrix("recall [95%]", ({ recall }) => withInterval(recall)),
    hasRecall && matrix("negatives flagged", ({ falsePositiveRate }) => withInterval(falsePositiveRate)),
    all.some(({ claim }) => claim) && matrix("claim", ({ claim }) => claim ?? ""),
    matrix("random, 95th percentile", ({ controls }) => decimal(controls.random?.percentile95)),
    baselines.length > 0 && table(["set", "target", "position", "bag of words", "text length"], baselines),
  );
}

export const renderEvaluate = (result: EvaluateResult): string =>
  "probes" in result ? renderMatrix(result.probes) : renderOne(result);
