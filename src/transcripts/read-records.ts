import Papa from "papaparse";
import { sum } from "../base/collections.js";
import { readLineBatches } from "../base/files.js";
import { UserError } from "../base/user-error.js";

const MAX_ROW_CHARACTERS = 100_000_000;

export interface Dialect {
  readonly delimiter: string;
  /** Whether spaces follow the delimiter, as in a file that was typed. */
  readonly padded: boolean;
}

export interface TableRecord {
  /** The line on which it starts, counted from 1. */
  readonly line: number;
  readonly cells: readonly string[];
}

export function parseCells(text: string, { delimiter, padded }: Dialect): Papa.ParseResult<string[]> {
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
export async function* readRecords(
  file: string,
  firstLine: number,
  dialect: Dialect,
): AsyncGenerator<TableRecord> {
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
