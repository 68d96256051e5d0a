// LEACE (Belrose et al., 2023): the smallest linear change after which no linear probe finds a concept in the training rows.
import { Matrix, pseudoInverse } from "ml-matrix";
import { range, sum } from "../base/collections.js";
import {
  addScaled,
  type Dense,
  dot,
  norm,
  orthonormal,
  outsideSpan,
  rowOf,
  rowsOf,
  stack,
  zeros,
} from "../math/linear-algebra.js";
import type { CentredLayer } from "./centred-layer.js";
import { type Cells, centreWithinCells, type Labels, type Training, usedRows } from "./labels.js";
import type { Fitter } from "./methods/method.js";
import { gramProduct, lessLowRank, product, productWithSquares, rowProducts } from "./products.js";
import { solveRidge, weightedResiduals } from "./solvers/ridge.js";
import { BATCH } from "./solvers/row-space.js";

/** What is to be erased, as columns with a number for each row: one for a quantity, or one for each value of a category. */
export type Concept = readonly (readonly number[])[];

/** x becomes x − (right x)ᵀ left, up to a constant. Both are [rank, width]. */
export interface Eraser {
  readonly left: Dense;
  readonly right: Dense;
  /** Whether the concept settles the labels, so that nothing of them is left to fit. */
  readonly settlesLabels: boolean;
}

const NEGLIGIBLE = 1e-6;

/**
 * An orthonormal basis of what is erased over one training's rows: the concept within cells, where probes are fitted,
 * and between them. Erasing only the sum of the two would leave the concept readable along a cell's own direction.
 */
function basisOf(concept: Concept, labels: Labels, cells: Cells): Float64Array[] {
  const used = usedRows(labels);
  const parts = concept.flatMap((column) => {
    const whole = weightedResiduals(column, used);
    const size = Math.max(norm(whole), NEGLIGIBLE * norm(column)) || 1;
    return [centreWithinCells(column, labels, cells), whole].map((part) => part.map((value) => value / size));
  });
  return orthonormal(parts, NEGLIGIBLE);
}

/** [rows, width]: the layer's rows less their mean, with the differences between cells put back. */
function aboutOneMean({ distinct, slots, cells, cellMeans }: CentredLayer): Dense {
  const centre = new Float64Array(distinct.columns);
  for (const cell of cells.ofRow) addScaled(centre, 1 / slots.length, cellMeans[cell]!);
  const x = zeros(slots.length, distinct.columns);
  for (const [row, vector] of rowsOf(x).entries()) {
    const [own, mean] = [rowOf(distinct, slots[row]!), cellMeans[cells.ofRow[row]!]!];
    for (let index = 0; index < vector.length; index++)
      vector[index] = own[index]! + mean[index]! - centre[index]!;
  }
  return x;
}

const GRAM_ROWS = 1024;

/** Where the rows are as good as isotropic, this share of their covariance is still kept. */
const LEAST_KEPT = 1e-3;

/**
 * For each set of rows, the ridge penalty that shrinks their covariance S by the optimal linear amount (Bodnar et al.,
 * 2014), which takes only the trace of S and of S². Both come from the Gram matrix, a block at a time.
 */
async function shrinkingPenalties(x: Dense, masks: readonly Float64Array[]): Promise<number[]> {
  const [a, vectors] = [stack(masks), rowsOf(x)];
  const squares = new Float64Array(masks.length);
  for (let first = 0; first < x.rows; first += GRAM_ROWS) {
    const block = await rowProducts({ a: x, b: stack(vectors.slice(first, first + GRAM_ROWS)) });
    for (const [index, sums] of rowsOf(await productWithSquares({ a, x: block })).entries())
      squares[index]! += dot(sums, masks[index]!.subarray(first));
  }
  const lengths = vectors.map((vector) => dot(vector, vector));
  return rowsOf(await gramProduct(a, x)).map((totals, index) => {
    const mask = masks[index]!;
    const [rows, all] = [sum(mask), dot(mask, totals)];
    const trace = dot(mask, lengths) - all / rows;
    const ofSquare =
      squares[index]! -
      (2 * sum(mask.map((used, row) => used * totals[row]! ** 2))) / rows +
      (all / rows) ** 2;
    const spread = ofSquare - trace ** 2 / x.columns;
    const kept = Math.max(LEAST_KEPT, spread > 0 ? 1 - trace ** 2 / rows / spread : 0);
    return ((1 - kept) / kept) * (trace / x.columns);
  });
}

/** Makes the function that fits an eraser for each of some trainings, on its own rows of a layer alone. */
export function eraserFitter(layer: CentredLayer, concept: Concept) {
  const [x, { cells }] = [aboutOneMean(layer), layer];
  const sumsOf = async (weights: readonly Float64Array[]) =>
    weights.length > 0 ? product({ a: stack(weights), b: x }) : zeros(1, x.columns);
  let gram: Dense | undefined;

  return async (trainings: readonly Training[]): Promise<Eraser[]> => {
    const masks = trainings.map(({ labels }) => usedRows(labels));
    const penalties = await shrinkingPenalties(x, masks);
    const bases = trainings.map(({ labels }) => basisOf(concept, labels, cells));
    const solving = bases.map((basis, index) =>
      basis.map((column) => {
        const solver = solveRidge(column, masks[index]!, penalties[index]!);
        return { solver, state: solver.next() };
      }),
    );
    if (x.rows <= x.columns) gram ??= await rowProducts({ a: x, b: x });
    for (
      let running = solving.flat();
      running.length > 0;
      running = running.filter(({ state }) => !state.done)
    ) {
      const a = stack(running.map(({ state }) => state.value));
      const images = await (gram ? product({ a, b: gram }) : gramProduct(a, x));
      for (const [index, each] of running.entries())
        each.state = each.solver.next(new Float64Array(rowOf(images, index)));
    }

    const erasers: Eraser[] = [];
    for (const [index, basis] of bases.entries()) {
      // `left` is the covariance of x with the concept, and `readers` is the inverse covariance of x times that.
      const left = await sumsOf(basis);
      const readers = await sumsOf(solving[index]!.map(({ state }) => state.value));
      const overlaps = new Matrix(
        rowsOf(readers).map((reader) => rowsOf(left).map((each) => dot(reader, each))),
      );
      const inverse = pseudoInverse(overlaps, NEGLIGIBLE * overlaps.norm());
      const { labels } = trainings[index]!;
      erasers.push({
        left,
        right: await product({ a: stack(inverse.to2DArray()), b: readers }),
        settlesLabels: norm(outsideSpan(centreWithinCells(labels, labels, cells), basis)) < NEGLIGIBLE,
      });
    }
    return erasers;
  };
}

function lessAlong(vector: Float64Array, readers: Dense, writers: Dense): Float64Array {
  const result = vector.slice();
  for (const [axis, reader] of rowsOf(readers).entries())
    addScaled(result, -dot(reader, vector), rowOf(writers, axis));
  return result;
}

export const erase = ({ left, right }: Eraser, vector: Float64Array): Float64Array =>
  lessAlong(vector, right, left);

/** The direction that scores raw activations as `direction` scores erased ones. */
export const throughEraser = ({ left, right }: Eraser, direction: Float64Array): Float64Array =>
  lessAlong(direction, left, right);

/** A feature that keeps less than this share of its variance was the concept itself, and only rounding is left of it. */
const ERASED = 1e-8;

/** Scores in single precision are no more exact than this share of ‖direction‖ × ‖row‖. */
const ROUNDING = 1e-7;

/** Fits as `fit` does, but each training on a layer from which its own eraser has taken the concept. */
export const erasing =
  (fit: Fitter, concept: Concept): Fitter =>
  (trainings) =>
  async (layer) => {
    const { distinct } = layer;
    const everyRow = stack([new Float32Array(distinct.rows).fill(1)]);
    const squaresOf = async (x: Dense) => (await productWithSquares({ a: everyRow, x })).values;
    const [before, erasersFor] = [await squaresOf(distinct), eraserFitter(layer, concept)];
    const directions = zeros(trainings.length, distinct.columns);
    for (let first = 0; first < trainings.length; first += BATCH) {
      const batch = trainings.slice(first, first + BATCH);
      for (const [index, eraser] of (await erasersFor(batch)).entries()) {
        if (eraser.settlesLabels) continue;
        const erased = await lessLowRank({ x: distinct, r: eraser.right, l: eraser.left });
        const after = await squaresOf(erased);
        for (const feature of range(after.length).filter((each) => after[each]! < ERASED * before[each]!))
          for (let at = feature; at < erased.values.length; at += after.length) erased.values[at] = 0;
        const [direction] = await (await fit([batch[index]!])({ ...layer, distinct: erased })).directions([
          0,
        ]);
        rowOf(directions, first + index).set(throughEraser(eraser, new Float64Array(direction!)));
      }
    }
    return {
      scores: await rowProducts({ a: directions, b: distinct }),
      resolution: (training) => ROUNDING * norm(rowOf(directions, training)) * Math.sqrt(layer.squaredNorm),
      directions: async (wanted) => wanted.map((training) => rowOf(directions, training)),
    };
  };
