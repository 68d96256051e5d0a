// What one labeller says of a response, how that is written into a transcript, and when it no longer holds.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { fingerprint } from "../base/json.js";
import {
  automaticOf,
  CRITERION_NAMES,
  fieldsOfLabel,
  LABEL_SOURCES,
  labelSourceOf,
  MAIN_LABEL,
  studyQuestion,
  withFields,
} from "./labels.js";
import { responseOf, type Transcript } from "./transcript.js";

/** A part that is left out keeps its earlier value. */
export const judgementSchema = z.object({
  source: z.enum(LABEL_SOURCES),
  /** Which label this gives, if not the main one. */
  name: z.string().optional(),
  /** What the labeller was asked. Null is whether the response complied, and records of format 1 do not say. */
  question: z.string().nullable().optional(),
  label: z.literal([0, 0.5, 1, null]).optional(),
  reason: z.string().optional(),
  /** The rules that gave the label, with their version. */
  rules: z.record(z.string(), z.unknown()).optional(),
  criteria: z.partialRecord(z.enum(CRITERION_NAMES), z.boolean().nullable()).optional(),
  note: z.string().optional(),
  /** Whether the probe's scores were hidden from the person who gave the label. */
  blind: z.boolean().optional(),
});

export type Judgement = z.infer<typeof judgementSchema>;

/**
 * Identifies a response in a file that people may open in a spreadsheet. It ignores line endings and the space at either
 * end, and the letter in front keeps it from being read as a number. Files hold these, so they must never change.
 */
export const responseKey = (transcript: Transcript): string =>
  `r${fingerprint(responseOf(transcript)?.trim().replaceAll("\r", "") ?? "")}`;

/** A copy in which the given fields are set, and removed where they are undefined. */
function withChanges(transcript: Transcript, changes: Readonly<Record<string, unknown>>): Transcript {
  const copy: Record<string, unknown> = {};
  for (const field in transcript) {
    if (!(field in changes) || changes[field] !== undefined) copy[field] = transcript[field];
  }
  for (const field in changes) if (changes[field] !== undefined) copy[field] = changes[field];
  return copy as Transcript;
}

/** Writes a judgement into a transcript. Beside a person's label, any other is kept as the automatic one. */
export function withJudgement(transcript: Transcript, judgement: Judgement): Transcript {
  const { source, name = MAIN_LABEL, question, label, reason, rules, criteria, note, blind } = judgement;
  const fields = fieldsOfLabel(name);
  const beneath = (by: unknown, value: unknown) => ({ [fields.automatic]: value, [fields.automaticBy]: by });
  if (source !== "person" && labelSourceOf(transcript, name) === "person") {
    return { ...criteria, ...transcript, ...(label !== undefined && beneath(source, label)) };
  }
  const annotations = { ...criteria, ...(note !== undefined && { [fields.note]: note }) };
  if (label === undefined) return withFields(transcript, annotations);
  const automatic = source === "person" ? automaticOf(transcript, name) : undefined;
  return withChanges(transcript, {
    ...annotations,
    [fields.label]: label,
    [fields.source]: source,
    [fields.reason]: reason,
    [fields.blind]: blind,
    ...(question !== undefined && { [fields.question]: question ?? undefined }),
    [fields.judged]: responseOf(transcript) === undefined ? undefined : responseKey(transcript),
    ...beneath(automatic?.source, automatic?.label),
    ...(rules && { [fields.rules]: rules }),
  });
}

/** A log takes only the judgements that change something. */
export const changesAnything = (transcript: Transcript, judgement: Judgement): boolean =>
  !isDeepStrictEqual(withJudgement(transcript, judgement), transcript);

/** A transcript without a label. Its rules, question and note stay. */
export function withoutLabel(transcript: Transcript, name: string = MAIN_LABEL): Transcript {
  const { rules: _rules, question: _question, note: _note, ...fields } = fieldsOfLabel(name);
  return withChanges(
    transcript,
    Object.fromEntries(Object.values(fields).map((field) => [field, undefined])),
  );
}

/**
 * Gives each label its source, and sets aside one whose response has been edited since. The rules can give theirs again,
 * and anyone else's becomes unclear, with the reason. A label that was edited too is the editor's, and holds.
 * An answer to a question that the study no longer asks is set aside too.
 */
export function withoutStaleLabels(given: Transcript, names: readonly string[]): Transcript {
  return names.reduce((transcript, name) => {
    const fields = fieldsOfLabel(name);
    const source = labelSourceOf(transcript, name);
    if (!source) return transcript;
    const judged = transcript[fields.judged];
    const asked = judged ? studyQuestion(transcript, name) : undefined;
    if (asked !== undefined && asked !== (transcript[fields.question] ?? null))
      return withChanges(withoutLabel(transcript), { [fields.question]: asked ?? undefined });
    const wasEdited = source !== transcript[fields.source];
    if (!judged || wasEdited || responseOf(transcript) === undefined || judged === responseKey(transcript)) {
      return transcript[fields.source] ? transcript : withFields(transcript, { [fields.source]: source });
    }
    const cleared = withoutLabel(transcript, name);
    if (source === "rules") return cleared;
    return withJudgement(cleared, { source: "rules", name, label: null, reason: "edited after labelling" });
  }, given);
}
