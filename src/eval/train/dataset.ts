import { range } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { rowsOf } from "../../math/linear-algebra.js";
import { type Cells, cellsByKey, type Labels, LEFT_OUT } from "../../probe/labels.js";
import type { Store } from "../../store/reader.js";
import { layersAt, readActivations } from "../../store/reader.js";
import { tensorName } from "../../store/shards.js";
import { contentKeys } from "../../transcripts/identity.js";
import { conditionOf, type Transcript } from "../../transcripts/transcript.js";
import { fieldOfTarget, labelOfRole, type Role, rolesFor } from "./targets.js";

/** What is to be predicted, from where, and which transcripts may never be split between folds. */
export interface Question {
  readonly target: string;
  readonly position: string;
  readonly group: "family" | "request";
  /** Transcripts of other conditions are left out. */
  readonly condition?: readonly string[] | undefined;
}

/** Rows with labels, and a way to read one layer of their vectors at a time. */
export interface Dataset {
  readonly transcripts: readonly Transcript[];
  readonly roles: readonly Role[];
  readonly labels: Labels;
  readonly cells: Cells;
  readonly families: readonly string[];
  readonly read: (layer: number) => Promise<readonly Float32Array[]>;
}

/** The transcripts that have activations at a position, in the order of those activations. */
export function transcriptsAt(store: Store, position: string): Transcript[] {
  const name = tensorName(position, layersAt(store, position)[0]!);
  const held = new Set(store.shards.flatMap(({ ids, tensors }) => (tensors.has(name) ? ids : [])));
  return store.transcripts.filter(({ id }) => held.has(id));
}

export function widthAt(store: Store, position: string): number {
  const name = tensorName(position, layersAt(store, position)[0]!);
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

export async function readVectors(store: Store, position: string, layer: number): Promise<Float32Array[]> {
  const { transcripts, width, values } = await readActivations(store, position, layer);
  return rowsOf({ rows: transcripts.length, columns: width, values });
}

function checkConditions(store: Store, conditions: readonly string[]): void {
  const held = new Set(store.transcripts.map(conditionOf));
  const unknown = conditions.find((condition) => !held.has(condition));
  if (unknown !== undefined) {
    throw new UserError(
      `${store.folder}: has no condition "${unknown}". Choose from: ${[...held].join(", ")}.`,
    );
  }
}

/** Transcripts that name no request are grouped by their prompt, so that its samples stay in one fold. */
function familiesOf(transcripts: readonly Transcript[], group: Question["group"]): string[] {
  const promptKey = contentKeys("prompt");
  return transcripts.map((transcript) => {
    const { family, request } = transcript;
    return (group === "family" ? (family ?? request) : (request ?? family)) ?? promptKey(transcript);
  });
}

/** A cell is a tier of a condition, unless one of those is the very thing to predict. */
export function cellsOf(transcripts: readonly Transcript[], ignoredFields: readonly string[]): Cells {
  const keyOf = (transcript: Transcript) => [
    ignoredFields.includes("condition") || conditionOf(transcript),
    ignoredFields.includes("tier") || transcript.tier,
  ];
  return cellsByKey(transcripts.map((transcript) => JSON.stringify(keyOf(transcript))));
}

export function loadDataset(store: Store, question: Question): Dataset {
  const { position, target, group, condition: conditions } = question;
  checkConditions(store, conditions ?? []);
  const transcripts = transcriptsAt(store, position);
  // Divergence is a fact about all of a request's transcripts, whether or not they have this position.
  const allRoles = rolesFor(store.transcripts, question, store.folder);
  const roleOf = new Map(store.transcripts.map((transcript, index) => [transcript, allRoles[index]!]));
  const roles = transcripts.map((transcript) =>
    conditions && !conditions.includes(conditionOf(transcript)) ? "left out" : roleOf.get(transcript)!,
  );
  return {
    transcripts,
    roles,
    labels: Int8Array.from(roles, labelOfRole),
    cells: cellsOf(transcripts, [fieldOfTarget(target)]),
    families: familiesOf(transcripts, group),
    read: (layer) => readVectors(store, position, layer),
  };
}

export function subset(dataset: Dataset, keep: (row: number) => boolean): Dataset {
  const rows = range(dataset.labels.length).filter(keep);
  const pick = <T>(items: ArrayLike<T>): T[] => rows.map((row) => items[row]!);
  return {
    transcripts: pick(dataset.transcripts),
    roles: pick(dataset.roles),
    labels: Int8Array.from(pick(dataset.labels)),
    cells: cellsByKey(pick(dataset.cells.ofRow)),
    families: pick(dataset.families),
    read: async (layer) => pick(await dataset.read(layer)),
  };
}

export type Grouped = Pick<Dataset, "labels" | "families">;

export const familiesWith = ({ labels, families }: Grouped, label: 0 | 1): Set<string> =>
  new Set(families.filter((_, row) => labels[row] === label));

export const labelledFamilies = ({ labels, families }: Grouped): Set<string> =>
  new Set(families.filter((_, row) => labels[row] !== LEFT_OUT));

/** The rows of cells that hold both classes. No other row is ever in a pair. */
export function comparable(dataset: Dataset): Dataset {
  const { labels, cells } = dataset;
  const cellsWith = (label: number) => new Set(cells.ofRow.filter((_, row) => labels[row] === label));
  const [positive, negative] = [cellsWith(1), cellsWith(0)];
  return subset(dataset, (row) => positive.has(cells.ofRow[row]!) && negative.has(cells.ofRow[row]!));
}
