import { z } from "zod";
import { flag, listOption } from "../../base/options.js";
import { solveLogistic } from "../solvers/logistic.js";
import { fitStandardised } from "../solvers/row-space.js";
import type { Method, Projections } from "./method.js";

/** The weight of ½‖w‖² against the summed log loss, which is 1/C in scikit-learn. */
const DEFAULT_PENALTY = 10;

/** Fits L2-penalised logistic regression on features that are centred within cells and standardised. */
export const fitLogistic = (penalty = DEFAULT_PENALTY) =>
  fitStandardised((labels, rowWeights) => solveLogistic(labels, rowWeights, penalty));

/** The log loss of every token, each with its transcript's label, as in Goldowsky-Dill et al. (2025). */
export function tokenLogLoss(
  { scores, offset }: Pick<Projections, "scores" | "offset">,
  label: number,
  weight: number,
): number {
  const sign = 1 - 2 * label;
  // A token's loss is max(m, 0) + log(1 + exp(−|m|)). One logarithm of a product serves many tokens.
  let [loss, factor] = [0, 1];
  for (let token = 0; token < scores.length; token++) {
    const margin = sign * (scores[token]! + offset);
    const small = Math.exp(-Math.abs(margin));
    if (margin > 0) loss += margin;
    factor *= 1 + small;
    if (factor > 1e300) {
      loss += Math.log(factor);
      factor = 1;
    }
    scores[token] = (weight * sign * (margin > 0 ? 1 : small)) / (1 + small);
  }
  return weight * (loss + Math.log(factor));
}

const ABOVE_ZERO = "Give numbers above 0, such as 1,10,100";

const options = {
  /** For `logistic` and `attention`: one L2 penalty, or several for the inner folds to choose among. */
  penalty: flag(
    listOption(z.number(ABOVE_ZERO).positive(ABOVE_ZERO)).optional(),
    "<list>",
    `logistic, attention: the L2 penalty, or a list to choose among (default: ${DEFAULT_PENALTY})`,
  ),
};

export const logistic: Method<typeof options> = {
  name: "logistic",
  options,
  // Each permutation costs a third of the whole cross-validation or more.
  permutations: 0,
  // Such cells add to the variances by which the features are standardised.
  usesOneClassCells: true,
  candidates: ({ penalty: penalties = [DEFAULT_PENALTY] }) =>
    [...new Set(penalties)]
      .sort((a, b) => b - a)
      .map((penalty) => ({
        parameters: { penalty },
        fit: fitLogistic(penalty),
        onTokens: { penalty, differentiate: tokenLogLoss },
      })),
  describe: ({ penalty }) => `penalty ${penalty}`,
};
