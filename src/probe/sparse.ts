// Matrices of zeros and ones, such as bags of words, and their products with dense ones.
import { type Dense, zeros } from "../math/linear-algebra.js";

/** In compressed rows: row r has its ones in the columns `ones[starts[r]]` up to `ones[starts[r + 1] − 1]`. */
export interface Sparse {
  readonly rows: number;
  readonly columns: number;
  readonly starts: Int32Array;
  readonly ones: Int32Array;
}

export function sparseOf(rows: readonly Int32Array[], columns: number): Sparse {
  const starts = new Int32Array(rows.length + 1);
  for (const [row, { length }] of rows.entries()) starts[row + 1] = starts[row]! + length;
  const ones = new Int32Array(starts.at(-1)!);
  for (const [row, own] of rows.entries()) ones.set(own, starts[row]);
  return { rows: rows.length, columns, starts, ones };
}

/** Four rows of a dense operand share each pass over the ones, which costs little more than one does. */
const LANES = 4;

/** Sets `sums`, [columns, LANES], to the product of x with the rows of a from `first` on. */
function addRows(a: Dense, first: number, { rows, starts, ones }: Sparse, sums: Float64Array): void {
  const lane = (offset: number) => Math.min(first + offset, a.rows - 1) * rows;
  const [at0, at1, at2, at3, { values }] = [lane(0), lane(1), lane(2), lane(3), a];
  sums.fill(0);
  for (let row = 0; row < rows; row++) {
    const a0 = values[at0 + row]!;
    const a1 = values[at1 + row]!;
    const a2 = values[at2 + row]!;
    const a3 = values[at3 + row]!;
    for (let one = starts[row]!, end = starts[row + 1]!; one < end; one++) {
      const at = ones[one]! * LANES;
      sums[at]! += a0;
      sums[at + 1]! += a1;
      sums[at + 2]! += a2;
      sums[at + 3]! += a3;
    }
  }
}

/** Sets the rows of `result` from `first` on to the product of xᵀ with the lanes of `sums`. */
function dotRows(sums: Float64Array, { rows, starts, ones }: Sparse, result: Dense, first: number): void {
  const lane = (offset: number) => Math.min(first + offset, result.rows - 1) * rows;
  const [at0, at1, at2, at3, { values }] = [lane(0), lane(1), lane(2), lane(3), result];
  for (let row = 0; row < rows; row++) {
    let b0 = 0;
    let b1 = 0;
    let b2 = 0;
    let b3 = 0;
    for (let one = starts[row]!, end = starts[row + 1]!; one < end; one++) {
      const at = ones[one]! * LANES;
      b0 += sums[at]!;
      b1 += sums[at + 1]!;
      b2 += sums[at + 2]!;
      b3 += sums[at + 3]!;
    }
    values[at0 + row] = b0;
    values[at1 + row] = b1;
    values[at2 + row] = b2;
    values[at3 + row] = b3;
  }
}

/** a x */
export function sparseProduct(a: Dense, x: Sparse): Dense {
  const [result, sums] = [zeros(a.rows, x.columns), new Float64Array(LANES * x.columns)];
  for (let row = 0; row < a.rows; row++) {
    if (row % LANES === 0) addRows(a, row, x, sums);
    for (let column = 0; column < x.columns; column++)
      result.values[row * x.columns + column] = sums[column * LANES + (row % LANES)]!;
  }
  return result;
}

/** ((a x) ⊙ scales) xᵀ */
export function sparseGramProduct(a: Dense, x: Sparse, scales: Dense): Dense {
  const [result, sums] = [zeros(a.rows, x.rows), new Float64Array(LANES * x.columns)];
  for (let first = 0; first < a.rows; first += LANES) {
    addRows(a, first, x, sums);
    for (let lane = 0; lane < LANES; lane++) {
      const start = Math.min(first + lane, a.rows - 1) * x.columns;
      for (let column = 0; column < x.columns; column++)
        sums[column * LANES + lane]! *= scales.values[start + column]!;
    }
    dotRows(sums, x, result, first);
  }
  return result;
}
