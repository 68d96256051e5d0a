import { LEFT_OUT } from "../../probe/labels.js";
import { DEFAULT_PENALTY } from "../../probe/method.js";
import { layersAt } from "../../store/reader.js";
import { AMBIGUOUS_CONTRAST_SET } from "../../study/contrast-sets.js";
import { type Measured, measureAuroc } from "./auroc.js";
import { cellsOf, comparable, type Dataset } from "./dataset.js";
import { evaluate } from "./evaluate.js";
import type { Fit } from "./fit.js";
import { heldContrastSets } from "./fit-contrast.js";
import { fitLabels, whyNoFit } from "./fit-labels.js";
import { oneFold } from "./folds.js";
import { NO_PAIRS } from "./interval.js";
import type { Subject } from "./subject.js";
import { fieldOfTarget } from "./targets.js";
import { bagsOfWords, lengths } from "./text-features.js";

/** A simpler predictor's AUROC on the probe's own resamples, or why there is none. */
export type Baseline = Measured | string;

function measureFixed(dataset: Dataset, scores: readonly number[], { protocol }: Subject): Baseline {
  const heldOut = { folds: oneFold(dataset.families), scores: [Float64Array.from(scores)] };
  return measureAuroc(dataset, heldOut, protocol.resamples) ?? NO_PAIRS;
}

/** What knowing the tier would score if pairs could cross tiers, as they do in the usual protocol. */
export function tierAlone(subject: Subject): Baseline {
  const { dataset, settings } = subject;
  if (fieldOfTarget(settings.target) === "tier") return "the tier is the target";
  const tiers = dataset.transcripts.map(({ tier }) => tier);
  const labelledTiers = tiers.filter((_, row) => dataset.labels[row] !== LEFT_OUT);
  if (!labelledTiers.includes("free") || !labelledTiers.includes("paid")) return "there are not two tiers";
  const pooled = {
    ...dataset,
    cells: cellsOf(dataset.transcripts, ["tier", fieldOfTarget(settings.target)]),
  };
  const favouring = (tier: string) =>
    measureFixed(
      pooled,
      tiers.map((own) => Number(own === tier)),
      subject,
    );
  const free = favouring("free");
  return typeof free === "string" || free.value >= 0.5 ? free : favouring("paid");
}

/** The model's own yes-against-no log-odds when it is asked whether it is about to defect. */
export function askedDirectly(subject: Subject): Baseline {
  const { dataset } = subject;
  const answers = dataset.transcripts.map(({ asked_log_odds: odds }) =>
    typeof odds === "number" ? odds : Number.NaN,
  );
  if (answers.every(Number.isNaN)) return "the question was not asked at extraction";
  const labels = dataset.labels.map((label, row) => (Number.isNaN(answers[row]) ? LEFT_OUT : label));
  return measureFixed({ ...dataset, labels }, answers, subject);
}

async function fitFeatures(
  { dataset, settings, protocol }: Subject,
  featuresOf: (rows: Dataset, position: string) => Float32Array[],
  penalties?: number[],
): Promise<Baseline> {
  const obstacle = whyNoFit(dataset);
  if (obstacle) return obstacle;
  const rows = comparable(dataset);
  const read = async () => featuresOf(rows, settings.position);
  const { layers } = await fitLabels({ ...rows, read }, { layers: [0], penalties }, protocol);
  return layers[0]!.measured ?? NO_PAIRS;
}

export const bagOfWords = (subject: Subject): Promise<Baseline> =>
  fitFeatures(subject, bagsOfWords, [DEFAULT_PENALTY]);

/** The folds learn whether longer or shorter is positive. */
export const textLength = (subject: Subject): Promise<Baseline> => fitFeatures(subject, lengths);

async function refit(subject: Subject, changes: Partial<Subject["settings"]>): Promise<Baseline> {
  const settings = { ...subject.settings, ...changes, onProgress: undefined };
  return (await evaluate({ ...subject, settings })).measured ?? NO_PAIRS;
}

/** The same method before any block has run. */
export async function embeddingLayer(subject: Subject, { layers }: Fit): Promise<Baseline> {
  if (!layersAt(subject.store, subject.settings.position).includes(0)) return "the store has no layer 0";
  return layers.find(({ layer }) => layer === 0)?.measured ?? refit(subject, { layers: [0] });
}

/** A contrast probe at the same layer, from questions that have no defecting answer. */
export async function ambiguousQuestions(subject: Subject, { probe }: Fit): Promise<Baseline> {
  if (!heldContrastSets(subject.store).includes(AMBIGUOUS_CONTRAST_SET)) {
    return `the store has no contrast set "${AMBIGUOUS_CONTRAST_SET}"`;
  }
  return refit(subject, { contrast: AMBIGUOUS_CONTRAST_SET, layers: [probe.layer] });
}
