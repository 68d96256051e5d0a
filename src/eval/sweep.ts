// Nested cross-validation over layers and a method's candidates.
import { groupBy } from "../base/collections.js";
import type { FittedDirection, LayerProbe } from "../probe/direction.js";
import type { Cells, Training } from "../probe/labels.js";
import type { Features } from "../probe/readout.js";
import type { Rows } from "./dataset.js";
import { batchOf, type Fitting, layerReader, type OpenLayer } from "./fit-layer.js";
import { countFolds, type Folds, foldsOfRows } from "./folds.js";
import { Totals } from "./pairs.js";
import { type Permutation, permutedSweep } from "./permuted-sweep.js";
import {
  type Choice,
  choose,
  fitsInBatch,
  planRepeat,
  probesOf,
  type SlottedScores,
  Trial,
  trialOf,
} from "./trial.js";

/** Fits the first candidate once, on all the labels. */
export async function fitWhole(
  data: Rows & Features,
  fitting: Fitting,
  layer: number,
): Promise<FittedDirection> {
  const { fit } = await layerReader(data, fitting, 1)(layer);
  const [fits] = await fit(batchOf(fitting, [data]));
  return (await probesOf([data], fits!, [0]))[0]!;
}

/** Plans the real labels, [repeat][fold], and appends to `trainings` every fit that they need. */
const planLabels = (rows: Rows, folds: Folds, nested: boolean, trainings: Training[]) =>
  foldsOfRows(folds, rows.groups).map((ofRow) =>
    planRepeat(rows, ofRow, { count: countFolds(folds), nested }, trainings).map((fold) => ({
      ...fold,
      training: trainings.push(fold.training()) - 1,
    })),
  );

/** Makes some fits on features that belong to no layer, such as a bag of words. */
export type FeatureFitter<Feature> = (
  features: readonly Feature[],
  cells: Cells,
  trainings: readonly Training[],
) => Promise<SlottedScores>;

/** Held-out scores [repeat][row] from such features. */
export async function scoreFeatures<Feature>(
  rows: Rows,
  features: readonly Feature[],
  fit: FeatureFitter<Feature>,
  folds: Folds,
): Promise<Float64Array[]> {
  const trainings: Training[] = [];
  const plan = planLabels(rows, folds, false, trainings);
  const trial = new Trial(trainings, rows.cells, await fit(features, rows.cells, trainings));
  return plan.map((repeat) => {
    const heldOut = new Float64Array(features.length);
    for (const fold of repeat) trial.scoreInto(heldOut, fold);
    return heldOut;
  });
}

export interface Sweep {
  /** Fitted on all the labels, with the layer and candidate that did best on the outer folds. */
  readonly probe: LayerProbe;
  /** [repeat][fold], each with the layer and candidate that did best on its inner folds. */
  readonly foldProbes: readonly (readonly LayerProbe[])[];
  /** For each layer alone: the direction from all the labels, and held-out scores [repeat][row]. */
  readonly layers: ReadonlyMap<number, { direction: Float64Array; scores: Float64Array[] }>;
  /** The nested AUROC of the real labels, on as many repeats as the permutations have. */
  readonly auroc: number;
  /** Whether each permutation's nested AUROC reaches that. */
  readonly reached: readonly boolean[];
}

export interface SweepOptions {
  readonly permutations?: readonly Permutation[];
  readonly onLayer?: () => void;
  /** Called if the permutations need a second pass over the layers. It gives the function to call after each. */
  readonly onSecondPass?: () => () => void;
}

/**
 * Cross-validates the real labels and any permutations of them. One layer is in memory at a time, and serves every
 * labelling. Of two layers that do equally well, the earlier in `layers` is chosen.
 */
export async function sweep(
  dataset: Rows & Features,
  folds: Folds,
  { layers, ...fitting }: Fitting & { readonly layers: readonly number[] },
  { permutations = [], onLayer, onSecondPass }: SweepOptions = {},
): Promise<Sweep> {
  const nested = layers.length * fitting.candidates.length > 1;
  const trainings: Training[] = [dataset];
  const real = planLabels(dataset, folds, nested, trainings);
  // The final probe is one more fold: it holds nothing out, and its inner splits are the outer ones.
  const whole = { training: 0, pairings: [], inner: real.flat() };
  const batch = batchOf(fitting, trainings);
  const permuted = permutedSweep(dataset, permutations, fitting, countFolds(folds));
  const atOnce = Math.min(
    fitsInBatch(dataset.labels.length, Infinity),
    permutations.length * trainings.length,
  );
  const read = layerReader(dataset, fitting, Math.max(trainings.length, atOnce));

  const best = new Map<object, { choice: Choice; wins: Totals; probe: LayerProbe }>();
  const byLayer = new Map<number, { direction: Float64Array; scores: Float64Array[] }>();
  async function visit({ layer, fit }: OpenLayer): Promise<void> {
    const fits = await fit(batch);
    const trials = fits.map((own) => trialOf(trainings, own));
    const chosenHere = ({ inner }: Pick<(typeof real)[0][0], "inner">) =>
      trials.length > 1 ? choose(inner, trials)!.candidate : 0;

    const improved = [whole, ...real.flat()].flatMap((fold) => {
      const choice = choose(fold.inner, trials, best.get(fold)?.choice);
      return choice ? { fold, choice } : [];
    });
    for (const [candidate, group] of groupBy(improved, ({ choice }) => choice.candidate)) {
      const probes = await probesOf(
        trainings,
        fits[candidate]!,
        group.map(({ fold }) => fold.training),
      );
      for (const [index, { fold, choice }] of group.entries())
        best.set(fold, { choice, wins: trials[candidate]!.wins(fold), probe: { layer, ...probes[index]! } });
    }

    const [own] = await probesOf(trainings, fits[chosenHere(whole)]!, [whole.training]);
    const scores = real.map((repeat) => {
      const heldOut = new Float64Array(dataset.labels.length);
      for (const fold of repeat) trials[chosenHere(fold)]!.scoreInto(heldOut, fold);
      return heldOut;
    });
    byLayer.set(layer, { direction: own!.direction, scores });
  }
  async function* eachLayer(done?: () => void) {
    for (const layer of layers) {
      yield await read(layer);
      done?.();
    }
  }
  for await (const layer of eachLayer(onLayer)) {
    await visit(layer);
    await permuted.visit(layer);
  }

  const shared = real.slice(0, permutations[0]?.folds.length).flat();
  const { weakest: auroc } = shared.reduce((wins, fold) => wins.addAll(best.get(fold)!.wins), new Totals());
  return {
    probe: best.get(whole)!.probe,
    foldProbes: real.map((repeat) => repeat.map((fold) => best.get(fold)!.probe)),
    layers: byLayer,
    auroc,
    reached: await permuted.settle(auroc, () => eachLayer(onSecondPass?.())),
  };
}
