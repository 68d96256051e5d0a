// Fits a probe by any method, and measures it on the groups that it did not see.
import { groupBy, mean, range, sum } from "../base/collections.js";
import { type ProgressOptions, startTask } from "../base/progress.js";
import { asRanges } from "../base/ranges.js";
import { dot } from "../math/linear-algebra.js";
import { calibrate } from "../probe/calibrate.js";
import { meanVector } from "../probe/centred-layer.js";
import type { LayerProbe } from "../probe/direction.js";
import { LEFT_OUT } from "../probe/labels.js";
import { readsLabels } from "../probe/methods/method.js";
import { layersRead, type Probe, scoreVector } from "../probe/probe.js";
import { type Features, joinLayers, scoreRows } from "../probe/readout.js";
import { type HeldOutScores, measureAuroc } from "./auroc.js";
import { comparable, type Dataset, inLabelledGroups, type Rows } from "./dataset.js";
import { type Estimate, estimateOf, type Measured, NO_PAIRS } from "./estimate.js";
import { type Fit, fitOnExamples, fitOnLabels, PERMUTATION_BATCH } from "./fit.js";
import { foldsOfRows, type Protocol } from "./folds.js";
import { mergeTies } from "./pairs.js";
import { candidateLayers, type Experiment, whyNoFit } from "./procedure.js";
import { type FeatureFitter, scoreFeatures } from "./sweep.js";

/** Reads each layer that a fold chose, and visits those folds with its vectors. */
async function visitFolds(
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

export interface Scored extends HeldOutScores {
  /** [repeat][row], as the folds' probes give them, with no cell centred. */
  readonly raw: readonly Float64Array[];
}

/** Scores are in standard deviations, and centring them in double precision moves them by less than this. */
const ROUNDING = 1e-9;

/** For each cell: how many labelled rows it has, and the mean of their vectors. */
function cellMeans({ labels, cells }: Rows, vectors: readonly Float32Array[]) {
  const inCells = range(cells.count).map((): Float32Array[] => []);
  for (const [row, vector] of vectors.entries())
    if (labels[row] !== LEFT_OUT) inCells[cells.ofRow[row]!]!.push(vector);
  return inCells.map((own) => ({ size: own.length, vector: meanVector(own, vectors[0]!.length) }));
}

/** What one fold's probe gives a row, and the sum of that over a cell's labelled rows. */
interface FoldScorer {
  scoreOf(row: number): number;
  totalOf(cell: number): number;
}

/** Visits each fold with its probe's scores. A linear probe is spared the rows of other folds, as it can score their sum. */
async function visitScorers(
  foldProbes: Fit["foldProbes"],
  dataset: Rows & Features,
  visit: (place: { repeat: number; fold: number; probe: LayerProbe }, scorer: FoldScorer) => void,
): Promise<void> {
  const { labels, cells } = dataset;
  if (dataset.tokens) {
    const all = await scoreRows(dataset, foldProbes.flat());
    for (const [repeat, probes] of foldProbes.entries()) {
      for (const [fold, probe] of probes.entries()) {
        const scores = all.shift()!;
        const totalOf = (cell: number) =>
          sum(scores.filter((_, row) => cells.ofRow[row] === cell && labels[row] !== LEFT_OUT));
        visit({ repeat, fold, probe }, { scoreOf: (row) => scores[row]!, totalOf });
      }
    }
    return;
  }
  const meansByLayer = new Map<number, ReturnType<typeof cellMeans>>();
  await visitFolds(foldProbes, joinLayers(dataset, layersRead(foldProbes[0]![0]!)).read, (place, vectors) => {
    const { probe } = place;
    visit(place, {
      scoreOf: (row) => scoreVector(probe, vectors[row]!),
      totalOf(cell) {
        if (!meansByLayer.has(probe.layer)) meansByLayer.set(probe.layer, cellMeans(dataset, vectors));
        const { size, vector } = meansByLayer.get(probe.layer)![cell]!;
        return size * (dot(probe.direction, vector) + probe.bias);
      },
    });
  });
}

/** Scores each row of any dataset with the probes that never saw its group. A group with no fold gets NaN. */
export async function scoreHeldOut(
  { folds, foldProbes }: Pick<Fit, "folds" | "foldProbes">,
  dataset: Rows & Features,
): Promise<Scored> {
  const { labels, cells, groups, kinds } = dataset;
  const foldOfRow = foldsOfRows(folds, groups);
  const raw = folds.map(() => new Float64Array(groups.length).fill(Number.NaN));
  const scores = kinds ? raw.map((repeat) => repeat.slice()) : raw;
  const labelled = groupBy(
    range(labels.length).filter((row) => labels[row] !== LEFT_OUT),
    (row) => cells.ofRow[row]!,
  );
  await visitScorers(foldProbes, dataset, ({ repeat, fold, probe }, { scoreOf, totalOf }) => {
    const own = raw[repeat]!;
    const rows = range(groups.length).filter((row) => foldOfRow[repeat]![row] === fold);
    for (const row of rows) own[row] = scoreOf(row);
    const exact = own.slice();
    mergeTies(rows, own, probe.resolution);
    if (!kinds) return;

    for (const [cell, inCell] of groupBy(rows, (row) => cells.ofRow[row]!)) {
      // The training rows are the cell's labelled rows less the fold's. A probe that needs no folds has none.
      const size = labelled.get(cell)?.length ?? 0;
      const tested = inCell.filter((row) => labels[row] !== LEFT_OUT).map((row) => exact[row]!);
      const origin =
        size > tested.length ? (totalOf(cell) - sum(tested)) / (size - tested.length) : mean(tested) || 0;
      for (const row of inCell) scores[repeat]![row] = exact[row]! - origin;
    }
    mergeTies(rows, scores[repeat]!, Math.max(probe.resolution, ROUNDING));
  });
  return { folds, scores, raw };
}

export interface Validation {
  /** Absent when the labels were too few to fit on. */
  readonly fit?: Fit & { readonly heldOut: Scored };
  readonly measured: Measured | null;
  readonly estimate: Estimate;
}

export interface ValidationOptions extends ProgressOptions {
  readonly permutations?: number;
  /** What the progress reports call the dataset. */
  readonly name?: string;
}

/** A fit on joined layers, with each of its probes marked as reading them. */
function overLayers(fit: Fit, layers: readonly number[]): Fit {
  const mark = (probe: LayerProbe) => ({
    ...probe,
    layers,
    parameters: { ...probe.parameters, concatenated: asRanges(layers) },
  });
  return {
    ...fit,
    probe: mark(fit.probe),
    foldProbes: fit.foldProbes.map((probes) => probes.map(mark)),
    layers: [],
  };
}

export async function crossValidate(
  experiment: Experiment,
  { permutations = 0, name = "the activations", onProgress }: ValidationOptions = {},
): Promise<Validation> {
  const { dataset, procedure, protocol } = experiment;
  const wanted = candidateLayers(dataset.source, procedure.layers);
  const joined = procedure.concatenate && wanted.length > 1 ? wanted.toSorted((a, b) => a - b) : undefined;
  const layers = joined?.slice(-1) ?? wanted;
  const onLabels = readsLabels(procedure.method);
  const obstacle = onLabels && whyNoFit(dataset);
  if (obstacle) return { measured: null, estimate: estimateOf(null, obstacle) };

  const passes = onLabels ? Math.max(1, Math.ceil(permutations / PERMUTATION_BATCH)) : 1;
  const onLayer = startTask({ onProgress }, `Probing ${name}`, passes * layers.length, "layers");
  const onSecondPass = () =>
    startTask({ onProgress }, `Permuting the labels of ${name}`, layers.length, "layers");
  const fitted = await (onLabels ? fitOnLabels : fitOnExamples)(
    { ...experiment, dataset: { ...dataset, ...(joined && joinLayers(dataset, joined)) } },
    { layers, joined, permutations, onLayer, onSecondPass },
  );
  const fit = joined ? overLayers(fitted, joined) : fitted;
  const heldOut = await scoreHeldOut(fit, dataset);
  const measured = measureAuroc(dataset, heldOut, protocol.resamples);
  const reason = dataset.labels.includes(1) ? NO_PAIRS : "no transcript is labelled positive";
  return { fit: { ...fit, heldOut }, measured, estimate: estimateOf(measured, reason) };
}

/** Cross-validates a fit on features that are not activations. It gives an AUROC, or why there is none. */
export async function crossValidateFeatures<Data extends Rows, Feature>(
  data: Data,
  featuresOf: (rows: Data) => Feature[],
  fit: FeatureFitter<Feature>,
  { folds, resamples }: Protocol,
): Promise<Measured | string> {
  const obstacle = whyNoFit(data);
  if (obstacle) return obstacle;
  const paired = comparable(data);
  const rows = inLabelledGroups({ ...paired, features: featuresOf(paired) });
  const scores = await scoreFeatures(rows, rows.features, fit, folds);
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
