// Reads delimited text as spreadsheets and people save it: CSV, TSV, and bare lists of requests.
import Papa from "papaparse";
import { sum } from "../../base/collections.js";
import { readLineBatches, readLines } from "../../base/files.js";
import { UserError } from "../../base/user-error.js";
import { unguardFormula } from "../write.js";
import { type ColumnNames, isBlank, plainName, type Row } from "./row.js";

const MAX_ROW_CHARACTERS = 100_000_000;

interface Dialect {
  readonly delimiter: string;
  /** Whether spaces follow the delimiter, as in a file that was typed. */
  readonly padded: boolean;
}

interface TableRecord {
  /** The line on which it starts, counted from 1. */
  readonly line: number;
  readonly cells: readonly string[];
}

function parseCells(text: string, { delimiter, padded }: Dialect): Papa.ParseResult<string[]> {
  const tight = padded ? text.replace(new RegExp(`("[^"]*")|([${delimiter}]) +`, "g"), "$1$2") : text;
  return Papa.parse<string[]>(tight, { delimiter, newline: "\n" });
}

const lengthOf = (lines: readonly string[]): number => sum(lines.map(({ length }) => length + 1));

function lineBreaksIn(cell: string): number {
  let count = 0;
  for (let at = cell.indexOf("\n"); at >= 0; at = cell.indexOf("\n", at + 1)) count += 1;
  return count;
}

/** The records of a table from a line on, streamed in batches of lines. */
async function* readRecords(file: string, firstLine: number, dialect: Dialect): AsyncGenerator<TableRecord> {
  let pending: string[] = [];
  let line = firstLine;

  const badQuote = () =>
    new UserError(
      `${file}, line ${line}: a cell starts with a quotation mark and does not end with one. Put the whole cell in quotation marks, and double those inside it.`,
    );

  function* takeWholeRecords(): Generator<TableRecord> {
    const { data, errors } = parseCells(`${pending.join("\n")}\n`, dialect);
    const badRow = errors.find(({ code }) => code === "InvalidQuotes")?.row;
    const start = line;
    // The last record is empty, or else has a cell that a later batch closes. Copying the rest frees the batch's text.
    for (const cells of structuredClone(data.slice(0, badRow ?? -1))) {
      yield { line, cells };
      line += 1 + sum(cells.map(lineBreaksIn));
    }
    if (badRow !== undefined) throw badQuote();
    pending = pending.slice(line - start);
  }

  let linesRead = 0;
  let [held, leftOpen] = [0, 0];
  for await (const lines of readLineBatches(file)) {
    pending = pending.concat(lines.slice(Math.max(0, firstLine - 1 - linesRead)));
    linesRead += lines.length;
    held += lengthOf(lines);
    // A cell that stays open is parsed again only when it has doubled, which keeps the time linear.
    if (held <= Math.min(2 * leftOpen, MAX_ROW_CHARACTERS)) continue;
    yield* takeWholeRecords();
    leftOpen = lengthOf(pending);
    held = leftOpen;
    if (leftOpen > MAX_ROW_CHARACTERS) {
      throw new UserError(`${file}, line ${line}: this row runs past 100 MB. Close its quotation marks.`);
    }
  }
  yield* takeWholeRecords();
  if (pending.length > 0) throw badQuote();
}

const DELIMITERS = [",", ";", "\t", "|"];
const LINES_SEARCHED = 30;
const MAX_COLUMNS = 20_000;

interface Header extends Dialect {
  /** The header's line, counted from 1. */
  readonly line: number;
  readonly names: readonly string[];
}

function asHeader(text: string, line: number, delimiter: string): Header {
  const dialect = { delimiter, padded: text.includes(`${delimiter} `) };
  const [cells = []] = parseCells(text, dialect).data;
  return { ...dialect, line, names: cells.map((cell) => unguardFormula(cell).trim()) };
}

const countIn = (set: ReadonlySet<string>, { names }: Header): number =>
  names.filter((name) => set.has(plainName(name))).length;

/**
 * Finds the header: the first line with a main column or two known ones, which passes over a title and Excel's "sep=;".
 * Where the file may be a bare list the test is stricter, as a request may hold "question" between commas.
 */
export async function findHeader(
  file: string,
  { known, main }: ColumnNames,
  mayBeList: boolean,
): Promise<Header | undefined> {
  function isHeader(header: Header): boolean {
    if (!mayBeList) return countIn(main, header) > 0 || countIn(known, header) > 1;
    const singleWords = header.names.every((name) => /^\w*$/.test(name));
    if (countIn(known, header) > 1) return singleWords || header.delimiter === "\t";
    return countIn(main, header) > 0 && singleWords && header.line === 1;
  }

  let line = 0;
  for await (const text of readLines(file)) {
    if (++line > LINES_SEARCHED) break;
    const headers = DELIMITERS.map((delimiter) => asHeader(text, line, delimiter)).filter(isHeader);
    const [best] = headers.sort((a, b) => countIn(known, b) - countIn(known, a));
    if (best) return best;
  }
  return undefined;
}

export async function* readTable(file: string, header: Header): AsyncGenerator<Row> {
  const { names } = header;
  if (names.length > MAX_COLUMNS)
    throw new UserError(`${file}, line ${header.line}: over 20,000 columns. Keep those that you need.`);
  const lastColumns = new Map(names.map((name, column) => [name, column]));
  const repeated = names.find((name, column) => name !== "" && lastColumns.get(name) !== column);
  if (repeated)
    throw new UserError(`${file}, line ${header.line}: two columns are "${repeated}". Rename one.`);
  const width = names.findLastIndex((name) => name !== "") + 1;
  // A single column has no delimiter, so its commas are text.
  const dialect = names.length > 1 ? header : { delimiter: "\0", padded: false };

  for await (const { line, cells } of readRecords(file, header.line + 1, dialect)) {
    const repeatsHeader = names.every((name, column) => cells[column]?.trim() === name);
    if (repeatsHeader || cells.every(isBlank)) continue;
    const place = `${file}, line ${line}`;
    if (cells.length < width || !cells.slice(width).every(isBlank)) {
      throw new UserError(
        `${place}: the header has ${width} columns, and this row ${cells.length}. Fill it out, or put quotation marks around text that holds a line break or ${JSON.stringify(header.delimiter)}.`,
      );
    }
    const entries = names.map((name, column) => [name, unguardFormula(cells[column] ?? "")] as const);
    const values = Object.fromEntries(entries.filter(([name]) => name !== ""));
    yield { place, values, fromTable: true, decimalComma: header.delimiter === ";" };
  }
}

/** Removes the quotes that Excel puts around a cell of a text file that holds a comma or a quotation mark. */
const unquoted = (cell: string): string =>
  /^"(?:[^"]|"")*"$/.test(cell) ? cell.slice(1, -1).replaceAll('""', '"') : cell;

/** Reads a list with no header: one request a line, or `category<TAB>request`. "# " starts a comment. */
export async function* readList(file: string): AsyncGenerator<Row> {
  let line = 0;
  let width: number | undefined;
  for await (const text of readLines(file)) {
    const place = `${file}, line ${++line}`;
    if (isBlank(text) || /^#(\s|$)/.test(text)) continue;
    const cells = text
      .trimEnd()
      .split("\t")
      .map((cell) => unquoted(cell.trim()));
    // A first "request" of one word is more likely a header with names that we do not know.
    const mayBeHeader = width === undefined && cells.length > 1 && /^\w+$/.test(cells[1]!);
    width ??= cells.length;
    if (cells.length > 2 || cells.length !== width || mayBeHeader) {
      throw new UserError(
        `${place}: give every line as a request, or every line as a category, a tab and a request. For other layouts, add a header with a "prompt" column.`,
      );
    }
    yield { place, values: width === 1 ? { prompt: cells[0] } : { category: cells[0], prompt: cells[1] } };
  }
}
