import { isDeepStrictEqual } from "node:util";
import { type Dense, norm, rowOf, rowsOf, stack, zeros } from "../../math/linear-algebra.js";
import { type CentredLayer, weightMerger } from "../centred-layer.js";
import { centreWithinCells, type Labels } from "../labels.js";
import { gramProduct, product } from "../products.js";
import type { Fitter, Method } from "./method.js";

/**
 * With each cell centred on its training mean, the difference of the class means is proportional to
 * Σ (label − the cell's mean label) x. These are the weights of that sum: [trainings, distinct rows].
 */
function rowWeights(trainings: readonly Labels[], { distinct, slots, cells }: CentredLayer): Dense {
  const weights = zeros(trainings.length, distinct.rows);
  const merge = weightMerger(slots, distinct.rows);
  const buffer = new Float64Array(slots.length);
  for (const [index, labels] of trainings.entries()) {
    merge(centreWithinCells(labels, labels, cells, buffer), rowOf(weights, index));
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
