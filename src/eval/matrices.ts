// The forms in which a program may give activations, and how they are checked.
import { z } from "zod";
import { sum } from "../base/collections.js";
import { validate } from "../base/json.js";
import { wholeOption } from "../base/options.js";
import { UserError } from "../base/user-error.js";
import { allFinite, rowsOf, stack } from "../math/linear-algebra.js";
import { type Features, tokenFeatures } from "../probe/readout.js";

type Floats = Float32Array | Float64Array;

/**
 * Activations of shape [rows, width]: one flat typed array, an array of rows, or what `readActivations` returns. With
 * `lengths`, each row is that many tokens, and `values` is [tokens, width].
 */
export type Matrix =
  | Floats
  | readonly ArrayLike<number>[]
  | { readonly values: Floats; readonly width: number; readonly lengths?: ArrayLike<number> | undefined };

export const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

const isFloats = (value: unknown): value is Floats =>
  value instanceof Float32Array || value instanceof Float64Array;

export const isMatrix = (value: unknown): value is Matrix =>
  isFloats(value) || (Array.isArray(value) ? value.every(isList) : isFloats(Object(value).values));

const MATRIX = "a Float32Array of shape [rows, width], or an array of rows";

export const matrixSchema = z.custom<Matrix>(isMatrix, `Give ${MATRIX}`);

/** An array or a typed array with one entry for each row. */
export const column = <Entry>(entry: z.ZodType<Entry>) =>
  z
    .custom<ArrayLike<Entry>>(isList, "Give an array or a typed array")
    .transform((list) => Array.from(list))
    .pipe(z.array(entry as z.ZodType<Entry, Entry>));

interface MatrixRows {
  /** Each row's vector, or all its tokens' end to end. */
  readonly rows: readonly Float32Array[];
  readonly width: number;
  readonly hasTokens: boolean;
}

function tokenRowsOf(values: Float32Array, width: number, given: unknown, place: string): Float32Array[] {
  const lengths = validate(column(wholeOption(1)), given, `${place}, \`lengths\``);
  if (sum(lengths) * width !== values.length) {
    throw new UserError(
      `${place}: has ${values.length / width} tokens, and its \`lengths\` add up to ${sum(lengths)}. Give each row's number of tokens.`,
    );
  }
  let end = 0;
  return lengths.map((length) => {
    end += length * width;
    return values.subarray(end - length * width, end);
  });
}

/** A matrix's rows. A flat array does not say its shape, so `flatWidth` finds its width from its length. */
function rowsIn(matrix: Matrix, place: string, flatWidth: (length: number) => number): MatrixRows {
  const fault = (text: string) => new UserError(`${place}: ${text}`);
  let result: MatrixRows;
  if (isFloats(matrix) || "width" in matrix) {
    const { values, width, lengths } = isFloats(matrix)
      ? { values: matrix, width: flatWidth(matrix.length) }
      : matrix;
    if (!Number.isInteger(width) || width < 1 || values.length % width !== 0) {
      throw fault(`its ${values.length} values do not divide into the rows. Give ${MATRIX}.`);
    }
    const floats = values instanceof Float32Array ? values : Float32Array.from(values);
    const rows = lengths
      ? tokenRowsOf(floats, width, lengths, place)
      : rowsOf({ rows: values.length / width, columns: width, values: floats });
    result = { rows, width, hasTokens: !!lengths };
  } else {
    const uneven = matrix.findIndex(({ length }) => length === 0 || length !== matrix[0]!.length);
    if (uneven >= 0)
      throw fault(`row ${uneven} has ${matrix[uneven]!.length} values. Give every row the same width.`);
    const rows = matrix.every((row) => row instanceof Float32Array) ? [...matrix] : rowsOf(stack(matrix));
    result = { rows, width: rows[0]?.length ?? 0, hasTokens: false };
  }
  const unsound = result.rows.findIndex((row) => !allFinite(row));
  if (unsound >= 0) throw fault(`row ${unsound} has a NaN or infinite value. Correct it or leave it out.`);
  return result;
}

/** One matrix, or a matrix for each layer. */
export type Layered = Matrix | ReadonlyMap<number, Matrix> | Readonly<Record<string, Matrix>>;

export const layeredSchema = z.union(
  [
    matrixSchema,
    z.map(z.int().nonnegative(), matrixSchema),
    z.record(z.string().regex(/^\d+$/), matrixSchema),
  ],
  `Give ${MATRIX}, or an object with one such matrix for each layer`,
);

/** Each layer's rows. One matrix alone is layer 0. */
export function layersIn(activations: Layered, place: string, flatWidth: (length: number) => number) {
  if (isMatrix(activations)) return new Map([[0, rowsIn(activations, place, flatWidth)]]);
  const matrices = activations instanceof Map ? [...activations] : Object.entries(activations);
  if (matrices.length === 0) throw new UserError(`${place} has no layer. Give at least one.`);
  return new Map(
    matrices.map(([layer, matrix]) => [Number(layer), rowsIn(matrix, `${place}, layer ${layer}`, flatWidth)]),
  );
}

/** Refuses layers that are to be read together, or a token at a time, unless they have one shape. */
export function checkSameShape(layers: readonly MatrixRows[], place: string): void {
  const shapes = layers.map(({ rows, width, hasTokens }) =>
    [hasTokens, width, ...rows.map(({ length }) => length)].join(),
  );
  if (new Set(shapes).size > 1)
    throw new UserError(`${place}: the layers differ in shape. Give each the same rows, width and tokens.`);
}

export function featuresOf(layers: ReadonlyMap<number, MatrixRows>, place: string): Features {
  const all = [...layers.values()];
  if (!all.some(({ hasTokens }) => hasTokens)) return { read: async (layer) => layers.get(layer)!.rows };
  checkSameShape(all, place);
  const { rows, width } = all[0]!;
  return tokenFeatures(
    rows.map(({ length }, row) => ({
      length: length / width,
      width,
      inMemory: (layer) => layers.get(layer)!.rows[row]!,
      read: async (layer, target) => target.set(layers.get(layer)!.rows[row]!.subarray(0, target.length)),
    })),
  );
}
