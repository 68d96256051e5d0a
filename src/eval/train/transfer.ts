// How a training result carries over to other sets: for the saved probe, and for a probe at each layer alone.
import { type ProgressOptions, startTask } from "../../base/progress.js";
import { option, UserError } from "../../base/user-error.js";
import type { Probe } from "../../probe/probe.js";
import { crossValidate, type LayerEstimate } from "../cross-validate.js";
import { type Estimate, estimateOf, noEstimate } from "../estimate.js";
import { type SetResult, screen, type TestSet } from "../evaluate/assess-set.js";
import { placeSet, scoreSet } from "../evaluate/score-set.js";
import type { Thresholded } from "../evaluate/threshold.js";
import { candidateLayers, type Experiment } from "../procedure.js";
import { canRead } from "../score/held-out.js";
import type { StoreDataset } from "../store-dataset.js";
import { toProbe, withFit } from "./saved-probe.js";

export const NOT_FITTED = "no probe was fitted";

/** The saved probe on another set, with the AUROC there of a probe that is fitted at each layer alone. */
export type Transfer = SetResult & { readonly layers: readonly LayerEstimate[] };

/** One layer's probe: its held-out AUROC on its own data, and its AUROC on each set. */
export interface LayerTransfer {
  readonly layer: number;
  readonly own: Estimate;
  readonly sets: readonly Estimate[];
  /** Whether it gives all the transcripts of a tier one score. */
  readonly isConstant: boolean;
}

/**
 * Fits a probe at each layer alone and tests it on the sets. The layers come from the middle of the model outwards.
 * It gives nothing where there is no choice of layer.
 */
export async function transferByLayer(
  experiment: Experiment<StoreDataset>,
  sets: readonly TestSet[],
  progress: ProgressOptions,
): Promise<LayerTransfer[]> {
  const layers = candidateLayers(experiment.dataset.source, experiment.procedure.layers);
  if (sets.length === 0 || layers.length === 1 || experiment.procedure.concatenate) return [];
  const onLayer = startTask(progress, "Testing each layer elsewhere", layers.length, "layers");
  const results: LayerTransfer[] = [];
  // Every layer has the same folds, so the record of what was trained on is made once.
  let first: { probe: Probe; placed: ReturnType<typeof placeSet<TestSet>>[] } | undefined;
  for (const layer of layers) {
    const single = { ...experiment, procedure: { ...experiment.procedure, layers: [layer] } };
    const evidence = { ...single, ...(await crossValidate(single)) };
    if (!evidence.fit) return [];
    if (!first) {
      const probe = await toProbe(evidence, evidence.fit, evidence);
      first = { probe, placed: sets.map((set) => placeSet(probe, set)) };
    }
    const [probe, estimates] = [withFit(first.probe, evidence.fit), [] as Estimate[]];
    for (const set of first.placed) {
      estimates.push(
        canRead(set.dataset.store, probe)
          ? estimateOf((await scoreSet(probe, set)).measured)
          : noEstimate("the set lacks this layer"),
      );
    }
    results.push({
      layer,
      own: evidence.estimate,
      sets: estimates,
      isConstant: evidence.fit.probe.isConstant,
    });
    onLayer();
  }
  return results;
}

/** One estimate for each layer, ascending. */
export const layersOf = (
  byLayer: readonly LayerTransfer[],
  estimateAt: (layer: LayerTransfer) => Estimate,
): LayerEstimate[] =>
  byLayer.map((each) => ({ layer: each.layer, ...estimateAt(each) })).sort((a, b) => a.layer - b.layer);

/** The layer that does best on the first set, which is the validation set. Of two that tie, the more central wins. */
export function bestLayer(byLayer: readonly LayerTransfer[], { name }: TestSet): number {
  const merit = ({ sets, isConstant }: LayerTransfer) => (isConstant ? -1 : (sets[0]!.auroc?.value ?? -2));
  const best = byLayer.toSorted((a, b) => merit(b) - merit(a))[0]!;
  const { auroc, reason } = best.sets[0]!;
  if (auroc) return best.layer;
  throw new UserError(
    `${name}: cannot choose the layer, as ${reason}. Give a ${option("validation")} set that holds both classes.`,
  );
}

export interface Recall {
  /** The control set. */
  readonly store: string;
  readonly transcripts: number;
  readonly fpr: number;
  /** The share of the training data's held-out positives that score above all but `fpr` of the control set. */
  readonly value: number | null;
  readonly low?: number;
  readonly high?: number;
  /** That threshold, for the saved probe. */
  readonly threshold: number | null;
  readonly reason?: string | undefined;
}

/** Recall on the training data. Each fold's probe has its own threshold, and is judged on the positives that it never saw. */
export async function heldOutRecall(
  { probe, reason }: Thresholded,
  { dataset, protocol }: Experiment<StoreDataset>,
): Promise<Pick<Recall, "value" | "low" | "high" | "reason">> {
  if (reason) return { value: null, reason };
  const scored = await scoreSet(probe, placeSet(probe, { dataset, protocol }));
  const { recall, recallReason } = screen(probe, scored);
  return recall ?? { value: null, reason: recallReason };
}
