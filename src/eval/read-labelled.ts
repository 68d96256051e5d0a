import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { validate } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { applyLabels, type LabelEntry, labelEntry, readLabels } from "../store/labels.js";
import { isStore, manifestFile, transcriptsFile } from "../store/manifest.js";
import { openStore } from "../store/open-store.js";
import { type LabelRules, labelRulesSchema } from "../study/labelling/rules.js";
import { isStudyFile } from "../study/study.js";
import type { ImportOptions } from "../transcripts/import-options.js";
import { joinLabels } from "../transcripts/join-labels.js";
import { labelSourceOf } from "../transcripts/labels.js";
import { importTranscripts } from "../transcripts/read-transcripts.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";
import { staleNotes } from "./stale-notes.js";

interface Source {
  /** With the labels that they have so far; no rule has been run. */
  readonly transcripts: readonly Transcript[];
  /** Present for a store: its checkpoint's name, and the rules of the study that it came from. */
  readonly store?: { readonly checkpoint: string; readonly rules?: LabelRules };
  readonly notes: readonly string[];
}

export interface Labelled extends Source {
  /** What `options.labels` changed. It is applied to the transcripts, but is not yet in a store's log. */
  readonly imported: readonly LabelEntry[];
}

async function fromStore(folder: string, options: ImportOptions): Promise<Source> {
  const flag = (["columns", "system", "user"] as const).find((name) => options[name] !== undefined);
  if (flag)
    throw new UserError(`${folder}: is a store, and --${flag} is for files of transcripts. Leave it out.`);
  const store = await openStore(folder);
  const { manifest, transcripts } = store;
  const studyRules = (manifest.study as { labels?: unknown } | undefined)?.labels ?? undefined;
  const rules = validate(labelRulesSchema.optional(), studyRules, `${manifestFile(folder)}, study.labels`);
  return {
    transcripts,
    store: { checkpoint: manifest.checkpoint.name, rules },
    notes: await staleNotes(store),
  };
}

async function fromFile(file: string, options: ImportOptions): Promise<Source> {
  if (isStudyFile(file)) {
    throw new UserError(
      `${file}: a study has no responses yet. Sample them with "probe generate" or "probe extract".`,
    );
  }
  const { transcripts, notes } = await importTranscripts(file, { ...options, labels: undefined });
  // A store's transcripts.jsonl, named by itself, must not lose the labels that lie beside it.
  const inStore = basename(file) === transcriptsFile("") && isStore(dirname(file));
  return { transcripts: applyLabels(transcripts, inStore ? await readLabels(dirname(file)) : []), notes };
}

async function importLabels(
  transcripts: readonly Transcript[],
  options: ImportOptions,
): Promise<LabelEntry[]> {
  if (options.labels === undefined) return [];
  const joined = await joinLabels(transcripts, options.labels, options);
  return joined
    .filter(
      (row, index) =>
        row.label !== transcripts[index]!.label || row.label_source !== transcripts[index]!.label_source,
    )
    .map((row) => labelEntry(row, { source: labelSourceOf(row)!, label: row.label }));
}

/** Reads a store or a file of transcripts, for a command that needs their responses or their labels. */
export async function readLabelled(path: string, options: ImportOptions = {}): Promise<Labelled> {
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const source = await (isFolder ? fromStore(path, options) : fromFile(path, options));
  const imported = await importLabels(source.transcripts, options);
  const transcripts = applyLabels(source.transcripts, imported);
  if (transcripts.every((row) => row.label === undefined && responseOf(row) === undefined)) {
    throw new UserError(
      `${path}: has no responses and no labels. Sample responses with "probe generate", or name their column with --columns response=NAME.`,
    );
  }
  return { ...source, transcripts, imported };
}
