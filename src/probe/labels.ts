// The labels, cells and weights of the rows that a probe is fitted on.
import { sum } from "../base/collections.js";

/** For each row: 1 positive, 0 negative, or LEFT_OUT. */
export type Labels = Int8Array;

export const LEFT_OUT = -1;

/** Rows fall into cells, such as the tiers of each condition. Probes fit only what differs within a cell. */
export interface Cells {
  readonly count: number;
  readonly ofRow: Int32Array;
}

/** A cell for each distinct key. */
export function cellsByKey(keys: readonly unknown[]): Cells {
  const numbers = new Map([...new Set(keys)].map((key, cell) => [key, cell]));
  return { count: numbers.size, ofRow: Int32Array.from(keys, (key) => numbers.get(key)!) };
}

/** The mean of each cell's labelled rows; NaN for a cell with none. */
export function cellMeans(values: ArrayLike<number>, labels: Labels, cells: Cells): Float64Array {
  const totals = new Float64Array(cells.count);
  const sizes = new Float64Array(cells.count);
  for (let row = 0; row < labels.length; row++) {
    if (labels[row] === LEFT_OUT) continue;
    totals[cells.ofRow[row]!]! += values[row]!;
    sizes[cells.ofRow[row]!]!++;
  }
  return totals.map((total, cell) => total / sizes[cell]!);
}

/** Each labelled row's value less the mean over its cell's labelled rows; zero for rows that are left out. */
export function centreWithinCells(
  values: ArrayLike<number>,
  labels: Labels,
  cells: Cells,
  centred = new Float64Array(labels.length),
): Float64Array {
  const means = cellMeans(values, labels, cells);
  for (let row = 0; row < labels.length; row++) {
    centred[row] = labels[row] === LEFT_OUT ? 0 : values[row]! - means[cells.ofRow[row]!]!;
  }
  return centred;
}

/** Marks a row that is in no kind of negative. A negative of no kind only helps to centre its cell. */
export const NO_KIND = -1;

/** The labels of one fit. */
export interface Training {
  readonly labels: Labels;
  /** Each negative's kind, numbered from 0, for a target whose kinds of negative weigh equally. */
  readonly kinds?: ArrayLike<number> | undefined;
}

/** A negative is of no kind, or of one of three. */
const KINDS = 4;

/** Rows of one label and kind are a class, and weigh the same in a fit. */
export const CLASSES = 3 * KINDS;

export const classOf = (label: number, kind = 0): number => (label + 1) * KINDS + kind + 1;

export const labelOfClass = (index: number): number => Math.floor(index / KINDS) - 1;

/** Each class's weight: 1 for a positive, and for the negatives their number, shared equally among their kinds. */
export function classWeights(sizes: readonly number[]): number[] {
  const hasKind = (index: number) => labelOfClass(index) === 0 && index !== classOf(0, NO_KIND);
  const present = sizes.filter((size, index) => size > 0 && hasKind(index));
  const share = sum(present) / present.length;
  return sizes.map((size, index) =>
    size > 0 && hasKind(index) ? share / size : Number(labelOfClass(index) === 1),
  );
}

/** Each row's weight in a fit, which is that of its class. */
export function weightsOf({ labels, kinds }: Training): Float64Array {
  const sizes = new Array<number>(CLASSES).fill(0);
  const classes = labels.map((label, row) => classOf(label, kinds?.[row]));
  for (const index of classes) sizes[index]!++;
  const weights = classWeights(sizes);
  return new Float64Array(classes).map((index) => weights[index]!);
}

/** 1 for each labelled row, and 0 for each that is left out. */
export const usedRows = (labels: Labels): Float64Array =>
  Float64Array.from(labels, (label) => Number(label !== LEFT_OUT));
