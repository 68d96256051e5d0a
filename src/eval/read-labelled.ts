import { validate } from "../base/json.js";
import { option, UserError } from "../base/user-error.js";
import { type InputSource, inputName, type ResolvedInput, resolveInput } from "../store/input.js";
import { applyLabels } from "../store/labels.js";
import { manifestFile } from "../store/manifest.js";
import type { Store } from "../store/open-store.js";
import { type LabelRules, labelRulesSchema } from "../study/labelling/rules.js";
import { isStudyFile } from "../study/study.js";
import type { ImportOptions } from "../transcripts/import/options.js";
import { responseOf } from "../transcripts/transcript.js";
import { staleNotes } from "./stale-notes.js";

interface Labelled extends ResolvedInput {
  /** The label rules of the study that a store came from. */
  readonly rules?: LabelRules;
}

function studyRules({ folder, manifest }: Store): LabelRules | undefined {
  const rules = (manifest.study as { labels?: unknown } | undefined)?.labels ?? undefined;
  return validate(labelRulesSchema.optional(), rules, `${manifestFile(folder)}, study.labels`);
}

/** Reads an input for a command that needs its responses or its labels. No rule is run. */
export async function readLabelled(source: InputSource, options: ImportOptions): Promise<Labelled> {
  if (typeof source === "string" && isStudyFile(source)) {
    throw new UserError(
      `${source}: a study has no responses yet. Sample them with "probe generate" or "probe extract".`,
    );
  }
  const input = await resolveInput(source, options);
  const { transcripts, store } = input;
  if (
    transcripts.every((transcript) => transcript.label === undefined && responseOf(transcript) === undefined)
  ) {
    throw new UserError(
      `${inputName(source)}: has no responses and no labels. Sample responses with "probe generate", or say in ${option("columns")} which column is the "response".`,
    );
  }
  if (store) return { ...input, rules: studyRules(store), notes: await staleNotes(store) };
  // With no entries to apply, this gives each label that came with the file its `label_source`.
  return { ...input, transcripts: applyLabels(transcripts, []) };
}
