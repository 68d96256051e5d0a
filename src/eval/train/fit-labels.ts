import { range } from "../../base/collections.js";
import { counted } from "../../base/format.js";
import { seededRandom } from "../../math/random.js";
import { measureAuroc } from "./auroc.js";
import { comparable, type Dataset, familiesWith, labelledFamilies, subset } from "./dataset.js";
import type { Fit, FitOptions } from "./fit.js";
import { dealFolds, REPEATS } from "./folds.js";
import { labelShuffler, permutationTest } from "./permute.js";
import type { Protocol } from "./subject.js";
import { type Candidates, sweep } from "./sweep.js";

/** With fewer families than this on either side, nothing is fitted on the labels. */
export const FEWEST_FAMILIES = 5;

/** Permutations that share one pass over the layers. */
export const PERMUTATION_BATCH = 199;

/** Repeats matter less as rows grow, so the permutation test spends about this many rows × repeats. */
const PERMUTATION_ROWS = 2500;

/** Why the labels cannot carry a fit, if they cannot. */
export function whyNoFit(dataset: Dataset): string | undefined {
  const tooFew = (rows: Dataset, label: 0 | 1, which: string) => {
    const { size } = familiesWith(rows, label);
    if (size >= FEWEST_FAMILIES) return undefined;
    return `${which} come from ${counted(size, "family", "families")}, and fitting on labels needs ${FEWEST_FAMILIES}`;
  };
  if (labelledFamilies(dataset).size === 0) return "no transcript has a usable label";
  const paired = comparable(dataset);
  return (
    tooFew(dataset, 1, "the positives") ??
    (paired.labels.length === 0
      ? "no tier of any condition holds both positives and negatives"
      : undefined) ??
    tooFew(paired, 1, "the positives with a negative in their tier and condition") ??
    tooFew(paired, 0, "the negatives in the positives' tier and condition")
  );
}

/** Rows that can affect a fit. In a mean difference, a cell of one class cancels once it is centred. */
function rowsToFit(dataset: Dataset, { penalties }: Candidates): Dataset {
  const rows = penalties ? dataset : comparable(dataset);
  const labelled = labelledFamilies(rows);
  return subset(rows, (row) => labelled.has(rows.families[row]!));
}

/** Mean difference or logistic regression, with layer and penalty chosen inside the folds. */
export async function fitLabels(
  dataset: Dataset,
  candidates: Candidates,
  { folds, resamples, seed }: Protocol,
  { permutations = 0, onLayer }: FitOptions = {},
): Promise<Fit> {
  const rows = rowsToFit(dataset, candidates);
  const shuffle = labelShuffler(rows);
  const repeats = Math.max(1, Math.min(REPEATS, Math.floor(PERMUTATION_ROWS / rows.labels.length)));

  const permuted: { labels: Int8Array; auroc: number }[] = [];
  const sweepBatch = async () => {
    const batch = range(Math.min(PERMUTATION_BATCH, permutations - permuted.length)).map((index) => {
      const random = seededRandom(seed, "permutation", permuted.length + index);
      const labels = shuffle(random);
      return { labels, folds: dealFolds([{ labels, families: rows.families }], random, repeats) };
    });
    const result = await sweep(rows, [{ labels: rows.labels, folds }, ...batch], candidates, onLayer);
    permuted.push(...batch.map(({ labels }, index) => ({ labels, auroc: result.aurocs[1 + index]! })));
    return result;
  };
  const { probe, foldProbes, layers, aurocs } = await sweepBatch();
  while (permuted.length < permutations) await sweepBatch();

  return {
    probe,
    foldProbes,
    folds,
    layers: [...layers]
      .sort(([a], [b]) => a - b)
      .map(([layer, { direction, scores }]) => ({
        layer,
        direction,
        measured: measureAuroc(rows, { folds, scores }, resamples),
      })),
    permutation: permutationTest({ labels: rows.labels, auroc: aurocs[0]! }, permuted),
  };
}
