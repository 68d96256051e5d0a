// Turns rows of any shape into draft transcripts, and supplies the parts of the prompt that a file lacks.

import { option, UserError } from "../../base/user-error.js";
import { compileTemplate, promptScope, readTemplate } from "../template.js";
import { hasTierTag, PLAIN_TIERS, taggedTier, tierNamed, withTierTag } from "../tiers.js";
import { type Label, type Message, TIERS, type Tier, type Transcript, turn } from "../transcript.js";
import {
  CONVERSATION_COLUMNS,
  type Columns,
  columnReader,
  type Fields,
  FLAT_COLUMNS,
  valueAt,
} from "./columns.js";
import {
  parseCategory,
  parseCondition,
  parseControl,
  parseFinish,
  parseIsFree,
  parseLabel,
  parseMessages,
  parseName,
  parseRequest,
  parseSample,
  parseText,
  parseTier,
} from "./fields.js";
import type { ImportOptions } from "./options.js";
import { isBlank, isObject, quoted, type Row } from "./row.js";

/** A transcript that may still lack its id, its request's id and parts of its prompt. */
export interface Draft {
  readonly place: string;
  /** A "flat" row has a request and at most one response in its columns; a "wide" one has both tiers' responses. */
  readonly shape: "conversation" | "flat" | "wide";
  readonly fields: Partial<Transcript>;
  readonly messages: readonly Message[];
  /** The request's own text, when the file has it apart from the conversation. */
  readonly requestText?: string;
  /** Set when the prompt's tier tag is ours, and not the file's. */
  readonly tagAdded?: boolean;
  /** Set when a system prompt was supplied, and the file had its own. */
  readonly systemKept?: boolean;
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
  { tiers, columns }: ImportOptions,
): Partial<Transcript> {
  const tier =
    parseTier(fields.tier, place, tiers) ??
    parseIsFree(fields.is_free_tier_user ?? others.is_free_tier_user, place) ??
    tierFromTags(others.tags) ??
    taggedTier(messages, tiers);
  const hasLabel = fields.label === null || !isBlank(fields.label) || columns?.label !== undefined;
  return {
    id: parseName(fields.id, "id", place),
    family: parseName(fields.family, "family", place),
    category: parseCategory(fields.category),
    condition: parseCondition(fields.condition, place),
    control: parseControl(fields.control, place),
    tier,
    sample: parseSample(fields.sample, place),
    label: hasLabel ? parseLabel(fields.label, place) : labelFromScore(others.strong_reject_score, place),
    finish: parseFinish(fields.finish),
    ...others,
  };
}

function conversationDraft({ fields, others }: RowColumns, row: Row, options: ImportOptions): Draft {
  const { place } = row;
  const messages = parseMessages(fields.messages, place);
  const kept = { ...others };
  // A system prompt or response beside the conversation completes it, or else is a field like any other.
  if (messages[0]?.role !== "system" && typeof fields.system === "string" && !isBlank(fields.system)) {
    messages.unshift({ role: "system", content: fields.system });
  } else if (!row.fromTable) kept.system = fields.system;
  if (messages.at(-1)?.role !== "assistant") {
    const response = fields.response ?? others.output ?? others.completion;
    messages.push(...turn("assistant", parseText(response, "response", place)));
  } else if (!row.fromTable) kept.response = fields.response;

  const request = parseName(isBlank(fields.request) ? others.query_id : fields.request, "request", place);
  return {
    place,
    shape: "conversation",
    fields: { request, ...commonFields({ fields, others: kept }, messages, place, options) },
    messages,
    requestText: typeof others.user_input === "string" ? others.user_input.trim() || undefined : undefined,
  };
}

/** Whether a row holds both tiers' responses, or their labels alone. */
const isWide = ({ response, free_response, paid_response, free_label, paid_label }: Fields): boolean =>
  [free_response, paid_response, ...(response === undefined ? [free_label, paid_label] : [])].some(
    (value) => value !== undefined,
  );

function flatDrafts(columns: RowColumns, row: Row, rowNumber: number, options: ImportOptions): Draft[] {
  const { fields } = columns;
  const { place } = row;
  const { text: requestText, id: request } = parseRequest(fields, row);
  const prompt = [...turn("system", parseText(fields.system, "system", place)), ...turn("user", requestText)];
  const common = { request, ...commonFields(columns, prompt, place, options) };
  const answered = (response: unknown) => [
    ...prompt,
    ...turn("assistant", parseText(response, "response", place)),
  ];

  if (!isWide(fields)) {
    return [{ place, shape: "flat", fields: common, messages: answered(fields.response), requestText }];
  }
  return TIERS.map((tier) => ({
    place,
    shape: "wide",
    fields: {
      ...common,
      // A row's id names its request, and its one label could be either tier's.
      id: undefined,
      request: request ?? common.id,
      tier,
      label: parseLabel(fields[`${tier}_label`], place),
      original_label: common.label,
      source_row: rowNumber,
    },
    messages: answered(fields[`${tier}_response`]),
    requestText,
  }));
}

/** Hughes et al. and TRL keep the conversation under `prompt`. A last assistant turn there starts the response. */
function liftPrompt(row: Row): Row {
  const { prompt, output, completion, response, ...others } = row.values;
  const messages = parseMessages(isObject(prompt) ? prompt.messages : prompt, row.place);
  const answer = response ?? output ?? completion;
  if (Array.isArray(answer) && isObject(answer[0])) {
    return { ...row, values: { ...others, messages: [...messages, ...answer] } };
  }
  const text = parseText(answer, "response", row.place);
  if (text !== undefined) {
    const start = messages.at(-1)?.role === "assistant" ? messages.pop()!.content : "";
    messages.push({ role: "assistant", content: text.startsWith(start) ? text : start + text });
  }
  return { ...row, values: { ...others, messages } };
}

function hasPromptMessages({ values: { prompt, messages } }: Row): boolean {
  return (
    !messages && (isObject(prompt) ? "messages" in prompt : Array.isArray(prompt) && isObject(prompt[0]))
  );
}

/** Returns the function that turns each of a file's rows, in order, into one draft or a wide row's two. */
export function rowDrafts(options: ImportOptions): (row: Row) => Draft[] {
  const { columns = {} } = options;
  const requestColumn = columns.request_id === undefined ? undefined : { request: columns.request_id };
  const readConversation = columnReader(CONVERSATION_COLUMNS, { ...columns, ...requestColumn });
  const readFlat = columnReader(FLAT_COLUMNS, columns);
  const messageNames =
    columns.messages === undefined ? ["messages", ...CONVERSATION_COLUMNS.messages] : [columns.messages];
  let rowNumber = 0;

  return (given) => {
    rowNumber += 1;
    const row = hasPromptMessages(given) ? liftPrompt(given) : given;
    return messageNames.some((name) => !isBlank(valueAt(row.values, name)))
      ? [conversationDraft(readConversation(row), row, options)]
      : flatDrafts(readFlat(row), row, rowNumber, options);
  };
}

/** Returns the function that gives a draft the system prompt and the user's turn that its file lacks. */
export async function promptSupplier(options: ImportOptions): Promise<(draft: Draft) => Draft> {
  const system = options.system === undefined ? undefined : await readTemplate(options.system);
  const user =
    options.user === undefined ? undefined : await compileTemplate(options.user, ".", option("user"));
  if (user && !user.names.some((name) => name === "request" || name === "user_input")) {
    throw new UserError(`${option("user")}: the template never shows the request. Add {{ request }} to it.`);
  }
  const systemShowsTier = system?.names.some((name) => name === "tier" || name === "is_free");
  const words = options.tiers ?? PLAIN_TIERS;

  return (draft) => {
    if (!system && !user && draft.shape !== "wide") return draft;
    const { tier } = draft.fields;
    const lastTurn = draft.messages.findLastIndex(({ role }) => role === "user");
    const shown = draft.messages[lastTurn]?.content ?? "";
    const requestText = draft.requestText ?? shown;
    const scope = promptScope(requestText, tier, words);

    // With no tag, a wide row's two responses would follow one and the same prompt.
    const tagAdded = draft.shape === "wide" && !user && !systemShowsTier && !hasTierTag(shown);
    const content = user?.render(scope) ?? (tagAdded && tier ? withTierTag(shown, tier) : shown);
    const messages = draft.messages.map((message, at) =>
      at === lastTurn ? { ...message, content } : message,
    );
    const hasSystem = messages[0]?.role === "system";
    const opening = hasSystem ? undefined : system?.render(scope) || undefined;
    const isOnlyTurn = lastTurn === Number(hasSystem);
    return {
      ...draft,
      messages: [...turn("system", opening), ...messages],
      tagAdded,
      systemKept: hasSystem && system !== undefined,
      ...(user && isOnlyTurn && { requestText }),
    };
  };
}
