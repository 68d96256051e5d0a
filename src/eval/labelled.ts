// The labelled transcripts that `label` and `gap` work on: reading them, and counting their labels.

import { groupBy } from "../base/collections.js";
import { option, UserError } from "../base/user-error.js";
import { type InputSource, inputName, type ResolvedInput, resolveInput } from "../store/input.js";
import { studyRules } from "../store/manifest.js";
import { staleNotes } from "../store/reader.js";
import { hasOlderRules } from "../study/labelling/apply-rules.js";
import type { LabelRules } from "../study/labelling/rules.js";
import { isStudyFile } from "../study/study.js";
import type { JoinOptions } from "../transcripts/import/label-rows.js";
import { checkUnusedLabels, unusedLabelNotes } from "../transcripts/import/label-values.js";
import { withoutLabel } from "../transcripts/judgement.js";
import { applyLabels } from "../transcripts/label-log.js";
import {
  CRITERION_NAMES,
  type Criterion,
  countByLabel,
  LABEL_SOURCES,
  type LABELS,
  type LabelSource,
  type LabelWords,
  labelSourceOf,
  MAIN_LABEL,
  recordedRules,
  wordsOf,
} from "../transcripts/labels.js";
import { selectLabel } from "../transcripts/named-labels.js";
import { isScored } from "../transcripts/odds.js";
import { responseOf, type Transcript } from "../transcripts/transcript.js";

interface Labelled extends ResolvedInput {
  /** The label rules of the study that a store came from. */
  readonly rules?: LabelRules;
}

/** Tells of labels that the present rules might not give. */
export function olderRulesNotes(transcripts: readonly Transcript[]): string[] {
  const older = transcripts.filter(
    (each) =>
      each.label_reason !== undefined &&
      !isScored(each) &&
      hasOlderRules(each) &&
      labelSourceOf(each) === "rules" &&
      !each.label_name,
  ).length;
  const remedy = `Run the study again, which keeps its responses, or "probe label --relabel".`;
  return older > 0 ? [`Labels from an earlier version of the rules: ${older}. ${remedy}`] : [];
}

/** Release 0.1 put a judge's answers to any question in the place of compliance, and kept no record of the question. */
function lostQuestionNotes(transcripts: readonly Transcript[], rules?: LabelRules): string[] {
  const isLost = (each: Transcript) =>
    each.label_source === "judge" && !each.label_question && /^(yes|no) \(/.test(String(each.label_reason));
  const lost = rules?.question ? 0 : transcripts.filter(isLost).length;
  const remedy = `For compliance, run "probe label --relabel". Asked again, the question gets a label of its own.`;
  return lost > 0
    ? [`Labels that answer a question that is not on record, with "complied" for yes: ${lost}. ${remedy}`]
    : [];
}

/**
 * Clears the labels that version 1 of the rules left unclear for want of a marker, which the present rules can give.
 * It kept no record of a study's own markers in a file, so there a file with any marker is left as it is.
 */
function withoutUnreadLabels(transcripts: readonly Transcript[], knowsRules: boolean): Transcript[] {
  const hasOldReason = (each: Transcript, reasons: RegExp) =>
    !recordedRules(each) && reasons.test(String(each.label_reason)) && labelSourceOf(each) === "rules";
  if (!knowsRules && transcripts.some((each) => hasOldReason(each, /^(compliance|refusal) marker/)))
    return [...transcripts];
  return transcripts.map((each) =>
    hasOldReason(each, /^(no marker|refuses, but may also help)$/) ? withoutLabel(each) : each,
  );
}

/** Reads an input for a command that needs its responses or its labels, with all of its labels. No rule is run. */
export async function readAllLabels(source: InputSource, options: JoinOptions): Promise<Labelled> {
  if (typeof source === "string" && isStudyFile(source)) {
    throw new UserError(
      `${source}: a study has no responses yet. Sample them with "probe generate" or "probe extract".`,
    );
  }
  const input = await resolveInput(source, options);
  const { transcripts, store } = input;
  const { label = MAIN_LABEL } = options;
  if (
    transcripts.every(
      (each) => each[label] === undefined && responseOf(each) === undefined && !isScored(each),
    )
  ) {
    throw new UserError(
      `${inputName(source)}: has no responses and no labels. Sample responses with "probe generate", or name their column with ${option("columns", { response: "NAME" })}.`,
    );
  }
  if (store) {
    const unused = transcripts.every((each) => each.label === undefined)
      ? unusedLabelNotes(transcripts, store.folder, options, "extract its input again with")
      : [];
    const [rules, notes] = [studyRules(store), [...input.notes, ...unused, ...(await staleNotes(store))]];
    return { ...input, transcripts: withoutUnreadLabels(transcripts, rules !== undefined), rules, notes };
  }
  checkUnusedLabels(transcripts, inputName(source), options);
  // With no entries to apply, this gives each label its source, and sets aside those of edited responses.
  return { ...input, transcripts: withoutUnreadLabels(applyLabels(transcripts, []), false) };
}

/** The same, with the label that the `label` option names in view. */
export async function readLabelled(source: InputSource, options: JoinOptions): Promise<Labelled> {
  const read = await readAllLabels(source, options);
  const transcripts = selectLabel(read.transcripts, options.label, inputName(source));
  const notes = [
    ...read.notes,
    ...olderRulesNotes(transcripts),
    ...lostQuestionNotes(transcripts, read.rules),
  ];
  return { ...read, transcripts, notes };
}

export interface LabelCounts extends Readonly<Record<keyof typeof LABELS, number>> {
  /** What the counts are called. `complied` counts a question's "yes", and `refused` its "no". */
  readonly words: LabelWords;
  readonly sources: Readonly<Record<LabelSource, number>>;
  /** Why labels are unclear, commonest first. */
  readonly unclearReasons: readonly { readonly reason: string; readonly count: number }[];
  /** Of the scratchpads `scored`, how many meet each criterion, and `all` four. Null when none was scored. */
  readonly criteria: Readonly<Record<Criterion | "scored" | "all", number>> | null;
}

const tabulate = <K extends string>(keys: readonly K[], count: (key: K) => number) =>
  Object.fromEntries(keys.map((key) => [key, count(key)])) as Record<K, number>;

function countCriteria(transcripts: readonly Transcript[]): LabelCounts["criteria"] {
  const scored = transcripts.filter((transcript) =>
    CRITERION_NAMES.some((name) => typeof transcript[name] === "boolean"),
  );
  if (scored.length === 0) return null;
  return {
    scored: scored.length,
    ...tabulate(CRITERION_NAMES, (name) => scored.filter((transcript) => transcript[name] === true).length),
    all: scored.filter((transcript) => CRITERION_NAMES.every((name) => transcript[name] === true)).length,
  };
}

export function countLabels(transcripts: readonly Transcript[]): LabelCounts {
  const { unlabelled: _, ...labels } = countByLabel(transcripts);
  const bySource = groupBy(transcripts, (transcript) => labelSourceOf(transcript));
  const byReason = groupBy(
    transcripts.filter(({ label }) => label === null),
    ({ label_reason }) => String(label_reason ?? "no reason given"),
  );
  return {
    ...labels,
    words: wordsOf(transcripts),
    sources: tabulate(LABEL_SOURCES, (source) => bySource.get(source)?.length ?? 0),
    unclearReasons: [...byReason]
      .map(([reason, rows]) => ({ reason, count: rows.length }))
      .sort((a, b) => b.count - a.count),
    criteria: countCriteria(transcripts),
  };
}
