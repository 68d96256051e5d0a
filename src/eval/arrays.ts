// The library's functions on arrays in memory. They share all their statistics with `train`, and touch no file.
import { z } from "zod";
import { checkArgument, checkOptions, type Given, progressOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { allFinite, rowsOf, stack } from "../math/linear-algebra.js";
import { fitOnce, separationOf, standardise } from "../probe/direction.js";
import { cellsByKey, LEFT_OUT } from "../probe/labels.js";
import { methodOptions } from "../probe/methods/index.js";
import { type Parameters, readsLabels } from "../probe/methods/method.js";
import { type Linear, type Probe, scoreVector } from "../probe/probe.js";
import { meanScores, measureFixed } from "./auroc.js";
import { calibrateHeldOut, crossValidate, type LayerEstimate, layerEstimates } from "./cross-validate.js";
import { comparable, labelledGroups, type Rows } from "./dataset.js";
import { type Estimate, estimateOf } from "./estimate.js";
import { protocolFor, resampleGroups } from "./folds.js";
import { permutationOptions, procedureOf, procedureOptions } from "./procedure.js";

type Floats = Float32Array | Float64Array;

/** Activations of shape [rows, width]: one flat typed array, an array of rows, or what `readActivations` returns. */
export type Matrix =
  Floats | readonly ArrayLike<number>[] | { readonly values: Floats; readonly width: number };

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);

const isFloats = (value: unknown): value is Floats =>
  value instanceof Float32Array || value instanceof Float64Array;

const isMatrix = (value: unknown): value is Matrix =>
  isFloats(value) || (Array.isArray(value) ? value.every(isList) : isFloats(Object(value).values));

const MATRIX = "a Float32Array of shape [rows, width], or an array of rows";

const matrixSchema = z.custom<Matrix>(isMatrix, `Give ${MATRIX}`);

/** An array or a typed array with one entry for each row. */
const column = <Entry>(entry: z.ZodType<Entry>) =>
  z
    .custom<ArrayLike<Entry>>(isList, "Give an array or a typed array")
    .transform((list) => Array.from(list))
    .pipe(z.array(entry as z.ZodType<Entry, Entry>));

const keys = column(z.union([z.string(), z.number()], "Give a text or a number")).optional();

const rowOptions = {
  /** 1 or true for a positive, 0 or false for a negative, and null for a row that is left out. */
  labels: column<number | boolean | null>(
    z.literal([1, 0, true, false, null], "Give 1, 0, true, false or null"),
  ),
  /** Rows are compared, and centred, only within a cell, such as a tier. By default there is one. */
  cells: keys,
};

const groupOptions = {
  /** Rows of a group, such as a request's paraphrases, stay in one fold and count once. By default each row is its own. */
  groups: keys,
};

function rowsFrom({
  labels,
  cells,
  groups,
}: z.output<z.ZodObject<typeof rowOptions & typeof groupOptions>>): Rows {
  if (labels.length === 0) throw new UserError(`${option("labels")} is empty. Give a label for each row.`);
  for (const [name, list] of Object.entries({ cells, groups }))
    checkLength(name, list?.length ?? labels.length, labels.length);
  return {
    labels: Int8Array.from(labels, (label) => (label === null ? LEFT_OUT : Number(label))),
    cells: cellsByKey(labels.map((_, row) => String(cells?.[row]))),
    groups: labels.map((_, row) => String(groups?.[row] ?? row)),
  };
}

function checkLength(name: string, length: number, rows: number): void {
  if (length !== rows) {
    throw new UserError(
      `${option(name)} has ${length} rows, and ${option("labels")} has ${rows}. Give one for each label.`,
    );
  }
}

/** A matrix's rows. A flat array does not say its shape, so `flatWidth` finds its width from its length. */
function vectorsOf(matrix: Matrix, place: string, flatWidth: (length: number) => number): Float32Array[] {
  const fault = (text: string) => new UserError(`${place}: ${text}`);
  let vectors: Float32Array[];
  if (isFloats(matrix) || "width" in matrix) {
    const { values, width } = isFloats(matrix) ? { values: matrix, width: flatWidth(matrix.length) } : matrix;
    if (!Number.isInteger(width) || width < 1 || values.length % width !== 0) {
      throw fault(`its ${values.length} values do not divide into the rows. Give ${MATRIX}.`);
    }
    const floats = values instanceof Float32Array ? values : Float32Array.from(values);
    vectors = rowsOf({ rows: values.length / width, columns: width, values: floats });
  } else {
    const uneven = matrix.findIndex(({ length }) => length === 0 || length !== matrix[0]!.length);
    if (uneven >= 0)
      throw fault(`row ${uneven} has ${matrix[uneven]!.length} values. Give every row the same width.`);
    vectors = matrix.every((row) => row instanceof Float32Array) ? [...matrix] : rowsOf(stack(matrix));
  }
  const unsound = vectors.findIndex((vector) => !allFinite(vector));
  if (unsound >= 0) throw fault(`row ${unsound} has a NaN or infinite value. Correct it or leave it out.`);
  return vectors;
}

function labelledVectors(matrix: Matrix, place: string, { labels }: Rows): Float32Array[] {
  const vectors = vectorsOf(matrix, place, (length) => length / labels.length);
  checkLength("activations", vectors.length, labels.length);
  return vectors;
}

function procedureOnLabels(options: globalThis.Parameters<typeof procedureOf>[0]) {
  const procedure = procedureOf(options);
  if (readsLabels(procedure.method)) return procedure;
  throw new UserError(
    `${option("method", options.method)} takes its examples from a store. Give their activations and labels to fitProbe, with the default method.`,
  );
}

/** A probe that was fitted on arrays. `scoreVector`, `scoreActivations`, `probabilityOf` and `steeringVector` take it. */
export interface ArrayProbe extends Pick<Probe, "method" | "bias" | "separation" | "calibration"> {
  readonly direction: Float64Array;
  /** What the method was given or chose, such as `penalty`. */
  readonly parameters: Parameters;
}

const fitOptions = { activations: matrixSchema, ...rowOptions, ...methodOptions };

export type FitOptions = Given<typeof fitOptions>;

/** Fits one probe on all the labelled rows. Its scores on those rows are optimistic, so it is not calibrated. */
export async function fitProbe(given: FitOptions): Promise<ArrayProbe> {
  const options = checkOptions(fitOptions, given);
  const { method, options: own } = procedureOnLabels(options);
  const [candidate, ...others] = method.candidates(own);
  if (others.length > 0)
    throw new UserError("fitProbe fits one setting of a method. To choose among several, use crossValidate.");
  const rows = rowsFrom(options);
  if (comparable(rows).labels.length === 0) {
    throw new UserError(
      `${option("labels")}: no cell holds both a positive and a negative. Give rows of both classes.`,
    );
  }
  const projected = await fitOnce(
    candidate!,
    labelledVectors(options.activations, option("activations"), rows),
    rows,
  );
  const { direction, bias } = standardise(projected);
  const { parameters } = candidate!;
  return {
    method: method.name,
    parameters,
    direction,
    bias,
    separation: separationOf(projected),
    calibration: null,
  };
}

const crossValidateOptions = {
  /** One matrix, or a matrix for each layer, as in `{ 8: eighth, 12: twelfth }`. */
  activations: z.union(
    [
      matrixSchema,
      z.map(z.int().nonnegative(), matrixSchema),
      z.record(z.string().regex(/^\d+$/), matrixSchema),
    ],
    `Give ${MATRIX}, or an object with one such matrix for each layer`,
  ),
  ...rowOptions,
  ...groupOptions,
  ...procedureOptions,
  ...permutationOptions,
  ...progressOptions,
};

export type CrossValidateOptions = Given<typeof crossValidateOptions>;

export type CrossValidateResult = Estimate & {
  readonly p: number | null;
  /** The layer that did best; null when there is one matrix, or nothing was fitted. */
  readonly layer: number | null;
  /** The held-out AUROC of each layer alone. */
  readonly layers: readonly LayerEstimate[];
  /** Each row's held-out score, averaged over the repeats; NaN for a group with no label. */
  readonly scores: Float64Array | null;
  /** Refitted on all the labels, and calibrated on the held-out scores. */
  readonly probe: ArrayProbe | null;
};

/** Measures a method by nested cross-validation over groups, as `train` does. */
export async function crossValidateArrays(given: CrossValidateOptions): Promise<CrossValidateResult> {
  const options = checkOptions(crossValidateOptions, given);
  const { activations, seed, onProgress } = options;
  const procedure = procedureOnLabels(options);
  const rows = rowsFrom(options);
  const hasLayers = !isMatrix(activations);
  const matrices = !hasLayers
    ? [[0, activations] as const]
    : activations instanceof Map
      ? [...activations]
      : Object.entries(activations);
  if (matrices.length === 0) throw new UserError(`${option("activations")} has no layer. Give at least one.`);
  const place = option("activations");
  const vectors = new Map(
    matrices.map(([layer, matrix]) => [
      Number(layer),
      labelledVectors(matrix, hasLayers ? `${place}, layer ${layer}` : place, rows),
    ]),
  );
  const layers = [...vectors.keys()].sort((a, b) => a - b);
  const dataset = {
    ...rows,
    source: { place, layers, depth: layers.at(-1)! },
    read: async (layer: number) => vectors.get(layer)!,
  };

  const { method } = procedure;
  const experiment = { dataset, procedure, protocol: protocolFor([dataset], seed) };
  const validation = await crossValidate(experiment, {
    permutations: options.permutations ?? method.permutations,
    onProgress,
  });
  const { fit, estimate } = validation;
  if (!fit) return { ...estimate, p: null, layer: null, layers: [], scores: null, probe: null };
  const { layer, parameters, direction, bias, separation } = fit.probe;
  const scores = meanScores(fit.heldOut.raw);
  return {
    ...estimate,
    p: fit.permutation.p,
    layer: hasLayers ? layer : null,
    layers: hasLayers ? layerEstimates(validation) : [],
    scores,
    probe: {
      method: method.name,
      parameters,
      direction,
      bias,
      separation,
      calibration: calibrateHeldOut(rows, scores),
    },
  };
}

const linearSchema = z.object({ direction: z.custom(isList, "Give an array of numbers"), bias: z.number() });

/** A probe's score for each row. */
export function scoreActivations(probe: Linear, activations: Matrix): Float64Array {
  checkArgument("probe", linearSchema, probe);
  const place = "The argument `activations`";
  const vectors = vectorsOf(
    checkArgument("activations", matrixSchema, activations),
    place,
    () => probe.direction.length,
  );
  return Float64Array.from(vectors, (vector) => scoreVector(probe, vector));
}

const aurocOptions = {
  scores: column(z.number("Give a finite number")),
  ...rowOptions,
  ...groupOptions,
  seed: procedureOptions.seed,
};

export type AurocOptions = Given<typeof aurocOptions>;

/** The AUROC of any scores, with the 95% interval that `train` gives. Ties count half. */
export function auroc(given: AurocOptions): Estimate {
  const options = checkOptions(aurocOptions, given);
  const rows = rowsFrom(options);
  checkLength("scores", options.scores.length, rows.labels.length);
  const measured = measureFixed(rows, options.scores, resampleGroups(labelledGroups(rows), options.seed));
  return estimateOf(measured, "no cell holds both a positive and a negative");
}
