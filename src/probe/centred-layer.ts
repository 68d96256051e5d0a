import { range } from "../base/collections.js";
import { type Dense, rowOf, zeros } from "../math/linear-algebra.js";
import type { Cells } from "./labels.js";

/**
 * A layer's rows less their cell's mean, with equal rows held once. Equal rows then get the very same score, so
 * ties stay ties. The shift changes no fit, since every fit centres again on its own training rows; it keeps
 * large constant activations from using up single precision.
 */
export interface CentredLayer {
  readonly distinct: Dense;
  /** Each row's place in `distinct`. */
  readonly slots: Int32Array;
  readonly cells: Cells;
  readonly cellMeans: readonly Float64Array[];
  /** The median squared length of the rows of `distinct`. */
  readonly squaredNorm: number;
  /** Whether the rows of each cell are all equal, as they are at the embedding of a template's token. */
  readonly isConstant: boolean;
}

const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array) =>
  Buffer.from(buffer, byteOffset, byteLength);

function hashOf({ buffer, byteOffset, length }: Float32Array): number {
  const words = new Int32Array(buffer, byteOffset, length);
  let hash = 0;
  for (let index = 0; index < length; index++)
    hash = Math.imul(hash ^ (hash >>> 15) ^ words[index]!, 16777619);
  return hash;
}

/** Numbers the distinct rows of each cell. `firsts` holds the first row of each number. */
function findDistinct(vectors: readonly Float32Array[], cells: Cells) {
  const firsts: number[] = [];
  const buckets = new Map<string, number[]>();
  const slots = Int32Array.from(vectors, (vector, row) => {
    const key = `${cells.ofRow[row]} ${hashOf(vector)}`;
    const bucket = buckets.get(key) ?? [];
    const known = bucket.find((slot) => bytesOf(vectors[firsts[slot]!]!).equals(bytesOf(vector)));
    if (known !== undefined) return known;
    buckets.set(key, [...bucket, firsts.length]);
    return firsts.push(row) - 1;
  });
  return { slots, firsts };
}

export function centreLayer(vectors: readonly Float32Array[], cells: Cells): CentredLayer {
  const width = vectors[0]!.length;
  const { slots, firsts } = findDistinct(vectors, cells);

  const totals = range(cells.count).map(() => new Float64Array(width));
  const sizes = new Int32Array(cells.count);
  for (const row of firsts) {
    accumulate(totals[cells.ofRow[row]!]!, vectors[row]!);
    sizes[cells.ofRow[row]!]!++;
  }
  const cellMeans = totals.map((total, cell) => total.map((value) => value / (sizes[cell] || 1)));

  const distinct = zeros(firsts.length, width);
  const squaredNorms = firsts
    .map((row, slot) => subtract(vectors[row]!, cellMeans[cells.ofRow[row]!]!, rowOf(distinct, slot)))
    .sort((a, b) => a - b);
  return {
    distinct,
    slots,
    cells,
    cellMeans,
    squaredNorm: squaredNorms[Math.floor(firsts.length / 2)]!,
    isConstant: sizes.every((size) => size <= 1),
  };
}

// `accumulate` and `subtract` pass over every activation. V8 compiles them better than the general loops of
// linear-algebra.ts, because each sees only one type of array.
function accumulate(total: Float64Array, vector: Float32Array): void {
  for (let index = 0; index < total.length; index++) total[index]! += vector[index]!;
}

/** Writes vector − mean into `result`, and returns its squared norm. */
function subtract(vector: Float32Array, mean: Float64Array, result: Float32Array): number {
  let squares = 0;
  for (let index = 0; index < result.length; index++) {
    const difference = vector[index]! - mean[index]!;
    result[index] = difference;
    squares += difference * difference;
  }
  return squares;
}

/** What cancels in exact arithmetic leaves less than this share of its terms in double precision. */
const ROUNDING = 1e-12;

/** Makes a function that sums weights on rows into `result`, by distinct row. Weights that cancel give exactly zero. */
export function weightMerger(
  slots: Int32Array,
  distinctRows: number,
): (weights: Float64Array, result: Float32Array) => void {
  const merged = new Float64Array(distinctRows);
  return (weights, result) => {
    merged.fill(0);
    let magnitude = 0;
    for (let row = 0; row < slots.length; row++) {
      merged[slots[row]!]! += weights[row]!;
      magnitude += Math.abs(weights[row]!);
    }
    for (let slot = 0; slot < distinctRows; slot++) {
      result[slot] = Math.abs(merged[slot]!) > ROUNDING * magnitude ? merged[slot]! : 0;
    }
  };
}
