import { resolve } from "node:path";
import { UserError } from "../../base/user-error.js";
import { checkOutputs, figuresOutput } from "../../store/outputs.js";
import { openStore, type Store } from "../../store/reader.js";
import { writeCsv } from "../../transcripts/write.js";
import { measureGap } from "../gap/measure-gap.js";
import { chartsOf } from "../train/charts.js";
import { countsOf } from "../train/counts.js";
import { type Dataset, familiesWith, labelledFamilies, loadDataset, subset } from "../train/dataset.js";
import { evaluate, layerFigures } from "../train/evaluate.js";
import { type ProbeOptions, type Settings, settingsOf } from "../train/settings.js";
import { protocolFor } from "../train/subject.js";
import { alignFamilies } from "../train/transfer.js";
import {
  comparePair,
  differenceOf,
  type Entry,
  type PairComparison,
  transferBetween,
} from "./compare-pair.js";
import { compareRows } from "./compare-rows.js";
import type {
  CheckpointFigures,
  CheckpointResult,
  CompareResult,
  SameLabels,
  TransferCell,
} from "./comparison.js";
import { onSameRows } from "./match-rows.js";
import { compareNotes } from "./notes.js";

export interface CompareOptions extends ProbeOptions {
  readonly stores: readonly string[];
  /** The store whose labels all are also run on; by default, the one with the most positive families. */
  readonly labelsFrom?: string;
  /** Where to write the figures as a table. */
  readonly csv?: string;
  /** Adds `charts` to each checkpoint. */
  readonly charts?: boolean;
}

const pairsOf = <T>(items: readonly T[]): [T, T][] =>
  items.flatMap((a, index) => items.slice(index + 1).map((b): [T, T] => [a, b]));

function namesOf(stores: readonly Store[]): string[] {
  const names = stores.map(({ manifest }) => manifest.checkpoint.name);
  const isRepeated = (name: string) => names.indexOf(name) !== names.lastIndexOf(name);
  return names.map((name, index) => (isRepeated(name) ? `${name} (${stores[index]!.folder})` : name));
}

function onSharedFamilies(loaded: readonly Dataset[]): Dataset[] {
  const datasets = loaded.map((dataset) => alignFamilies(dataset, loaded[0]!));
  const held = datasets.map(({ families }) => new Set(families));
  return datasets.map((dataset) =>
    subset(dataset, (row) => held.every((names) => names.has(dataset.families[row]!))),
  );
}

/** One assignment of folds and one set of bootstrap draws serve every checkpoint. */
async function evaluateAll(stores: readonly Store[], datasets: readonly Dataset[], settings: Settings) {
  const protocol = protocolFor(datasets, settings.seed);
  const entries: Entry[] = [];
  for (const [index, name] of namesOf(stores).entries()) {
    const subject = { store: stores[index]!, dataset: datasets[index]!, settings, protocol };
    entries.push({ name, ...subject, ...(await evaluate(subject)) });
  }
  return entries;
}

const figuresOf = (entry: Entry): CheckpointFigures => ({
  name: entry.name,
  ...entry.figure,
  layer: entry.fit?.probe.layer ?? null,
  layers: layerFigures(entry),
});

async function onSameLabels(entries: readonly Entry[], reference: Entry): Promise<SameLabels | null> {
  const { settings } = reference;
  const datasets = onSameRows(
    reference.dataset,
    entries.map(({ dataset }) => dataset),
    settings.position,
  );
  if (labelledFamilies(datasets[0]!).size === 0) return null;
  const same = await evaluateAll(
    entries.map(({ store }) => store),
    datasets,
    settings,
  );
  return {
    labelsFrom: reference.name,
    ...countsOf(datasets[0]!),
    checkpoints: same.map(figuresOf),
    pairs: pairsOf(same).map(([a, b]) => differenceOf(a, b)),
  };
}

async function resultOf(entry: Entry, charts: boolean): Promise<CheckpointResult> {
  const { store, dataset } = entry;
  return {
    ...figuresOf(entry),
    store: store.folder,
    ...countsOf(dataset),
    gap: measureGap(dataset.transcripts),
    ...(charts && { charts: await chartsOf(dataset, entry) }),
  };
}

/** Probes several checkpoints on shared folds: each on its own labels, on the others', and all on the same. */
export async function compare(options: CompareOptions): Promise<CompareResult> {
  const settings = settingsOf(options);
  const { stores: folders, labelsFrom, csv, charts = false } = options;
  await checkOutputs([figuresOutput(csv)]);
  if (folders.length < 2) throw new UserError('Give two stores or more. For one, use "probe train".');
  const isReference = (folder: string) => labelsFrom === undefined || resolve(folder) === resolve(labelsFrom);
  if (!folders.some(isReference)) {
    throw new UserError(
      `${labelsFrom}: not among the stores. Set --labels-from to one of: ${folders.join(", ")}.`,
    );
  }
  const stores = await Promise.all(folders.map((folder) => openStore(folder)));
  const datasets = onSharedFamilies(stores.map((store) => loadDataset(store, settings)));
  if (datasets[0]!.families.length === 0) {
    throw new UserError(
      `${folders.join(", ")}: no request is in all of these. Extract each from the same input.`,
    );
  }

  const entries = await evaluateAll(stores, datasets, settings);
  const checkpoints: CheckpointResult[] = [];
  const transfer: TransferCell[] = [];
  const pairs: PairComparison[] = [];
  for (const from of entries) {
    checkpoints.push(await resultOf(from, charts));
    for (const to of entries)
      transfer.push({ from: from.name, to: to.name, ...(await transferBetween(from, to)) });
  }
  for (const [a, b] of pairsOf(entries)) pairs.push(await comparePair(a, b));
  const positives = ({ dataset }: Entry) => familiesWith(dataset, 1).size;
  const eligible = entries.filter(({ store }) => isReference(store.folder));
  const reference = eligible.sort((a, b) => positives(a) - positives(b)).at(-1)!;

  const { method, target, position } = settings;
  const families = new Set(datasets[0]!.families).size;
  const figures = {
    families,
    checkpoints,
    pairs,
    transfer,
    sameLabels: await onSameLabels(entries, reference),
  };
  const result = { method, target, position, ...figures, notes: compareNotes(entries, figures) };
  if (csv !== undefined) await writeCsv(csv, compareRows(result));
  return result;
}
