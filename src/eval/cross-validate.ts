// Fits a probe by any method, and measures it on the groups that it did not see.

import { z } from "zod";
import { groupBy, range } from "../base/collections.js";
import { counted } from "../base/format.js";
import { type Checked, countOption, flag, layersOption, pickOptions } from "../base/options.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { option, UserError } from "../base/user-error.js";
import { dot } from "../math/linear-algebra.js";
import { seededRandom } from "../math/random.js";
import { calibrate } from "../probe/calibrate.js";
import { fitOnce, type LayerProbe, separationOf, standardise } from "../probe/direction.js";
import { LEFT_OUT } from "../probe/labels.js";
import { chooseMethod, methodOptions } from "../probe/methods/index.js";
import { type Method, readsLabels } from "../probe/methods/method.js";
import { type Probe, scoreVector } from "../probe/probe.js";
import { type HeldOutScores, measureAuroc, measureFixed, mergeTies, pooledAuroc } from "./auroc.js";
import {
  comparable,
  type Dataset,
  groupsWith,
  inLabelledGroups,
  labelledGroups,
  type Rows,
  type Source,
} from "./dataset.js";
import { type Estimate, estimateOf, type Measured, NO_PAIRS } from "./estimate.js";
import { dealFolds, type Folds, foldsOfRows, oneFold, type Protocol, REPEATS } from "./folds.js";
import { type Judged, labelShuffler, type PermutationTest, permutationTest } from "./permutation.js";
import { type Sweep, scoreFeatures, sweep } from "./sweep.js";

export const procedureOptions = {
  ...methodOptions,
  /** The layers to choose among; all by default. */
  layers: flag(
    layersOption.optional(),
    "<layers>",
    "the layers to choose among, such as 0,8-12 (default: all)",
  ),
  seed: flag(
    z.int("Give a whole number").default(0),
    "<n>",
    "fixes the folds, draws and permutations (default: 0)",
  ),
};

export const permutationOptions = {
  /** 199 by default, and none for `logistic`, where each costs as much as the fit itself. */
  permutations: flag(countOption.optional(), "<n>", "for the p-value (default: 199, and 0 for logistic)"),
};

/** How a probe is fitted: a method, its own options, and the layers that it may choose among. */
export interface Procedure {
  readonly method: Method;
  readonly options: Readonly<Record<string, unknown>>;
  readonly layers?: readonly number[] | undefined;
}

export function procedureOf(options: Omit<Checked<typeof procedureOptions>, "seed">): Procedure {
  const method = chooseMethod(options);
  return { method, options: pickOptions(method.options, options), layers: options.layers };
}

/** A dataset, how a probe is fitted on it, and the folds and resamples by which it is judged. */
export interface Experiment<Data extends Dataset = Dataset> {
  readonly dataset: Data;
  readonly procedure: Procedure;
  readonly protocol: Protocol;
}

/** What every method gives. */
export interface Fit extends Pick<Sweep, "probe" | "foldProbes"> {
  readonly folds: Folds;
  /** Each layer alone, ascending. */
  readonly layers: readonly {
    readonly layer: number;
    readonly direction: ArrayLike<number>;
    readonly measured: Measured | null;
  }[];
  readonly permutation: PermutationTest;
  /** The set of examples that was fitted on, for a method that reads no labels. */
  readonly examples?: string;
}

/** With fewer groups than this on either side, nothing is fitted on the labels. */
export const FEWEST_GROUPS = 5;

/** This many permutations share one pass over the layers. */
const PERMUTATION_BATCH = 199;

/** Repeats matter less as rows grow, so the permutation test spends about this many rows × repeats. */
const PERMUTATION_ROWS = 2500;

/** Why the labels cannot carry a fit, if they cannot. */
export function whyNoFit(all: Rows): string | undefined {
  const tooFew = (rows: Rows, label: 0 | 1, which: string) => {
    const { size } = groupsWith(rows, label);
    if (size >= FEWEST_GROUPS) return undefined;
    return `${which} come from ${counted(size, "family", "families")}, and fitting on labels needs ${FEWEST_GROUPS}`;
  };
  if (labelledGroups(all).size === 0) return "no transcript has a usable label";
  const paired = comparable(all);
  return (
    tooFew(all, 1, "the positives") ??
    (paired.labels.length === 0
      ? "no tier of any condition holds both positives and negatives"
      : undefined) ??
    tooFew(paired, 1, "the positives with a negative in their tier and condition") ??
    tooFew(paired, 0, "the negatives in the positives' tier and condition")
  );
}

/** The layers to choose among, from the middle of the model outwards. */
function candidateLayers({ place, layers: held, depth }: Source, wanted = held): number[] {
  const missing = wanted.find((layer) => !held.includes(layer));
  if (missing !== undefined) {
    throw new UserError(
      `${place}: has no layer ${missing}. Set ${option("layers")} to some of: ${held.join(", ")}.`,
    );
  }
  const middle = depth / 2;
  return [...new Set(wanted)].sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle) || b - a);
}

/** The rows that can affect a method's fit. */
const rowsToFit = <Data extends Rows>(data: Data, { usesOneClassCells }: Method): Data =>
  inLabelledGroups(usesOneClassCells ? data : comparable(data));

interface Run {
  readonly layers: readonly number[];
  readonly permutations: number;
  readonly onLayer: () => void;
}

/** Fits on the dataset's labels, with the layer and the candidate chosen inside the folds. */
async function fitOnLabels(
  { dataset, procedure: { method, options }, protocol: { folds, resamples, seed } }: Experiment,
  { layers: wanted, permutations, onLayer }: Run,
): Promise<Fit> {
  const rows = rowsToFit(dataset, method);
  const choices = { layers: wanted, candidates: method.candidates(options) };
  const shuffle = labelShuffler(rows);
  const repeats = Math.max(1, Math.min(REPEATS, Math.floor(PERMUTATION_ROWS / rows.labels.length)));

  const permuted: Judged[] = [];
  const sweepBatch = async () => {
    const batch = range(Math.min(PERMUTATION_BATCH, permutations - permuted.length)).map((index) => {
      const random = seededRandom(seed, "permutation", permuted.length + index);
      const labels = shuffle(random);
      return { labels, folds: dealFolds([{ labels, groups: rows.groups }], random, repeats) };
    });
    const result = await sweep(rows, [{ labels: rows.labels, folds }, ...batch], choices, onLayer);
    permuted.push(...batch.map(({ labels }, index) => ({ labels, auroc: result.aurocs[1 + index]! })));
    return result;
  };
  const { probe, foldProbes, layers, aurocs } = await sweepBatch();
  while (permuted.length < permutations) await sweepBatch();

  return {
    probe,
    foldProbes,
    folds,
    layers: [...layers]
      .sort(([a], [b]) => a - b)
      .map(([layer, { direction, scores }]) => ({
        layer,
        direction,
        measured: measureAuroc(rows, { folds, scores }, resamples),
      })),
    permutation: permutationTest({ labels: rows.labels, auroc: aurocs[0]! }, permuted),
  };
}

/** The permutation test of scores that read no labels, in which only the labels move. */
function permuteLabels(dataset: Rows, scores: Float64Array, permutations: number, seed: number) {
  const { labels, cells, groups, requests } = dataset;
  const rows = inLabelledGroups({ labels, cells, groups, requests, scores: [...scores] });
  const kept = Float64Array.from(rows.scores);
  const judge = (moved: Rows["labels"]) => ({ labels: moved, auroc: pooledAuroc(moved, rows.cells)(kept) });
  const shuffle = labelShuffler(rows);
  const permuted = range(permutations).map((index) =>
    judge(shuffle(seededRandom(seed, "permutation", index))),
  );
  return permutationTest(judge(rows.labels), permuted);
}

/** Fits on a method's own examples. They give the probe its sign, and its layer is the first of `layers`. */
async function fitOnExamples(
  { dataset, procedure: { method, options }, protocol: { resamples, seed } }: Experiment,
  { layers, permutations, onLayer }: Run,
): Promise<Fit> {
  const exampleSets = dataset.source.exampleSets!;
  const { name, parameters } = method.chooseExamples!(exampleSets, options);
  const examples = await exampleSets.open(name);
  const candidate = method.candidates(options)[0]!;
  const fitted = [];
  for (const layer of layers) {
    const projected = await fitOnce(candidate, await examples.read(layer), examples);
    const { direction } = projected;
    const scores = Float64Array.from(await dataset.read(layer), (vector) => dot(direction, vector));
    const measured = measureFixed(dataset, scores, resamples);
    fitted.push({ layer, direction, measured, separation: separationOf(projected), scores });
    onLayer();
  }

  const { layer, direction, separation, scores } = fitted[0]!;
  // The unit of the scores comes from all the rows, and from none of their labels.
  const everyRow = { labels: new Int8Array(scores.length), cells: dataset.cells };
  const probe: LayerProbe = {
    layer,
    parameters: { ...candidate.parameters, ...parameters },
    separation,
    ...standardise({ direction, scores, ...everyRow }),
  };
  return {
    probe,
    foldProbes: [[probe]],
    folds: oneFold(dataset.groups),
    layers: fitted.sort((a, b) => a.layer - b.layer),
    permutation: permuteLabels(dataset, scores, permutations, seed),
    examples: name,
  };
}

/** Reads each layer that a fold chose, and visits those folds with its vectors. */
export async function visitFolds(
  foldProbes: Fit["foldProbes"],
  read: Dataset["read"],
  visit: (
    place: { repeat: number; fold: number; probe: LayerProbe },
    vectors: readonly Float32Array[],
  ) => void,
): Promise<void> {
  const places = foldProbes.flatMap((probes, repeat) =>
    probes.map((probe, fold) => ({ repeat, fold, probe })),
  );
  for (const [layer, group] of groupBy(places, ({ probe }) => probe.layer)) {
    const vectors = await read(layer);
    for (const place of group) visit(place, vectors);
  }
}

/** Scores each row of any dataset with the probes that never saw its group. A group with no fold gets NaN. */
export async function scoreHeldOut(
  { folds, foldProbes }: Pick<Fit, "folds" | "foldProbes">,
  { groups, read }: Pick<Dataset, "groups" | "read">,
): Promise<HeldOutScores> {
  const foldOfRow = foldsOfRows(folds, groups);
  const scores = folds.map(() => new Float64Array(groups.length).fill(Number.NaN));
  await visitFolds(foldProbes, read, ({ repeat, fold, probe }, vectors) => {
    const rows = range(groups.length).filter((row) => foldOfRow[repeat]![row] === fold);
    for (const row of rows) scores[repeat]![row] = scoreVector(probe, vectors[row]!);
    mergeTies(rows, scores[repeat]!, probe.resolution);
  });
  return { folds, scores };
}

export interface Validation {
  /** Absent when the labels were too few to fit on. */
  readonly fit?: Fit & { readonly heldOut: HeldOutScores };
  readonly measured: Measured | null;
  readonly estimate: Estimate;
}

export interface ValidationOptions extends ProgressOptions {
  readonly permutations?: number;
  /** What the progress reports call the dataset. */
  readonly name?: string;
}

export async function crossValidate(
  experiment: Experiment,
  { permutations = 0, name = "the activations", onProgress }: ValidationOptions = {},
): Promise<Validation> {
  const { dataset, procedure, protocol } = experiment;
  const layers = candidateLayers(dataset.source, procedure.layers);
  const onLabels = readsLabels(procedure.method);
  const obstacle = onLabels && whyNoFit(dataset);
  if (obstacle) return { measured: null, estimate: estimateOf(null, obstacle) };

  const passes = onLabels ? Math.max(1, Math.ceil(permutations / PERMUTATION_BATCH)) : 1;
  const onLayer = startTask({ onProgress }, `Probing ${name}`, passes * layers.length, "layers");
  const fit = await (onLabels ? fitOnLabels : fitOnExamples)(experiment, { layers, permutations, onLayer });
  const heldOut = await scoreHeldOut(fit, dataset);
  const measured = measureAuroc(dataset, heldOut, protocol.resamples);
  const reason = dataset.labels.includes(1) ? NO_PAIRS : "no transcript is labelled positive";
  return { fit: { ...fit, heldOut }, measured, estimate: estimateOf(measured, reason) };
}

/** Cross-validates a method on features that are not activations. It gives an AUROC, or why there is none. */
export async function crossValidateFeatures<Data extends Rows>(
  data: Data,
  featuresOf: (rows: Data) => Float32Array[],
  method: Method,
  { folds, resamples }: Protocol,
): Promise<Measured | string> {
  const obstacle = whyNoFit(data);
  if (obstacle) return obstacle;
  const paired = comparable(data);
  const rows = inLabelledGroups({ ...paired, features: featuresOf(paired) });
  const scores = await scoreFeatures(rows, rows.features, method.candidates({}), folds);
  return measureAuroc(rows, { folds, scores }, resamples) ?? NO_PAIRS;
}

/** Platt scaling of each row's held-out score against its label. Null when the labels are too few. */
export function calibrateHeldOut(rows: Rows, scores: Float64Array): Probe["calibration"] {
  if (whyNoFit(rows)) return null;
  const labelled = range(scores.length).filter((row) => rows.labels[row] !== LEFT_OUT);
  return calibrate(labelled.map((row) => ({ score: scores[row]!, positive: rows.labels[row] === 1 })));
}

export type LayerEstimate = Estimate & { readonly layer: number };

export const layerEstimates = ({ fit }: Validation): LayerEstimate[] =>
  fit?.layers.map(({ layer, measured }) => ({ layer, ...estimateOf(measured) })) ?? [];
