import { readLines, readText } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import { parsePythonJson } from "./python-json.js";
import { isBlank, isObject, isTooDeep, quoted, type Row, tooDeep } from "./row.js";

/** Bare text is a request. */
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

/** An opening line that cannot be a whole value, such as "[" or '{"results": ['. */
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
