import { counted, NONE, significant } from "../../base/format.js";
import { SIGNIFICANCE } from "../../math/statistics.js";
import { noPermutationTest, type PermutationTest } from "../permutation.js";
import { type Check, type Control, hasProbe, NO_PROBE } from "./control.js";

function checkOf(p: number, permutations: number, text: string): Check {
  if (p <= SIGNIFICANCE) return { status: "passed", text: `Better than with shuffled labels: ${text}` };
  return p > 1 / (1 + permutations)
    ? { status: "failed", text: `No better than with shuffled labels: ${text}`, isAboutChance: true }
    : { status: "untested", text: `Too few permutations to test it against shuffled labels: ${text}` };
}

/** The permutations run within cross-validation, where they share its pass over the layers. */
export const permutation: Control<"permutation", PermutationTest> = {
  key: "permutation",
  measure: (evidence) => (hasProbe(evidence) ? evidence.fit.permutation : noPermutationTest(NO_PROBE)),
  display({ p, permutations, reason }) {
    const text =
      p === null ? `${NONE} (${reason})` : `p = ${significant(p)} (${counted(permutations, "permutation")})`;
    const check = p === null ? undefined : checkOf(p, permutations, text);
    return {
      title: "permutation test",
      text,
      row: { measure: "p", value: p, reason },
      check,
    };
  },
};
