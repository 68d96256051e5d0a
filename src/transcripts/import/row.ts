// A row of a user's file, and tests of the untyped values in it.
import { UserError } from "../../base/user-error.js";

export type Values = Readonly<Record<string, unknown>>;

/** One record of a user's file, before its columns are understood. */
export interface Row {
  /** Names the record in errors, as in "runs.csv, line 7". */
  readonly place: string;
  readonly values: Values;
  /** The values as the file has them, where a shape has rewritten them. */
  readonly given?: Values;
  /** Set when the values are a table's cells, which are all text whatever they stand for. */
  readonly fromTable?: boolean;
  /** Spreadsheets separate cells with semicolons where the comma is the decimal mark. */
  readonly decimalComma?: boolean;
}

/** The column names that mark a header or a row, each as `plainName` gives it. */
export interface ColumnNames {
  readonly known: ReadonlySet<string>;
  /** The columns that can make a table alone, such as the request's. */
  readonly main: ReadonlySet<string>;
}

/** Takes note of something about a row. The text goes on from "3 of 9 rows". */
export type Remark = (text: string) => void;

/** Counts the rows of a file of which each thing is said. */
export class Remarks {
  readonly #counts = new Map<string, { count: number; lastRow: number }>();
  #rows = 0;

  nextRow(): void {
    this.#rows += 1;
  }

  readonly add: Remark = (text) => {
    const { count, lastRow } = this.#counts.get(text) ?? { count: 0, lastRow: 0 };
    if (lastRow < this.#rows) this.#counts.set(text, { count: count + 1, lastRow: this.#rows });
  };

  notes(file: string): string[] {
    return [...this.#counts].map(([text, { count }]) => `${file}: ${count} of ${this.#rows} rows ${text}`);
  }
}

export const isObject = (value: unknown): value is Values =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const isBlank = (value: unknown): boolean =>
  value === undefined || value === null || (typeof value === "string" && !/\S/.test(value));

export const isId = (value: unknown): boolean => typeof value !== "object" && !isBlank(value);

/** A value as a message quotes it. */
export function quoted(value: unknown): string {
  const text = typeof value === "object" && value !== null ? "a list or an object" : JSON.stringify(value);
  return text.length > 60 ? `${text.slice(0, 60)}…"` : text;
}

/** The first few of a list, as a message gives them. */
export const someOf = (items: readonly string[], most = 8): string =>
  items.slice(0, most).join(", ") + (items.length > most ? " and more" : "");

/** Column names and words such as tiers are matched whatever their letter case, spaces and punctuation. */
export const plainName = (name: string): string => name.toLowerCase().replace(/[\s_-]+/g, "");

/** A value as a word to match. A list or an object matches none. */
export const plainWord = (value: unknown): string =>
  typeof value === "object" ? "" : plainName(String(value));

/** The limit on nesting. Deeper values could be parsed, but writing them again would overflow the stack. */
export const MAX_DEPTH = 100;

export function isTooDeep(value: unknown, depth = 1): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth > MAX_DEPTH || Object.values(value).some((inner) => isTooDeep(inner, depth + 1));
}

export const tooDeep = (place: string): UserError =>
  new UserError(`${place}: nested over ${MAX_DEPTH} levels deep. Flatten it.`);
