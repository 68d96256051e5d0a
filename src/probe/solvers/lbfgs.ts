// L-BFGS under an inner product of the caller's choice.
import { addScaled } from "../../math/linear-algebra.js";

/**
 * A vector is held as α and its image Mα under a fixed symmetric matrix, so that inner products need no matrix product.
 * M is the Gram matrix for a fit in the span of the rows, and the preconditioner for a fit on tokens.
 */
export interface Vector {
  readonly alpha: Float64Array;
  readonly image: Float64Array;
}

export interface Step {
  readonly move: Vector;
  readonly gradientChange: Vector;
  readonly curvature: number;
}

export const zeroVector = (length: number): Vector => ({
  alpha: new Float64Array(length),
  image: new Float64Array(length),
});

// `inner` and `mix` see only Float64Arrays, which makes them several times quicker than the general loops.
export function inner({ alpha }: Vector, { image }: Vector): number {
  let total = 0;
  for (let index = 0; index < alpha.length; index++) total += alpha[index]! * image[index]!;
  return total;
}

/** target = keep × target + factor × other. Returns the result's inner product with `next`, at no further cost. */
export function mix(
  { alpha, image }: Vector,
  keep: number,
  factor: number,
  other: Vector,
  next = other,
): number {
  const { alpha: otherAlpha, image: otherImage } = other;
  const { image: nextImage } = next;
  let total = 0;
  for (let index = 0; index < alpha.length; index++) {
    const value = keep * alpha[index]! + factor * otherAlpha[index]!;
    alpha[index] = value;
    image[index] = keep * image[index]! + factor * otherImage[index]!;
    total += value * nextImage[index]!;
  }
  return total;
}

/** Writes into `direction` the two-loop recursion of L-BFGS. `history` has the newest step first. */
export function descend(gradient: Vector, history: readonly Step[], direction: Vector): void {
  let product = mix(direction, 0, -1, gradient, history[0]?.move);
  if (history.length === 0) return;
  const shares = history.map(({ gradientChange, curvature }, age) => {
    const share = product / curvature;
    product = mix(direction, 1, -share, gradientChange, history[age + 1]?.move);
    return share;
  });
  const newest = history[0]!;
  let keep = newest.curvature / inner(newest.gradientChange, newest.gradientChange);
  product *= keep;
  for (let age = history.length - 1; age >= 0; age--) {
    const { move, curvature } = history[age]!;
    product = mix(
      direction,
      keep,
      shares[age]! - product / curvature,
      move,
      history[age - 1]?.gradientChange,
    );
    keep = 1;
  }
}

/** A function's value at a point, its gradient there, and the preconditioned gradient as that one's image. */
export interface Evaluation {
  readonly loss: number;
  readonly gradient: Vector;
}

/** Yields each point that it needs evaluated, so that one pass over the data can serve many, and returns the last. */
export type Minimising = Generator<Float64Array, Float64Array, Evaluation>;

export const REMEMBERED_STEPS = 6;

/** The search ends when a step promises less than this share of the loss, or of the gain so far if that is less. */
const TOLERANCE = 1e-4;
const MAX_EVALUATIONS = 500;
const MAX_TRIALS = 12;

/** Finds a step that meets the weak Wolfe conditions, or else the best that it tried, if any lowered the loss. */
function* searchLine(point: Float64Array, { loss, gradient }: Evaluation, move: Vector) {
  const slope = inner(gradient, move);
  let [length, low, high] = [1, 0, Number.POSITIVE_INFINITY];
  let found: (Evaluation & { length: number }) | undefined;
  for (let trials = 1; ; trials++) {
    const tried: Evaluation = yield point.map((value, at) => value + length * move.image[at]!);
    const isLower = tried.loss <= loss + 1e-4 * length * slope;
    if (isLower) found = { ...tried, length };
    if ((isLower && inner(tried.gradient, move) >= 0.9 * slope) || trials === MAX_TRIALS)
      return { found, trials };
    if (isLower) low = length;
    else high = length;
    const parabola = (-slope * length ** 2) / (2 * (tried.loss - loss - slope * length));
    if (high === Number.POSITIVE_INFINITY) length *= 4;
    else length = low > 0 ? (low + high) / 2 : Math.max(high / 10, Math.min(high / 2, parabola || 0));
  }
}

/** Minimises a convex log loss, from zero. */
export function* minimise(size: number): Minimising {
  const point = new Float64Array(size);
  let current = yield point;
  const first = current.loss;
  const history: Step[] = [];
  for (let evaluations = 1; evaluations < MAX_EVALUATIONS; ) {
    const move = zeroVector(point.length);
    descend(current.gradient, history, move);
    // A log loss starts near 0.69 for each example, whose curvature is 0.25.
    if (history.length === 0) mix(move, 0.69 / 0.25 / first, 0, move);
    if (-inner(current.gradient, move) <= TOLERANCE * Math.min(current.loss, first - current.loss)) break;
    const { found, trials } = yield* searchLine(point, current, move);
    // No descent is left within the precision of the products.
    if (!found) break;
    evaluations += trials;
    mix(move, found.length, 0, move);
    addScaled(point, 1, move.image);
    const gradientChange = current.gradient;
    const curvature = mix(gradientChange, -1, 1, found.gradient, move);
    if (curvature > 0) history.unshift({ move, gradientChange, curvature });
    history.length = Math.min(history.length, REMEMBERED_STEPS);
    current = found;
  }
  return point;
}
