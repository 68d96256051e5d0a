import { readLines } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import { unguardFormula } from "./csv.js";
import { type Dialect, parseCells, readRecords } from "./read-records.js";
import { isBlank, plainName, type Row } from "./row.js";

const DELIMITERS = [",", ";", "\t", "|"];
const LINES_SEARCHED = 30;
const MAX_COLUMNS = 20_000;

export interface Header extends Dialect {
  /** Counted from 1. */
  readonly line: number;
  readonly names: readonly string[];
}

function asHeader(text: string, line: number, delimiter: string): Header {
  const dialect = { delimiter, padded: text.includes(`${delimiter} `) };
  const [cells = []] = parseCells(text, dialect).data;
  return { ...dialect, line, names: cells.map((cell) => unguardFormula(cell).trim()) };
}

/** Plain column names. */
export interface HeaderNames {
  readonly known: ReadonlySet<string>;
  /** Those of the columns that can make a table alone, such as the request's. */
  readonly main: ReadonlySet<string>;
}

const countIn = (set: ReadonlySet<string>, { names }: Header): number =>
  names.filter((name) => set.has(plainName(name))).length;

/**
 * The first line with a main column or two known ones, which passes over a title and Excel's "sep=;".
 * Where the file may be a bare list the test is stricter, as a request may hold "question" between commas.
 */
export async function findHeader(
  file: string,
  { known, main }: HeaderNames,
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
