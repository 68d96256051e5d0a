// Fits penalised linear models on standardised features, many at a time, as combinations of their training rows.
import { range, sum } from "../../base/collections.js";
import { type Dense, rowOf, rowsOf, stack, zeros } from "../../math/linear-algebra.js";
import { type CentredLayer, weightMerger } from "../centred-layer.js";
import { centreWithinCells, LEFT_OUT, type Training, usedRows, weightsOf } from "../labels.js";
import type { Fits } from "../methods/method.js";
import { product, productWithSquares, scaledGramProduct } from "../products.js";
import { type Sparse, sparseGramProduct, sparseProduct } from "../sparse.js";

/** Yields each vector whose product with Z Zᵀ it needs, and returns α for the weights Zᵀα. Z holds the training rows. */
export type Solving = Generator<Float64Array, Float64Array, Float64Array>;

/** `features` counts those that vary among the training rows. */
export type Solver = (labels: Int8Array, rowWeights: Float64Array, features: number) => Solving;

/** Up to this many fits advance together, with one matrix product for each step of their solvers. */
export const BATCH = 96;

/** What these fits read of a layer. They centre its rows again, and so can also take sparse ones that are not centred. */
type Layer = Pick<CentredLayer, "slots" | "cells"> & { readonly distinct: Dense | Sparse };

const isDense = (x: Dense | Sparse): x is Dense => "values" in x;

const times = async (a: Dense, x: Dense | Sparse) =>
  isDense(x) ? product({ a, b: x }) : sparseProduct(a, x);

const timesGram = async (a: Dense, x: Dense | Sparse, scales: Dense) =>
  isDense(x) ? scaledGramProduct({ a, x, scales }) : sparseGramProduct(a, x, scales);

/** A solver holds about 200 bytes for each row. A batch may take 25 MB, or a little more than its layer. */
const batchSize = (x: Dense | Sparse): number =>
  Math.min(BATCH, Math.ceil(Math.max(120_000 / x.rows, isDense(x) ? x.columns / 32 : 0)));

/** Scores are of the order of 1, in single precision, so the cell means that centre them are no more exact than this. */
const ROUNDING = 1e-6;

/** A variance below this share of the mean square is the rounding of a constant feature. */
const CONSTANT = 1e-5;

/** For rows that are means of tokens: how many each has, and [rows, width], their summed squared distances from it. */
export interface TokenSpread {
  readonly lengths: readonly number[];
  readonly scatter: Dense;
}

/** [trainings, width]: 1 / each feature's variance within cells over the training rows or their tokens, or 0 if it has none. */
export async function inverseVariances(
  trainings: readonly Training[],
  layer: Layer,
  tokens?: TokenSpread,
): Promise<Dense> {
  const { distinct, slots, cells } = layer;
  const countRows = (isCounted: (row: number) => boolean) => {
    const counts = zeros(trainings.length, distinct.rows);
    for (const [index, { labels }] of trainings.entries()) {
      const training = rowOf(counts, index);
      for (let row = 0; row < labels.length; row++) {
        if (labels[row] !== LEFT_OUT && isCounted(row))
          training[slots[row]!]! += tokens ? tokens.lengths[row]! : 1;
      }
    }
    return counts;
  };
  const width = distinct.columns;

  const explained = new Float64Array(trainings.length * width);
  for (const cell of new Set(cells.ofRow)) {
    const counts = countRows((row) => cells.ofRow[row] === cell);
    const { values: totals } = await times(counts, distinct);
    for (const [index, size] of rowsOf(counts).map(sum).entries()) {
      if (size === 0) continue;
      for (let at = index * width; at < (index + 1) * width; at++) explained[at]! += totals[at]! ** 2 / size;
    }
  }

  const counts = countRows(() => true);
  const result = isDense(distinct)
    ? await productWithSquares({ a: counts, x: distinct })
    : sparseProduct(counts, distinct);
  if (tokens) {
    const { values } = await product({
      a: stack(trainings.map(({ labels }) => usedRows(labels))),
      b: tokens.scatter,
    });
    for (let at = 0; at < values.length; at++) result.values[at]! += values[at]!;
  }
  for (const [index, size] of rowsOf(counts).map(sum).entries()) {
    for (let at = index * width; at < (index + 1) * width; at++) {
      const spread = result.values[at]! - explained[at]!;
      result.values[at] = spread > CONSTANT * result.values[at]! ? size / spread : 0;
    }
  }
  return result;
}

/** One fit in progress, with the passage between its own training rows and the layer's distinct rows. */
function startFit(
  training: Training,
  { slots, cells }: Layer,
  solve: Solver,
  scales: Float32Array,
  weights: Float32Array,
) {
  const { labels } = training;
  const rows = range(labels.length).filter((row) => labels[row] !== LEFT_OUT);
  const ownLabels = new Int8Array(rows.map((row) => labels[row]!));
  const ownSlots = new Int32Array(rows.map((row) => slots[row]!));
  const ownCells = { count: cells.count, ofRow: new Int32Array(rows.map((row) => cells.ofRow[row]!)) };
  const buffer = new Float64Array(rows.length);
  const centre = (values: Float64Array) => centreWithinCells(values, ownLabels, ownCells, buffer);
  const merge = weightMerger(ownSlots, weights.length);
  const rowWeights = weightsOf(training);
  const solver = solve(
    ownLabels,
    new Float64Array(rows.map((row) => rowWeights[row]!)),
    scales.filter(Boolean).length,
  );

  /** Leaves in `weights` the next vector to multiply, or the solution. True when there is more to do. */
  return function advance(scores: Float32Array): boolean {
    for (let row = 0; row < buffer.length; row++) buffer[row] = scores[ownSlots[row]!]!;
    const { done, value } = solver.next(centre(buffer));
    merge(centre(value), weights);
    return !done;
  };
}

async function fitBatch(trainings: readonly Training[], layer: Layer, solve: Solver) {
  const x = layer.distinct;
  const scales = await inverseVariances(trainings, layer);
  const weights = zeros(trainings.length, x.rows);
  const fits = trainings.map((training, index) => ({
    advance: startFit(training, layer, solve, rowOf(scales, index), rowOf(weights, index)),
    weights: rowOf(weights, index),
    scales: rowOf(scales, index),
  }));

  let running = fits.filter((fit) => fit.advance(fit.weights));
  let runningScales = scales;
  while (running.length > 0) {
    if (runningScales.rows !== running.length) runningScales = stack(running.map((fit) => fit.scales));
    const a = stack(running.map((fit) => fit.weights));
    const images = await timesGram(a, x, runningScales);
    running = running.filter((fit, index) => fit.advance(rowOf(images, index)));
  }
  return { weights, scores: await timesGram(weights, x, scales) };
}

/** Fits by a solver, on features that are centred within cells and standardised. */
export function fitStandardised(solve: Solver) {
  return (trainings: readonly Training[]) =>
    async (layer: Layer): Promise<Fits> => {
      const x = layer.distinct;
      const weights = zeros(trainings.length, x.rows);
      const scores = zeros(trainings.length, x.rows);
      const size = Math.ceil(trainings.length / Math.ceil(trainings.length / batchSize(x)));
      for (let first = 0; first < trainings.length; first += size) {
        const batch = await fitBatch(trainings.slice(first, first + size), layer, solve);
        weights.values.set(batch.weights.values, first * x.rows);
        scores.values.set(batch.scores.values, first * x.rows);
      }
      const directions = async (wanted: readonly number[]) => {
        const wantedTrainings = wanted.map((index) => trainings[index]!);
        const scales = await inverseVariances(wantedTrainings, layer);
        const sums = await times(stack(wanted.map((index) => rowOf(weights, index))), x);
        for (let at = 0; at < sums.values.length; at++) sums.values[at]! *= scales.values[at]!;
        return rowsOf(sums);
      };
      return { scores, directions, resolution: () => ROUNDING };
    };
}
