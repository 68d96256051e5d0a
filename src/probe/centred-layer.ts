import { groupBy, range } from "../base/collections.js";
import { Slab } from "../base/slab.js";
import { type Dense, rowOf } from "../math/linear-algebra.js";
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

type Words = Float32Array | Int32Array;

const bytesOf = ({ buffer, byteOffset, byteLength }: Words) => Buffer.from(buffer, byteOffset, byteLength);

/** A hash of a row's cell and of its first values. */
function hashOf({ buffer, byteOffset, length }: Words, cell: number, most = length): number {
  const words = new Int32Array(buffer, byteOffset, Math.min(length, most));
  let hash = cell;
  for (let index = 0; index < words.length; index++)
    hash = Math.imul(hash ^ (hash >>> 15) ^ words[index]!, 16777619);
  return hash;
}

/** This many values tell nearly all rows of activations apart. Only the rest are hashed in full. */
const GLANCE = 8;

/** Numbers the distinct rows of each cell. `firsts` holds the first row of each number. */
export function findDistinct(vectors: readonly Words[], { ofRow }: Cells) {
  const glances = vectors.map((vector, row) => hashOf(vector, ofRow[row]!, GLANCE));
  const isShared = new Map<number, boolean>();
  for (const glance of glances) isShared.set(glance, isShared.has(glance));

  const firsts: number[] = [];
  const buckets = new Map<number, number[]>();
  const slots = Int32Array.from(vectors, (vector, row) => {
    if (isShared.get(glances[row]!)) {
      const hash = hashOf(vector, ofRow[row]!);
      const bucket = buckets.get(hash) ?? [];
      const isSame = (other: number) =>
        ofRow[other] === ofRow[row] && bytesOf(vectors[other]!).equals(bytesOf(vector));
      const known = bucket.find((slot) => isSame(firsts[slot]!));
      if (known !== undefined) return known;
      buckets.set(hash, [...bucket, firsts.length]);
    }
    return firsts.push(row) - 1;
  });
  return { slots, firsts };
}

/** Moves some different rows of one buffer to its start, in their order, by swapping. It gives them as they then lie. */
function gather(wanted: readonly Float32Array[]): Float32Array[] {
  const { buffer, byteLength, length } = wanted[0]!;
  const rowAt = (place: number) => new Float32Array(buffer, place * byteLength, length);
  const places = wanted.map(({ byteOffset }) => byteOffset / byteLength);
  const occupants = new Map(places.map((place, index) => [place, index]));
  const spare = new Float32Array(length);
  return range(wanted.length).map((index) => {
    const [row, from, displaced] = [rowAt(index), places[index]!, occupants.get(index)];
    if (from === index) return row;
    spare.set(row);
    row.set(rowAt(from));
    occupants.delete(from);
    if (displaced !== undefined) {
      rowAt(from).set(spare);
      occupants.set(from, displaced);
      places[displaced] = from;
    }
    return row;
  });
}

/** The layer is put in `slab`. Vectors that were read into that are centred in place, and are then lost. */
export function centreLayer(vectors: readonly Float32Array[], cells: Cells, slab = new Slab()): CentredLayer {
  const columns = vectors[0]!.length;
  const { slots, firsts } = findDistinct(vectors, cells);
  const byCell = groupBy(firsts, (row) => cells.ofRow[row]!);
  const cellMeans = range(cells.count).map((cell) =>
    meanVector(
      (byCell.get(cell) ?? []).map((row) => vectors[row]!),
      columns,
    ),
  );

  const size = firsts.length * columns;
  const given = firsts.map((row) => vectors[row]!);
  const isInSlab = slab.holds(given[0]!);
  // One stored vector may serve rows of two cells, which need a place each.
  const isShared = isInSlab && new Set(given.map(({ byteOffset }) => byteOffset)).size < given.length;
  const raw = isInSlab && !isShared ? gather(given) : given;
  const values = isShared ? new Float32Array(size) : slab.take(size);
  const distinct = { rows: firsts.length, columns, values };
  const squaredNorms = Float64Array.from(firsts, (row, slot) =>
    subtract(raw[slot]!, cellMeans[cells.ofRow[row]!]!, rowOf(distinct, slot)),
  ).sort();
  return {
    distinct,
    slots,
    cells,
    cellMeans,
    squaredNorm: squaredNorms[Math.floor(firsts.length / 2)]!,
    isConstant: firsts.length === byCell.size,
  };
}

// `meanVector` and `subtract` pass over every activation. V8 compiles them better than the general loops of
// linear-algebra.ts, because each sees only one type of array.

/** The mean of some vectors, or zero for none. Adding four at a time spares most of the writes. */
export function meanVector(vectors: readonly Float32Array[], width: number): Float64Array {
  const [total, zero] = [new Float64Array(width), new Float32Array(width)];
  for (let first = 0; first < vectors.length; first += 4) {
    const [a = zero, b = zero, c = zero, d = zero] = vectors.slice(first, first + 4);
    addFour(total, a, b, c, d);
  }
  return total.map((value) => value / (vectors.length || 1));
}

function addFour(
  total: Float64Array,
  a: Float32Array,
  b: Float32Array,
  c: Float32Array,
  d: Float32Array,
): void {
  for (let at = 0; at < total.length; at++) total[at]! += a[at]! + b[at]! + (c[at]! + d[at]!);
}

/** Writes vector − mean into `result`, and returns its squared norm. */
function subtract(vector: Float32Array, mean: Float64Array, result: Float32Array): number {
  let [even, odd] = [0, 0];
  const last = result.length - 1;
  for (let index = 0; index < last; index += 2) {
    const first = vector[index]! - mean[index]!;
    const second = vector[index + 1]! - mean[index + 1]!;
    result[index] = first;
    result[index + 1] = second;
    even += first * first;
    odd += second * second;
  }
  if (last % 2 === 1) return even + odd;
  result[last] = vector[last]! - mean[last]!;
  return even + odd + result[last] ** 2;
}

/** What cancels in exact arithmetic leaves less than this share of its terms in double precision. */
const ROUNDING = 1e-12;

/** A sum of terms of some magnitude, or exactly zero if only their rounding is left. */
export const unlessCancelled = (total: number, magnitude: number): number =>
  Math.abs(total) > ROUNDING * magnitude ? total : 0;

/** Makes a function that sums weights on rows into `result`, by distinct row, and returns the norm of the sums. */
export function weightMerger(
  slots: Int32Array,
  distinctRows: number,
): (weights: Float64Array, result: Float32Array) => number {
  const merged = new Float64Array(distinctRows);
  return (weights, result) => {
    merged.fill(0);
    let [magnitude, squares] = [0, 0];
    for (let row = 0; row < slots.length; row++) {
      merged[slots[row]!]! += weights[row]!;
      magnitude += Math.abs(weights[row]!);
    }
    for (let slot = 0; slot < distinctRows; slot++) {
      const weight = unlessCancelled(merged[slot]!, magnitude);
      result[slot] = weight;
      squares += weight * weight;
    }
    return Math.sqrt(squares);
  };
}
