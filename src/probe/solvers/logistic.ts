// The best weights are a combination of the training rows Z, so a vector Zᵀα is held as α and its image Z Zᵀα.
// One more entry at the end of each stands for the intercept.
import { sum } from "../../base/collections.js";
import { dot, sigmoid } from "../../math/linear-algebra.js";
import { descend, inner, mix, REMEMBERED_STEPS, type Step, type Vector, zeroVector } from "./lbfgs.js";

/** Bounds the weights' relative error, which is in practice several times smaller. */
const TOLERANCE = 0.01;
const MAX_STEPS = 5000;
const MAX_TRIALS = 50;
/** The intercept moves like the weight of a constant feature whose square is this. */
const INTERCEPT_SCALE = 16;

/** The inner product without the intercept, which is not penalised. */
const weightsInner = (a: Vector, b: Vector): number => inner(a, b) - a.alpha.at(-1)! * b.image.at(-1)!;

interface Problem {
  readonly labels: Int8Array;
  /** How much each row's loss counts. */
  readonly rowWeights: Float64Array;
  readonly penalty: number;
  readonly point: Vector;
  /** What the model at `point` gives each row. */
  readonly probabilities: Float64Array;
}

/** Writes into `gradient` all but the image of its weights, which takes a matrix product. */
function differentiate(
  { labels, rowWeights, penalty, point, probabilities }: Problem,
  gradient: Vector,
): void {
  let total = 0;
  for (let row = 0; row < labels.length; row++) {
    const residual = rowWeights[row]! * (probabilities[row]! - labels[row]!);
    gradient.alpha[row] = residual + penalty * point.alpha[row]!;
    total += residual;
  }
  gradient.alpha[labels.length] = total;
  gradient.image[labels.length] = INTERCEPT_SCALE * total;
}

/**
 * Finds how far to go along a direction, by Newton's method inside a bracket, and leaves the probabilities as they
 * are there. Margins are linear in the step, so this needs no matrix product.
 */
function searchLine(
  { labels, rowWeights, penalty, point, probabilities }: Problem,
  direction: Vector,
): number {
  const rows = labels.length;
  const [margins, changes] = [point.image, direction.image];
  const along = weightsInner(point, direction);
  const squared = weightsInner(direction, direction);
  let [length, low, high, goal] = [0, 0, Number.POSITIVE_INFINITY, 0];
  for (let trial = 0; ; trial++) {
    let slope = penalty * (along + length * squared);
    let curvature = penalty * squared;
    for (let row = 0; row < rows; row++) {
      const change = changes[row]! + changes[rows]!;
      if (trial > 0) probabilities[row] = sigmoid(margins[row]! + margins[rows]! + length * change);
      const probability = probabilities[row]!;
      slope += rowWeights[row]! * (probability - labels[row]!) * change;
      curvature += rowWeights[row]! * probability * (1 - probability) * change * change;
    }
    if (trial === 0) goal = -0.1 * slope;
    if (goal <= 0 || Math.abs(slope) <= goal || trial === MAX_TRIALS) return length;
    if (slope < 0) low = length;
    else high = length;
    const next = length - slope / curvature;
    length = next > low && next < high ? next : (low + high) / 2;
  }
}

/**
 * Minimises Σ row weight × log loss + penalty ‖w‖² / 2 with a free intercept, and returns α for w = Zᵀα. It yields each
 * vector whose product with Z Zᵀ it needs, so that the caller can serve many solvers with one matrix product.
 */
export function* solveLogistic(
  labels: Int8Array,
  rowWeights: Float64Array,
  penalty: number,
): Generator<Float64Array, Float64Array, Float64Array> {
  const rows = labels.length;
  const [positives, total] = [dot(labels, rowWeights), sum(rowWeights)];
  const point = zeroVector(rows + 1);
  const weights = point.alpha.subarray(0, rows);
  if (positives === 0 || positives === total) return weights;
  point.image[rows] = Math.log(positives / (total - positives));
  point.alpha[rows] = point.image[rows] / INTERCEPT_SCALE;
  const problem = {
    labels,
    rowWeights,
    penalty,
    point,
    probabilities: new Float64Array(rows).fill(positives / total),
  };

  const history: Step[] = [];
  let previous: { move: Vector; gradient: Vector } | undefined;
  for (let step = 0; step < MAX_STEPS; step++) {
    const forgotten = history.length === REMEMBERED_STEPS ? history.pop() : undefined;
    const gradient = forgotten?.gradientChange ?? zeroVector(rows + 1);
    const move = forgotten?.move ?? zeroVector(rows + 1);
    differentiate(problem, gradient);
    gradient.image.set(yield gradient.alpha.subarray(0, rows));
    if (inner(gradient, gradient) <= (TOLERANCE * penalty) ** 2 * weightsInner(point, point) + 1e-12) break;

    if (previous) {
      const gradientChange = previous.gradient;
      const curvature = mix(gradientChange, -1, 1, gradient, previous.move);
      if (curvature > 0) history.unshift({ move: previous.move, gradientChange, curvature });
    }
    descend(gradient, history, move);
    const length = searchLine(problem, move);
    // No descent is left within the precision of the products.
    if (length === 0) break;
    mix(move, length, 0, move);
    mix(point, 1, 1, move);
    previous = { move, gradient };
  }
  return weights;
}
