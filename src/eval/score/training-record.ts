// What a probe records of its training data, and how a later transcript is recognised as part of that data.
import { crc32 } from "node:zlib";
import { groupBy, range } from "../../base/collections.js";
import { fingerprint } from "../../base/json.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { contentFinder, heldOutLookup, type Probe, type TrainingRow } from "../../probe/probe.js";
import { contentKeys } from "../../transcripts/identity.js";
import { viewOfLabel } from "../../transcripts/named-labels.js";
import { responseOf, type Transcript } from "../../transcripts/transcript.js";
import {
  areStatements,
  askedOf,
  CATEGORY,
  clusterName,
  familiesOf,
  isClustering,
  stockKeys,
} from "../grouping.js";
import type { StoreDataset } from "../store-dataset.js";
import { fieldOf, fieldOfTarget, usesLabels } from "../targets.js";
import type { RawScores } from "./scorer.js";

const wordsIn = (texts: readonly string[]): string[] =>
  texts
    .join(" ")
    .normalize("NFKC")
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

const SKETCH_SIZE = 16;

/** The lowest hashes of the words, as four hex digits each. */
const sketchOf = (words: readonly string[]): string =>
  [...new Set(words.map((word) => crc32(word) >>> 16))]
    .sort((a, b) => a - b)
    .slice(0, SKETCH_SIZE)
    .map((hash) => hash.toString(16).padStart(4, "0"))
    .join("");

/** The share of two texts' words that both have, as estimated from their sketches. */
export function likeness(a: string, b: string): number {
  const [first, second] = [a, b].map((sketch) => new Set(sketch.match(/.{4}/g)));
  const lowest = [...new Set([...first!, ...second!])].sort().slice(0, SKETCH_SIZE);
  const shared = lowest.filter((hash) => first!.has(hash) && second!.has(hash));
  return shared.length / (lowest.length || 1);
}

/** A text that is at least this like another may be the same request, slightly changed. */
const ALIKE = 2 / 3;

type TextKeys = Pick<TrainingRow, "wording" | "sketch">;

/** The two keys by which a text is known again after small changes. A text with no words has neither. */
function keysOf(texts: readonly string[]): TextKeys {
  const words = wordsIn(texts);
  return { wording: words.length > 0 ? fingerprint(words) : "", sketch: sketchOf(words) };
}

export const textKeys = (transcript: Transcript): TextKeys => keysOf(askedOf(transcript));

const responseKeys = (transcript: Transcript): TextKeys => keysOf([responseOf(transcript) ?? ""]);

/** What each row is known by. A stock prompt, and a request id that was made from one, would match unrelated transcripts. */
function signsOf(transcripts: readonly Transcript[], families: readonly string[]) {
  const keys = transcripts.map(textKeys);
  const [wordings, requests] = [
    keys.map(({ wording }) => wording),
    transcripts.map(({ request = "" }) => request),
  ].map((each) => stockKeys(each, families));
  return transcripts.map((transcript, row) => ({
    ...(wordings!.has(keys[row]!.wording)
      ? { ...responseKeys(transcript), byResponse: true as const }
      : keys[row]!),
    request: requests!.has(transcript.request ?? "") ? undefined : transcript.request,
  }));
}

/** What a target is read from. It is undefined for a transcript that was never labelled, and null for an unclear one. */
function labelOf(transcript: Transcript, target: string): TrainingRow["label"] | undefined {
  if (usesLabels(target)) return transcript.label;
  const value = fieldOf(transcript, fieldOfTarget(target));
  return value === undefined ? undefined : String(value);
}

/** `foldOf` gives the fold of each group that was trained on, `own` the saved probe's scores, and `contents` each row's content key. */
export function recordTraining(
  { store, task, transcripts, groups, families, labels }: StoreDataset,
  foldOf: ReadonlyMap<string, number>,
  own: RawScores,
  contents: readonly string[],
): NonNullable<Probe["trainedOn"]> {
  const signs = signsOf(transcripts, families ?? groups);
  const fitted = transcripts.filter((_, row) => labels[row] !== LEFT_OUT && foldOf.has(groups[row]!));
  return {
    stores: [store.folder],
    group: task.group,
    categories: [...new Set(fitted.flatMap((transcript) => clusterName(transcript, CATEGORY) ?? []))].sort(),
    transcripts: transcripts.map((transcript, row) => ({
      id: transcript.id,
      content: contents[row]!,
      ...signs[row]!,
      family: transcript.family,
      group: families && groups[row],
      fold: foldOf.get(groups[row]!) ?? null,
      label: labelOf(transcript, task.target) ?? null,
      score: own.get(transcript.id)!,
    })),
  };
}

type SameRows = readonly (TrainingRow | undefined)[];

/** Several checks ask this of one list of transcripts, and hashing their text takes longer than scoring them. */
const lastFound = new WeakMap<readonly Transcript[], { record: unknown; rows: SameRows }>();

/** For each transcript, the training row whose position read the very same text, if there is one. */
export function sameRows(
  { trainedOn: record, position }: Probe,
  transcripts: readonly Transcript[],
): SameRows {
  if (!record) return [];
  const last = lastFound.get(transcripts);
  if (last?.record === record) return last.rows;
  const [find, contentOf] = [contentFinder(record.transcripts), contentKeys(position)];
  const rows = transcripts.map((transcript) => find(contentOf(transcript), transcript.id));
  lastFound.set(transcripts, { record, rows });
  return rows;
}

/** How many transcripts have another label than they had in training. Samples of one prompt are told apart by id. */
export function countChangedLabels(probe: Probe, transcripts: readonly Transcript[]): number {
  const rows = sameRows(probe, transcripts);
  return transcripts.filter((transcript, index) => {
    const [row, label] = [rows[index], labelOf(viewOfLabel(transcript, probe.label), probe.target ?? "")];
    return row?.id === transcript.id && label !== undefined && label !== row.label;
  }).length;
}

/** Stands for the fold of a family that was trained on by a probe which saved no folds. */
export const UNKNOWN_FOLD = -1;

/** Unrelated files number their rows alike, so such a name counts only beside a similar text. */
const isNumber = (name: string): boolean => /^\d+$/.test(name);

/** Makes the function that finds a training row of the same request, from the surest sign to the weakest. */
function rowFinder(rows: readonly TrainingRow[], group: string, byResponse: boolean) {
  const [byFamily, byRequest, byWording, byId] = (["family", "request", "wording", "id"] as const).map(
    (field) => groupBy(rows, (row) => row[field]),
  );
  return (transcript: Transcript): TrainingRow | undefined => {
    const { id, request, family } = transcript;
    const keys = [textKeys(transcript), ...(byResponse ? [responseKeys(transcript)] : [])];
    const alike = (candidates?: readonly TrainingRow[]) =>
      candidates?.find((row) => keys.some(({ sketch }) => likeness(row.sketch, sketch) >= ALIKE));
    const named = (index: typeof byId, name: string | undefined) => {
      if (name === undefined) return undefined;
      return isNumber(name) ? alike(index!.get(name)) : index!.get(name)?.[0];
    };
    const ofFamily = () =>
      (family === undefined ? undefined : byFamily!.get(family)?.[0]) ?? named(byRequest, family);
    return (
      named(byRequest, request) ??
      (group === "request" && request !== undefined ? undefined : (ofFamily() ?? named(byFamily, request))) ??
      keys.map(({ wording }) => (wording ? byWording!.get(wording)?.[0] : undefined)).find(Boolean) ??
      alike(byId!.get(id))
    );
  };
}

/** Where a family lay in training: the fold whose probe never saw it, and any group that it was held out with. */
export interface Place {
  readonly fold: number | null;
  readonly group?: string | undefined;
}

/**
 * Each transcript's place in training, or undefined if the saved probe never saw its family. One recognised transcript
 * marks its whole family. With `wholeGroups`, so does a value of the field that was held out.
 */
export function trainedPlaces(
  probe: Probe,
  transcripts: readonly Transcript[],
  { wholeGroups = false } = {},
): (Place | undefined)[] {
  const { group = "family", transcripts: all = [] } = probe.trainedOn ?? {};
  const rows = all.filter(({ fold }) => fold !== null);
  const [same, findRow, heldOutOf] = [
    sameRows(probe, transcripts),
    rowFinder(rows, group, rows.some(({ byResponse }) => byResponse) || areStatements(transcripts)),
    heldOutLookup(probe),
  ];
  const byGroup = new Map(wholeGroups && isClustering(group) ? rows.map((row) => [row.group, row]) : []);
  // Format 1 kept only ids and hashes of whole texts.
  const ids = new Set(probe.heldOut.map(({ id }) => id).filter((id) => !isNumber(id)));
  const own = transcripts.map((transcript, index): Place | undefined => {
    if (!probe.trainedOn)
      return heldOutOf(transcript) || ids.has(transcript.id) ? { fold: UNKNOWN_FOLD } : undefined;
    if (rows.length === 0) return undefined;
    if (typeof same[index]?.fold === "number") return same[index];
    return (
      findRow(transcript) ??
      (byGroup.size > 0 ? byGroup.get(clusterName(transcript, group) ?? "") : undefined)
    );
  });
  const families = familiesOf(transcripts, probe.position, group === "request");
  const recognised = range(own.length).filter((index) => own[index]);
  const ofFamily = new Map(recognised.map((index) => [families[index]!, own[index]!]));
  return own.map((place, index) => place ?? ofFamily.get(families[index]!));
}

export const trainedFolds = (...given: Parameters<typeof trainedPlaces>): (number | undefined)[] =>
  trainedPlaces(...given).map((place) => place?.fold ?? undefined);
