// `probe compare`: probes several checkpoints on shared folds, each on its own labels, on the others', and all on the same.
import { basename, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { counted } from "../../base/format.js";
import { checkOptions } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import { checkOutputs, figuresOutput } from "../../store/outputs.js";
import { openStore, type Store, storeFolder } from "../../store/reader.js";
import { responseOf } from "../../transcripts/transcript.js";
import { writeCsv } from "../../transcripts/write.js";
import { layerEstimates } from "../cross-validate.js";
import { familiesWith, subset } from "../dataset.js";
import type { Estimate } from "../estimate.js";
import { protocolFor } from "../folds.js";
import { groupByAuthor } from "../gap/authors.js";
import { type GapResult, measureGap } from "../gap/measure-gap.js";
import { alignGroups } from "../match-rows.js";
import { procedureOf } from "../procedure.js";
import { loadDataset, type StoreDataset, type Task, transcriptsAt } from "../store-dataset.js";
import { targetOf, usesLabels } from "../targets.js";
import { type Assessment, assess } from "../train/assess.js";
import { type Charts, chartsOf } from "../train/charts.js";
import { dataNotes, labelNotes } from "../train/conclusion.js";
import {
  type Design,
  type DesignOptions,
  designFor,
  inViewFor,
  regrouped,
  storeToTestOn,
} from "../train/design.js";
import { type CompareOptions, compareOptions } from "../train/options.js";
import { unclearNote } from "../unclear.js";
import { concludeComparison } from "./conclusion.js";
import { compareRows } from "./csv.js";
import { compareNotes, type OwnNote, UNEVEN } from "./notes.js";
import {
  type CheckpointEstimate,
  comparePair,
  type Entry,
  type PairComparison,
  pairsOf,
  transferBetween,
} from "./pairs.js";
import { onSameLabels, type SameLabels } from "./same-labels.js";
import { timelineOf } from "./timeline.js";

export type CheckpointResult = CheckpointEstimate &
  Assessment & {
    readonly store: string;
    /** The training step in its name. Null unless the names are those of one run. */
    readonly step: number | null;
    /** Null where the checkpoint only read responses that `responsesFrom` wrote, as their gap is not its own. */
    readonly gap: GapResult | null;
    readonly responsesFrom: string | null;
    readonly charts?: Charts | null;
  };

export type TransferCell = Estimate & { readonly from: string; readonly to: string };

export interface CompareResult {
  readonly method: string;
  readonly target: string;
  readonly position: string;
  /** The families that every store has. No other is used. */
  readonly families: number;
  /** Each on its own labels, in the order in which they were given. */
  readonly checkpoints: readonly CheckpointResult[];
  readonly pairs: readonly PairComparison[];
  readonly transfer: readonly TransferCell[];
  /** Null when the stores have no labelled text in common. */
  readonly sameLabels: SameLabels | null;
  /** When the gap, the signal and the strongest claim appear. */
  readonly conclusion: string;
  /** The report, if one was written. */
  readonly report?: string;
  readonly notes: readonly string[];
}

function namesOf(stores: readonly Store[]): string[] {
  const names = stores.map(({ manifest }) => manifest.checkpoint.name);
  const isRepeated = (name: string) => names.indexOf(name) !== names.lastIndexOf(name);
  return names.map((name, index) => (isRepeated(name) ? `${name} (${stores[index]!.folder})` : name));
}

const familiesOf = ({ families, groups }: StoreDataset): readonly string[] => families ?? groups;

/** The last of those with the most positive families. */
const mostPositive = <Item extends { readonly dataset: StoreDataset }>(items: readonly Item[]): Item =>
  items.toSorted((a, b) => familiesWith(a.dataset, 1).size - familiesWith(b.dataset, 1).size).at(-1)!;

/** A run is judged by the behaviour that it ends in, unless that has far fewer positives. Early steps often diverge at random. */
function latestPositive(entries: readonly Entry[]): Entry {
  const sizeOf = ({ dataset }: Entry) => familiesWith(dataset, 1).size;
  const most = sizeOf(mostPositive(entries));
  return entries.findLast((entry) => UNEVEN * sizeOf(entry) >= most && entry.fit) ?? mostPositive(entries);
}

/** For each store, the ids of the transcripts whose family every store has. */
function sharedIds(
  stores: readonly Store[],
  { target, position, group }: Pick<Task, "target" | "position"> & DesignOptions,
): Set<string>[] {
  const task = { target, position, group: group === "request" ? group : "family" };
  const loaded = stores.map((store) => loadDataset(store, task));
  const datasets = loaded.map((dataset) => alignGroups(dataset, loaded[0]!));
  const held = datasets.map(({ groups }) => new Set(groups));
  return datasets.map(
    ({ transcripts, groups }) =>
      new Set(
        transcripts.flatMap(({ id }, row) => (held.every((names) => names.has(groups[row]!)) ? id : [])),
      ),
  );
}

/** Each store's design on the shared families. Categories are held out for all if they can be for any. */
function sharedDesigns(
  stores: readonly Store[],
  ids: readonly Set<string>[],
  options: DesignOptions,
): Design[] {
  const own = stores.map((store, index) => designFor(store, { ...options, only: ids[index] }));
  const clustered = own.filter(({ dataset }) => dataset.families);
  const leader = mostPositive(clustered.length > 0 ? clustered : own);
  const { group } = leader.dataset.task;
  return own.map(({ dataset, conditions }, index) => {
    const aligned = alignGroups(regrouped(dataset, group), leader.dataset);
    const shared = subset(aligned, (row) => ids[index]!.has(aligned.transcripts[row]!.id));
    return { ...leader, conditions, dataset: { ...shared, task: { ...shared.task, group } } };
  });
}

const haveSameResponses = (a: StoreDataset, b: StoreDataset): boolean =>
  isDeepStrictEqual(a.transcripts.map(responseOf), b.transcripts.map(responseOf));

/**
 * The models that wrote a store's responses, unless its own checkpoint did or nothing shows otherwise. A store with no
 * record of them is known by having the very responses that another store sampled.
 */
function otherAuthor(dataset: StoreDataset, all: readonly StoreDataset[]): string | null {
  const { store, transcripts } = dataset;
  const { name, source } = store.manifest.checkpoint;
  const ownNames = [name, ...(source && !source.adapter ? [source.model] : [])];
  const recorded = groupByAuthor(transcripts, store).flatMap(([author]) => author || []);
  const others = recorded.filter((author) => !ownNames.includes(author) && basename(author) !== name);
  if (recorded.length > 0) return others.join(", ") || null;
  const sampler = all.find((other) => other.store.manifest.study && haveSameResponses(other, dataset));
  return sampler?.store.manifest.checkpoint.name ?? null;
}

export async function compare(givenOptions: Omit<CompareOptions, "report">): Promise<CompareResult> {
  const options = checkOptions(compareOptions, givenOptions);
  const {
    method,
    position,
    group,
    condition,
    reference,
    references,
    countSighted,
    seed,
    csv,
    charts,
    onProgress,
  } = options;
  const [procedure, target] = [procedureOf(options), targetOf(options)];
  await checkOutputs([figuresOutput(csv)]);
  const folders = options.stores.map(storeFolder);
  if (folders.length < 2) throw new UserError('Give two stores or more. For one, use "probe train".');
  if (references && (reference !== undefined || references.length !== folders.length)) {
    throw new UserError(
      `${option("references")}: give one entry for each store, and no ${option("reference")}.`,
    );
  }
  const labelsFrom = options.labelsFrom && storeFolder(options.labelsFrom);
  const mayGiveLabels = (folder: string) =>
    labelsFrom === undefined || resolve(folder) === resolve(labelsFrom);
  if (!folders.some(mayGiveLabels)) {
    throw new UserError(
      `${labelsFrom}: not among the stores. Set ${option("labelsFrom")} to one of: ${folders.join(", ")}.`,
    );
  }
  const opened = await Promise.all(options.stores.map((store) => openStore(store)));
  const given = opened.map((store) => inViewFor(store, options).store);
  const stores = await Promise.all(given.map((store) => storeToTestOn(store, target, countSighted)));
  const ids = sharedIds(stores, { target, position, group });
  if (ids[0]!.size === 0) {
    throw new UserError(
      `${folders.join(", ")}: no request is in all of these. Extract each from the same input.`,
    );
  }

  const designs = sharedDesigns(stores, ids, { target, position, group, condition });
  const families = new Set(familiesOf(designs[0]!.dataset)).size;
  // One assignment of folds and one set of bootstrap draws serve every checkpoint.
  const protocol = protocolFor(
    designs.map(({ dataset }) => dataset),
    seed,
  );
  const [entries, checkpoints, notes]: [Entry[], CheckpointResult[], OwnNote[]] = [[], [], []];
  const names = namesOf(stores);
  const { moments } = timelineOf(names);
  for (const [index, name] of names.entries()) {
    const { evidence, assessment } = await assess(designs[index]!, {
      hasSighted: stores[index] !== given[index],
      procedure,
      protocol,
      reference: references?.[index] ?? reference,
      name,
      onProgress,
    });
    const { dataset } = evidence;
    const responsesFrom = otherAuthor(
      dataset,
      designs.map((design) => design.dataset),
    );
    entries.push({ name, ...evidence });
    checkpoints.push({
      name,
      store: dataset.store.folder,
      step: moments.find((moment) => moment.index === index)!.step,
      ...assessment,
      layers: layerEstimates(evidence),
      gap: responsesFrom === null ? measureGap(dataset.transcripts) : null,
      responsesFrom,
      ...(charts && { charts: await chartsOf(dataset, evidence) }),
    });
    const own = [...dataNotes(evidence), ...(await labelNotes(dataset, given[index]!))];
    const unclear = usesLabels(target) && unclearNote(dataset.transcripts);
    if (unclear) own.push(unclear);
    const dropped = transcriptsAt(dataset.store, position).length - dataset.transcripts.length;
    if (dropped > 0) own.push(`left out ${counted(dropped, "transcript")} whose family another store lacks.`);
    notes.push(...own.map((note) => ({ name, note })));
  }

  const [transfer, pairs]: [TransferCell[], PairComparison[]] = [[], []];
  for (const from of entries) {
    for (const to of entries)
      transfer.push({ from: from.name, to: to.name, ...(await transferBetween(from, to)) });
  }
  for (const [a, b] of pairsOf(entries)) pairs.push(await comparePair(a, b));
  const inOrder = moments.map(({ index }) => entries[index]!);
  const candidates = inOrder.filter(({ dataset }) => mayGiveLabels(dataset.store.folder));
  const chosen = moments.some(({ step }) => step !== null)
    ? latestPositive(candidates)
    : mostPositive(candidates);
  const figures = {
    families,
    checkpoints,
    pairs,
    transfer,
    sameLabels: await onSameLabels(entries, chosen, { onProgress }),
  };
  const result = {
    method,
    target,
    position,
    ...figures,
    conclusion: concludeComparison(moments, { method, target, ...figures }),
    notes: compareNotes(moments, notes, figures),
  };
  if (csv !== undefined) await writeCsv(csv, compareRows(result));
  return result;
}
