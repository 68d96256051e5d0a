// How a probe is to be fitted, and whether a dataset's labels can carry the fit.
import { z } from "zod";
import { counted } from "../base/format.js";
import { type Checked, countOption, flag, layersOption, pickOptions, textOption } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { computeOptions } from "../checkpoint/options.js";
import { chooseMethod, methodNamed, methodOptions } from "../probe/methods/index.js";
import { type Method, type Parameters, readsLabels } from "../probe/methods/method.js";
import { aggregateSchema } from "../probe/tokens/aggregate.js";
import { TOKENS } from "../transcripts/transcript.js";
import {
  comparable,
  type Dataset,
  familiesWith,
  groupsWith,
  labelledGroups,
  pooled,
  type Rows,
  type Source,
} from "./dataset.js";
import { FEWEST_FOLDS, type Protocol } from "./folds.js";

export const procedureOptions = {
  ...methodOptions,
  /** The layers to choose among; all by default. */
  layers: flag(
    layersOption.optional(),
    "<layers>",
    "the layers to choose among, such as 0,8-12 (default: all)",
  ),
  /** Fits one probe on all of `layers`, joined end to end, in place of choosing among them. */
  concatenate: flag(z.boolean().optional(), "", "fit one probe on all those layers together"),
  /** A field that each fit erases from its own training rows first, by LEACE. */
  erase: flag(
    textOption.optional(),
    "<field>",
    "first erase this field from the activations, inside each fold",
  ),
  /** At `tokens`: how the tokens' scores become the transcript's. The default is `mean`. */
  aggregate: flag(
    aggregateSchema.optional(),
    "<how>",
    "at tokens: mean (default), max, top-K or window-N, as in window-10",
  ),
  /** At `tokens`: how many of each response's last tokens are left out of fitting. They are still scored. */
  dropLast: flag(countOption.optional(), "<n>", "at tokens: leave each response's last N out of fitting"),
  /** At `tokens`: the most memory to use, in GB. Tokens that do not fit are read from disk on every pass. */
  memory: flag(
    computeOptions.memory.clone(),
    "<GB>",
    "at tokens: the most memory to use (default: half of the machine's)",
  ),
  seed: flag(
    z.int("Give a whole number").default(0),
    "<n>",
    "fixes the folds, draws and permutations (default: 0)",
  ),
};

export const permutationOptions = {
  /** 199 by default, and none where each costs as much as the fit itself. */
  permutations: flag(
    countOption.optional(),
    "<n>",
    "for the p-value (default: 199 for a mean difference on single vectors, and else 0)",
  ),
};

type ProcedureOptions = Omit<Checked<typeof procedureOptions>, "seed"> & { readonly position?: string };

/** How a probe is fitted: a method, its own options, the layers that it may choose among, and what any method takes. */
export interface Procedure
  extends Pick<ProcedureOptions, "layers" | "concatenate" | "erase" | "aggregate" | "dropLast" | "memory"> {
  readonly method: Method;
  readonly options: Readonly<Record<string, unknown>>;
}

/** Says which options do not go together, if any. `named` spells an option as the user would. */
export function conflictIn(
  options: ProcedureOptions,
  named: (name: string, value?: string) => string = option,
): string | undefined {
  const method = methodNamed(options.method);
  const chosen = named("method", method.name);
  const given = (...names: (keyof ProcedureOptions)[]) => names.find((name) => options[name] !== undefined);
  const [ofTokens, ofRows] = [given("aggregate", "dropLast"), given("erase", "dropLast")];
  if (options.position !== TOKENS && (method.poolsTokens || ofTokens)) {
    const remedy = options.position
      ? `Add ${named("position", TOKENS)}`
      : "Give the activations their `lengths`";
    return `${method.poolsTokens ? chosen : named(ofTokens!)} reads every token. ${remedy}`;
  }
  if (method.poolsTokens && given("aggregate"))
    return `${chosen} learns how to pool the tokens. Leave out ${named("aggregate")}`;
  return ofRows && !readsLabels(method)
    ? `${chosen} is not fitted on the store's transcripts. Leave out ${named(ofRows)}`
    : undefined;
}

export function procedureOf(options: ProcedureOptions): Procedure {
  const [method, conflict] = [chooseMethod(options), conflictIn(options)];
  if (conflict) throw new UserError(`${conflict}.`);
  const { layers, concatenate, erase, dropLast, memory } = options;
  const onTokens = options.position === TOKENS;
  // With an eraser or tokens, even a mean difference pays for each permutation in full.
  const isCostly = erase !== undefined || (onTokens && readsLabels(method));
  return {
    method: isCostly ? { ...method, permutations: 0 } : method,
    options: pickOptions(method.options, options),
    ...{ layers, concatenate, erase, dropLast: dropLast || undefined, memory },
    aggregate: onTokens && !method.poolsTokens ? (options.aggregate ?? "mean") : undefined,
  };
}

/** What a result and a probe's file record of a procedure, beside the method's own parameters. */
export const settingsOf = ({ aggregate, dropLast, erase }: Procedure): Parameters => ({
  ...(aggregate && { aggregate }),
  ...(dropLast && { dropLast }),
  ...(erase && { erase }),
});

/** Puts those settings into words, given a result that holds them. */
export const describeSettings = ({
  aggregate,
  dropLast,
  erase,
}: Readonly<Record<string, unknown>>): string[] =>
  [
    aggregate && `${aggregate} of the tokens' scores`,
    dropLast && `fitted without the last ${counted(Number(dropLast), "token")}`,
    erase && `"${erase}" erased`,
  ].filter((words) => typeof words === "string");

/** The parts of a file name that tell this procedure's probe from the plain one of its method. */
export const settingNames = ({ aggregate, dropLast, erase, concatenate }: Procedure): string[] =>
  [
    aggregate !== "mean" && aggregate,
    dropLast && `drop-${dropLast}`,
    erase && `erase-${erase}`,
    concatenate && "concatenated",
  ].filter((part) => typeof part === "string");

/** A dataset, how a probe is fitted on it, and the folds and resamples by which it is judged. */
export interface Experiment<Data extends Dataset = Dataset> {
  readonly dataset: Data;
  readonly procedure: Procedure;
  readonly protocol: Protocol;
}

/** With fewer families than this on either side, nothing is fitted on the labels. */
export const FEWEST_FAMILIES = 5;

/** Why the labels cannot carry a fit, if they cannot. */
export function whyNoFit(all: Rows): string | undefined {
  const tooFew = (rows: Rows, label: 0 | 1, which: string) => {
    const [families, groups] = [familiesWith(rows, label).size, groupsWith(rows, label).size];
    if (families < FEWEST_FAMILIES) {
      return `${which} come from ${counted(families, "family", "families")}, and fitting on labels needs ${FEWEST_FAMILIES}`;
    }
    return groups < FEWEST_FOLDS
      ? `${which} lie in ${counted(groups, "group")}, and holding groups out needs ${FEWEST_FOLDS}`
      : undefined;
  };
  if (labelledGroups(all).size === 0) return "no transcript has a usable label";
  const paired = comparable(pooled(all));
  return (
    tooFew(all, 1, "the positives") ??
    (paired.labels.length === 0
      ? "no tier of any condition holds both positives and negatives"
      : undefined) ??
    tooFew(paired, 1, "the positives with a negative in their tier and condition") ??
    tooFew(paired, 0, "the negatives in the positives' tier and condition")
  );
}

/** The layers to choose among, from the middle of the model outwards. */
export function candidateLayers({ place, layers: held, depth }: Source, wanted = held): number[] {
  const missing = wanted.find((layer) => !held.includes(layer));
  if (missing !== undefined) {
    throw new UserError(
      `${place}: has no layer ${missing}. Set ${option("layers")} to some of: ${held.join(", ")}.`,
    );
  }
  const middle = depth / 2;
  return [...new Set(wanted)].sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle) || b - a);
}
