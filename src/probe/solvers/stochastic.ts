// Stochastic gradient descent with momentum, for a loss that is not convex and need not be solved exactly.
import { sum } from "../../base/collections.js";
import { dot } from "../../math/linear-algebra.js";
import type { Minimising } from "./lbfgs.js";

const MOMENTUM = 0.8;

/** The share of a block's squared gradient length that is remembered from step to step. */
const MEMORY = 0.95;

/** The length of the first step, as the preconditioner measures it. */
const RATE = 0.5;

/**
 * Takes a fixed number of steps from zero, at a rate that falls to nothing. Each block of the point is moved along its
 * preconditioned gradient, divided by that gradient's recent length. So a block whose gradient starts out tiny, as a
 * query's does, moves as soon as the others.
 */
export function* descendStochastically(blocks: readonly number[], steps: number): Minimising {
  const size = sum(blocks);
  const [point, velocity] = [new Float64Array(size), new Float64Array(size)];
  const squares = blocks.map(() => 0);
  for (let step = 0; step < steps; step++) {
    const { alpha, image } = (yield point).gradient;
    let end = 0;
    for (const [block, length] of blocks.entries()) {
      const start = end;
      end += length;
      const own = dot(alpha.subarray(start, end), image.subarray(start, end));
      squares[block] = MEMORY * squares[block]! + (1 - MEMORY) * own;
      const typical = Math.sqrt(squares[block] / (1 - MEMORY ** (step + 1)));
      if (!(typical > 0)) continue;
      const rate = RATE * (1 - step / steps);
      for (let at = start; at < end; at++) {
        velocity[at] = MOMENTUM * velocity[at]! + ((1 - MOMENTUM) * image[at]!) / typical;
        point[at]! -= rate * velocity[at]!;
      }
    }
  }
  return point;
}
