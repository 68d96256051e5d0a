import { sum } from "../../base/collections.js";
import { dot } from "../../math/linear-algebra.js";
import { inner, mix, zeroVector } from "./lbfgs.js";
import type { Solving } from "./row-space.js";

/** Bounds the weights' relative error, which is in practice several times smaller. */
const TOLERANCE = 0.01;
const MAX_STEPS = 1000;

/** Each row's weight × (its value − the weighted mean). */
export function weightedResiduals(values: ArrayLike<number>, rowWeights: Float64Array): Float64Array {
  const centre = dot(values, rowWeights) / (sum(rowWeights) || 1);
  const residuals = new Float64Array(rowWeights.length);
  for (let row = 0; row < residuals.length; row++)
    residuals[row] = rowWeights[row]! * (values[row]! - centre);
  return residuals;
}

/** Minimises Σ row weight × (target − w · z − intercept)² + penalty ‖w‖², by conjugate gradients. */
export function* solveRidge(targets: ArrayLike<number>, rowWeights: Float64Array, penalty: number): Solving {
  const rows = rowWeights.length;
  const [point, move] = [zeroVector(rows), zeroVector(rows)];
  const residual = { alpha: weightedResiduals(targets, rowWeights), image: new Float64Array(rows) };
  let previous = Number.POSITIVE_INFINITY;
  for (let step = 0; step < MAX_STEPS; step++) {
    residual.image.set(yield residual.alpha);
    const squared = inner(residual, residual);
    if (squared <= (TOLERANCE * penalty) ** 2 * Math.max(0, inner(point, point))) break;
    mix(move, squared / previous, 1, residual);
    const change = weightedResiduals(move.image, rowWeights);
    for (let row = 0; row < rows; row++) change[row]! += penalty * move.alpha[row]!;
    const length = squared / inner({ alpha: change, image: change }, move);
    // No descent is left within the precision of the products.
    if (!(length > 0 && length < Number.POSITIVE_INFINITY)) break;
    mix(point, 1, length, move);
    for (let row = 0; row < rows; row++) residual.alpha[row]! -= length * change[row]!;
    previous = squared;
  }
  return point.alpha;
}
