// An outline is all that `train`, `compare`, `eval` or `trace` says of a result, in order and already in words.
// The terminal prints it and the report draws it, so neither can say what the other does not.
import { NONE } from "../../base/format.js";
import type { Figure, Matrix } from "./figures.js";

export interface Table {
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
  /** Set where the section's figure shows the same, so that a page may fold the table away. */
  readonly isDrawn?: boolean;
}

/** Short findings, each under its name. */
export interface Facts {
  readonly facts: readonly (readonly [name: string, text: string])[];
}

/** A claim, with what passed, what failed, what could not be tested, and what to do next. */
export interface Checklist {
  readonly claim: string;
  readonly meaning: string;
  readonly checks: readonly { readonly status: string; readonly text: string }[];
  readonly next: readonly string[];
}

export type Block = string | Table | Facts | Checklist | Matrix;

export interface Section {
  /** The terminal leaves out the title and caption of a section that opens with a sentence or a claim. */
  readonly title: string;
  readonly caption?: string;
  /** Only a page shows this. */
  readonly figure?: Figure;
  readonly blocks: readonly Block[];
}

/** One of a page's headline figures. */
export interface Card {
  readonly name: string;
  readonly value: string;
  readonly details: readonly string[];
}

/** A closer look at one checkpoint or probe of several, which only a page has room for. */
export interface Part {
  readonly label: string;
  readonly subject: string;
  readonly sections: readonly Section[];
}

export interface Outline {
  readonly command: "train" | "compare" | "eval" | "trace";
  /** The checkpoints, for the titles and file names of figures. */
  readonly subject: string;
  readonly claim?: Checklist | undefined;
  /** What was measured, and on which data. */
  readonly scope: readonly string[];
  readonly cards: readonly Card[];
  readonly sections: readonly Section[];
  readonly parts?: { readonly title: string; readonly each: readonly Part[]; readonly first: number };
  /** What was saved. */
  readonly outcome: readonly string[];
  readonly conclusion: string;
  readonly notes: readonly string[];
}

type Absent = false | null | undefined | "";

export const present = <T>(items: readonly (T | Absent)[]): T[] => items.filter((item): item is T => !!item);

export type Column<Row> = readonly [title: string, cellOf: (row: Row) => string | Absent];

/** A column in which no row has a cell is left out. */
export function tableOf<Row>(rows: readonly Row[], columns: readonly Column<Row>[]): Table {
  const filled = columns.filter(([, cellOf]) => rows.some(cellOf));
  return {
    header: filled.map(([title]) => title),
    rows: rows.map((row) => filled.map(([title, cellOf]) => cellOf(row) || (title && NONE))),
  };
}

/** A matrix's figures, with their intervals and marks. */
export const matrixTable = ({ corner = "", rows, columns, cells }: Matrix): Table => ({
  header: [corner, ...columns],
  rows: cells.map((own, row) => [
    rows[row]!,
    ...own.map((cell) => (cell ? `${present([cell.text, cell.detail]).join(" ")}${cell.marks ?? ""}` : NONE)),
  ]),
});

export const transposed = (matrix: Matrix): Matrix => ({
  ...matrix,
  corner: matrix.columnTitle?.toLowerCase(),
  rows: matrix.columns,
  columns: matrix.rows,
  cells: matrix.columns.map((_, column) => matrix.cells.map((own) => own[column]!)),
});
