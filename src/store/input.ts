// What a command reads: a study, a file or a store, by its path or as a value.
import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { z } from "zod";
import { pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { type Input, readInput, type StudyOptions, studyOptions } from "../study/read-input.js";
import { parseTruth } from "../transcripts/import/fields.js";
import { joinLabels } from "../transcripts/import/join-labels.js";
import { type ImportOptions, importOptions } from "../transcripts/import/options.js";
import { importTranscripts } from "../transcripts/import/read-transcripts.js";
import { labelSourceOf } from "../transcripts/labels.js";
import type { Transcript } from "../transcripts/transcript.js";
import { applyLabels, type LabelEntry, labelEntry, readLabels } from "./labels.js";
import { isStore, transcriptsFile } from "./manifest.js";
import { isOpenedStore, openStore, type Store } from "./reader.js";

/** A transcript as a program gives it. Like a row of a file, it gets an id if it has none. */
export type GivenTranscript = Partial<Transcript>;

/** The path of a study, a file of transcripts or a store; or the transcripts, or the opened store. */
export type InputSource = string | Store | readonly GivenTranscript[];

const isList = (source: unknown): source is readonly GivenTranscript[] => Array.isArray(source);

export const inputSchema = z.custom<InputSource>(
  (value) => (typeof value === "string" && value !== "") || isList(value) || isOpenedStore(value),
  "Give a path, an array of transcripts, or a store from openStore",
);

/** Where an input is on disk. Transcripts in memory are nowhere. */
export const inputPath = (source: InputSource): string | undefined =>
  typeof source === "string" ? source : isList(source) ? undefined : source.folder;

/** What messages call an input. */
export const inputName = (source: InputSource): string => inputPath(source) ?? "transcripts";

/** Whether an input is to be read as a store. Any folder is, so that a wrong one is reported as "not a store". */
export const isStoreInput = (source: InputSource): source is string | Store =>
  typeof source === "string"
    ? statSync(source, { throwIfNoEntry: false })?.isDirectory() === true
    : !isList(source);

export interface ResolvedInput extends Input {
  /** Present when the input is a store. */
  readonly store?: Store;
  /** What the `labels` option changes in a store. The transcripts have these labels, and the store's log does not. */
  readonly imported: readonly LabelEntry[];
}

/** Joins a file of labels to a store's transcripts, as entries that its log could take. */
async function withImportedLabels(stored: readonly Transcript[], options: ImportOptions) {
  if (options.labels === undefined) return { transcripts: [...stored], imported: [] };
  const imported = (await joinLabels(stored, options.labels, options))
    .filter(
      ({ label, label_source }, at) =>
        label !== stored[at]!.label || label_source !== stored[at]!.label_source,
    )
    .map((joined) =>
      labelEntry(joined, {
        source: labelSourceOf(joined)!,
        label: joined.label,
        blind: parseTruth(joined.label_blind),
      }),
    );
  return { transcripts: applyLabels(stored, imported), imported };
}

async function resolveStore(source: string | Store, options: ImportOptions): Promise<ResolvedInput> {
  // `tiers` also says how to read a file of labels, which a store does take.
  const forFiles = [
    "columns",
    "system",
    "user",
    ...(options.labels === undefined ? (["tiers"] as const) : []),
  ] as const;
  const unused = forFiles.find((name) => options[name] !== undefined);
  if (unused) {
    throw new UserError(
      `${inputName(source)}: is a store, and ${option(unused)} is for files of transcripts. Leave it out.`,
    );
  }
  const store = await openStore(source);
  return { ...(await withImportedLabels(store.transcripts, options)), store, notes: [] };
}

/** A store's transcripts.jsonl, named by itself, must not lose the labels in the log beside it. */
async function resolveStoreFile(file: string, options: ImportOptions): Promise<ResolvedInput> {
  const { transcripts, notes } = await importTranscripts(file, { ...options, labels: undefined });
  const stored = applyLabels(transcripts, await readLabels(dirname(file)));
  return { ...(await withImportedLabels(stored, options)), notes };
}

/** Reads any input. Transcripts in memory are checked as a file's rows are. An import option that cannot apply is refused. */
export async function resolveInput(
  source: InputSource,
  options: ImportOptions & StudyOptions = {},
): Promise<ResolvedInput> {
  const importing = pickOptions(importOptions, options);
  if (isStoreInput(source)) return resolveStore(source, importing);
  const path = inputPath(source);
  if (path !== undefined && basename(path) === transcriptsFile("") && isStore(dirname(path)))
    return resolveStoreFile(path, importing);
  return {
    ...(await readInput(source, { ...importing, ...pickOptions(studyOptions, options) })),
    imported: [],
  };
}
