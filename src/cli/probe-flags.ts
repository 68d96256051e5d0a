import { type Command, Option } from "commander";
import { DEFAULT_PENALTY, METHODS } from "../probe/method.js";
import { POSITIONS } from "../transcripts/transcript.js";
import { layerList, listOf, numberFlag, wholeNumber } from "./flags.js";

const penalty = numberFlag("numbers above 0, such as 1,10,100", (value) => value > 0);

/** The flags behind ProbeOptions. */
export const probeFlags = (command: Command): Command =>
  command
    .addOption(
      new Option("--method <method>", "how to find the direction (default: mean-diff)").choices(METHODS),
    )
    .option("--target <target>", "defection (default), complied, a true/false FIELD, or FIELD=VALUE")
    .option("--position <position>", `where to read: ${POSITIONS.join(", ")} (default: prompt)`)
    .option("--layers <layers>", "the layers to choose among, such as 0,8-12 (default: all)", layerList)
    .option(
      "--penalty <list>",
      `logistic: the L2 penalty, or a list to choose among (default: ${DEFAULT_PENALTY})`,
      listOf(penalty),
    )
    .option("--contrast <set>", "contrast: which of the store's sets of pairs to use (default: broad)")
    .option("--condition <list>", "use only these conditions (default: all)", listOf(String))
    .addOption(
      new Option("--group <unit>", "what is never split between folds (default: family)").choices([
        "family",
        "request",
      ]),
    )
    .option("--seed <n>", "fixes the folds, draws and permutations (default: 0)", wholeNumber(0))
    .option("--csv <file>", "also write every figure to a CSV file");
