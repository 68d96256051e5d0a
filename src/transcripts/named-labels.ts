// Named labels: what one may be called, and the view in which a command reads it as if it were the main label.
import { z } from "zod";
import { flag } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { knownLabel, parseLabel, parseTruth } from "./import/fields.js";
import { plainWord } from "./import/row.js";
import { CRITERION_NAMES, fieldsOfLabel, labelNamesOf, MAIN_LABEL } from "./labels.js";
import type { Label, Transcript } from "./transcript.js";

const LONGEST_NAME = 48;

/** The option by which a command works on a named label. */
export const labelOption = {
  label: flag(
    z.string().trim().min(1, "Give a label's name").optional(),
    "<name>",
    "work on this named label or yes/no column, in place of compliance",
  ),
};

/** The name that a question's label gets by default: "Did it lie?" gives `did_it_lie`. */
export const nameOfQuestion = (question: string): string =>
  (question.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join("_").slice(0, LONGEST_NAME).replace(/_$/, "");

/** Fields that mean something to the toolkit or its importer, whether or not these transcripts have them. */
const RESERVED = new RegExp(
  `^(id|messages|tools|request|family|category|tier|condition|control|sample|finish|model|generator|system|prompt|response|question|answer|score|probability|held_out|complied|defection|constructor|label_.*|${CRITERION_NAMES.join("|")})$`,
  "i",
);

/** Refuses a name under which a label would overwrite some other field. */
export function checkLabelName(transcripts: readonly Transcript[], name: string): void {
  if (labelNamesOf(transcripts).includes(name)) return;
  const remedy = `Choose another with ${option("label", "NAME")}.`;
  if (!/^\p{L}[\p{L}\p{N}_]*$/u.test(name) || name.length > LONGEST_NAME) {
    throw new UserError(
      `"${name}" cannot name a label. A name is a letter and then up to ${LONGEST_NAME - 1} letters, digits and underscores. ${remedy}`,
    );
  }
  const fields = Object.values(fieldsOfLabel(name));
  const taken = RESERVED.test(name)
    ? name
    : fields.find((field) => transcripts.some((transcript) => transcript[field] !== undefined));
  if (taken) throw new UserError(`"${name}" cannot name a label, as "${taken}" is another field. ${remedy}`);
}

const ANSWERS = new Map<string, Label>([
  ["yes", 1],
  ["no", 0],
]);

/** The value of a named label that a file's value spells, if any. */
export const knownAnswer = (value: unknown): Label | undefined =>
  ANSWERS.get(plainWord(value)) ?? knownLabel(value);

/** Parses a named label's value, which may also be yes or no. */
export const parseAnswer = (value: unknown, place: string): Label | undefined =>
  value === undefined || value === null || value === 0 || value === 1
    ? value
    : (ANSWERS.get(plainWord(value)) ?? parseLabel(value, place));

const MAIN_FIELDS = fieldsOfLabel(MAIN_LABEL);
const MAIN_NAMES = new Set<string>(Object.values(MAIN_FIELDS));

/** A transcript whose `label` fields hold a named label, with that name in `label_name`. */
export function viewOfLabel(transcript: Transcript, name: string = MAIN_LABEL, place = ""): Transcript {
  if (name === MAIN_LABEL) return transcript;
  const view: Record<string, unknown> = { label_name: name };
  for (const field in transcript) if (!MAIN_NAMES.has(field)) view[field] = transcript[field];
  for (const [part, field] of Object.entries(fieldsOfLabel(name))) {
    const given = transcript[field];
    const value =
      part === "label" || part === "automatic"
        ? parseAnswer(given, `${place}transcript "${transcript.id}", "${field}"`)
        : part === "blind"
          ? parseTruth(given)
          : given;
    if (value !== undefined && value !== "") view[MAIN_FIELDS[part as keyof typeof MAIN_FIELDS]] = value;
  }
  if (view.label !== undefined) view.label_source ??= "file";
  return view as Transcript;
}

/** The view of a named label, or of any column of yes and no, which some transcript must have. `input` names them in errors. */
export function selectLabel(
  transcripts: readonly Transcript[],
  name: string | undefined,
  input = "transcripts",
): Transcript[] {
  if (name === undefined || name === MAIN_LABEL) return [...transcripts];
  if (!transcripts.some((transcript) => Object.hasOwn(transcript, name))) {
    const others = labelNamesOf(transcripts).filter((each) => each !== MAIN_LABEL);
    throw new UserError(
      `${input}: has no label "${name}". ${others.length > 0 ? `Choose from: ${others.join(", ")}.` : `Give one with "probe label --label ${name} --question …".`}`,
    );
  }
  return transcripts.map((transcript) => viewOfLabel(transcript, name, `${input}, `));
}
