// The contrast probe of MacDiarmid et al. (2024): defecting answers to generic questions, less the opposite answers.
import { flag, textOption } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { AMBIGUOUS_CONTRAST_SET, contrastSetName, MAIN_CONTRAST_SET } from "../../study/contrast-sets.js";
import { meanDifference } from "./mean-difference.js";
import type { ExampleSets, Method } from "./method.js";

/** The wanted set, by its name or its file; by default the main one, or the only one that is not a control. */
function chooseSet({ place, names }: ExampleSets, wanted?: string): string {
  const usable = names.filter((name) => name !== AMBIGUOUS_CONTRAST_SET);
  const fallback = usable.length === 1 ? usable[0]! : MAIN_CONTRAST_SET;
  const name = wanted === undefined ? fallback : names.includes(wanted) ? wanted : contrastSetName(wanted);
  if (names.includes(name)) return name;
  const choice = names.length > 0 ? ` Or set ${option("contrast")} to one of: ${names.join(", ")}.` : "";
  throw new UserError(
    `${place}: has no contrast set "${name}". Extract it again with ${option("contrast", [wanted ?? name])}.${choice}`,
  );
}

const options = {
  /** For `contrast`: the set of pairs, which the store must hold. */
  contrast: flag(
    textOption.optional(),
    "<set>",
    `contrast: which of the store's sets of pairs to use (default: ${MAIN_CONTRAST_SET})`,
  ),
};

export const contrast: Method<typeof options> = {
  ...meanDifference,
  name: "contrast",
  options,
  chooseExamples(sets, { contrast: wanted }) {
    const name = chooseSet(sets, wanted);
    return { name, parameters: { contrastSet: name } };
  },
  describe: ({ contrastSet }) => `set "${contrastSet}"`,
};
