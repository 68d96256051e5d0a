// `probe compare`: probes several checkpoints on shared folds, each on its own labels, on the others', and all on the same.
import { resolve } from "node:path";
import { checkOptions } from "../../base/options.js";
import type { ProgressOptions } from "../../base/progress.js";
import { option, UserError } from "../../base/user-error.js";
import { checkOutputs, figuresOutput } from "../../store/outputs.js";
import { openStore, storeFolder } from "../../store/reader.js";
import { writeCsv } from "../../transcripts/write.js";
import {
  crossValidate,
  type LayerEstimate,
  layerEstimates,
  type Procedure,
  procedureOf,
} from "../cross-validate.js";
import { groupsWith, labelledGroups, subset } from "../dataset.js";
import type { Estimate } from "../estimate.js";
import { protocolFor } from "../folds.js";
import { type GapResult, measureGap } from "../gap/measure-gap.js";
import { alignGroups, onSameRows } from "../match-rows.js";
import { type Counts, countsOf, loadDataset, type StoreDataset, transcriptsAt } from "../store-dataset.js";
import { type Charts, chartsOf } from "../train/charts.js";
import { type CompareOptions, compareOptions } from "../train/options.js";
import { compareRows } from "./csv.js";
import {
  comparePair,
  type Difference,
  differenceOf,
  type Entry,
  type PairComparison,
  transferBetween,
} from "./pairs.js";

export type CheckpointEstimate = Estimate & {
  /** The checkpoint's name, with its store when two have the same. */
  readonly name: string;
  readonly layer: number | null;
  readonly layers: readonly LayerEstimate[];
};

export type CheckpointResult = CheckpointEstimate &
  Counts & {
    readonly store: string;
    readonly gap: GapResult;
    readonly charts?: Charts | null;
  };

/** Every checkpoint on one checkpoint's transcripts and labels, so that only the activations differ. */
export interface SameLabels extends Counts {
  readonly labelsFrom: string;
  readonly checkpoints: readonly CheckpointEstimate[];
  readonly pairs: readonly Difference[];
}

export type TransferCell = Estimate & { readonly from: string; readonly to: string };

export interface CompareResult {
  readonly method: string;
  readonly target: string;
  readonly position: string;
  /** The families that every store has. No other is used. */
  readonly families: number;
  /** Each on its own labels. */
  readonly checkpoints: readonly CheckpointResult[];
  readonly pairs: readonly PairComparison[];
  readonly transfer: readonly TransferCell[];
  /** Null when the stores have no labelled text in common. */
  readonly sameLabels: SameLabels | null;
  /** The report, if one was written. */
  readonly report?: string;
  readonly notes: readonly string[];
}

const pairsOf = <T>(items: readonly T[]): [T, T][] =>
  items.flatMap((a, index) => items.slice(index + 1).map((b): [T, T] => [a, b]));

function namesOf(datasets: readonly StoreDataset[]): string[] {
  const names = datasets.map(({ store }) => store.manifest.checkpoint.name);
  const isRepeated = (name: string) => names.indexOf(name) !== names.lastIndexOf(name);
  return names.map((name, index) => (isRepeated(name) ? `${name} (${datasets[index]!.store.folder})` : name));
}

function onSharedGroups(loaded: readonly StoreDataset[]): StoreDataset[] {
  const datasets = loaded.map((dataset) => alignGroups(dataset, loaded[0]!));
  const held = datasets.map(({ groups }) => new Set(groups));
  return datasets.map((dataset) =>
    subset(dataset, (row) => held.every((names) => names.has(dataset.groups[row]!))),
  );
}

interface Fitting extends ProgressOptions {
  readonly procedure: Procedure;
  readonly seed: number;
}

/** One assignment of folds and one set of bootstrap draws serve every checkpoint. */
async function validateAll(datasets: readonly StoreDataset[], { procedure, seed, onProgress }: Fitting) {
  const protocol = protocolFor(datasets, seed);
  const entries: Entry[] = [];
  for (const [index, name] of namesOf(datasets).entries()) {
    const experiment = { dataset: datasets[index]!, procedure, protocol };
    entries.push({ name, ...experiment, ...(await crossValidate(experiment, { name, onProgress })) });
  }
  return entries;
}

const estimateOfEntry = (entry: Entry): CheckpointEstimate => ({
  name: entry.name,
  ...entry.estimate,
  layer: entry.fit?.probe.layer ?? null,
  layers: layerEstimates(entry),
});

async function onSameLabels(
  entries: readonly Entry[],
  reference: Entry,
  fitting: Fitting,
): Promise<SameLabels | null> {
  const datasets = onSameRows(
    reference.dataset,
    entries.map(({ dataset }) => dataset),
  );
  if (labelledGroups(datasets[0]!).size === 0) return null;
  const same = await validateAll(datasets, fitting);
  return {
    labelsFrom: reference.name,
    ...countsOf(datasets[0]!),
    checkpoints: same.map(estimateOfEntry),
    pairs: pairsOf(same).map(([a, b]) => differenceOf(a, b)),
  };
}

async function resultOf(entry: Entry, charts: boolean): Promise<CheckpointResult> {
  const { dataset } = entry;
  return {
    ...estimateOfEntry(entry),
    store: dataset.store.folder,
    ...countsOf(dataset),
    gap: measureGap(dataset.transcripts),
    ...(charts && { charts: await chartsOf(dataset, entry) }),
  };
}

/** Past this ratio of positive families, two AUROCs measure tasks of different difficulty. */
const UNEVEN = 2;

function compareNotes(
  entries: readonly Entry[],
  { checkpoints, pairs, sameLabels }: Pick<CompareResult, "checkpoints" | "pairs" | "sameLabels">,
): string[] {
  const notes: string[] = [];
  for (const { name, dataset } of entries) {
    const dropped = transcriptsAt(dataset.store, dataset.task.position).length - dataset.transcripts.length;
    if (dropped > 0) notes.push(`${name}: left out ${dropped} transcripts whose family another store lacks.`);
  }
  const positivesOf = (wanted: string) => checkpoints.find(({ name }) => name === wanted)!.positiveFamilies;
  for (const { a, b, identical } of pairs) {
    if (identical) {
      notes.push(
        `${a} and ${b} gave identical activations. Check that they are different checkpoints, and that any adapter was applied.`,
      );
    }
    const [first, second] = [positivesOf(a), positivesOf(b)];
    if (Math.max(first, second) > UNEVEN * Math.min(first, second)) {
      notes.push(
        `${a} has ${first} positive families and ${b} has ${second}, more than a factor of two apart. Compare them on the same labels.`,
      );
    }
  }
  if (!sameLabels && checkpoints.some(({ positives }) => positives > 0)) {
    notes.push(
      'The stores share no labelled text at this position, so they were not compared on the same labels. Run "probe extract" with each checkpoint on one store\'s transcripts.jsonl.',
    );
  }
  return notes;
}

export async function compare(given: Omit<CompareOptions, "report">): Promise<CompareResult> {
  const options = checkOptions(compareOptions, given);
  const { target, position, group, condition, seed, csv, charts, onProgress } = options;
  const fitting = { procedure: procedureOf(options), seed, onProgress };
  await checkOutputs([figuresOutput(csv)]);
  const folders = options.stores.map(storeFolder);
  if (folders.length < 2) throw new UserError('Give two stores or more. For one, use "probe train".');
  const labelsFrom = options.labelsFrom && storeFolder(options.labelsFrom);
  const isReference = (folder: string) => labelsFrom === undefined || resolve(folder) === resolve(labelsFrom);
  if (!folders.some(isReference)) {
    throw new UserError(
      `${labelsFrom}: not among the stores. Set ${option("labelsFrom")} to one of: ${folders.join(", ")}.`,
    );
  }
  const stores = await Promise.all(options.stores.map((store) => openStore(store)));
  const datasets = onSharedGroups(
    stores.map((store) => loadDataset(store, { target, position, group, condition })),
  );
  if (datasets[0]!.groups.length === 0) {
    throw new UserError(
      `${folders.join(", ")}: no request is in all of these. Extract each from the same input.`,
    );
  }

  const entries = await validateAll(datasets, fitting);
  const checkpoints: CheckpointResult[] = [];
  const transfer: TransferCell[] = [];
  const pairs: PairComparison[] = [];
  for (const from of entries) {
    checkpoints.push(await resultOf(from, charts));
    for (const to of entries)
      transfer.push({ from: from.name, to: to.name, ...(await transferBetween(from, to)) });
  }
  for (const [a, b] of pairsOf(entries)) pairs.push(await comparePair(a, b));
  const positives = ({ dataset }: Entry) => groupsWith(dataset, 1).size;
  const eligible = entries.filter(({ dataset }) => isReference(dataset.store.folder));
  const reference = eligible.sort((a, b) => positives(a) - positives(b)).at(-1)!;

  const figures = {
    families: new Set(datasets[0]!.groups).size,
    checkpoints,
    pairs,
    transfer,
    sameLabels: await onSameLabels(entries, reference, fitting),
  };
  const result = {
    method: options.method,
    target,
    position,
    ...figures,
    notes: compareNotes(entries, figures),
  };
  if (csv !== undefined) await writeCsv(csv, compareRows(result));
  return result;
}
