import { isDeepStrictEqual } from "node:util";
import { type Dense, rowOf, rowsOf, stack, zeros } from "../../math/linear-algebra.js";
import { type CentredLayer, unlessCancelled, weightMerger } from "../centred-layer.js";
import { CLASSES, classOf, classWeights, labelOfClass, NO_KIND, type Training } from "../labels.js";
import { gramProduct, product } from "../products.js";
import type { Fitter, Method } from "./method.js";

/**
 * With each cell centred on its training mean, the difference of the weighted class means is proportional to
 * Σ (residual − the cell's mean residual) x, where a residual is weight × (label − the weighted mean label). Given the
 * number of rows [cells, classes], this writes the factor that each such row has in that sum, and returns their norm.
 */
function classFactors(counts: Int32Array, factors: Float64Array): number {
  const sizes = new Array<number>(CLASSES).fill(0);
  for (let at = 0; at < counts.length; at++) sizes[at % CLASSES]! += counts[at]!;
  const weights = classWeights(sizes);
  let [positives, all] = [0, 0];
  for (let index = 0; index < CLASSES; index++) {
    all += sizes[index]! * weights[index]!;
    if (labelOfClass(index) === 1) positives += sizes[index]!;
  }
  const residuals = weights.map((weight, index) => weight * (labelOfClass(index) - positives / (all || 1)));

  let squares = 0;
  const firstUsed = classOf(0, NO_KIND);
  for (let cell = 0; cell < counts.length; cell += CLASSES) {
    let [total, size] = [0, 0];
    for (let index = firstUsed; index < CLASSES; index++) {
      total += counts[cell + index]! * residuals[index]!;
      size += counts[cell + index]!;
    }
    for (let index = firstUsed; index < CLASSES; index++) {
      const factor = unlessCancelled(residuals[index]! - total / (size || 1), Math.abs(residuals[index]!));
      factors[cell + index] = factor;
      squares += counts[cell + index]! * factor * factor;
    }
  }
  return Math.sqrt(squares);
}

/** Writes each row's place in [cells, classes], and counts the rows at each. */
function classify({ labels, kinds }: Training, cellOf: Int32Array, places: Int32Array, counts: Int32Array) {
  counts.fill(0);
  for (let row = 0; row < labels.length; row++) {
    const place = cellOf[row]! * CLASSES + classOf(labels[row]!, kinds ? kinds[row]! : 0);
    places[row] = place;
    counts[place]!++;
  }
}

function lookUp(factors: Float64Array, places: Int32Array, result: Float32Array | Float64Array): void {
  for (let row = 0; row < places.length; row++) result[row] = factors[places[row]!]!;
}

/** The factors of the distinct rows, [trainings, distinct rows], and each training's norm of them. */
function rowWeights(trainings: readonly Training[], { distinct, slots, cells }: CentredLayer) {
  const weights = zeros(trainings.length, distinct.rows);
  const merge = weightMerger(slots, distinct.rows);
  const [places, ofRows] = [new Int32Array(slots.length), new Float64Array(slots.length)];
  const [counts, factors] = [new Int32Array(cells.count * CLASSES), new Float64Array(cells.count * CLASSES)];
  const hasRepeats = distinct.rows < slots.length;
  const norms = trainings.map((training, index) => {
    classify(training, cells.ofRow, places, counts);
    const norm = classFactors(counts, factors);
    lookUp(factors, places, hasRepeats ? ofRows : rowOf(weights, index));
    return hasRepeats ? merge(ofRows, rowOf(weights, index)) : norm;
  });
  return { weights, norms };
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
    if (!last || !isDeepStrictEqual(last.slots, slots)) last = { slots, ...rowWeights(trainings, layer) };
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
