// Writing CSV that a spreadsheet opens safely, with a guard against formula injection.
import Papa from "papaparse";
import { writeWhole } from "../base/files.js";

/** A spreadsheet runs a cell that starts like a formula. Apostrophes count too, so that the guard can be undone. */
const LIKE_FORMULA = /^'*(?:[\t\r]|\s*[=+\-@＝＋－＠])/;

export const guardFormula = (text: string): string => (LIKE_FORMULA.test(text) ? `'${text}` : text);

export const unguardFormula = (cell: string): string =>
  cell.startsWith("'") && LIKE_FORMULA.test(cell) ? cell.slice(1) : cell;

/** Without it, Excel reads UTF-8 as the local code page. */
const BYTE_ORDER_MARK = "\uFEFF";

function cell(value: unknown): string {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? guardFormula(value) : JSON.stringify(value);
}

/** Excel splits on semicolons in some countries, where an unquoted one would start a cell with no guard. */
const needsQuotes = (text: string): boolean => /[;\t]/.test(text);

const line = (values: readonly unknown[]): string =>
  `${Papa.unparse([values.map(cell)], { quotes: needsQuotes })}\n`;

function* lines(rows: readonly Record<string, unknown>[]): Generator<string> {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  yield BYTE_ORDER_MARK + line(columns);
  for (const row of rows) yield line(columns.map((name) => (Object.hasOwn(row, name) ? row[name] : null)));
}

/** Columns come in the order in which they first appear. Text is never a formula; lists and objects are JSON. */
export const writeCsv = (file: string, rows: readonly Record<string, unknown>[]): Promise<void> =>
  writeWhole(file, lines(rows));
