// Linear discriminant analysis: the difference of the class means, times the inverse of the shrunk covariance within classes.
import { z } from "zod";
import { sum } from "../../base/collections.js";
import { flag, listOption } from "../../base/options.js";
import { dot } from "../../math/linear-algebra.js";
import { solveRidge, weightedResiduals } from "../solvers/ridge.js";
import { fitStandardised, type Solver } from "../solvers/row-space.js";
import type { Method } from "./method.js";

const DEFAULT_SHRINKAGE = 0.1;

/** Stands in for the variance within classes where there is none. */
const LEAST_VARIANCE = 1e-4;

/**
 * The covariance is (1 − shrinkage) S + shrinkage × S's mean variance × I. Ridge regression on the labels has the same
 * direction, since the scatter between the classes lies along the difference of their means.
 */
const solveDiscriminant = (shrinkage: number): Solver =>
  function* (labels, rowWeights, features) {
    const residuals = weightedResiduals(labels, rowWeights);
    const between = dot(residuals, yield residuals) / dot(residuals, labels);
    const rows = sum(rowWeights);
    // Each standardised feature has a variance of 1 in all.
    const within = Math.max(LEAST_VARIANCE, 1 - between / features / rows || 0);
    return yield* solveRidge(labels, rowWeights, (rows * within * shrinkage) / (1 - shrinkage));
  };

const A_SHARE = "Give numbers above 0 and below 1, such as 0.01,0.1,0.5";

const options = {
  /** For `lda`: how far the covariance is moved towards the identity, or several values for the inner folds to choose among. */
  shrinkage: flag(
    listOption(z.number(A_SHARE).gt(0, A_SHARE).lt(1, A_SHARE)).optional(),
    "<list>",
    `lda: the covariance's shrinkage, or a list to choose among (default: ${DEFAULT_SHRINKAGE})`,
  ),
};

export const lda: Method<typeof options> = {
  name: "lda",
  options,
  permutations: 0,
  // Such cells add to the covariance.
  usesOneClassCells: true,
  candidates: ({ shrinkage: values = [DEFAULT_SHRINKAGE] }) =>
    [...new Set(values)]
      .sort((a, b) => b - a)
      .map((shrinkage) => ({
        parameters: { shrinkage },
        fit: fitStandardised(solveDiscriminant(shrinkage)),
      })),
  describe: ({ shrinkage }) => `shrinkage ${shrinkage}`,
};
