// Reads JSON and JSONL, including what Python writes, within a limit on nesting.

import { distinct } from "../../base/collections.js";
import { readLineBatches, readText } from "../../base/files.js";
import { parseJson } from "../../base/json.js";
import { UserError } from "../../base/user-error.js";
import {
  type ColumnNames,
  isBlank,
  isObject,
  isTooDeep,
  MAX_DEPTH,
  plainName,
  quoted,
  type Row,
  someOf,
  tooDeep,
  type Values,
} from "./row.js";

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
export function* outsideStrings(text: string, pattern: RegExp): Generator<RegExpExecArray> {
  const token = new RegExp(`"|${pattern.source}`, "g");
  for (let match = token.exec(text); match; match = token.exec(text)) {
    if (match[0] === '"') token.lastIndex = stringEnd(text, match.index);
    else yield match;
  }
}

/** Whether text nests so deep that parsing it, only to refuse it, would take long or fill the memory. */
function isTooDeepToParse(text: string): boolean {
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

/** A list or an object, which a table's cell or a data set's column may hold as JSON text. Other text gives undefined. */
export function nestedJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  if (!/^\s*[[{]/.test(value) || isTooDeepToParse(value)) return undefined;
  try {
    const parsed: unknown = JSON.parse(value.trim());
    return isTooDeep(parsed) ? undefined : parsed;
  } catch {
    return undefined;
  }
}

/** Whether a value is a message as OpenAI or ShareGPT writes it. */
export const isMessage = (value: unknown): value is Values =>
  isObject(value) &&
  (("role" in value && ("content" in value || "tool_calls" in value)) ||
    ("from" in value && "value" in value));

/** The rows of an object that holds a list, or an object, for each column. */
export function transposed(columns: Values): Values[] {
  const entries = Object.entries(columns as Record<string, Values>);
  const indices = distinct(entries.flatMap(([, column]) => Object.keys(column)));
  return indices.map((index) => Object.fromEntries(entries.map(([name, column]) => [name, column[index]])));
}

const isMessageList = (value: unknown): boolean => Array.isArray(value) && isMessage(value[0]);

/** A JSON value as a row. A bare string is a request, and a list of messages a conversation. */
export function jsonRow(value: unknown, place: string): Row {
  const values =
    typeof value === "string" ? { prompt: value } : isMessageList(value) ? { messages: value } : value;
  if (!isObject(values)) {
    const found = Array.isArray(value) ? "a list" : quoted(value);
    throw new UserError(`${place}: found ${found}. Give an object, such as {"messages": [...]}.`);
  }
  if (isTooDeep(values)) throw tooDeep(place);
  return { place, values };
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
  for await (const texts of readLineBatches(file)) {
    for (const text of texts) {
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
}

/** A list's items, also when an object holds the list, as in {"model": …, "results": […]}; else the value is one row. */
export function jsonRows({ value, place }: JsonValue, names: ColumnNames, notes: string[]): Row[] {
  const list = isObject(value) ? heldRows(value, place, names, notes) : value;
  if (!Array.isArray(list) || isMessageList(list)) return [jsonRow(list ?? value, place)];
  return list.map((item, index) => jsonRow(item, `${place}, item ${index + 1}`));
}

/** Keys under which a list is the rows, whatever it holds. */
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

/** The one list of rows in an object that is no row itself. The object's own columns, such as a tier, go to every row. */
function heldRows(
  value: Values,
  place: string,
  { known, main }: ColumnNames,
  notes: string[],
): unknown[] | undefined {
  if (Array.isArray(value.messages)) return undefined;
  const keys = Object.keys(value);
  const isMain = (key: string) => main.has(plainName(key));
  // pandas saves a table as {"prompt": {"0": …, "1": …}, …} unless it is told otherwise.
  const isColumn = (column: unknown) =>
    isObject(column) && Object.keys(column).every((key) => /^\d+$/.test(key));
  if (keys.some(isMain) && Object.values(value).every(isColumn)) return transposed(value);
  const lists = keys.filter((key) => Array.isArray(value[key]));
  if (lists.length === 0) return undefined;
  const first = (key: string): unknown => (Array.isArray(value[key]) ? value[key][0] : undefined);
  const isKnown = (key: string) => key !== "id" && known.has(plainName(key));
  const holdsRows = (key: string) =>
    isObject(first(key)) && !isMessage(first(key)) && Object.keys(first(key)!).some(isKnown);
  const isRow = keys.some(
    (key) => key !== "text" && !holdsRows(key) && (isMain(key) || /^(label|response)$/.test(key)),
  );
  // UltraChat's rows have an id, and their turns under "data".
  if (isRow || ("id" in value && lists.includes("data") && typeof first("data") === "string"))
    return undefined;

  const shared = keys.filter((key) => isKnown(key) && !holdsRows(key));
  const withRows = lists.filter(holdsRows);
  const wrapper = shared.length === 0 ? WRAPPERS.find((key) => lists.includes(key)) : undefined;
  const name = wrapper ?? withRows[0] ?? (keys.length === 1 && shared.length === 0 ? lists[0] : undefined);
  if (name === undefined) return undefined;
  const others = someOf(withRows.filter((key) => key !== name).map(quoted));
  if (others && wrapper === undefined) {
    throw new UserError(
      `${place}: holds several lists of rows: "${name}", ${others}. Save each in a file of its own.`,
    );
  }
  if (others) notes.push(`${place}: the rows under "${name}" are read, and not those under ${others}.`);
  const outer = Object.fromEntries(shared.map((key) => [key, value[key]]));
  return (value[name] as unknown[]).map((item) =>
    shared.length > 0 && isObject(item) ? { ...outer, ...item } : item,
  );
}
