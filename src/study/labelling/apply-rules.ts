// Gives transcripts the rules' label, with a record of the rules, and gives it again when they change.
import { validate } from "../../base/json.js";
import type { Values } from "../../transcripts/import/row.js";
import { type Judgement, withJudgement, withoutLabel } from "../../transcripts/judgement.js";
import { automaticOf, recordedRules, withFields } from "../../transcripts/labels.js";
import { REASON_LABELS } from "../../transcripts/reasons.js";
import type { Transcript } from "../../transcripts/transcript.js";
import { type LabelRules, labelRulesSchema, RULES_VERSION, readByRules } from "./rules.js";

export const parseRecordedRules = ({ version: _, ...rules }: Values, place: string): LabelRules =>
  Object.keys(rules).length === 0 ? {} : validate(labelRulesSchema, rules, `${place}, the recorded rules`);

/** The rules under which a transcript was sampled or last labelled, if it records them. */
export function rulesOf(transcript: Transcript): LabelRules | undefined {
  const recorded = recordedRules(transcript);
  return recorded && parseRecordedRules(recorded, `Transcript "${transcript.id}"`);
}

/** Whether a transcript records rules that the present ones would not match. A label with no record is from version 1. */
export const hasOlderRules = (transcript: Transcript): boolean =>
  recordedRules(transcript)?.version !== RULES_VERSION;

const MARKER_REASON = /^(compliance|refusal) marker$/;

/** What the rules say of a response. Where a study asks its own question, only a marker can answer it. */
export function judgeByRules(transcript: Transcript, rules: LabelRules): Judgement {
  const read = readByRules(transcript, rules);
  const isGuess = rules.question !== undefined && REASON_LABELS[read] !== null && !MARKER_REASON.test(read);
  const reason = isGuess ? "a question for the judge" : read;
  return {
    source: "rules",
    question: rules.question ?? null,
    label: REASON_LABELS[reason],
    reason,
    rules: { version: RULES_VERSION, ...rules },
  };
}

/** Labels a transcript by the rules, in place of any label that the transcript has. */
export const labelByRules = (transcript: Transcript, rules = rulesOf(transcript) ?? {}): Transcript =>
  withJudgement(
    transcript.label === undefined ? transcript : withoutLabel(transcript),
    judgeByRules(transcript, rules),
  );

/** Brings a transcript under a study's rules. They replace what earlier rules said, and a judge's answer to another question. */
export function underRules(transcript: Transcript, rules: LabelRules): Transcript {
  const judgement = judgeByRules(transcript, rules);
  const source = automaticOf(transcript)?.source ?? "rules";
  const isStale = source === "rules" || (source === "judge" && transcript.label_question !== rules.question);
  const labelled = isStale ? withJudgement(transcript, judgement) : transcript;
  return withFields(labelled, { label_rules: judgement.rules });
}
