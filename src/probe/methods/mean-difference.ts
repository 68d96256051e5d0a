import { isDeepStrictEqual } from "node:util";
import { type Dense, norm, rowOf, rowsOf, stack, zeros } from "../../math/linear-algebra.js";
import { type CentredLayer, weightMerger } from "../centred-layer.js";
import { centreWithinCells, type Training, weightsOf } from "../labels.js";
import { gramProduct, product } from "../products.js";
import type { Fitter, Method } from "./method.js";

/** Each row's weight × (label − the weighted mean label), written into `buffer`. */
function residuals(training: Training, buffer: Float64Array<ArrayBuffer>): Float64Array {
  const { labels } = training;
  const weights = weightsOf(training, buffer);
  let [positives, all] = [0, 0];
  for (let row = 0; row < labels.length; row++) {
    all += weights[row]!;
    if (labels[row] === 1) positives++;
  }
  for (let row = 0; row < labels.length; row++) weights[row]! *= labels[row]! - positives / (all || 1);
  return weights;
}

/**
 * With each cell centred on its training mean, the difference of the weighted class means is proportional to
 * Σ (residual − the cell's mean residual) x. These are the weights of that sum: [trainings, distinct rows].
 */
function rowWeights(trainings: readonly Training[], { distinct, slots, cells }: CentredLayer): Dense {
  const weights = zeros(trainings.length, distinct.rows);
  const merge = weightMerger(slots, distinct.rows);
  const buffer = new Float64Array(slots.length);
  for (const [index, training] of trainings.entries()) {
    merge(
      centreWithinCells(residuals(training, buffer), training.labels, cells, buffer),
      rowOf(weights, index),
    );
  }
  return weights;
}

/**
 * Rows that differ only in ways that no training row does have equal scores in exact arithmetic. In single
 * precision they differ, systematically, by less than this share of ‖weights‖ × ‖row‖².
 */
const ROUNDING = 1e-6;

/** Fits the difference of the class means. Layers with the same equal rows share their row weights. */
export const fitMeanDifference: Fitter = (trainings) => {
  let last: { slots: Int32Array; weights: Dense; norms: number[] } | undefined;
  return async (layer) => {
    const { distinct, slots, squaredNorm } = layer;
    if (!last || !isDeepStrictEqual(last.slots, slots)) {
      const weights = rowWeights(trainings, layer);
      last = { slots, weights, norms: rowsOf(weights).map(norm) };
    }
    const { weights, norms } = last;
    return {
      scores: await gramProduct(weights, distinct),
      resolution: (training) => ROUNDING * norms[training]! * squaredNorm,
      directions: async (wanted) =>
        rowsOf(await product({ a: stack(wanted.map((index) => rowOf(weights, index))), b: distinct })),
    };
  };
};

export const meanDifference = {
  name: "mean-diff",
  options: {},
  permutations: 199,
  // A cell of one class cancels once it is centred.
  usesOneClassCells: false,
  candidates: () => [{ parameters: {}, fit: fitMeanDifference }],
} satisfies Method;
