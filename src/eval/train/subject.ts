import { seededRandom } from "../../math/random.js";
import type { Store } from "../../store/reader.js";
import { type Resamples, resampleFamilies } from "./auroc.js";
import { type Dataset, labelledFamilies } from "./dataset.js";
import { dealFolds, type Folds } from "./folds.js";
import type { Settings } from "./settings.js";

/** The folds and draws that all the figures of a run share. */
export interface Protocol {
  readonly folds: Folds;
  readonly resamples: Resamples;
  readonly seed: number;
}

export function protocolFor(datasets: readonly Dataset[], seed: number): Protocol {
  const families = datasets.flatMap((dataset) => [...labelledFamilies(dataset)]);
  return {
    folds: dealFolds(datasets, seededRandom(seed, "folds")),
    resamples: resampleFamilies(families, seed),
    seed,
  };
}

/** One store's rows, and everything that fixes how they are judged. */
export interface Subject {
  readonly store: Store;
  readonly dataset: Dataset;
  readonly settings: Settings;
  readonly protocol: Protocol;
}
