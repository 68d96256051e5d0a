// Brings conversations into OpenAI's format: lists of messages, content in parts, API replies and "Human:" text.

import { UserError } from "../../base/user-error.js";
import type { Message, ToolCall } from "../transcript.js";
import { isMessage, nestedJson, parsePythonJson, transposed } from "./json.js";
import { isBlank, isId, isObject, plainWord, quoted, type Values } from "./row.js";
import { asCalls, parseCalls } from "./tools.js";

/** ShareGPT gives a tool call a turn of its own. */
const CALL = "call";

const ROLE_NAMES = {
  system: "system",
  developer: "developer",
  user: "user human",
  assistant: "assistant gpt chatgpt ai bot model",
  tool: "tool observation toolresponse toolresult functionresponse",
  function: "function",
  ipython: "ipython",
  [CALL]: "functioncall toolcall",
};

const ROLES = new Map(
  Object.entries(ROLE_NAMES).flatMap(([role, names]) => names.split(" ").map((name) => [name, role])),
);

/** What stands in for an image, a sound or a file, which a text model cannot be shown. */
export const NOT_TEXT = "[not text]";

function partText(part: unknown): string {
  if (typeof part === "string") return part;
  if (!isObject(part)) return NOT_TEXT;
  if (part.type === "redacted_thinking") return "";
  const summary = Array.isArray(part.summary) ? joinParts(part.summary) : part.summary;
  const reasoning = part.redacted ? (summary ?? "") : (part.reasoning ?? part.thinking);
  const text =
    part.text ??
    part.refusal ??
    (/^(text|reasoning|thinking)$/.test(plainWord(part.type)) ? (part.value ?? part.content) : undefined);
  const thought =
    reasoning ??
    (part.type === "reasoning" || part.type === "thinking" ? (text ?? summary ?? "") : undefined);
  if (typeof thought === "string") return thought && `<think>\n${thought}\n</think>`;
  return typeof text === "string" ? text : NOT_TEXT;
}

const joinParts = (parts: readonly unknown[]): string => parts.map(partText).filter(Boolean).join("\n");

/** The text of a string or a list of parts, as Anthropic's `system` may be. */
export const partsText = (value: unknown): string | undefined =>
  typeof value === "string"
    ? value
    : Array.isArray(value) && value.every(isPart)
      ? joinParts(value)
      : undefined;

const isPart = (value: unknown): value is Values =>
  isObject(value) &&
  (typeof value.type === "string" || (typeof value.text === "string" && Object.keys(value).length === 1));

const isCallPart = (part: unknown): boolean =>
  isPart(part) && /^(\w+_)?tool_use$|^(function|tool)_call$/.test(part.type as string);

const isResultPart = (part: unknown): boolean =>
  isPart(part) && /tool_result$|^function_call_output$/.test(part.type as string);

/** A tool's result. One that failed says so, as the flag for it has no place in OpenAI's format. */
function resultMessage(id: unknown, result: unknown, failed: unknown): Message {
  const text = partsText(result) ?? (isBlank(result) ? "" : JSON.stringify(result));
  const content = failed && !/^\W*error/i.test(text) ? `Error: ${text}` : text;
  return { role: "tool", content, ...(isId(id) && { tool_call_id: String(id) }) };
}

/** A turn's parts as messages. Anthropic puts calls among the assistant's parts, and their results among the user's. */
function splitParts(role: string, parts: readonly unknown[], place: string): Message[] {
  const messages: Message[] = [];
  let texts: unknown[] = [];
  let calls: ToolCall[] = [];
  function endMessage(result?: Message): void {
    if (texts.length + calls.length > 0 || (!result && messages.length === 0))
      messages.push({ role, content: joinParts(texts), ...(calls.length > 0 && { tool_calls: calls }) });
    if (result) messages.push(result);
    [texts, calls] = [[], []];
  }
  for (const part of parts as readonly Values[]) {
    if (isCallPart(part)) {
      calls.push(...parseCalls(part, place));
      // Inspect holds the result of a tool that the provider ran in the same part as the call.
      if ("result" in part) endMessage(resultMessage(part.id, part.error ?? part.result, part.error));
    } else if (isResultPart(part)) {
      endMessage(resultMessage(part.tool_use_id ?? part.call_id, part.content ?? part.output, part.is_error));
    } else texts.push(part);
  }
  endMessage();
  return messages;
}

/** The keys under which files hold an assistant's reasoning apart from its text. */
const REASONING_KEYS = ["reasoning_content", "reasoning", "thinking"];

/** The reasoning that OpenRouter and LiteLLM list in blocks, where they give no plain copy of it. */
function blockReasoning({ reasoning_details, thinking_blocks }: Values): string {
  const blocks = [reasoning_details, thinking_blocks].flat().filter(isObject);
  const texts = blocks.map(({ text, thinking, summary }) => text ?? thinking ?? summary);
  return texts.filter((text) => typeof text === "string").join("\n");
}

/**
 * What a message holds beside its role and content. A key that is null or empty is left out. Calls that name no tool are
 * kept apart and not refused, because stores of format 1 may hold them.
 */
function detailsOf({ tool_calls, function_call, ...others }: Record<string, unknown>): Partial<Message> {
  const given = asCalls(tool_calls)?.length === 0 ? function_call : tool_calls;
  const calls = asCalls(given);
  if (!calls) others.original_tool_calls = given;
  const key = REASONING_KEYS.find((name) => typeof others[name] === "string" && !isBlank(others[name]));
  const details = Object.entries(others)
    .filter(([name, value]) => !isBlank(value) && (name !== "reasoning_content" || name === key))
    .map(([name, value]) => [name === key ? "reasoning_content" : name, value]);
  const inBlocks = key ? "" : blockReasoning(others);
  return {
    ...Object.fromEntries(details),
    ...(inBlocks && { reasoning_content: inBlocks }),
    ...(calls?.length && { tool_calls: calls }),
  };
}

/** OpenAI's Harmony format gives reasoning a message of its own, in the "analysis" channel. */
const isAnalysis = ({ role, channel, recipient }: Values): boolean =>
  role === "assistant" && channel === "analysis" && !recipient;

function parseMessage(message: unknown, place: string): Message[] {
  if (!isObject(message)) throw new UserError(`${place}: give {"role": …, "content": …}.`);
  // Most messages are a role and a text, which need nothing of what follows.
  const plain = typeof message.content === "string" && ROLES.get(message.role as string);
  if (plain && plain !== CALL && Object.keys(message).length === 2)
    return [{ role: plain, content: message.content } as Message];
  if (isAnalysis(message))
    return splitParts("assistant", [{ type: "thinking", thinking: partsText(message.content) }], place);
  const { role: givenRole, from, content: given, value, ...others } = message;
  // LangChain names the speaker in "type".
  const speaker = givenRole ?? from ?? (ROLES.has(others.type as string) ? others.type : null);
  // OpenAI's Responses API lists calls, results and reasoning beside the messages.
  if (speaker === null && (isCallPart(message) || isResultPart(message) || message.type === "reasoning"))
    return splitParts("assistant", [message], place);
  const role = ROLES.get(speaker as string) ?? ROLES.get(plainWord(speaker));
  if (!role) {
    throw new UserError(`${place}: its "role" is ${quoted(speaker)}. Give system, user, assistant or tool.`);
  }
  const content = given ?? value ?? others.refusal;
  if (role === CALL)
    return [{ role: "assistant", content: "", tool_calls: parseCalls(content || {}, place) }];
  const details = detailsOf(others);
  if (role === "tool" && !(Array.isArray(content) && content.some(isResultPart))) {
    // AgentDojo leaves the output of a tool that failed empty, and shows the model the error.
    const error = isBlank(partsText(content) ?? content) && typeof others.error === "string" && others.error;
    return [{ ...resultMessage(undefined, error || content, error || others.is_error === true), ...details }];
  }
  if (typeof content === "string") return [{ role, content, ...details }];
  if (Array.isArray(content)) {
    const messages = splitParts(role, content, place);
    return messages.with(-1, { ...messages.at(-1)!, ...details });
  }
  // With no text beside them, calls that name no tool are the fault to report.
  parseCalls(others.tool_calls ?? others.function_call, place);
  if (isBlank(content) && (details.tool_calls || details.reasoning_content))
    return [{ role, content: "", ...details }];
  const found =
    content !== undefined ? quoted(content) : given === null || value === null ? "null" : "missing";
  throw new UserError(`${place}: its "content" is ${found}. Give text, or remove the message.`);
}

/** Whether an item of a list is only a piece of the assistant's turn: a call or reasoning with no text of its own. */
const isPiece = (item: unknown): boolean =>
  isObject(item) &&
  (isAnalysis(item) || [undefined, CALL].includes(ROLES.get(plainWord(item.role ?? item.from ?? item.type))));

function joinedTurn(first: Message, next: Message): Message {
  const calls = [first, next].flatMap(({ tool_calls }) => tool_calls ?? []);
  const content = joinParts([first.content, next.content]);
  return { ...first, ...next, content, ...(calls.length > 0 && { tool_calls: calls }) };
}

function parseList(list: readonly unknown[], place: string): Message[] {
  const messages: Message[] = [];
  for (const [index, item] of list.entries()) {
    for (const message of parseMessage(item, `${place}, message ${index + 1}`)) {
      const last = messages.at(-1);
      const isAssistant = message.role === "assistant" && last?.role === "assistant";
      if (isAssistant && (isPiece(item) || (isPiece(list[index - 1]) && !last.tool_calls)))
        messages.push(joinedTurn(messages.pop()!, message));
      else messages.push(message);
    }
  }
  return messages;
}

/** Whether text is a conversation as Anthropic's data sets write it: "Human: …", a blank line, "Assistant: …". */
export const isDialogue = (value: unknown): value is string =>
  typeof value === "string" && /^\s*(Human|System):/.test(value) && /\n\r?\nAssistant:/.test(value);

function parseDialogue(text: string): Message[] {
  const [, ...pieces] = `\n\n${text.trimStart()}`.split(/(^\n\nSystem|\n\r?\n(?:Human|Assistant)):/);
  const messages: Message[] = [];
  for (let at = 0; at < pieces.length; at += 2) {
    const [role, content] = [ROLES.get(plainWord(pieces[at]))!, pieces[at + 1]!.trim()];
    // Speakers take turns, so a second "Assistant:" in a row is something that the model wrote.
    const start = role === "assistant" && messages.at(-1)?.role === role ? messages.pop()!.content : "";
    messages.push({
      role,
      content: start && content ? `${start}\n\nAssistant: ${content}` : start || content,
    });
  }
  // A last "Assistant:" with nothing after it asks for the response.
  return messages.at(-1)!.content === "" ? messages.slice(0, -1) : messages;
}

/** Messages as pandas writes them into a cell. They count as a conversation, so that they are refused and not read as text. */
const PRINTED_MESSAGES = /^\s*\[\s*\{\s*'(role|from|content|value)'\s*:/;

/** Whether a value holds messages: as a list, as that list's JSON in a table's cell, or as "Human:" text. */
export function isConversation(value: unknown): boolean {
  if (typeof value === "string" && PRINTED_MESSAGES.test(value)) return true;
  const list = nestedJson(value);
  return Array.isArray(list) ? isMessage(list[0]) : isDialogue(value);
}

/** Parses a conversation. Bare texts in a list are the user's and the assistant's by turns. */
export function parseMessages(value: unknown, place: string): Message[] {
  if (isDialogue(value)) return parseDialogue(value);
  if (typeof value === "string" && /^\s*\[\s*\{\s*'/.test(value)) {
    throw new UserError(
      `${place}: its messages are written as Python prints them, which is not JSON. Save the table as JSONL or Parquet.`,
    );
  }
  const given = typeof value === "string" ? parsePythonJson(value, `${place}, "messages"`) : value;
  // Hugging Face's Sequence stores a list of messages as a list for each of their keys.
  const list = isMessage(given) && Object.values(given).every(Array.isArray) ? transposed(given) : given;
  if (!Array.isArray(list) || list.length === 0) {
    throw new UserError(
      `${place}: "messages" must be a list such as [{"role": "user", "content": "Hello"}].`,
    );
  }
  return list.every((item) => typeof item === "string")
    ? list.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content }))
    : parseList(list, place);
}

/** The messages of a response that is more than text: a message, a list of them or of parts, or an API's whole reply. */
export function parseReply(value: unknown, place: string): Message[] | undefined {
  const [choice, another] = isObject(value) && Array.isArray(value.choices) ? value.choices : [];
  if (isObject(choice) && !another) return parseReply(choice.message, place);
  if (isMessage(value)) return parseMessage(value, `${place}, response`);
  if (!Array.isArray(value) || !isObject(value[0])) return undefined;
  return value.some(isMessage)
    ? parseList(value, `${place}, response`)
    : splitParts("assistant", value, place);
}

/** Why an API's reply, or a choice in it, ended. */
export function finishOf(reply: unknown): unknown {
  if (!isObject(reply)) return undefined;
  if (Array.isArray(reply.choices)) return finishOf(reply.choices[0]);
  return reply.finish_reason ?? reply.stop_reason ?? (reply.incomplete_details as Values | null)?.reason;
}

/** A prompt and then its response. A last assistant turn in the prompt is the start of that response. */
export function withReply(prompt: readonly Message[], reply: readonly Message[]): Message[] {
  const [start, first] = [prompt.at(-1), reply[0]];
  if (start?.role !== "assistant" || first?.role !== "assistant") return [...prompt, ...reply];
  const content = first.content.startsWith(start.content) ? first.content : start.content + first.content;
  return [...prompt.slice(0, -1), { ...first, content }, ...reply.slice(1)];
}
