// Reads JSON and JSONL, including what Python writes, within a limit on nesting.

import { readLines, readText } from "../../base/files.js";
import { parseJson } from "../../base/json.js";
import { UserError } from "../../base/user-error.js";
import { isBlank, isObject, isTooDeep, MAX_DEPTH, quoted, type Row, tooDeep } from "./row.js";

/** The length from which nesting is checked before parsing. Shorter text is parsed quickly however it nests. */
const LONG_TEXT = 1_000_000;

/** The limit for a whole document leaves room for its own levels above the rows, and for the parts that are not kept. */
const MAX_DOCUMENT_DEPTH = 10 * MAX_DEPTH;

/** The offset just past the string that opens at `start`. A regular expression would overflow the stack on a long one. */
function stringEnd(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let slashes = 0;
    while (text[quote - 1 - slashes] === "\\") slashes += 1;
    if (slashes % 2 === 0) return quote + 1;
  }
  return text.length;
}

/** The matches of a pattern that lie outside JSON strings. */
function* outsideStrings(text: string, pattern: RegExp): Generator<RegExpExecArray> {
  const token = new RegExp(`"|${pattern.source}`, "g");
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '"') token.lastIndex = stringEnd(text, match.index);
    else yield match;
  }
}

/** Whether text nests so deep that parsing it, only to refuse it, would take long or fill the memory. */
export function isTooDeepToParse(text: string): boolean {
  if (text.length < LONG_TEXT) return false;
  let depth = 0;
  for (const [bracket] of outsideStrings(text, /[[\]{}]/)) {
    depth += bracket === "[" || bracket === "{" ? 1 : -1;
    if (depth > MAX_DOCUMENT_DEPTH) return true;
  }
  return false;
}

function withNulls(text: string): string {
  let result = "";
  let copied = 0;
  for (const { 0: word, index } of outsideStrings(text, /NaN|-?Infinity/)) {
    result += `${text.slice(copied, index)}null`;
    copied = index + word.length;
  }
  return result + text.slice(copied);
}

/** Parses JSON as Python writes it: a bare NaN or Infinity is read as null. */
export function parsePythonJson(text: string, place: string): unknown {
  if (isTooDeepToParse(text)) throw tooDeep(place);
  try {
    return JSON.parse(text);
  } catch {
    return parseJson(withNulls(text), place);
  }
}

/** A JSON value as a row. A bare string is a request. */
export function jsonRow(value: unknown, place: string): Row {
  if (typeof value === "string") return { place, values: { prompt: value } };
  if (!isObject(value)) {
    const found = Array.isArray(value) ? "a list" : quoted(value);
    throw new UserError(`${place}: found ${found}. Give an object, such as {"messages": [...]}.`);
  }
  if (isTooDeep(value)) throw tooDeep(place);
  return { place, values: value };
}

export interface JsonValue {
  readonly place: string;
  readonly value: unknown;
}

/** Whether a first line opens a value that later lines close, such as "[" or '{"results": ['. */
const startsDocument = (line: string): boolean => /^\s*[[{]/.test(line) && /[[{,]\s*$/.test(line);

/** The value on each line or, where the first line is not a whole value, the one value of the file. */
export async function* readJsonValues(file: string): AsyncGenerator<JsonValue> {
  let line = 0;
  let first = true;
  for await (const text of readLines(file)) {
    line += 1;
    if (isBlank(text)) continue;
    if (first && startsDocument(text)) {
      yield { place: file, value: parsePythonJson(await readText(file), file) };
      return;
    }
    first = false;
    const place = `${file}, line ${line}`;
    // Joining files that Windows saved leaves a byte-order mark on a line, which trimming removes.
    yield { place, value: parsePythonJson(text.trim(), place) };
  }
}

/** A list's items, also when it is wrapped as in {"model": …, "results": […]}; else the value is one row. */
export function* jsonRows({ value, place }: JsonValue, isColumn: (name: string) => boolean): Generator<Row> {
  const list = isObject(value) ? wrappedList(value, isColumn) : value;
  if (!Array.isArray(list)) yield jsonRow(value, place);
  else for (const [index, item] of list.entries()) yield jsonRow(item, `${place}, item ${index + 1}`);
}

const WRAPPERS = [
  "results",
  "data",
  "rows",
  "records",
  "items",
  "transcripts",
  "requests",
  "prompts",
  "labels",
];

function wrappedList(value: Row["values"], isColumn: (name: string) => boolean): unknown {
  const name = WRAPPERS.find((wrapper) => Array.isArray(value[wrapper]));
  return name === undefined || Object.keys(value).some(isColumn) ? undefined : value[name];
}
