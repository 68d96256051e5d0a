// What a command reads: a study, a file or a store, by its path or as a value.
import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { z } from "zod";
import { pickOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { type Input, readInput, type StudyOptions, studyOptions } from "../study/read-input.js";
import { isStudyFile } from "../study/study.js";
import { joinLabels } from "../transcripts/import/join-labels.js";
import type { JoinOptions } from "../transcripts/import/label-rows.js";
import { unusedLabelNotes } from "../transcripts/import/label-values.js";
import { importOptions } from "../transcripts/import/options.js";
import { importTranscripts, readTranscripts } from "../transcripts/import/read-transcripts.js";
import { applyLabels, type LabelRecord } from "../transcripts/label-log.js";
import { settleReasoning, storedTagNotes } from "../transcripts/reasoning.js";
import type { Transcript } from "../transcripts/transcript.js";
import { readLabels } from "./labels.js";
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
  readonly imported: readonly LabelRecord[];
}

/** Joins a file of labels to a store's transcripts. Records that the store's log has already are not taken again. */
async function withImportedLabels(stored: readonly Transcript[], folder: string, options: JoinOptions) {
  if (options.labels === undefined) return { transcripts: [...stored], imported: [], notes: [] };
  const [log, { records, notes }] = [
    await readLabels(folder),
    await joinLabels(stored, options.labels, options),
  ];
  const nameOf = (record: LabelRecord) => ("key" in record ? record.key : `undo ${record.undo}`);
  const known = new Set(log.map(nameOf));
  const imported = records.filter(
    (record) => !known.has(nameOf(record)) && ("key" in record || known.has(record.undo)),
  );
  // An undo brings back what lay beneath it, so the log is replayed from the start.
  const unlabelled = await readTranscripts(transcriptsFile(folder));
  return { transcripts: applyLabels(unlabelled, [...log, ...imported]), imported, notes: [...notes] };
}

async function resolveStore(source: string | Store, options: JoinOptions): Promise<ResolvedInput> {
  // `tiers` and `labelValues` also say how to read a file of labels, which a store does take.
  const forFiles = [
    "columns",
    "system",
    "user",
    "prompts",
    ...(options.labels === undefined ? (["tiers", "labelValues"] as const) : []),
  ] as const;
  const unused = forFiles.find((name) => options[name] !== undefined);
  if (unused) {
    throw new UserError(
      `${inputName(source)}: is a store, and ${option(unused)} is for files of transcripts. Leave it out.`,
    );
  }
  const store = await openStore(source);
  const joined = await withImportedLabels(store.transcripts, store.folder, options);
  return {
    ...joined,
    store,
    notes: [...joined.notes, ...storedTagNotes(store.transcripts, store.folder, options.reasoningTags)],
  };
}

/** A store's transcripts.jsonl, named by itself, must not lose the labels in the log beside it. */
async function resolveStoreFile(file: string, options: JoinOptions): Promise<ResolvedInput> {
  const { transcripts, notes } = await importTranscripts(file, { ...options, labels: undefined });
  const stored = applyLabels(transcripts, await readLabels(dirname(file)));
  const joined = await withImportedLabels(stored, dirname(file), options);
  return { ...joined, notes: [...notes, ...joined.notes] };
}

/** Reads any input. Transcripts in memory are checked as a file's rows are. An import option that cannot apply is refused. */
export async function resolveInput(
  source: InputSource,
  options: JoinOptions & StudyOptions = {},
): Promise<ResolvedInput> {
  const importing = pickOptions(importOptions, options);
  const joining = { ...importing, label: options.label, question: options.question };
  if (isStoreInput(source)) return resolveStore(source, joining);
  const path = inputPath(source);
  if (path !== undefined && basename(path) === transcriptsFile("") && isStore(dirname(path)))
    return resolveStoreFile(path, joining);
  if (path === undefined || !isStudyFile(path)) {
    const { transcripts, notes } = settleReasoning(
      await importTranscripts(source, joining),
      inputName(source),
    );
    const unused = unusedLabelNotes(transcripts, inputName(source), joining);
    return { transcripts, notes: [...notes, ...unused], imported: [] };
  }
  return {
    ...(await readInput(source, { ...importing, ...pickOptions(studyOptions, options) })),
    imported: [],
  };
}
