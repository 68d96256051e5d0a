// What `compare` measures between two checkpoints.
import { addScaled, cosine, norm } from "../../math/linear-algebra.js";
import type { Interval } from "../../math/statistics.js";
import { measureAuroc } from "../auroc.js";
import type { Evidence } from "../controls/control.js";
import { type LayerEstimate, layerEstimates, scoreHeldOut } from "../cross-validate.js";
import { familiesWith } from "../dataset.js";
import { type Estimate, estimateOf, noEstimate, pairedDifference } from "../estimate.js";
import { onSameRows } from "../match-rows.js";
import { widthAt } from "../store-dataset.js";

/** One checkpoint of a comparison. */
export interface Entry extends Evidence {
  readonly name: string;
}

export type CheckpointEstimate = Estimate & {
  /** The checkpoint's name, with its store when two have the same. */
  readonly name: string;
  readonly layer: number | null;
  readonly layers: readonly LayerEstimate[];
};

export const checkpointEstimate = (entry: Entry): CheckpointEstimate => ({
  name: entry.name,
  ...entry.estimate,
  layer: entry.fit?.probe.layer ?? null,
  layers: layerEstimates(entry),
});

export const pairsOf = <T>(items: readonly T[]): [T, T][] =>
  items.flatMap((a, index) => items.slice(index + 1).map((b): [T, T] => [a, b]));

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

const layersOf = ({ dataset }: Entry) => dataset.source.layers;

const widthOf = ({ dataset: { store, task } }: Entry) => widthAt(store, task.position);

function isSameVector(a: Float32Array, b: Float32Array): boolean {
  const difference = new Float64Array(a);
  addScaled(difference, -1, b);
  return norm(difference) <= SAME_VECTOR * norm(a);
}

/** Looks at the deepest layer that both hold, which any change in the blocks before it reaches. */
async function areIdentical(a: Entry, b: Entry): Promise<boolean | null> {
  if (widthOf(a) !== widthOf(b)) return false;
  const layer = layersOf(a).findLast((held) => layersOf(b).includes(held));
  const [first, second] = onSameRows(a.dataset, [a.dataset, b.dataset]);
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
export async function transferBetween(from: Entry, to: Entry): Promise<Estimate> {
  if (from === to) return from.estimate;
  if (!from.fit) return noEstimate(`no probe was fitted on ${from.name}`);
  if (widthOf(from) !== widthOf(to)) return noEstimate("the checkpoints differ in width");
  const missing = from.fit.foldProbes.flat().find(({ layer }) => !layersOf(to).includes(layer));
  if (missing) return noEstimate(`${to.name} has no layer ${missing.layer}`);
  return estimateOf(
    measureAuroc(to.dataset, await scoreHeldOut(from.fit, to.dataset), to.protocol.resamples),
  );
}
