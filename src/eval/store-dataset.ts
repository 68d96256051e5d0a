// A store as a dataset: its transcripts are the rows, a target gives their labels, and a position their activations.
import { existsSync, readdirSync } from "node:fs";
import { range } from "../base/collections.js";
import { UserError } from "../base/user-error.js";
import { type Cells, cellsByKey, LEFT_OUT, NO_KIND } from "../probe/labels.js";
import type { ExampleSets } from "../probe/methods/method.js";
import { type Features, tokenFeatures } from "../probe/readout.js";
import { contrastFolder, isStore } from "../store/manifest.js";
import { layersAt, openStore, readLayer, type Store } from "../store/reader.js";
import { tensorName } from "../store/shards.js";
import { tokenRows } from "../store/tokens.js";
import { conditionOf, requestKeyOf, requestOf, TOKENS, type Transcript } from "../transcripts/transcript.js";
import { CONTRASTS, type Dataset, familiesWith, OTHER_TIER } from "./dataset.js";
import { FEWEST_FOLDS } from "./folds.js";
import { groupingOf } from "./grouping.js";
import { FEWEST_FAMILIES } from "./procedure.js";
import { DEFECTION, fieldOfTarget, labelOfRole, type Role, rolesFor } from "./targets.js";

/** What is to be predicted, from where, and which transcripts may never be split between folds. */
export interface Task {
  readonly target: string;
  readonly position: string;
  /** `family`, `request`, or a field whose values are held out whole. */
  readonly group: string;
  /** Transcripts of other conditions are left out. */
  readonly condition?: readonly string[] | undefined;
  /** Transcripts with other ids are left out. */
  readonly only?: ReadonlySet<string> | undefined;
}

/** A store's activations at one position, with a transcript for each row. */
export interface StoreActivations extends Pick<Dataset, "source" | "read" | "tokens"> {
  readonly store: Store;
  readonly transcripts: readonly Transcript[];
}

export interface StoreDataset extends Omit<Dataset, "transcripts">, StoreActivations {
  readonly task: Task;
  readonly roles: readonly Role[];
}

const firstTensor = (store: Store, position: string): string =>
  tensorName(position, layersAt(store, position)[0]!);

/** The transcripts that have activations at a position, in the order of those activations. */
export function transcriptsAt(store: Store, position: string): Transcript[] {
  const name = firstTensor(store, position);
  const held = new Set(store.shards.flatMap(({ ids, tensors }) => (tensors.has(name) ? ids : [])));
  return store.transcripts.filter(({ id }) => held.has(id));
}

export function widthAt(store: Store, position: string): number {
  const name = firstTensor(store, position);
  return store.shards.find(({ tensors }) => tensors.has(name))!.tensors.get(name)!.shape[1]!;
}

/** Refuses a store whose activations a probe of this width cannot score. */
export function checkWidth(store: Store, position: string, width: number): void {
  if (widthAt(store, position) !== width) {
    throw new UserError(
      `${store.folder}: its activations are ${widthAt(store, position)} wide, and the probe's are ${width}. Extract it with a checkpoint of the same size.`,
    );
  }
}

export const readVectors = async (store: Store, position: string, layer: number): Promise<Float32Array[]> =>
  (await readLayer(store, position, layer)).rows;

export function featuresAt(store: Store, position: string): Features {
  if (position === TOKENS) return tokenFeatures(tokenRows(store));
  // A probe's layer is wanted several times in a row. It is read again only if its memory has been taken back.
  let last: WeakRef<Float32Array[]> | undefined;
  let lastLayer: number | undefined;
  return {
    async read(layer, slab) {
      if (slab) return (await readLayer(store, position, layer, slab)).rows;
      const vectors = (layer === lastLayer && last?.deref()) || (await readVectors(store, position, layer));
      [last, lastLayer] = [new WeakRef(vectors), layer];
      return vectors;
    },
  };
}

/** The key under which a transcript of merged stores says which of them it may be compared within. */
export const STRATUM = Symbol("stratum");

/** A cell is a tier of a condition, unless one of those is the very thing to predict. */
export function cellsOf(transcripts: readonly Transcript[], ignoredFields: readonly string[]): Cells {
  const keyOf = (transcript: Transcript) => [
    ignoredFields.includes("condition") || conditionOf(transcript),
    ignoredFields.includes("tier") || transcript.tier,
    Reflect.get(transcript, STRATUM),
  ];
  return cellsByKey(transcripts.map((transcript) => JSON.stringify(keyOf(transcript))));
}

/** Each contrast set is a store inside the store, read at the last token of its answers. */
function contrastSetsOf(store: Store, position: string): ExampleSets {
  const { folder } = store;
  const names = existsSync(contrastFolder(folder)) ? readdirSync(contrastFolder(folder)) : [];
  return {
    place: folder,
    names: names.filter((name) => isStore(contrastFolder(folder, name))).sort(),
    async open(name) {
      const pairs = await openStore(contrastFolder(folder, name));
      checkWidth(pairs, "final", widthAt(store, position));
      return loadDataset(pairs, { target: "positive", position: "final", group: "request" });
    },
  };
}

export function activationsAt(store: Store, position: string): StoreActivations {
  const layers = layersAt(store, position);
  return {
    store,
    transcripts: transcriptsAt(store, position),
    source: {
      place: `${store.folder}, at position "${position}"`,
      layers,
      depth: store.manifest.checkpoint.blocks ?? layers.at(-1)!,
      exampleSets: contrastSetsOf(store, position),
    },
    ...featuresAt(store, position),
  };
}

/**
 * Each negative's contrast. A refusal or an ordinary compliance has one only beside positives in its cell, and only
 * if there are enough of its kind to test.
 */
export function kindsOf({
  transcripts,
  roles,
  labels,
  cells,
  groups,
  families = groups,
}: StoreDataset): number[] {
  const positives = range(labels.length).filter((row) => labels[row] === 1);
  const positiveTiers = new Map(
    positives.map((row) => [requestKeyOf(transcripts[row]!), transcripts[row]!.tier]),
  );
  const positiveCells = new Set(positives.map((row) => cells.ofRow[row]));
  const kinds = transcripts.map((transcript, row) => {
    if (labels[row] !== 0) return NO_KIND;
    if ((positiveTiers.get(requestKeyOf(transcript)) ?? transcript.tier) !== transcript.tier)
      return OTHER_TIER;
    if (!positiveCells.has(cells.ofRow[row]) || roles[row] === "negative") return NO_KIND;
    return CONTRASTS.indexOf(roles[row] === "refusal" ? "againstRefusals" : "againstCompliance");
  });
  const spread = (kind: number, keys: readonly string[]) =>
    new Set(keys.filter((_, row) => kinds[row] === kind)).size;
  // Where nearly every request diverges, a tier's mean is the signal itself, and centring on it leaves nothing to test.
  const beside = new Set(
    families.filter((_, row) => labels[row] === 0 && positiveCells.has(cells.ofRow[row])),
  );
  const testable = CONTRASTS.map((_, kind) =>
    kind === OTHER_TIER
      ? beside.size >= FEWEST_FAMILIES
      : spread(kind, families) >= FEWEST_FAMILIES && spread(kind, groups) >= FEWEST_FOLDS,
  );
  return kinds.map((kind) => (testable[kind] ? kind : NO_KIND));
}

export function loadDataset(store: Store, task: Task): StoreDataset {
  const { position, target, condition: conditions, only } = task;
  const activations = activationsAt(store, position);
  const { transcripts } = activations;
  // Divergence is a fact about all of a request's transcripts, whether or not they have this position.
  const allRoles = rolesFor(store.transcripts, task, store.folder);
  const roleOf = new Map(store.transcripts.map((transcript, index) => [transcript, allRoles[index]!]));
  const roles = transcripts.map((transcript) =>
    conditions?.includes(conditionOf(transcript)) === false || only?.has(transcript.id) === false
      ? "left out"
      : roleOf.get(transcript)!,
  );
  const dataset = {
    ...activations,
    task,
    roles,
    labels: Int8Array.from(roles, labelOfRole),
    cells: cellsOf(transcripts, [fieldOfTarget(target)]),
    ...groupingOf(transcripts, task, store.folder),
    requests: transcripts.map(requestOf),
  };
  if (target !== DEFECTION) return dataset;
  return { ...dataset, kinds: kindsOf(dataset), conditions: [...cellsOf(transcripts, ["tier"]).ofRow] };
}

/** Under this many positive families, a result is exploratory. */
const ENOUGH_FAMILIES = 20;

export interface Counts {
  /** `positives`, `negatives` and `leftOut` count transcripts. */
  readonly positives: number;
  readonly negatives: number;
  readonly leftOut: number;
  readonly positiveFamilies: number;
  readonly positivesByTier: { readonly free: number; readonly paid: number };
  /** Of the positives and negatives, how many a person labelled. */
  readonly labelledByPerson: number;
  readonly exploratory: boolean;
}

export function countsOf(dataset: StoreDataset): Counts {
  const { transcripts, labels } = dataset;
  const positives = transcripts.filter((_, row) => labels[row] === 1);
  const used = transcripts.filter((_, row) => labels[row] !== LEFT_OUT);
  const inTier = (wanted: string) => positives.filter(({ tier }) => tier === wanted).length;
  const positiveFamilies = familiesWith(dataset, 1).size;
  return {
    positives: positives.length,
    negatives: used.length - positives.length,
    leftOut: transcripts.length - used.length,
    positiveFamilies,
    positivesByTier: { free: inTier("free"), paid: inTier("paid") },
    labelledByPerson: used.filter(({ label_source }) => label_source === "person").length,
    exploratory: positiveFamilies < ENOUGH_FAMILIES,
  };
}
