// Writes transcripts as JSONL, and tables as CSV with a guard against formula injection in spreadsheets.

import Papa from "papaparse";
import { formatOf, writeWhole } from "../base/files.js";
import { jsonLines } from "../base/json.js";
import { UserError } from "../base/user-error.js";
import { isDialogue } from "./import/messages.js";
import { fieldsOfLabel, labelNamesOf } from "./labels.js";
import { type Message, promptOf, responseOf, type Transcript } from "./transcript.js";

/** A spreadsheet runs a cell that starts like a formula. Apostrophes count too, so that the guard can be undone. */
const LIKE_FORMULA = /^'*(?:[\t\r]|\s*[=+\-@＝＋－＠])/;

const guardFormula = (text: string): string => (LIKE_FORMULA.test(text) ? `'${text}` : text);

export const unguardFormula = (cell: string): string =>
  cell.startsWith("'") && LIKE_FORMULA.test(cell) ? cell.slice(1) : cell;

/** Without a byte-order mark, Excel reads UTF-8 as the local code page. */
const BYTE_ORDER_MARK = "\uFEFF";

function cell(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? guardFormula(value) : JSON.stringify(value);
}

/** Excel splits on semicolons in some countries, where an unquoted one would start a cell with no guard. */
const needsQuotes = (text: string): boolean => /[;\t]/.test(text);

const line = (values: readonly unknown[]): string =>
  `${Papa.unparse([values.map(cell)], { quotes: needsQuotes })}\n`;

function* csvLines(rows: readonly Record<string, unknown>[]): Generator<string> {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  yield BYTE_ORDER_MARK + line(columns);
  for (const row of rows) yield line(columns.map((name) => (Object.hasOwn(row, name) ? row[name] : null)));
}

/** Writes rows as CSV. Columns come in the order in which they first appear. Text is never a formula; lists and objects are JSON. */
export const writeCsv = (file: string, rows: readonly Record<string, unknown>[]): Promise<void> =>
  writeWhole(file, csvLines(rows));

const isPlainText = (message: Message): boolean =>
  Object.keys(message).length === 2 && message.content.trim() !== "" && !isDialogue(message.content);

/** A single exchange gets columns that people can read; any other conversation is kept whole, as JSON. */
function conversationColumns(transcript: Transcript): Record<string, unknown> {
  const prompt = promptOf(transcript);
  const roles = prompt.map(({ role }) => role).join();
  const response = responseOf(transcript);
  return (roles === "user" || roles === "system,user") && transcript.messages.every(isPlainText)
    ? { prompt: prompt.at(-1)?.content, response, system: prompt.at(-2)?.content }
    : { response, messages: transcript.messages };
}

function csvRow(transcript: Transcript): Record<string, unknown> {
  const { messages: _, ...fields } = transcript;
  // An empty cell means that there is no label, which is not the same as an unclear one.
  return {
    ...fields,
    ...Object.fromEntries(
      labelNamesOf([transcript])
        .flatMap((name) => [name, fieldsOfLabel(name).automatic])
        .flatMap((field) => (transcript[field] === null ? [[field, "null"]] : [])),
    ),
    ...conversationColumns(transcript),
  };
}

const isMessage = (message: Partial<Message> | null): boolean =>
  typeof message?.role === "string" && typeof message.content === "string";

/** Checks directly, because a schema would copy every transcript only to check it. */
function checkTranscripts(transcripts: unknown): void {
  if (!Array.isArray(transcripts))
    throw new UserError("Give an array of transcripts as the second argument.");
  const bad = transcripts.findIndex(
    (each) => !(Array.isArray(each?.messages) && each.messages.every(isMessage)),
  );
  if (bad >= 0) {
    throw new UserError(
      `transcripts[${bad}]: not a transcript. Give an object with "messages", each with a "role" and a "content" of text.`,
    );
  }
}

/** Writes JSONL, or CSV when the file's name ends in ".csv". */
export async function writeTranscripts(file: string, transcripts: readonly Transcript[]): Promise<void> {
  if (typeof file !== "string" || file === "")
    throw new UserError("Give the path of a file as the first argument.");
  checkTranscripts(transcripts);
  if (formatOf(file) === ".parquet")
    throw new UserError(`${file}: Parquet is read, and not written. End the name in .jsonl or .csv.`);
  await (formatOf(file) === ".csv"
    ? writeCsv(file, transcripts.map(csvRow))
    : writeWhole(file, jsonLines(transcripts)));
}
