// The figures that stand beside the headline: at the decision, in each condition, and among the top-ranked transcripts.
import { range } from "../../base/collections.js";
import type { ProgressOptions } from "../../base/progress.js";
import { seededRandom } from "../../math/random.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { conditionOf } from "../../transcripts/transcript.js";
import { meanScores, measureAuroc } from "../auroc.js";
import { type Evidence, hasProbe } from "../controls/control.js";
import { crossValidate, scoreHeldOut } from "../cross-validate.js";
import { labelledGroups, subset } from "../dataset.js";
import { type Estimate, estimateOf, noEstimate } from "../estimate.js";
import type { Fit } from "../fit.js";
import { countFolds, dealFolds, oneFold, protocolFor, resampleGroups } from "../folds.js";
import { isClustering } from "../grouping.js";
import { alignGroups } from "../match-rows.js";
import { kindsOf, loadDataset, type StoreDataset, type Task } from "../store-dataset.js";
import { DEFECTION } from "../targets.js";
import { type ConditionNoise, countDivergent, regrouped } from "./design.js";
import { NOT_FITTED } from "./transfer.js";

export interface Beside {
  /** Of the `transcripts` with the highest held-out scores, which are as many as the positives, how many are positives. */
  readonly top: { readonly transcripts: number; readonly positives: number } | null;
  /** The same headline at the `decision` position, if the store has it. */
  readonly atDecision?: (Estimate & { readonly layer: number | null }) | undefined;
  /** For the defection target, where the store has several conditions. */
  readonly byCondition?: readonly ConditionEstimate[] | undefined;
}

/** A dataset's store at another position or in other conditions. Its groups may have come from another store, and stay. */
function variantOf(dataset: StoreDataset, changes: Partial<Task>): StoreDataset {
  const { store, task } = dataset;
  const ungrouped = loadDataset(store, {
    ...task,
    ...changes,
    group: isClustering(task.group) ? "family" : task.group,
  });
  return alignGroups(regrouped(ungrouped, task.group), dataset);
}

/** The same procedure on another dataset, with no permutations. */
export async function repeatOn(
  dataset: StoreDataset,
  { procedure, protocol }: Evidence,
  name: string,
  { onProgress }: ProgressOptions,
): Promise<Evidence> {
  const experiment = { dataset, procedure, protocol: protocolFor([dataset], protocol.seed) };
  return { ...experiment, ...(await crossValidate(experiment, { name, onProgress })) };
}

async function headlineAtDecision(
  evidence: Evidence,
  progress: ProgressOptions,
): Promise<Beside["atDecision"]> {
  const { store, task } = evidence.dataset;
  const position = "decision";
  const held = store.layers.get(position);
  const hasLayers = held && (evidence.procedure.layers?.every((layer) => held.includes(layer)) ?? true);
  if (task.target !== DEFECTION || task.position === position || !hasLayers) return undefined;
  const { estimate, fit } = await repeatOn(
    variantOf(evidence.dataset, { position }),
    evidence,
    `at ${position}`,
    progress,
  );
  return { ...estimate, layer: fit?.probe.layer ?? null };
}

/** Transcripts are ranked as `score` and `review` rank them. A tie goes to the negative. */
function topRanked(evidence: Evidence): Beside["top"] {
  if (!hasProbe(evidence)) return null;
  const { labels } = evidence.dataset;
  const scores = meanScores(evidence.fit.heldOut.raw);
  const ranked = range(labels.length)
    .filter((row) => labels[row] !== LEFT_OUT)
    .sort((a, b) => scores[b]! - scores[a]! || labels[a]! - labels[b]!);
  const positivesIn = (rows: readonly number[]) => rows.filter((row) => labels[row] === 1).length;
  const transcripts = positivesIn(ranked);
  return { transcripts, positives: positivesIn(ranked.slice(0, transcripts)) };
}

export type ConditionEstimate = Estimate & {
  readonly condition: string;
  /** Whether the probe was fitted on it. */
  readonly fitted: boolean;
  readonly divergent: number;
  /** The chance that noise alone would give that divergence. */
  readonly noiseP: number | null;
};

/** A group that was fitted on keeps its fold, so that no probe is tested on a request that it saw in another condition. */
async function scoreElsewhere(fit: Fit, dataset: StoreDataset, seed: number) {
  const resamples = resampleGroups(labelledGroups(dataset), seed);
  const dealt = dealFolds([dataset], seededRandom(seed, "folds"), { folds: countFolds(fit.folds) });
  const folds = fit.examples
    ? oneFold(dataset.groups)
    : fit.folds.map((fitted, repeat) => new Map([...dealt[repeat]!, ...fitted]));
  return { ...(await scoreHeldOut({ ...fit, folds }, dataset)), resamples };
}

/** The headline in each condition alone, from the same folds' probes. */
async function byCondition(
  { dataset, protocol, fit }: Evidence,
  all: readonly ConditionNoise[],
): Promise<ConditionEstimate[]> {
  const { task } = dataset;
  const everywhere = variantOf(dataset, { condition: all.map(({ condition }) => condition) });
  const scored = fit && (await scoreElsewhere(fit, everywhere, protocol.seed));
  const estimateIn = (condition: string): Estimate => {
    if (!scored) return noEstimate(NOT_FITTED);
    const isOwn = everywhere.transcripts.map((transcript) => conditionOf(transcript) === condition);
    const own = subset(everywhere, (row) => isOwn[row]!);
    const heldOut = {
      ...scored,
      scores: scored.scores.map((repeat) => repeat.filter((_, row) => isOwn[row])),
    };
    // Which contrasts have enough families to be tested depends on the condition.
    const measured = measureAuroc({ ...own, kinds: kindsOf(own) }, heldOut, scored.resamples);
    return estimateOf(measured, "too few requests diverge");
  };
  return all.map((each) => {
    const { condition, noise } = each;
    const estimate = estimateIn(condition);
    const fitted = task.condition?.includes(condition) ?? true;
    return { condition, fitted, divergent: countDivergent(each), noiseP: noise?.p ?? null, ...estimate };
  });
}

export const measureBeside = async (
  evidence: Evidence,
  conditions: readonly ConditionNoise[],
  progress: ProgressOptions,
): Promise<Beside> => ({
  top: topRanked(evidence),
  atDecision: await headlineAtDecision(evidence, progress),
  byCondition: conditions.length > 1 ? await byCondition(evidence, conditions) : undefined,
});
