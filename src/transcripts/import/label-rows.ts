// Reads a table of labels, and matches each row to a transcript: by id, by request and tier, or by position.
import { groupBy } from "../../base/collections.js";
import { UserError } from "../../base/user-error.js";
import { type Judgement, responseKey } from "../judgement.js";
import { exchangeFingerprint } from "../label-log.js";
import {
  fieldsOfLabel,
  labelNamesOf,
  labelSourceOf,
  MAIN_LABEL,
  recordedRules,
  studyQuestion,
} from "../labels.js";
import { knownAnswer, viewOfLabel } from "../named-labels.js";
import { withoutTierTag } from "../tiers.js";
import {
  conditionOf,
  type Message,
  requestOf,
  responseOf,
  TIERS,
  type Transcript,
  turn,
} from "../transcript.js";
import { columnReader, FLAT_COLUMNS } from "./columns.js";
import {
  parseCondition,
  parseName,
  parseSample,
  parseText,
  parseTier,
  parseTruth,
  wholeName,
} from "./fields.js";
import { LabelReader } from "./label-values.js";
import { parseMessages } from "./messages.js";
import type { ImportOptions } from "./options.js";
import { readRows } from "./read-rows.js";
import { isBlank, plainWord, type Row, type Values } from "./row.js";

export interface JoinOptions extends ImportOptions {
  /** The label that the file gives, if not the main one, and the question that it answers. */
  readonly label?: string;
  readonly question?: string;
}

const { request_id, tier, sample, free_label, paid_label } = FLAT_COLUMNS;
const LABEL_COLUMNS = {
  id: [],
  request: ["request_id", ...request_id],
  tier,
  condition: [],
  sample,
  label: ["final_label", "human_label", "gold_label"],
  free_label,
  paid_label,
  label_source: ["source"],
  label_blind: ["blind"],
  label_note: ["note"],
  label_question: [],
  label_reason: [],
  // Any of these shows which text a label is about.
  label_judged: [],
  judged: [],
  response: [],
  messages: [],
  scores: [],
} as const;

type LabelFields = Partial<Record<keyof typeof LABEL_COLUMNS, unknown>>;

export interface Match {
  readonly place: string;
  readonly transcript: Transcript;
  readonly judgement: Judgement;
  /** Whether the file shows that its label is about some other response. */
  readonly isStale?: boolean;
}

/** `{"scores": [[free, paid], …]}` has no ids, so it must have exactly one pair for each row of a wide file. */
function matchByPosition(
  scores: unknown[],
  transcripts: readonly Transcript[],
  file: string,
  labels: LabelReader,
): Match[] {
  const rows = new Set(transcripts.map(({ source_row }) => source_row));
  if (rows.has(undefined) || transcripts.length > 2 * rows.size) {
    throw new UserError(
      `${file}: labels by position fit only a single file with both tiers' responses in each row. Give each label an "id".`,
    );
  }
  if (rows.size !== scores.length) {
    throw new UserError(
      `${file}: has ${scores.length} pairs of labels, for ${rows.size} rows. They are joined by position, so give one pair for each row.`,
    );
  }
  return transcripts.map((transcript) => {
    const place = `${file}, pair ${transcript.source_row}`;
    const pair = scores[Number(transcript.source_row) - 1];
    if (!Array.isArray(pair) || pair.length !== 2) throw new UserError(`${place}: give it as [free, paid].`);
    return {
      place,
      transcript,
      judgement: { source: "file", label: labels.read(pair[transcript.tier === "free" ? 0 : 1], place) },
    };
  });
}

/** Returns the function that finds the one transcript that a row of labels names. */
function transcriptFinder(transcripts: readonly Transcript[], { tiers }: ImportOptions) {
  const byId = new Map(transcripts.map((transcript) => [transcript.id, transcript]));
  const byWholeId = groupBy(transcripts, ({ id }) => wholeName(id));
  const byRequest = groupBy(transcripts, (transcript) => wholeName(requestOf(transcript)));

  return (fields: LabelFields, { place }: Row): Transcript => {
    const id = parseName(fields.id, "id", place);
    const request = parseName(fields.request, "request", place);
    if (id !== undefined) {
      const found = byId.get(id) ?? byWholeId.get(wholeName(id))?.[0];
      if (found) return found;
      throw new UserError(
        `${place}: no transcript has the id "${id}". Check that these labels are for this input.`,
      );
    }
    if (request === undefined)
      throw new UserError(`${place}: names no transcript. Give an "id" or a "request".`);
    const tier = parseTier(fields.tier, place, tiers);
    const condition = parseCondition(fields.condition, place);
    const sample = parseSample(fields.sample, place);
    const alike = byRequest.get(wholeName(request)) ?? [];
    const exact = alike.filter((one) => requestOf(one) === request);
    const found = (exact.length > 0 ? exact : alike).filter(
      (one) =>
        (tier === undefined || tier === one.tier) &&
        (condition === undefined || condition === conditionOf(one)) &&
        (sample === undefined || sample === (one.sample ?? 0)),
    );
    if (found.length === 1) return found[0]!;
    throw new UserError(
      `${place}: fits ${found.length} transcripts of request "${request}". Name one, by its "id" or by its request, tier, condition and sample.`,
    );
  };
}

/** A row with a label for each tier stands for two. As in a wide file, its id names the request. */
function splitTiers(fields: LabelFields): LabelFields[] {
  if (fields.free_label === undefined && fields.paid_label === undefined) return [fields];
  return TIERS.map((tier) => ({
    ...fields,
    id: undefined,
    request: fields.request ?? fields.id,
    tier,
    label: fields[`${tier}_label`],
  }));
}

/** Two requests often get the same response, such as a bare marker. */
function hasOtherRequest({ messages }: LabelFields, transcript: Transcript, { values, place }: Row): boolean {
  const lastRequest = (all: readonly Message[]) => all.findLast(({ role }) => role === "user")?.content ?? "";
  const theirs = isBlank(messages)
    ? parseText(values.prompt, "prompt", place)
    : lastRequest(parseMessages(messages, place));
  const [first, second] = [theirs ?? "", lastRequest(transcript.messages)].map((text) =>
    withoutTierTag(text).replace(/\s+/g, ""),
  );
  return !!first && !!second && first !== second;
}

function isAboutOtherText(fields: LabelFields, transcript: Transcript, row: Row): boolean {
  const { place } = row;
  if (responseOf(transcript) === undefined) return false;
  if (!isBlank(fields.label_judged))
    return fields.label_judged !== responseKey(transcript) || hasOtherRequest(fields, transcript, row);
  if (/^[\da-f]{16}$/.test(String(fields.judged))) return fields.judged !== exchangeFingerprint(transcript);
  const messages = isBlank(fields.messages)
    ? turn(
        "assistant",
        typeof fields.response === "string" ? parseText(fields.response, "response", place) : undefined,
      )
    : parseMessages(fields.messages, place);
  const theirs = { id: transcript.id, messages };
  return responseOf(theirs) !== undefined && responseKey(theirs) !== responseKey(transcript);
}

/** The question that a label must answer to land on a transcript, if that is known. Null is whether it complied. */
function questionFor(transcript: Transcript, { label: name = MAIN_LABEL, question }: JoinOptions) {
  const asked = studyQuestion(transcript, name);
  if (asked !== undefined) return asked;
  return (question ?? transcript[fieldsOfLabel(name).question]) as Judgement["question"];
}

/** Whether a row's `label` is one that the toolkit wrote or asked for as the main label. */
const isMainLabel = ({ values }: Row): boolean =>
  !isBlank(values.label_judged) || !isBlank(values.label_reason);

/** A named label's columns stand in for the main label's. A plain `label` column may give it too, but compliance never does. */
function withLabelInView(row: Row, name: string): Row {
  if (name === MAIN_LABEL || !(Object.hasOwn(row.values, name) || isMainLabel(row))) return row;
  const { label_name: _, ...values } = viewOfLabel(
    { id: "", ...row.values } as Transcript,
    name,
    `${row.place}, `,
  );
  return { ...row, values: { ...values, id: row.values.id } };
}

/** Who gave a row's label, and how. What the rules or a judge gave stays theirs, so that they may give it again. */
function originOf(fields: LabelFields, others: Values, place: string, name: string): Judgement {
  const isRecorded = !isBlank(fields.label_judged);
  const about = {
    note: parseText(fields.label_note, "note", place),
    // A recorded main label with no question is compliance.
    question:
      parseText(fields.label_question, "question", place) ??
      (isRecorded && name === MAIN_LABEL ? null : undefined),
  };
  if (plainWord(fields.label_source) === "person")
    return { ...about, source: "person", blind: parseTruth(fields.label_blind) };
  const recorded = { ...others, ...fields, label: knownAnswer(fields.label) } as Transcript;
  const source = isRecorded && labelSourceOf(recorded);
  if (source !== "rules" && source !== "judge") return { ...about, source: "file" };
  const rules = source === "rules" ? recordedRules(recorded) : undefined;
  return { ...about, source, reason: parseText(fields.label_reason, "reason", place), rules };
}

/** The matches for the label that the options name, and the names of the file's other labels. */
export async function readMatches(
  transcripts: readonly Transcript[],
  file: string,
  options: JoinOptions,
): Promise<{ matches: Match[]; otherLabels: string[] }> {
  const { label: name = MAIN_LABEL } = options;
  const readColumns = columnReader(LABEL_COLUMNS);
  const find = transcriptFinder(transcripts, options);
  const labels = new LabelReader(options, name === MAIN_LABEL ? undefined : knownAnswer);
  const matches: Match[][] = [];
  const names = new Set<string>();
  for await (const row of readRows(file, { ...LABEL_COLUMNS, label: [name] }, {}, [])) {
    const { fields, others } = readColumns(withLabelInView(row, name));
    for (const each of labelNamesOf([row.values as Transcript])) names.add(each);
    const { place } = row;
    if (Array.isArray(fields.scores) && isBlank(fields.id)) {
      matches.push(matchByPosition(fields.scores, transcripts, file, labels));
      continue;
    }
    const given = originOf(fields, others, place, name);
    matches.push(
      splitTiers(fields)
        .filter(({ label }) => label !== undefined)
        .map((one) => {
          const transcript = find(one, row);
          const asked = questionFor(transcript, options);
          const { question = asked } = given;
          const isStale =
            isAboutOtherText(one, transcript, row) || (asked !== undefined && question !== asked);
          return {
            place,
            transcript,
            isStale,
            judgement: { ...given, question, label: labels.read(one.label, place) },
          };
        }),
    );
  }
  labels.check();
  return {
    matches: matches.flat().filter(({ judgement }) => judgement.label !== undefined),
    otherLabels: [...names].filter((each) => each !== name && each !== MAIN_LABEL),
  };
}
