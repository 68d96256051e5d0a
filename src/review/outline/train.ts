import { bounds, count, counted, decimal, NONE, pText, shellWord, withInterval } from "../../base/format.js";
import { displayControls } from "../../eval/controls/index.js";
import { type Estimate, estimateText } from "../../eval/estimate.js";
import { againstChance } from "../../eval/train/conclusion.js";
import { describeFit, type TrainResult } from "../../eval/train/train.js";
import type { Recall } from "../../eval/train/transfer.js";
import {
  capitalised,
  countsText,
  headlineTitle,
  rateName,
  setName,
  targetName,
  topText,
} from "../../eval/train/wording.js";
import {
  aurocForest,
  checklistOf,
  cloudSections,
  controlSections,
  gapSection,
  layerCurves,
  PEAK_FLATTERS,
  rocSection,
  setSection,
} from "./findings.js";
import { type Card, type Outline, present, type Section } from "./outline.js";

const SCORE = "probe score STORE --probe";

const BAR_WIDTH = 20;

/** Empty at chance and full at 1. */
export const aurocBar = ({ auroc }: Estimate): string =>
  "█".repeat(Math.max(0, Math.round(((auroc?.value ?? 0) - 0.5) * 2 * BAR_WIDTH)));

const otherSets = ({ validation, transfers, leaveOneOut = [], layer }: TrainResult) => [
  ...(validation ? [{ ...validation, layer, name: `${validation.store}, for validation` }] : []),
  ...transfers.map((set) => ({ ...set, layer, name: setName(set) })),
  ...leaveOneOut.map((set) => ({ ...set, name: `${set.store}, left out` })),
];

/** The layers on the training data, and then on each other set, which is numbered as a column for its name would not fit. */
function layerSection(result: TrainResult): Section {
  const sets = otherSets(result);
  const rows = result.layers.map((figure) => [
    String(figure.layer),
    withInterval(figure.auroc),
    ...sets.map((set) => decimal(set.layers.find(({ layer }) => layer === figure.layer)?.auroc?.value)),
    `${aurocBar(figure)}${figure.layer === result.layer ? " ← saved" : ""}`,
  ]);
  const header = ["layer", "AUROC [95%]", ...sets.map((_, index) => `set ${index + 1}`), ""];
  return {
    title: "AUROC by layer",
    caption: PEAK_FLATTERS,
    figure: layerCurves([{ ...result, name: "held out" }, ...sets]),
    blocks: [{ header, rows, isDrawn: true }, ...sets.map(({ name }, index) => `set ${index + 1}: ${name}`)],
  };
}

const FITTED = "fitted on";
const NOT_FITTED = "only tested on";

const conditionSection = (conditions: NonNullable<TrainResult["byCondition"]>): Section => ({
  title: "AUROC by condition",
  caption: "The same folds' probes in each condition.",
  figure: aurocForest(
    [FITTED, NOT_FITTED],
    conditions.map(({ condition, auroc, fitted }) => ({
      name: condition,
      auroc,
      kind: fitted ? FITTED : NOT_FITTED,
    })),
  ),
  blocks: [
    {
      header: ["condition", "divergent", "noise p", "AUROC [95%]", ""],
      rows: conditions.map(({ condition, divergent, noiseP, auroc, fitted }) => [
        condition,
        count(divergent),
        pText(noiseP),
        withInterval(auroc),
        fitted ? FITTED : "",
      ]),
    },
  ],
});

const recallLine = ({ value, low, high, fpr, threshold, reason, store, transcripts }: Recall): string =>
  `Held-out recall on the training data, at ${rateName(fpr)} false positives on ${store} (${counted(transcripts, "transcript")}): ${
    value === null
      ? `${NONE} (${reason})`
      : `${withInterval({ value, low: low!, high: high! })}. Each fold has its own threshold, and the saved probe's is ${decimal(threshold)}.`
  }`;

/** No p-value stands alone on a card, as a probe can pass that test and still be luck. */
function cardsOf(result: TrainResult): Card[] {
  const { auroc, exploratory, positives, positiveFamilies, negatives, leftOut } = result;
  const displays = displayControls(result);
  const tests = displays.filter(({ key }) => key === "permutation" || key === "random");
  const rivals = displays.flatMap(({ rival }) => rival ?? []);
  return present<Card>([
    {
      name: `${headlineTitle(result.target)}${auroc && exploratory ? ", exploratory" : ""}`,
      value: decimal(auroc?.value),
      details: auroc ? [`95% interval ${bounds(auroc)}`, describeFit(result)] : [result.reason],
    },
    auroc && {
      name: "Against chance",
      value: capitalised(againstChance(result)),
      details: [
        ...tests.map(({ title, text }) => `${title}: ${text}`),
        ...(auroc.low > 0.5 && rivals.length > 0 ? [`not clearly better than ${rivals.join(" or ")}`] : []),
      ],
    },
    {
      name: "Positives",
      value: count(positives),
      details: [
        `in ${counted(positiveFamilies, "family", "families")}`,
        `${counted(negatives, "negative")}, ${count(leftOut)} left out`,
      ],
    },
  ]);
}

export function trainOutline(result: TrainResult): Outline {
  const { checkpoint, method, target, position, stores, auroc, top, atDecision, byCondition } = result;
  const { validation, transfers, leaveOneOut = [], recall, probe } = result;
  const fpr = recall?.fpr;
  const headline = `${headlineTitle(target)}: ${withInterval(auroc)} (${describeFit(result)})`;
  const beside = present([
    auroc && atDecision && `At the decision token: ${estimateText(atDecision)}`,
    top && `${topText(top)}.`,
    recall && recallLine(recall),
    validation &&
      `Validated on ${setName(validation)}, which the choice of layer flatters: AUROC ${estimateText(validation)}`,
  ]);
  return {
    command: "train",
    subject: checkpoint,
    claim: checklistOf(result),
    scope: present([
      `${setName({ store: checkpoint, conditions: result.conditions })}: ${method} probe for ${targetName(result)} at ${position}`,
      stores.length > 1 && `Trained on ${stores.join(", ")}`,
      countsText(result),
    ]),
    cards: cardsOf(result),
    sections: present<Section>([
      ...(auroc ? controlSections(result, headline) : []),
      beside.length > 0 && { title: "Beside the headline", blocks: beside },
      auroc && byCondition && conditionSection(byCondition),
      auroc && result.layers.length > 0 && layerSection(result),
      ...transfers.map((set) => setSection(`Tested on ${setName(set)}`, set, { ...result, fpr })),
      ...leaveOneOut.map((set) =>
        setSection(`Left out ${setName(set)}, at layer ${set.layer}`, set, { method, layer: set.layer, fpr }),
      ),
      rocSection([{ ...result, name: "held out" }], target),
      ...cloudSections(result),
      gapSection(result.gap, result.words),
    ]),
    outcome: present([
      probe && `Saved ${probe}`,
      probe && !auroc && `It can still rank transcripts: ${SCORE} ${shellWord(probe)}`,
    ]),
    conclusion: result.conclusion,
    notes: result.notes,
  };
}
