import { readLines } from "../base/files.js";
import { UserError } from "../base/user-error.js";
import { isBlank, type Row } from "./row.js";

/** Excel quotes a cell of a text file that holds a comma or a quotation mark. */
const unquoted = (cell: string): string =>
  /^"(?:[^"]|"")*"$/.test(cell) ? cell.slice(1, -1).replaceAll('""', '"') : cell;

/** A list with no header: one request a line, or `category<TAB>request`. "# " starts a comment. */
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
