// The library's functions on arrays in memory. They share all their statistics with `train`, and touch no file.
import { z } from "zod";
import { type Checked, checkArgument, checkOptions, type Given, progressOptions } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { stack } from "../math/linear-algebra.js";
import type { FittedDirection } from "../probe/direction.js";
import { cellsByKey, LEFT_OUT } from "../probe/labels.js";
import { methodOptions } from "../probe/methods/index.js";
import { type Parameters as MethodParameters, readsLabels } from "../probe/methods/method.js";
import { hiddenOf, layersRead, type Probe, scoreVector } from "../probe/probe.js";
import { needsEachToken, type Readout, readTokens } from "../probe/readout.js";
import { aggregateSchema } from "../probe/tokens/aggregate.js";
import { TOKENS } from "../transcripts/transcript.js";
import { meanScores, measureFixed } from "./auroc.js";
import { calibrateHeldOut, crossValidate, type LayerEstimate, layerEstimates } from "./cross-validate.js";
import { comparable, type Dataset, labelledGroups, type Rows } from "./dataset.js";
import { type Estimate, estimateOf } from "./estimate.js";
import { fittingOf } from "./fit.js";
import { protocolFor, resampleGroups } from "./folds.js";
import {
  checkSameShape,
  column,
  featuresOf,
  isList,
  isMatrix,
  type Layered,
  layeredSchema,
  layersIn,
  matrixSchema,
} from "./matrices.js";
import { type Procedure, permutationOptions, procedureOf, procedureOptions } from "./procedure.js";
import { fitWhole } from "./sweep.js";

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
  for (const layer of byLayer.values()) checkLength("activations", layer.rows.length, length);
  checkLength("erase", options.erase?.length ?? length, length);
  const chosen = [...byLayer].flatMap(([layer, own]) =>
    options.layers?.includes(layer) === false ? [] : own,
  );
  if (options.concatenate) checkSameShape(chosen, place);
  const [features, layers] = [featuresOf(byLayer, place), [...byLayer.keys()].sort((a, b) => a - b)];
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
  checkSameShape(own, place);
  const { rows, width, hasTokens } = own[0]!;
  if (!hasTokens && needsEachToken(probe))
    throw new UserError(`${place}: the probe pools a row's tokens. Give them as { values, width, lengths }.`);
  if (hasTokens && width !== hiddenOf(probe))
    throw new UserError(
      `${place}: is ${width} wide, and the probe reads ${hiddenOf(probe)}. Give the probe's own layer.`,
    );
  return Float64Array.from(rows, (first, row) => {
    const joined = own.length > 1 ? stack(own.map((layer) => layer.rows[row]!)).values : first;
    return hasTokens ? readTokens(probe, joined).score : scoreVector(probe, joined);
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
