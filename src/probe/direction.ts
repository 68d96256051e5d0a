// From a method's raw direction to a probe whose scores have a unit.
import { dot, norm } from "../math/linear-algebra.js";
import { centreLayer } from "./centred-layer.js";
import { type Cells, centreWithinCells, type Labels, usedRows } from "./labels.js";
import type { Candidate, Parameters } from "./methods/method.js";
import type { Readout } from "./readout.js";

/** A fitted direction, as the probe file describes it. */
export interface FittedDirection extends Omit<Readout, "layer"> {
  readonly parameters: Parameters;
  readonly direction: Float64Array;
  readonly separation: number;
  /** Scores that are no further apart differ only by rounding. */
  readonly resolution: number;
  /** Whether it gives all the rows of each cell the same score, as any direction does at a constant layer. */
  readonly isConstant: boolean;
}

export type LayerProbe = FittedDirection & Pick<Readout, "layer">;

/** A direction and its dot products with some labelled rows. */
export interface Projected {
  readonly direction: Float32Array;
  readonly scores: ArrayLike<number>;
  readonly labels: Labels;
  readonly cells: Cells;
}

/** Fits one direction on all the labels, and projects the rows on it. */
export async function fitOnce(
  { fit }: Candidate,
  vectors: readonly Float32Array[],
  { labels, cells }: Pick<Projected, "labels" | "cells">,
): Promise<Projected> {
  const fits = await fit([{ labels }])(centreLayer(vectors, cells));
  const direction = (await fits.directions([0]))[0]!;
  return { direction, scores: vectors.map((vector) => dot(direction, vector)), labels, cells };
}

/** Equal scores differ from their mean, in double precision, by less than this share of their size. */
const ROUNDING = 1e-12;

/**
 * Scales and shifts a direction so that the labelled rows score 0 on average, with a standard deviation of 1
 * within cells. Scores of different folds, layers and methods are then in the same unit.
 */
export function standardise(
  { direction, scores, labels, cells }: Projected,
  resolution = 0,
): Pick<FittedDirection, "direction" | "bias" | "resolution" | "isConstant"> {
  const used = usedRows(labels);
  const size = dot(used, used);
  const spread = norm(centreWithinCells(scores, labels, cells));
  const isConstant = !(spread > ROUNDING * norm(scores));
  const deviation = isConstant ? 1 : spread / Math.sqrt(size);
  return {
    direction: new Float64Array(direction).map((value) => value / deviation),
    bias: -dot(used, scores) / size / deviation,
    resolution: resolution / deviation,
    isConstant,
  };
}

/** The distance between the class means within cells, along the direction, in the activations' own units. */
export function separationOf({ direction, scores, labels, cells }: Projected): number {
  const contrast = centreWithinCells(labels, labels, cells);
  const scale = dot(contrast, contrast) * norm(direction);
  return scale > 0 ? dot(contrast, scores) / scale : 0;
}
