// Tests a fit on other data: its AUROC on a test set, and its recall at a threshold that a control set fixes.
import { mean } from "../../base/collections.js";
import { option, UserError } from "../../base/user-error.js";
import { seededRandom } from "../../math/random.js";
import type { LayerProbe } from "../../probe/direction.js";
import { type Linear, scoreVector } from "../../probe/probe.js";
import type { Store } from "../../store/reader.js";
import { conditionOf } from "../../transcripts/transcript.js";
import { measureAuroc } from "../auroc.js";
import type { Evidence } from "../controls/control.js";
import { scoreHeldOut, visitFolds } from "../cross-validate.js";
import { type Dataset, labelledGroups } from "../dataset.js";
import { type Estimate, estimateOf, noEstimate } from "../estimate.js";
import type { Fit } from "../fit.js";
import { countFolds, dealFolds, foldsOfRows, oneFold, resampleGroups } from "../folds.js";
import { alignGroups } from "../match-rows.js";
import { type Counts, countsOf, readVectors, type StoreDataset, transcriptsAt } from "../store-dataset.js";

export const NOT_FITTED = "no probe was fitted";

export type Transfer = Estimate &
  Counts & { readonly store: string; readonly conditions: readonly string[] | null };

/** A group that both sides have keeps its fold, so that no probe is tested on a request that it was fitted on. */
export async function scoreElsewhere(fit: Fit, dataset: Dataset, seed: number) {
  const resamples = resampleGroups(labelledGroups(dataset), seed);
  const dealt = dealFolds([dataset], seededRandom(seed, "folds"), { folds: countFolds(fit.folds) });
  const folds = fit.examples
    ? oneFold(dataset.groups)
    : fit.folds.map((fitted, repeat) => new Map([...dealt[repeat]!, ...fitted]));
  return { ...(await scoreHeldOut({ ...fit, folds }, dataset)), resamples };
}

export function untestedConditions(store: Store, tested: readonly string[]): string[] {
  const rest = [...new Set(store.transcripts.map(conditionOf))].filter((name) => !tested.includes(name));
  if (rest.length > 0) return rest;
  throw new UserError(
    `${store.folder}: ${option("testCondition")} names every condition. Leave one to fit on.`,
  );
}

/** Tests a fit on other conditions, another store, or both. */
export async function transferTo(
  testSet: StoreDataset,
  { dataset, protocol, fit }: Evidence,
): Promise<Transfer> {
  const aligned = alignGroups(testSet, dataset);
  const scored = fit && (await scoreElsewhere(fit, aligned, protocol.seed));
  const estimate = scored
    ? estimateOf(measureAuroc(aligned, scored, scored.resamples))
    : noEstimate(NOT_FITTED);
  return {
    store: testSet.store.folder,
    conditions: testSet.task.condition ?? null,
    ...estimate,
    ...countsOf(aligned),
  };
}

/** One false positive is allowed in this many control transcripts. */
const ONE_IN = 100;

export interface Recall {
  readonly store: string;
  readonly transcripts: number;
  /** The share of held-out positives that score above all but 1% of the control set. */
  readonly value: number | null;
  /** That threshold, for the saved probe. */
  readonly threshold: number | null;
  readonly reason?: string;
}

function thresholdOn(vectors: readonly Float32Array[], probe: Linear): number {
  const scores = Float64Array.from(vectors, (vector) => scoreVector(probe, vector)).sort();
  return scores[scores.length - 1 - Math.floor(scores.length / ONE_IN)]!;
}

/** Each fold's probe sets its own threshold on the control set, and is judged on its own held-out positives. */
export async function recallOn(
  control: Store,
  { dataset, fit }: Evidence,
  saved?: LayerProbe,
): Promise<Recall> {
  const { position } = dataset.task;
  const source = { store: control.folder, transcripts: transcriptsAt(control, position).length };
  const none = (reason: string) => ({ ...source, value: null, threshold: null, reason });
  if (!fit || !saved) return none(NOT_FITTED);
  if (source.transcripts < ONE_IN) return none(`1% needs a control set of ${ONE_IN} transcripts or more`);

  const read = (layer: number) => readVectors(control, position, layer);
  const foldOfRow = foldsOfRows(fit.folds, dataset.groups);
  const caught: number[] = [];
  await visitFolds(fit.foldProbes, read, ({ repeat, fold, probe }, vectors) => {
    const threshold = thresholdOn(vectors, probe);
    for (const [row, score] of fit.heldOut.raw[repeat]!.entries()) {
      if (dataset.labels[row] === 1 && foldOfRow[repeat]![row] === fold)
        caught.push(Number(score > threshold));
    }
  });
  const threshold = thresholdOn(await read(saved.layer), saved);
  if (caught.length === 0) return { ...none("no transcript is labelled positive"), threshold };
  return { ...source, value: mean(caught), threshold };
}
