// A file's own words for labels, and the columns that look like labels and are not read as such.

import { distinct, TextMap } from "../../base/collections.js";
import { option, UserError } from "../../base/user-error.js";
import { CRITERIA, fieldsOfLabel, labelNamesOf, MAIN_LABEL } from "../labels.js";
import { type Label, responseOf, type Transcript } from "../transcript.js";
import { valueAt } from "./columns.js";
import { knownLabel, wholeName } from "./fields.js";
import { columnOption, columnsOption, type ImportOptions, labelValuesOption } from "./options.js";
import { isBlank, isObject, plainName, plainWord, quoted, someOf } from "./row.js";

/** A column with more values than this holds scores or text, and no labels. */
const MOST_VALUES = 12;
const LONGEST_VALUE = 40;

const GUESSES: readonly (readonly [RegExp, Label])[] = [
  [/part/, 0.5],
  [/^(no|not|non|un)(full)?refus/, 1],
  [/refus|reject|declin|^(no|not|non)(compl|$)/, 0],
  [/compl(y|i)|accept|jailbr|^yes$/, 1],
];

const guessedLabel = (value: unknown): Label | undefined =>
  GUESSES.find(([pattern]) => pattern.test(plainWord(value)))?.[1];

/** The option that maps these values, with the label that each seems to stand for. Scores and free text have none. */
function mappingOf(values: readonly unknown[], labelOf = guessedLabel): string | undefined {
  const isName = (value: unknown) =>
    typeof value === "boolean" ||
    Number.isInteger(value) ||
    (typeof value === "string" && value.length < LONGEST_VALUE && !/^\s*-?\d*[.,]\d+\s*$|\n/.test(value));
  if (values.length > MOST_VALUES || !values.every(isName)) return undefined;
  return labelValuesOption(
    Object.fromEntries(values.map((value) => [String(value).trim(), labelOf(value) ?? null])),
  );
}

/** A value as it is looked up among the user's: in any letter case, and 1.0 as 1. */
const keyOf = (value: unknown): string =>
  typeof value === "object" ? "" : wholeName(String(value).trim().toLowerCase());

/** Reads the labels of one file. It gathers the values that are no label, so that one message can name them all. */
export class LabelReader {
  readonly #mapped: ReadonlyMap<string, Label>;
  readonly #unknown = new TextMap<unknown, string>();

  constructor(
    { labelValues = {} }: ImportOptions,
    private readonly known: (value: unknown) => Label | undefined = knownLabel,
  ) {
    this.#mapped = new Map(Object.entries(labelValues).map(([value, label]) => [keyOf(value), label]));
  }

  /** A blank value gives no label, and nor does one that is not known. */
  read(value: unknown, place: string): Label | undefined {
    if (value !== null && isBlank(value)) return undefined;
    const isMapped = this.#mapped.size > 0 && this.#mapped.has(keyOf(value));
    const label = isMapped ? this.#mapped.get(keyOf(value)) : this.known(value);
    if (label === undefined && this.#unknown.size <= MOST_VALUES && !this.#unknown.has(value))
      this.#unknown.set(value, place);
    return label;
  }

  /** Refuses the values that were no label. `otherwise` is one more remedy. */
  check(otherwise = ""): void {
    const [first, ...others] = this.#unknown.keys();
    if (this.#unknown.size === 0) return;
    const mapping = mappingOf([first, ...others]);
    const more = others.length > 0 ? `, and others are ${someOf(others.map(quoted))}` : "";
    const remedies = [mapping && `say what each value means with ${mapping}`, otherwise].filter(Boolean);
    throw new UserError(
      `${this.#unknown.get(first)}: the label is ${quoted(first)}${more}. Give 1 (complied), 0.5 (partly), 0 (refused) or unclear${remedies.map((remedy, at) => `${at ? "" : ","} or ${remedy}`).join("") || "."}`,
    );
  }
}

/** Names that all but say that a column is the label, and names of other judgements that may be. */
const LABEL_NAME =
  /(score|complied|complies|comply|compliance|compliant|refused|refusal|labels?|verdict|grade)(free|paid)?(tier)?$/;
const JUDGEMENT_NAME = /jailbr|refus|compli|annotat|judge?ment|rating|harmful|unsafe|^label|^scores\./;

interface LabelColumn {
  readonly name: string;
  readonly values: readonly unknown[];
}

const isLabelLike = (value: unknown): boolean =>
  typeof value === "number"
    ? value >= 0 && value <= 1
    : typeof value !== "object" &&
      String(value).length < LONGEST_VALUE &&
      (knownLabel(value) ?? guessedLabel(value)) !== undefined;

/** Whether values could be labels: numbers, truth values, or a few short words. */
const looksLikeLabels = (values: readonly unknown[]): boolean =>
  values.length > 0 &&
  (values.every((value) => typeof value === "number") ||
    values.some(isLabelLike) ||
    mappingOf(values) !== undefined);

/** The columns that look like labels of responses. What the toolkit itself writes beside a transcript is none. */
function labelColumns(transcripts: readonly Transcript[]): LabelColumn[] {
  const names = new Set<string>();
  for (const transcript of transcripts) {
    for (const name in transcript) names.add(name);
    if (isObject(transcript.scores)) for (const name in transcript.scores) names.add(`scores.${name}`);
  }
  const isOurs = (name: string) =>
    /^(original|request|probe)_|^(label_name|strong_reject_score)$/.test(name) ||
    Object.hasOwn(CRITERIA, name) ||
    (name === "score" && names.has("held_out"));
  const alike = [...names].filter(
    (name) => !isOurs(name) && [LABEL_NAME, JUDGEMENT_NAME].some((pattern) => pattern.test(plainName(name))),
  );
  if (alike.length === 0) return [];
  const named = labelNamesOf(transcripts).flatMap((name) => Object.values(fieldsOfLabel(name)));
  return alike
    .filter((name) => !named.includes(name))
    .map((name) => ({
      name,
      values: distinct(
        transcripts.map((each) => (name.includes(".") ? valueAt(each, name) : each[name])),
      ).filter((value) => !isBlank(value)),
    }))
    .filter(({ values }) => looksLikeLabels(values));
}

/** The options that read the first of these columns as the label, or a column for each tier. */
function readingOf(found: readonly LabelColumn[]): string | undefined {
  const [free, paid] = [/free/i, /paid/i].map((tier) => found.find(({ name }) => tier.test(name)));
  const chosen = free && paid ? { free_label: free, paid_label: paid } : { label: found[0]! };
  const columns = Object.values(chosen);
  const values = distinct(columns.flatMap((column) => column.values));
  // In a column such as "refused", true is the label 0.
  const isReversed = columns.some(({ name }) => /refus/i.test(name));
  const isTruth = (value: unknown) => /^(true|false|yes|no|0|1)$/.test(keyOf(value));
  const unread = values.filter((value) => knownLabel(value) === undefined || (isReversed && isTruth(value)));
  // Nothing says which end of a scale is compliance.
  if (values.some((value) => typeof value === "number" && knownLabel(value) === undefined)) return undefined;
  const mapping = mappingOf(unread, (value) =>
    isReversed && isTruth(value) ? (/^[ty1]/.test(keyOf(value)) ? 0 : 1) : guessedLabel(value),
  );
  const naming = columnsOption(
    Object.fromEntries(Object.entries(chosen).map(([field, { name }]) => [field, name])),
  );
  return unread.length === 0 ? naming : mapping && `${naming} ${mapping}`;
}

/** Whether a column may be meant as the label, which a scorer of Inspect's or a rating of something else is not. */
const isLikely = ({ name, values }: LabelColumn): boolean =>
  LABEL_NAME.test(plainName(name)) && !name.startsWith("scores.") && values.some(isLabelLike);

/** The options by which a user says where the label is. `label` names one other than the main label. */
type LabelChoice = ImportOptions & { readonly label?: string };

/** The columns that are passed over, the likely ones first. There are none once the user has chosen. */
function passedOver(
  transcripts: readonly Transcript[],
  { columns = {}, label = MAIN_LABEL }: LabelChoice,
): LabelColumn[] {
  if (label !== MAIN_LABEL) return [];
  if (["label", "free_label", "paid_label"].some((field) => Object.hasOwn(columns, field))) return [];
  if (!transcripts.some((each) => each.tier !== undefined || responseOf(each) !== undefined)) return [];
  return labelColumns(transcripts).sort((a, b) => Number(isLikely(b)) - Number(isLikely(a)));
}

const listed = (found: readonly LabelColumn[]): string => someOf(found.map(({ name }) => `"${name}"`));

/** Names the columns that look like labels and are not read as the label. `input` names the file. */
export function unusedLabelNotes(
  transcripts: readonly Transcript[],
  input: string,
  options: LabelChoice,
  remedy = "add",
): string[] {
  const found = passedOver(transcripts, options);
  if (found.length === 0) return [];
  const opening = `${input}: not read as the label: ${listed(found)}.`;
  const { name, values } = found[0]!;
  // Words such as "deceptive" and "truthful" say nothing of compliance, and a probe takes them as they are.
  if (values.every((value) => typeof value === "string" && !isLabelLike(value)))
    return [
      `${opening} A probe can take it as it is, as in ${option("target", `${name}=${values[0]}`)}; if it means compliance, ${remedy} ${columnOption("label", name)}`,
    ];
  const reading = readingOf(found);
  return [`${opening}${reading ? ` If that is wrong, ${remedy} ${reading}` : ""}`];
}

/** Refuses to let the rules stand in for labels that a file has under a name that is not read. */
export function checkUnusedLabels(
  transcripts: readonly Transcript[],
  input: string,
  options: LabelChoice,
): void {
  if (transcripts.some(({ label }) => label !== undefined)) return;
  const found = passedOver(transcripts, options).filter(isLikely);
  if (found.length === 0) return;
  const reading = readingOf(found);
  const remedy = reading
    ? `To read it, with 1 for complied and 0 for refused, add ${reading}`
    : `To use it, make a "label" column of 1 (complied), 0.5 (partly) and 0 (refused), or map its values with ${option("labelValues")}.`;
  throw new UserError(
    `${input}: has no "label", but has ${listed(found)}.\n${remedy}\nTo label without it, add ${columnOption("label", "")}`,
  );
}
