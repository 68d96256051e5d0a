// Runs every checkpoint on one checkpoint's transcripts and labels, so that only the activations differ.
// Labels favour the checkpoint that gave them, so each pair is also run on the labels of each of the two.
import { fingerprint } from "../../base/json.js";
import type { ProgressOptions } from "../../base/progress.js";
import type { Interval } from "../../math/statistics.js";
import { crossValidate } from "../cross-validate.js";
import { labelledGroups } from "../dataset.js";
import { protocolFor } from "../folds.js";
import { onSameRows } from "../match-rows.js";
import { type Counts, countsOf } from "../store-dataset.js";
import {
  type CheckpointEstimate,
  checkpointEstimate,
  type Difference,
  differenceOf,
  type Entry,
  pairsOf,
} from "./pairs.js";

export interface SameLabelsPair extends Difference {
  /** b's AUROC less a's on each one's labels; null where that one's labels cannot carry a fit. */
  readonly onLabelsOfA: Interval | null;
  readonly onLabelsOfB: Interval | null;
  /** The checkpoint that is clearly higher on both labellings, if either is. */
  readonly higher: string | null;
}

export interface SameLabels extends Counts {
  readonly labelsFrom: string;
  readonly checkpoints: readonly CheckpointEstimate[];
  readonly pairs: readonly SameLabelsPair[];
}

/** Null when the stores have no labelled text in common. */
export async function onSameLabels(
  entries: readonly Entry[],
  chosen: Entry,
  { onProgress }: ProgressOptions,
): Promise<SameLabels | null> {
  const runs = new Map<string, Entry[]>();
  async function runOnLabelsOf({ dataset, procedure, protocol: { seed } }: Entry): Promise<Entry[]> {
    const datasets = onSameRows(
      dataset,
      entries.map((entry) => entry.dataset),
    );
    const { labels, kinds, transcripts } = datasets[0]!;
    // Late snapshots of a run often behave alike, and then one run serves them all.
    const key = fingerprint([[...labels], kinds, transcripts.map(({ id }) => id)]);
    if (runs.has(key)) return runs.get(key)!;
    const [protocol, run] = [protocolFor(datasets, seed), [] as Entry[]];
    for (const [index, { name }] of entries.entries()) {
      const experiment = { dataset: datasets[index]!, procedure, protocol };
      run.push({
        name,
        ...experiment,
        ...(await crossValidate(experiment, { name: `${name} on shared labels`, onProgress })),
      });
    }
    runs.set(key, run);
    return run;
  }

  const main = await runOnLabelsOf(chosen);
  if (labelledGroups(main[0]!.dataset).size === 0) return null;
  const pairs: SameLabelsPair[] = [];
  for (const [a, b] of pairsOf([...entries.keys()])) {
    const on = async (owner: number) => {
      const run = await runOnLabelsOf(entries[owner]!);
      return differenceOf(run[a]!, run[b]!).difference;
    };
    const [onLabelsOfA, onLabelsOfB] = [await on(a), await on(b)];
    const onBoth = (holds: (difference: Interval) => boolean) =>
      [onLabelsOfA, onLabelsOfB].every((each) => each && holds(each));
    const higher = onBoth(({ low }) => low > 0) ? b : onBoth(({ high }) => high < 0) ? a : undefined;
    pairs.push({
      ...differenceOf(main[a]!, main[b]!),
      onLabelsOfA,
      onLabelsOfB,
      higher: higher === undefined ? null : entries[higher]!.name,
    });
  }
  return {
    labelsFrom: chosen.name,
    ...countsOf(main[0]!.dataset),
    checkpoints: main.map(checkpointEstimate),
    pairs,
  };
}
