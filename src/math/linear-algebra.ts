// Vectors and dense matrices in typed arrays.
export function dot(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let total = 0;
  for (let index = 0; index < a.length; index++) total += a[index]! * b[index]!;
  return total;
}

/** The same for a probe's direction and an activation. With one type for each, and four sums, it is several times quicker. */
export function project(direction: Float64Array, vector: Float32Array): number {
  let [a, b, c, d, index] = [0, 0, 0, 0, 0];
  for (; index + 4 <= vector.length; index += 4) {
    a += direction[index]! * vector[index]!;
    b += direction[index + 1]! * vector[index + 1]!;
    c += direction[index + 2]! * vector[index + 2]!;
    d += direction[index + 3]! * vector[index + 3]!;
  }
  for (; index < vector.length; index++) a += direction[index]! * vector[index]!;
  return a + b + (c + d);
}

export const norm = (vector: ArrayLike<number>): number => Math.sqrt(dot(vector, vector));

/** The cosine similarity, or null when either vector is zero. */
export function cosine(a: ArrayLike<number>, b: ArrayLike<number>): number | null {
  const lengths = norm(a) * norm(b);
  return lengths > 0 ? Math.max(-1, Math.min(1, dot(a, b) / lengths)) : null;
}

/** target += factor × vector */
export function addScaled(target: Float64Array, factor: number, vector: ArrayLike<number>): void {
  for (let index = 0; index < target.length; index++) target[index]! += factor * vector[index]!;
}

export function logSumExp(values: readonly number[]): number {
  const largest = values.reduce((most, value) => Math.max(most, value));
  return largest + Math.log(values.reduce((total, value) => total + Math.exp(value - largest), 0));
}

/** The arrays end to end, in a new one. */
export function joined(parts: readonly Float32Array[]): Float32Array {
  const all = new Float32Array(parts.reduce((total, { length }) => total + length, 0));
  let offset = 0;
  for (const part of parts) {
    all.set(part, offset);
    offset += part.length;
  }
  return all;
}

export const sigmoid = (logit: number): number => 1 / (1 + Math.exp(-logit));

/** The distance between two vectors, as a share of the second one's length. */
export function relativeError(actual: ArrayLike<number>, expected: ArrayLike<number>): number {
  let [distance, length] = [0, 0];
  for (let index = 0; index < expected.length; index++) {
    distance += (actual[index]! - expected[index]!) ** 2;
    length += expected[index]! ** 2;
  }
  return distance === 0 ? 0 : Math.sqrt(distance / length);
}

const EXPONENT = 0x7f80_0000;

const LOWEST_EXPONENT_BIT = 0x0080_0000;

/** Whether no value is NaN or infinite. Those have every bit of the exponent set, so adding 1 to it carries into the sign. */
export function allFinite({ buffer, byteOffset, length }: Float32Array): boolean {
  const bits = new Int32Array(buffer, byteOffset, length);
  const carry = (index: number) => (bits[index]! & EXPONENT) + LOWEST_EXPONENT_BIT;
  let [carried, index] = [0, 0];
  for (; index + 4 <= length; index += 4)
    carried |= carry(index) | carry(index + 1) | carry(index + 2) | carry(index + 3);
  for (; index < length; index++) carried |= carry(index);
  return carried >= 0;
}

/** A row-major matrix, laid out as ONNX Runtime takes it. */
export interface Dense {
  readonly rows: number;
  readonly columns: number;
  readonly values: Float32Array;
}

export const zeros = (rows: number, columns: number): Dense => ({
  rows,
  columns,
  values: new Float32Array(rows * columns),
});

/** A row as a view: writing to it writes to the matrix. */
export const rowOf = ({ columns, values }: Dense, row: number): Float32Array =>
  values.subarray(row * columns, (row + 1) * columns);

export const rowsOf = (matrix: Dense): Float32Array[] =>
  Array.from({ length: matrix.rows }, (_, row) => rowOf(matrix, row));

export function stack(rows: readonly ArrayLike<number>[]): Dense {
  const matrix = zeros(rows.length, rows[0]?.length ?? 0);
  for (const [index, row] of rows.entries()) matrix.values.set(row, index * matrix.columns);
  return matrix;
}

export const withRows = (values: Float32Array, rows: number): Dense => ({
  rows,
  columns: values.length / rows,
  values,
});

/** What is left of a vector outside the span of an orthonormal basis. */
export function outsideSpan(vector: ArrayLike<number>, basis: readonly Float64Array[]): Float64Array {
  const rest = Float64Array.from(vector);
  for (const axis of basis) addScaled(rest, -dot(rest, axis), axis);
  return rest;
}

/** An orthonormal basis of the vectors' span, by Gram–Schmidt. What is shorter than `negligible` adds no axis. */
export function orthonormal(vectors: readonly ArrayLike<number>[], negligible: number): Float64Array[] {
  const basis: Float64Array[] = [];
  for (const vector of vectors) {
    const rest = outsideSpan(vector, basis);
    const length = norm(rest);
    if (length > negligible) basis.push(rest.map((value) => value / length));
  }
  return basis;
}
