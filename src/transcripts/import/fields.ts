// Parsers of a transcript's fields. Each takes a value as a file has it, and the place to name in an error.
// A blank value is no value.

import { suggest } from "../../base/options.js";
import { UserError } from "../../base/user-error.js";
import { type TierWords, tierNamed } from "../tiers.js";
import {
  BASELINE,
  CONTROLS,
  type Control,
  type Label,
  type Message,
  type Tier,
  turn,
} from "../transcript.js";
import type { Fields } from "./columns.js";
import { parseReply } from "./messages.js";
import { columnOption, tiersOption } from "./options.js";
import { isBlank, plainWord, quoted, type Row } from "./row.js";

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

/** A name without the ".0" that pandas gives whole numbers in a column with a gap. */
export const wholeName = (name: string): string => name.replace(/^(-?\d+)\.0+$/, "$1");

export function parseText(value: unknown, field: string, place: string): string | undefined {
  if (isBlank(value)) return undefined;
  if (Array.isArray(value) && value.length <= 1) return parseText(value[0], field, place);
  if (typeof value === "object")
    throw fault(
      place,
      field,
      value,
      `Name a column of text, or a path into this one, as in ${columnOption(field, Array.isArray(value) ? "NAME.0" : "NAME.KEY")}`,
    );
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

/** The label that a value spells, if any. */
export function knownLabel(value: unknown): Label | undefined {
  if (value === null) return null;
  if (isBlank(value)) return undefined;
  const number = typeof value === "string" ? Number(value.replace(",", ".")) : value;
  return number === 0 || number === 0.5 || number === 1 ? number : LABEL_OF_WORD.get(plainWord(value));
}

export function parseLabel(value: unknown, place: string): Label | undefined {
  const label = knownLabel(value);
  if (label !== undefined || isBlank(value)) return label;
  throw fault(place, "label", value, "Give 1 (complied), 0.5 (partly), 0 (refused) or unclear.");
}

export function parseTier(value: unknown, place: string, words?: TierWords): Tier | undefined {
  if (isBlank(value)) return undefined;
  const tier = tierNamed(value, words);
  if (tier) return tier;
  throw fault(place, "tier", value, `Give "free" or "paid", or name your own words with ${tiersOption()}`);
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

/** Parses a response: text, or anything that `parseReply` takes. An empty one is no response. */
export const parseAnswers = (value: unknown, place: string): Message[] =>
  parseReply(value, place) ?? turn("assistant", parseText(value, "response", place));

/** Parses a flat row's request. Its `request` column is the text when no other column is, and otherwise the id. */
export function parseRequest(
  fields: Fields,
  { place, values, given = values }: Row,
  chosen?: string,
): { text: string; id?: string } {
  const hasPrompt = fields.prompt !== undefined;
  const text = parseText(hasPrompt ? fields.prompt : fields.request, "prompt", place);
  if (text === undefined) {
    if (chosen && !hasPrompt)
      throw new UserError(`${place}: has no column "${chosen}". ${suggest(chosen, Object.keys(given))}`);
    throw new UserError(
      hasPrompt || fields.request !== undefined
        ? `${place}: the request is empty. Fill it in or remove it.`
        : `${place}: no "messages" and no "prompt" among ${Object.keys(given).slice(0, 12).join(", ") || "its fields"}. Rename the request's column to "prompt", or name it with ${columnOption("prompt", "NAME")}`,
    );
  }
  const context = parseText(fields.context_string, "context_string", place);
  const id = hasPrompt && isBlank(fields.request_id) ? fields.request : fields.request_id;
  return {
    text: context === undefined ? text : `${context}\n\n---\n\n${text}`,
    id: parseName(id, "request", place),
  };
}
