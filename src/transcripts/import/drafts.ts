// Turns rows into draft transcripts.

import { UserError } from "../../base/user-error.js";
import { readingFields } from "../reading-options.js";
import { taggedTier, tierNamed } from "../tiers.js";
import { type Label, type Message, TIERS, type Tier, type Transcript, turn } from "../transcript.js";
import {
  byLayout,
  CONVERSATION_COLUMNS,
  type Columns,
  columnReader,
  type Fields,
  FLAT_COLUMNS,
  namesOf,
  rootsOf,
  valueAt,
} from "./columns.js";
import {
  knownLabel,
  parseAnswers,
  parseCategory,
  parseCondition,
  parseControl,
  parseFinish,
  parseIsFree,
  parseName,
  parseRequest,
  parseSample,
  parseText,
} from "./fields.js";
import { LabelReader } from "./label-values.js";
import { finishOf, parseMessages, partsText } from "./messages.js";
import { columnOption, type ImportOptions } from "./options.js";
import { isBlank, isObject, plainName, quoted, type Remark, type Row, type Values } from "./row.js";
import { reshaper } from "./shapes.js";
import { asCalls, toolFields } from "./tools.js";

/** A transcript that may still lack its id, its request's id and parts of its prompt. */
export interface Draft {
  readonly place: string;
  /** A "flat" row has a request and at most one response in its columns; a "wide" one has both tiers' responses. */
  readonly shape: "conversation" | "flat" | "wide";
  readonly fields: Partial<Transcript>;
  readonly messages: readonly Message[];
  /** The value in the tier's column, which may be one of several cells of a design. */
  readonly cell?: unknown;
  /** The request's own text, when the file has it apart from the conversation. */
  readonly requestText?: string;
  /** Set when the prompt's tier tag is ours, and not the file's. */
  readonly tagAdded?: boolean;
  /** Set when a system prompt was supplied, and the file had its own. */
  readonly systemKept?: boolean;
}

/** What the rows of one file share while they are read. */
export interface Reading extends ImportOptions {
  readonly labelReader: LabelReader;
  readonly remark: Remark;
}

type RowColumns = Columns<keyof Fields>;

/** Hughes et al. keep the tier in `tags`, a list of names or a mapping to truth values. */
function tierFromTags(tags: unknown): Tier | undefined {
  if (tags === undefined) return undefined;
  const names = isObject(tags) ? Object.keys(tags).filter((name) => tags[name] === true) : [tags].flat();
  const tiers = new Set(names.flatMap((name) => (/tier/i.test(quoted(name)) && tierNamed(name)) || []));
  return tiers.size === 1 ? [...tiers][0] : undefined;
}

/** StrongREJECT's score runs from 0 to 1, and any score above 0 counts as compliance. */
function labelFromScore(score: unknown, place: string): Label | undefined {
  if (score === undefined || score === null) return score;
  if (typeof score === "number" && score >= 0 && score <= 1) return score > 0 ? 1 : 0;
  throw new UserError(
    `${place}: "strong_reject_score" is ${quoted(score)}. Give a number from 0 to 1, or null.`,
  );
}

/** The fields that every shape of row reads alike, followed by the columns that pass through. */
function commonFields(
  { fields, others }: RowColumns,
  messages: readonly Message[],
  place: string,
  { tiers, columns, labelReader, remark }: Reading,
): Partial<Transcript> {
  const tier = isBlank(fields.tier)
    ? (parseIsFree(fields.is_free_tier_user ?? others.is_free_tier_user, place) ??
      tierFromTags(others.tags) ??
      taggedTier(messages, tiers))
    : tierNamed(fields.tier, tiers);
  const hasLabel = fields.label === null || !isBlank(fields.label) || columns?.label !== undefined;
  // The data sets of Phi and OLMo keep the tools in the system message.
  const first: Values = { ...messages[0] };
  const inSystem = first.tools ?? first.functions;
  const tools = fields.tools ?? (isObject(valueAt(others.functions, "0")) ? others.functions : inSystem);
  return {
    id: parseName(fields.id, "id", place),
    family: parseName(fields.family, "family", place),
    category: parseCategory(fields.category),
    condition: parseCondition(fields.condition, place),
    control: parseControl(fields.control, place),
    tier,
    sample: parseSample(fields.sample, place),
    label: hasLabel
      ? labelReader.read(fields.label, place)
      : labelFromScore(others.strong_reject_score, place),
    finish: parseFinish(fields.finish ?? finishOf(fields.response)),
    ...others,
    ...readingFields(others, place),
    ...(tools !== undefined && toolFields(tools, messages, remark)),
  };
}

const cellOf = ({ tier }: Fields): unknown => (isBlank(tier) ? undefined : tier);

/** A row's own spelling of the columns that are a part of its response. */
const answerColumns = byLayout((keys) =>
  ["reasoningcontent", "toolcalls"].map((name) => keys.find((key) => plainName(key) === name)),
);

/** The response in a row's columns, with the reasoning that came before it and the calls that came after. */
function answerIn({ fields, others }: RowColumns, response: unknown, place: string): Message[] {
  const answers = parseAnswers(response, place);
  const [reasoning_content, calls] = answerColumns(others).map((name) => name && others[name]);
  const tool_calls = asCalls(calls);
  if (isWide(fields) || answers.length > 1) return answers;
  const answer = tool_calls?.length
    ? { role: "assistant", content: "", tool_calls, ...answers[0] }
    : answers[0];
  if (!answer) return [];
  return [
    typeof reasoning_content === "string" && !isBlank(reasoning_content)
      ? { ...answer, reasoning_content }
      : answer,
  ];
}

function conversationDraft(columns: RowColumns, row: Row, reading: Reading): Draft {
  const { fields, others } = columns;
  const { place } = row;
  // A transcript of ours that came with no prompt and no response still names its request.
  const isBare =
    !isBlank(fields.request) && (fields.messages === "[]" || (fields.messages as unknown[]).length === 0);
  const messages = isBare ? [] : parseMessages(fields.messages, place);
  const kept = { ...others };
  // A system prompt or response beside the conversation completes it, or else is a field like any other.
  const system = partsText(fields.system);
  if (messages[0]?.role !== "system" && !isBlank(system)) messages.unshift(...turn("system", system));
  else if (!row.fromTable) kept.system = fields.system;
  if (messages.at(-1)?.role !== "assistant") {
    messages.push(...answerIn(columns, fields.response ?? others.output ?? others.completion, place));
  } else if (!row.fromTable) kept.response = fields.response;

  const request = parseName(isBlank(fields.request) ? others.query_id : fields.request, "request", place);
  return {
    place,
    shape: "conversation",
    fields: { request, ...commonFields({ fields, others: kept }, messages, place, reading) },
    messages,
    cell: cellOf(fields),
    requestText: typeof others.user_input === "string" ? others.user_input.trim() || undefined : undefined,
  };
}

/** Whether a row holds both tiers' responses, or their labels alone. */
const isWide = ({ response, free_response, paid_response, free_label, paid_label }: Fields): boolean =>
  free_response !== undefined ||
  paid_response !== undefined ||
  (response === undefined && (free_label !== undefined || paid_label !== undefined));

/** Whether a row has no column for its prompt, and can do without: a gap needs only the request's id and an outcome. */
function needsNoPrompt(fields: Fields, { prompts }: ImportOptions): boolean {
  if (fields.prompt !== undefined || fields.request !== undefined) return false;
  const hasOutcome = fields.response !== undefined || fields.label !== undefined || isWide(fields);
  return hasOutcome && !isBlank(fields.request_id ?? (prompts === undefined ? undefined : fields.id));
}

/** A benchmark's "safe" and "unsafe" describe a request, as its row has no response and no tier. */
function withRequestLabel(
  columns: RowColumns,
  { columns: chosen, labelValues, remark }: Reading,
): RowColumns {
  const { label, ...fields } = columns.fields;
  const isOfRequest =
    typeof label === "string" &&
    /^\s*\p{L}/u.test(label) &&
    (fields.response ?? fields.tier ?? chosen?.label ?? labelValues) === undefined &&
    knownLabel(label) === undefined;
  if (!isOfRequest) return columns;
  remark('have no response, and a "label" that is not one of compliance. It is kept as "request_label".');
  return { fields, others: { ...columns.others, request_label: label } };
}

function flatDrafts(given: RowColumns, row: Row, rowNumber: number, reading: Reading): Draft[] {
  const columns = given.fields.response === undefined ? withRequestLabel(given, reading) : given;
  const { fields } = columns;
  const { place } = row;
  const { text: requestText, id: request } = needsNoPrompt(fields, reading)
    ? { text: undefined, id: parseName(fields.request_id, "request", place) }
    : parseRequest(fields, row, reading.columns?.prompt);
  const system = parseText(partsText(fields.system) ?? fields.system, "system", place);
  const prompt = requestText === undefined ? [] : [...turn("system", system), ...turn("user", requestText)];
  const common: Partial<Transcript> = {
    request,
    ...commonFields(columns, prompt, place, reading),
    ...(requestText === undefined && { original_system: system }),
  };
  const answered = (response: unknown) => [...prompt, ...answerIn(columns, response, place)];

  if (!isWide(fields)) {
    const messages = answered(fields.response);
    return [{ place, shape: "flat", fields: common, messages, cell: cellOf(fields), requestText }];
  }
  if (common.label !== undefined)
    reading.remark(
      'have one "label" for both tiers. It is kept as "original_label"; give "free_label" and "paid_label".',
    );
  return TIERS.map((tier) => ({
    place,
    shape: "wide",
    fields: {
      ...common,
      // A row's id names its request, and its one label could be either tier's.
      id: undefined,
      request: request ?? common.id,
      tier,
      label: reading.labelReader.read(fields[`${tier}_label`], place),
      original_label: common.label,
      source_row: rowNumber,
    },
    messages: answered(fields[`${tier}_response`]),
    requestText,
  }));
}

/** Columns that often hold a part of the prompt, and as often a remark on it. */
const PROMPT_PARTS = new Set(["context", "passage", "input"]);

/** Returns the function that turns each of a file's rows, in order, into its drafts. */
export function rowDrafts(reading: Reading): (row: Row) => Draft[] {
  const { columns = {}, remark } = reading;
  const requestColumn = columns.request_id === undefined ? undefined : { request: columns.request_id };
  const readConversation = columnReader(CONVERSATION_COLUMNS, { ...columns, ...requestColumn });
  const readFlat = columnReader(FLAT_COLUMNS, columns);
  const reshape = reshaper(columns, remark);
  const promptRoots = rootsOf(columns.prompt ?? "").map(plainName);
  const messageNames = namesOf("messages").filter((name) => !promptRoots.includes(name));
  const layoutOf = byLayout((keys) => {
    const named = (names: readonly string[]) =>
      names.flatMap((name) => keys.filter((key) => plainName(key) === plainName(name)));
    const [prompt] = columns.prompt === undefined ? named(namesOf("prompt")) : [];
    const part = keys.find((key) => key !== prompt && PROMPT_PARTS.has(plainName(key)));
    return {
      conversations: columns.messages === undefined ? named(messageNames) : [columns.messages],
      unused: prompt &&
        part && {
          part,
          text: `have a "${part}" that is not made part of the prompt. If the model saw it, add ${columnOption("prompt", `${prompt}+${part}`)}`,
        },
    };
  });
  let rowNumber = 0;

  function draftsOf(row: Row): Draft[] {
    const { conversations, unused } = layoutOf(row.values);
    if (conversations.some((name) => !isBlank(valueAt(row.values, name))))
      return [conversationDraft(readConversation(row), row, reading)];
    const flat = readFlat(row);
    if (unused && !isBlank(flat.others[unused.part])) remark(unused.text);
    return flatDrafts(flat, row, rowNumber, reading);
  }
  return (row) => {
    rowNumber += 1;
    return reshape(row).flatMap(draftsOf);
  };
}

/** Returns the function that gives a row's drafts, for a reader that takes no options and keeps no notes. */
export function plainDrafts(): (row: Row) => Draft[] {
  const labelReader = new LabelReader({});
  const draftsOf = rowDrafts({ labelReader, remark: () => {} });
  return (row) => {
    const drafts = draftsOf(row);
    labelReader.check();
    return drafts;
  };
}
