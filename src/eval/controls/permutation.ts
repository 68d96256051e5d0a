import { counted, NONE, significant } from "../../base/format.js";
import { noPermutationTest, type PermutationTest } from "../permutation.js";
import { type Control, hasProbe, NO_PROBE } from "./control.js";

/** The permutations run within cross-validation, where they share its pass over the layers. */
export const permutation: Control<"permutation", PermutationTest> = {
  key: "permutation",
  measure: (evidence) => (hasProbe(evidence) ? evidence.fit.permutation : noPermutationTest(NO_PROBE)),
  display: ({ p, permutations, reason }) => ({
    title: "permutation test",
    text:
      p === null ? `${NONE} (${reason})` : `p = ${significant(p)} (${counted(permutations, "permutation")})`,
    row: { measure: "p", value: p, reason },
  }),
};
