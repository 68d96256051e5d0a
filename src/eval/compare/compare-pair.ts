import { addScaled, cosine, norm } from "../../math/linear-algebra.js";
import type { Interval } from "../../math/statistics.js";
import { layersAt } from "../../store/reader.js";
import { measureAuroc } from "../train/auroc.js";
import { familiesWith, widthAt } from "../train/dataset.js";
import type { Evaluation } from "../train/evaluate.js";
import { scoreHeldOut } from "../train/fit.js";
import { type Figure, figureOf, pairedDifference, undefinedFigure } from "../train/interval.js";
import type { Subject } from "../train/subject.js";
import { onSameRows } from "./match-rows.js";

/** One checkpoint of a comparison. */
export interface Entry extends Subject, Evaluation {
  readonly name: string;
}

export interface Difference {
  readonly a: string;
  readonly b: string;
  /** b's AUROC less a's; null unless both have one. */
  readonly difference: Interval | null;
}

export interface PairComparison extends Difference {
  /** Families that are positive for both. */
  readonly sharedPositives: number;
  /** Whether the same text gave the same activations; null when the two have no text or layer in common. */
  readonly identical: boolean | null;
  /** Between the two directions, at each layer that both were fitted on. */
  readonly cosines: readonly { readonly layer: number; readonly cosine: number | null }[];
}

/** Batching moves an activation by less than this share of its length. */
const SAME_VECTOR = 1e-5;

const layersOf = ({ store, settings }: Subject) => layersAt(store, settings.position);

const widthOf = ({ store, settings }: Subject) => widthAt(store, settings.position);

function isSameVector(a: Float32Array, b: Float32Array): boolean {
  const difference = new Float64Array(a);
  addScaled(difference, -1, b);
  return norm(difference) <= SAME_VECTOR * norm(a);
}

/** Looks at the deepest layer that both hold, which any change in the blocks before it reaches. */
async function areIdentical(a: Entry, b: Entry): Promise<boolean | null> {
  if (widthOf(a) !== widthOf(b)) return false;
  const layer = layersOf(a).findLast((held) => layersOf(b).includes(held));
  const [first, second] = onSameRows(a.dataset, [a.dataset, b.dataset], a.settings.position);
  if (layer === undefined || first!.labels.length === 0) return null;
  const others = await second!.read(layer);
  return (await first!.read(layer)).every((vector, row) => isSameVector(vector, others[row]!));
}

function cosinesOf(a: Entry, b: Entry): PairComparison["cosines"] {
  if (!a.fit || !b.fit || widthOf(a) !== widthOf(b)) return [];
  const others = new Map(b.fit.layers.map(({ layer, direction }) => [layer, direction]));
  return a.fit.layers
    .filter(({ layer }) => others.has(layer))
    .map(({ layer, direction }) => ({ layer, cosine: cosine(direction, others.get(layer)!) }));
}

export const differenceOf = (a: Entry, b: Entry): Difference => ({
  a: a.name,
  b: b.name,
  difference: a.measured && b.measured && pairedDifference(a.measured, b.measured),
});

export async function comparePair(a: Entry, b: Entry): Promise<PairComparison> {
  const positives = familiesWith(b.dataset, 1);
  return {
    ...differenceOf(a, b),
    sharedPositives: [...familiesWith(a.dataset, 1)].filter((family) => positives.has(family)).length,
    identical: await areIdentical(a, b),
    cosines: cosinesOf(a, b),
  };
}

/** One checkpoint's fold probes on another's activations and labels. They share their folds. */
export async function transferBetween(from: Entry, to: Entry): Promise<Figure> {
  if (from === to) return from.figure;
  if (!from.fit) return undefinedFigure(`no probe was fitted on ${from.name}`);
  if (widthOf(from) !== widthOf(to)) return undefinedFigure("the checkpoints differ in width");
  const missing = from.fit.foldProbes.flat().find(({ layer }) => !layersOf(to).includes(layer));
  if (missing) return undefinedFigure(`${to.name} has no layer ${missing.layer}`);
  return figureOf(measureAuroc(to.dataset, await scoreHeldOut(from.fit, to.dataset), to.protocol.resamples));
}
