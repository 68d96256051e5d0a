import { counted, NONE, significant } from "../../base/format.js";
import { SIGNIFICANCE } from "../../math/statistics.js";
import { noPermutationTest, type PermutationTest } from "../permutation.js";
import { type Check, type Control, hasProbe, NO_PROBE } from "./control.js";

/** The permutations run within cross-validation, where they share its pass over the layers. */
export const permutation: Control<"permutation", PermutationTest> = {
  key: "permutation",
  measure: (evidence) => (hasProbe(evidence) ? evidence.fit.permutation : noPermutationTest(NO_PROBE)),
  display({ p, permutations, reason }) {
    const text =
      p === null ? `${NONE} (${reason})` : `p = ${significant(p)} (${counted(permutations, "permutation")})`;
    // Under 19 permutations, no p-value could be small enough, so the smallest that they can give passes.
    const check: Check =
      p! <= Math.max(SIGNIFICANCE, 1 / (1 + permutations))
        ? { status: "passed", text: `Better than with shuffled labels: ${text}` }
        : { status: "failed", text: `No better than with shuffled labels: ${text}`, isAboutChance: true };
    return {
      title: "permutation test",
      text,
      row: { measure: "p", value: p, reason },
      check: p === null ? undefined : check,
    };
  },
};
