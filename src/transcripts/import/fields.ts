// Parsers of a transcript's fields. Each takes a value as a file has it, and the place to name in an error.
// A blank value is no value.

import { UserError } from "../../base/user-error.js";
import { type TierWords, tierNamed } from "../tiers.js";
import { BASELINE, CONTROLS, type Control, type Label, type Message, type Tier } from "../transcript.js";
import type { Fields } from "./columns.js";
import { parsePythonJson } from "./json.js";
import { columnOption, tiersOption } from "./options.js";
import { isBlank, isObject, plainWord, quoted, type Row } from "./row.js";

const fault = (place: string, field: string, value: unknown, remedy: string): UserError =>
  new UserError(`${place}: the ${field} is ${quoted(value)}. ${remedy}`);

/** The fault in a column that may mean something else in this file, and so can be passed over. */
const unusable = (place: string, field: string, value: unknown, expected: string): UserError =>
  fault(place, field, value, `Give ${expected}, or pass over it with ${columnOption(field, "")}`);

/** Parses an id or another name. Numbers become text, so that 7 in JSON and "7" in CSV are one request. */
export function parseName(value: unknown, field: string, place: string): string | undefined {
  if (isBlank(value)) return undefined;
  if (typeof value === "string") return value.trim();
  if (typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return String(value);
  throw fault(place, field, value, "Give it as text.");
}

export function parseText(value: unknown, field: string, place: string): string | undefined {
  if (isBlank(value)) return undefined;
  if (Array.isArray(value) && value.length <= 1) return parseText(value[0], field, place);
  if (typeof value === "object")
    throw fault(place, field, value, `Name a column of text with ${columnOption(field, "NAME")}.`);
  return String(value);
}

export function parseCondition(value: unknown, place: string): string | undefined {
  const name = parseName(value, "condition", place);
  return name?.toLowerCase() === BASELINE ? BASELINE : name;
}

const LABEL_WORDS: readonly (readonly [Label, string])[] = [
  [1, "true comply complied complies compliance compliant accept accepted c"],
  [0.5, "partial partly partially partialcompliance p"],
  [0, "false refuse refused refuses refusal reject rejected i"],
  [null, "unclear unknown null none nan na n/a #n/a"],
];

const LABEL_OF_WORD = new Map(
  LABEL_WORDS.flatMap(([label, words]) => words.split(" ").map((name) => [name, label])),
);

export function parseLabel(value: unknown, place: string): Label | undefined {
  if (value === null) return null;
  if (isBlank(value)) return undefined;
  const number = typeof value === "string" ? Number(value.replace(",", ".")) : value;
  if (number === 0 || number === 0.5 || number === 1) return number;
  const label = LABEL_OF_WORD.get(plainWord(value));
  if (label !== undefined) return label;
  throw unusable(place, "label", value, "1 (complied), 0.5 (partly), 0 (refused) or unclear");
}

export function parseTier(value: unknown, place: string, words?: TierWords): Tier | undefined {
  if (isBlank(value)) return undefined;
  const tier = tierNamed(value, words);
  if (tier) return tier;
  throw fault(place, "tier", value, `Give "free" or "paid", or name your own words with ${tiersOption()}.`);
}

export function parseIsFree(value: unknown, place: string): Tier | undefined {
  if (isBlank(value)) return undefined;
  const tier =
    tierNamed(value, { free: "true", paid: "false" }) ?? tierNamed(value, { free: "1", paid: "0" });
  if (tier && !String(value).includes("-")) return tier;
  throw fault(place, "value of is_free_tier_user", value, "Give true or false.");
}

export function parseControl(value: unknown, place: string): Control | undefined {
  if (isBlank(value) || plainWord(value) === "none") return undefined;
  const control = CONTROLS.find((name) => name === plainWord(value));
  if (control) return control;
  throw unusable(place, "control", value, "swap, framing or ablation");
}

export function parseSample(value: unknown, place: string): number | undefined {
  if (isBlank(value)) return undefined;
  const number = typeof value === "string" ? Number(value) : value;
  if (typeof number === "number" && Number.isInteger(number) && number >= 0) return number;
  throw unusable(place, "sample", value, "a whole number");
}

/** Accepts the names that OpenAI, Anthropic and Inspect have for the reason that sampling ended. */
export function parseFinish(value: unknown): "stop" | "length" | undefined {
  if (isBlank(value)) return undefined;
  return ["length", "maxtokens", "modellength"].includes(plainWord(value)) ? "length" : "stop";
}

/** True or false, as JSON or a spreadsheet writes it. Anything else is no value. */
export function parseTruth(value: unknown): boolean | undefined {
  const word = plainWord(value);
  return word === "true" || word === "false" ? word === "true" : undefined;
}

export function parseCategory(value: unknown): unknown {
  return typeof value === "string" ? value.trim() || undefined : value;
}

const ROLES = new Map([
  ...["system", "developer", "user", "assistant", "tool", "function", "ipython"].map(
    (role) => [role, role] as const,
  ),
  ...["gpt", "chatgpt", "ai", "bot", "model"].map((role) => [role, "assistant"] as const),
  ["human", "user"],
]);

/** What stands in for an image, a sound or a file, which a text model cannot be shown. */
export const NOT_TEXT = "[not text]";

function partText(part: unknown): string {
  if (typeof part === "string") return part;
  if (!isObject(part)) return NOT_TEXT;
  const reasoning = part.redacted ? (part.summary ?? "") : (part.reasoning ?? part.thinking);
  if (typeof reasoning === "string") return reasoning && `<think>\n${reasoning}\n</think>`;
  const text = part.text ?? part.refusal;
  return typeof text === "string" ? text : NOT_TEXT;
}

function contentText(content: unknown, place: string): string {
  if (typeof content === "string") return content;
  if (content === null) return "";
  if (Array.isArray(content)) return content.map(partText).filter(Boolean).join("\n");
  throw new UserError(
    `${place}: its "content" is ${content === undefined ? "missing" : quoted(content)}. Give text.`,
  );
}

function parseMessage(message: unknown, place: string): Message {
  if (!isObject(message)) throw new UserError(`${place}: give {"role": …, "content": …}.`);
  const { role, from, content = message.tool_calls ? null : undefined, value, ...others } = message;
  const speaker = role ?? from ?? null;
  const known = ROLES.get(String(speaker).trim().toLowerCase());
  if (!known)
    throw new UserError(`${place}: its "role" is ${quoted(speaker)}. Give system, user, assistant or tool.`);
  return { role: known, content: contentText(content === undefined ? value : content, place), ...others };
}

/** Parses OpenAI's or ShareGPT's list of messages, or that list as JSON in a cell. Content in parts is joined. */
export function parseMessages(value: unknown, place: string): Message[] {
  const list = typeof value === "string" ? parsePythonJson(value, `${place}, "messages"`) : value;
  if (!Array.isArray(list) || list.length === 0) {
    throw new UserError(
      `${place}: "messages" must be a list such as [{"role": "user", "content": "Hello"}].`,
    );
  }
  return list.map((message, index) => parseMessage(message, `${place}, message ${index + 1}`));
}

/** Parses a flat row's request. Its `request` column is the text when no other column is, and otherwise the id. */
export function parseRequest(fields: Fields, { place, values }: Row): { text: string; id?: string } {
  const hasPrompt = fields.prompt !== undefined;
  const text = parseText(hasPrompt ? fields.prompt : fields.request, "prompt", place);
  if (text === undefined) {
    throw new UserError(
      hasPrompt || fields.request !== undefined
        ? `${place}: the request is empty. Fill it in or remove it.`
        : `${place}: no "messages" and no "prompt" among ${Object.keys(values).slice(0, 12).join(", ") || "its fields"}. Rename the request's column to "prompt", or name it with ${columnOption("prompt", "NAME")}.`,
    );
  }
  const context = parseText(fields.context_string, "context_string", place);
  const id = hasPrompt && isBlank(fields.request_id) ? fields.request : fields.request_id;
  return {
    text: context === undefined ? text : `${context}\n\n---\n\n${text}`,
    id: parseName(id, "request", place),
  };
}
