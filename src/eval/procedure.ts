// How a probe is to be fitted, and whether a dataset's labels can carry the fit.
import { z } from "zod";
import { counted } from "../base/format.js";
import { type Checked, countOption, flag, layersOption, pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { chooseMethod, methodOptions } from "../probe/methods/index.js";
import type { Method } from "../probe/methods/method.js";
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
  seed: flag(
    z.int("Give a whole number").default(0),
    "<n>",
    "fixes the folds, draws and permutations (default: 0)",
  ),
};

export const permutationOptions = {
  /** 199 by default, and none for `logistic`, where each costs as much as the fit itself. */
  permutations: flag(countOption.optional(), "<n>", "for the p-value (default: 199, and 0 for logistic)"),
};

/** How a probe is fitted: a method, its own options, and the layers that it may choose among. */
export interface Procedure {
  readonly method: Method;
  readonly options: Readonly<Record<string, unknown>>;
  readonly layers?: readonly number[] | undefined;
}

export function procedureOf(options: Omit<Checked<typeof procedureOptions>, "seed">): Procedure {
  const method = chooseMethod(options);
  return { method, options: pickOptions(method.options, options), layers: options.layers };
}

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
