// The library's functions on arrays in memory. They share all their statistics with `train`, and touch no file.
import { z } from "zod";
import { sum } from "../base/collections.js";
import { validate } from "../base/json.js";
import {
  type Checked,
  checkArgument,
  checkOptions,
  type Given,
  progressOptions,
  wholeOption,
} from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { allFinite, rowsOf, stack } from "../math/linear-algebra.js";
import type { FittedDirection } from "../probe/direction.js";
import { cellsByKey, LEFT_OUT } from "../probe/labels.js";
import { methodOptions } from "../probe/methods/index.js";
import { type Parameters as MethodParameters, readsLabels } from "../probe/methods/method.js";
import { hiddenOf, layersRead, type Probe, scoreVector } from "../probe/probe.js";
import { type Features, type Readout, readTokens, tokenFeatures, tokensInMemory } from "../probe/readout.js";
import { aggregateSchema } from "../probe/tokens/aggregate.js";
import { TOKENS } from "../transcripts/transcript.js";
import { meanScores, measureFixed } from "./auroc.js";
import { calibrateHeldOut, crossValidate, type LayerEstimate, layerEstimates } from "./cross-validate.js";
import { comparable, type Dataset, labelledGroups, type Rows } from "./dataset.js";
import { type Estimate, estimateOf } from "./estimate.js";
import { fittingOf } from "./fit.js";
import { protocolFor, resampleGroups } from "./folds.js";
import { type Procedure, permutationOptions, procedureOf, procedureOptions } from "./procedure.js";
import { fitWhole } from "./sweep.js";

type Floats = Float32Array | Float64Array;

/**
 * Activations of shape [rows, width]: one flat typed array, an array of rows, or what `readActivations` returns. With
 * `lengths`, each row is that many tokens, and `values` is [tokens, width].
 */
export type Matrix =
  | Floats
  | readonly ArrayLike<number>[]
  | { readonly values: Floats; readonly width: number; readonly lengths?: ArrayLike<number> | undefined };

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

const lengthsOf = (matrix: Matrix) => ("width" in matrix ? matrix.lengths : undefined);

const lengthsSchema = column(wholeOption(1));

/** A matrix's rows, as vectors or as tokens. */
function rowsIn(matrix: Matrix, place: string, flatWidth: (length: number) => number) {
  const vectors = vectorsOf(matrix, place, flatWidth);
  if (!lengthsOf(matrix)) return { vectors, rows: vectors.length };
  const lengths = validate(lengthsSchema, lengthsOf(matrix), `${place}, \`lengths\``);
  if (sum(lengths) !== vectors.length)
    throw new UserError(
      `${place}: has ${vectors.length} tokens, and its \`lengths\` add up to ${sum(lengths)}. Give each row's number of tokens.`,
    );
  return { vectors, lengths, rows: lengths.length };
}

function featuresOf(layers: ReadonlyMap<number, ReturnType<typeof rowsIn>>): Features {
  const [first, ...others] = layers.values();
  const shapeOf = ({ lengths, vectors }: ReturnType<typeof rowsIn>) =>
    lengths && [vectors[0]?.length, ...lengths].join();
  if (others.some((other) => shapeOf(other) !== shapeOf(first!)))
    throw new UserError(
      `${option("activations")}: the layers have different tokens. Give each the same \`lengths\` and \`width\`.`,
    );
  const vectorsAt = (layer: number) => layers.get(layer)!.vectors;
  return first!.lengths
    ? tokenFeatures(
        tokensInMemory(first!.lengths, vectorsAt(layers.keys().next().value!)[0]?.length ?? 0, vectorsAt),
      )
    : { read: async (layer) => vectorsAt(layer) };
}

/** One matrix, or a matrix for each layer. */
export type Layered = Matrix | ReadonlyMap<number, Matrix> | Readonly<Record<string, Matrix>>;

const layeredSchema = z.union(
  [
    matrixSchema,
    z.map(z.int().nonnegative(), matrixSchema),
    z.record(z.string().regex(/^\d+$/), matrixSchema),
  ],
  `Give ${MATRIX}, or an object with one such matrix for each layer`,
);

/** Each layer's rows. One matrix alone is layer `only`. */
function layersIn(activations: Layered, place: string, flatWidth: (length: number) => number, only = 0) {
  if (isMatrix(activations)) return new Map([[only, rowsIn(activations, place, flatWidth)]]);
  const matrices = activations instanceof Map ? [...activations] : Object.entries(activations);
  if (matrices.length === 0) throw new UserError(`${place} has no layer. Give at least one.`);
  return new Map(
    matrices.map(([layer, matrix]) => [Number(layer), rowsIn(matrix, `${place}, layer ${layer}`, flatWidth)]),
  );
}

const eraseOption = {
  /** Each row's value of a concept that is erased before each fit: numbers for a quantity, or else categories. */
  erase: column(
    z.union([z.string(), z.number(), z.boolean()], "Give a text, a number or a boolean"),
  ).optional(),
};

type ArrayOptions = Parameters<typeof rowsFrom>[0] &
  Omit<Parameters<typeof procedureOf>[0], "erase"> &
  Checked<typeof eraseOption> & { readonly activations: Layered };

function datasetFrom(options: ArrayOptions): { dataset: Dataset; procedure: Procedure } {
  const [rows, place] = [rowsFrom(options), option("activations")];
  const { length } = rows.labels;
  const byLayer = layersIn(options.activations, place, (values) => values / length);
  for (const layer of byLayer.values()) checkLength("activations", layer.rows, length);
  checkLength("erase", options.erase?.length ?? length, length);
  const widths = new Set(
    [...byLayer]
      .filter(([layer]) => options.layers?.includes(layer) ?? true)
      .map(([, { vectors }]) => vectors[0]!.length),
  );
  if (options.concatenate && widths.size > 1)
    throw new UserError(
      `${place}: the layers differ in width, and ${option("concatenate")} joins layers of one width.`,
    );
  const [features, layers] = [featuresOf(byLayer), [...byLayer.keys()].sort((a, b) => a - b)];
  return {
    dataset: {
      ...rows,
      ...features,
      erased: options.erase?.map(String),
      source: { place, layers, depth: layers.at(-1)! },
    },
    procedure: procedureOnLabels({
      ...options,
      erase: options.erase && "concept",
      position: features.tokens && TOKENS,
    }),
  };
}

function procedureOnLabels(options: Parameters<typeof procedureOf>[0]) {
  const procedure = procedureOf(options);
  if (readsLabels(procedure.method)) return procedure;
  throw new UserError(
    `${option("method", options.method)} takes its examples from a store. Give their activations and labels to fitProbe, with the default method.`,
  );
}

/** A probe that was fitted on arrays. `scoreVector`, `scoreActivations`, `probabilityOf` and `steeringVector` take it. */
export interface ArrayProbe
  extends Pick<Probe, "method" | "bias" | "separation" | "calibration">,
    Pick<Readout, "layers" | "aggregate" | "query"> {
  readonly direction: Float64Array;
  /** What the method was given or chose, such as `penalty`. */
  readonly parameters: MethodParameters;
}

function toArrayProbe(
  { method }: Procedure,
  { parameters, layers, direction, bias, separation, aggregate, query }: FittedDirection,
  calibration: Probe["calibration"],
): ArrayProbe {
  const pooling = { ...(layers && { layers }), ...(aggregate && { aggregate }), ...(query && { query }) };
  return { method: method.name, parameters, direction, bias, separation, calibration, ...pooling };
}

const fitOptions = {
  activations: matrixSchema,
  ...rowOptions,
  ...methodOptions,
  ...eraseOption,
  aggregate: procedureOptions.aggregate,
  dropLast: procedureOptions.dropLast,
  memory: procedureOptions.memory,
};

export type FitOptions = Given<typeof fitOptions>;

/** Fits one probe on all the labelled rows. Its scores on those rows are optimistic, so it is not calibrated. */
export async function fitProbe(given: FitOptions): Promise<ArrayProbe> {
  const { dataset, procedure } = datasetFrom(checkOptions(fitOptions, given));
  if (procedure.method.candidates(procedure.options).length > 1)
    throw new UserError("fitProbe fits one setting of a method. To choose among several, use crossValidate.");
  if (comparable(dataset).labels.length === 0) {
    throw new UserError(
      `${option("labels")}: no cell holds both a positive and a negative. Give rows of both classes.`,
    );
  }
  return toArrayProbe(procedure, await fitWhole(dataset, fittingOf(dataset, procedure), 0), null);
}

const crossValidateOptions = {
  /** One matrix, or a matrix for each layer, as in `{ 8: eighth, 12: twelfth }`. */
  activations: layeredSchema,
  ...rowOptions,
  ...groupOptions,
  ...procedureOptions,
  ...eraseOption,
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
  const { dataset, procedure } = datasetFrom(options);
  const hasLayers = !isMatrix(activations);
  const { method } = procedure;
  const experiment = { dataset, procedure, protocol: protocolFor([dataset], seed) };
  const validation = await crossValidate(experiment, {
    permutations: options.permutations ?? method.permutations,
    onProgress,
  });
  const { fit, estimate } = validation;
  if (!fit) return { ...estimate, p: null, layer: null, layers: [], scores: null, probe: null };
  const scores = meanScores(fit.heldOut.raw);
  return {
    ...estimate,
    p: fit.permutation.p,
    layer: hasLayers ? fit.probe.layer : null,
    layers: hasLayers ? layerEstimates(validation) : [],
    scores,
    probe: toArrayProbe(procedure, fit.probe, calibrateHeldOut(dataset, scores)),
  };
}

const numbers = z.custom<ArrayLike<number>>(isList, "Give an array of numbers");

const readoutSchema = z.object({
  direction: numbers,
  bias: z.number(),
  layers: z.array(z.int()).readonly().optional(),
  aggregate: aggregateSchema.optional(),
  query: numbers.optional(),
});

/** A probe's score for each row. A probe over several layers takes a matrix for each, as `crossValidate` does. */
export function scoreActivations(given: Omit<Readout, "layer">, activations: Layered): Float64Array {
  const probe = { ...checkArgument("probe", readoutSchema, given), layer: 0 };
  const [place, layers] = ["The argument `activations`", layersRead(probe)];
  const byLayer = layersIn(
    checkArgument("activations", probe.layers ? layeredSchema : matrixSchema, activations),
    place,
    () => hiddenOf(probe),
  );
  const missing = layers.find((layer) => !byLayer.has(layer) || isMatrix(activations) !== !probe.layers);
  if (missing !== undefined)
    throw new UserError(
      `${place}: has no layer ${missing}. The probe reads layers ${layers.join(", ")}, so give an object with a matrix for each.`,
    );
  const own = layers.map((layer) => byLayer.get(layer)!);
  const { vectors, lengths } = own[0]!;
  if (own.some((layer) => layer.vectors.length !== vectors.length))
    throw new UserError(`${place}: the layers have different numbers of rows. Give the same rows for each.`);
  const joined = (index: number) =>
    own.length > 1 ? stack(own.map((layer) => layer.vectors[index]!)).values : vectors[index]!;
  if (!lengths) {
    if (probe.query || (probe.aggregate ?? "mean") !== "mean")
      throw new UserError(
        `${place}: the probe pools a row's tokens. Give them as { values, width, lengths }.`,
      );
    return Float64Array.from(vectors, (_, row) => scoreVector(probe, joined(row)));
  }
  // This refuses another width.
  if (vectors.length > 0) scoreVector(probe, joined(0));
  let end = 0;
  return Float64Array.from(lengths, (length) => {
    end += length;
    return readTokens(probe, stack(own.flatMap((layer) => layer.vectors.slice(end - length, end))).values)
      .score;
  });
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
