// Nested cross-validation over layers and a method's candidates, for many labellings in one pass over the layers.
import { groupBy, range } from "../base/collections.js";
import { type Dense, dot, rowOf } from "../math/linear-algebra.js";
import { type FittedDirection, type LayerProbe, separationOf, standardise } from "../probe/direction.js";
import { type Cells, LEFT_OUT, type Training } from "../probe/labels.js";
import type { Candidate, Fits } from "../probe/methods/method.js";
import type { Features } from "../probe/readout.js";
import type { Rows } from "./dataset.js";
import { type Fitting, type LayerFits, layerFitter } from "./fit-layer.js";
import { countFolds, type Folds, foldsOfRows } from "./folds.js";
import { countWins, marginOf, mergeTies, type Pairing, pairingsOf, Totals } from "./pairs.js";

/** One fit, named by its index in the list of trainings, and the held-out pairs on which it is tested. */
interface Split {
  readonly training: number;
  readonly pairings: readonly Pairing[];
}

/**
 * One outer fold of one repeat. Its inner folds are the other folds, so the fit without folds f and g serves both
 * f's inner test on g and g's on f: with five folds, 15 fits a repeat in place of 25.
 */
interface OuterFold extends Split {
  readonly inner: readonly Split[];
}

/** Appends to `trainings` the labels of every fit that one repeat needs. Without a choice to make, none is inner. */
function planRepeat(
  rows: Rows,
  folds: Int8Array,
  count: number,
  nested: boolean,
  trainings: Training[],
): OuterFold[] {
  const { labels, kinds } = rows;
  const planned = new Map<number, number>();
  const without = (first: number, second: number): number => {
    const key = (1 << first) | (1 << second);
    if (!planned.has(key)) {
      const training = labels.slice();
      for (let row = 0; row < folds.length; row++) {
        if (folds[row] === first || folds[row] === second) training[row] = LEFT_OUT;
      }
      planned.set(key, trainings.push({ labels: training, kinds }) - 1);
    }
    return planned.get(key)!;
  };
  const all = pairingsOf(rows, folds);
  const pairings = range(count).map((fold) => all.filter((pairing) => pairing.fold === fold));
  return range(count).map((fold) => ({
    training: without(fold, fold),
    pairings: pairings[fold]!,
    inner: range(nested ? count : 0)
      .filter((other) => other !== fold)
      .map((other) => ({ training: without(fold, other), pairings: pairings[other]! })),
  }));
}

/** One candidate at one layer, fitted for every training. */
interface Trial {
  /** Fills in the split's own rows alone, less their cell's training mean, in an array that the next call reuses. */
  readonly scoresOf: (split: Split) => Float64Array;
  readonly resolution: Fits["resolution"];
  readonly isConstant: boolean;
  readonly probesOf: (trainings: readonly number[]) => Promise<FittedDirection[]>;
}

/**
 * [trainings, cells]: the mean score of each training's rows in each cell. Only a contrast that crosses cells feels
 * these, so they are left at zero for a target without kinds.
 */
function trainingMeans(
  trainings: readonly Training[],
  { values, columns }: Dense,
  slots: Int32Array,
  cells: Cells,
): Float64Array {
  const means = new Float64Array(trainings.length * cells.count);
  if (!trainings[0]!.kinds) return means;
  for (const [cell, listed] of groupBy(range(slots.length), (row) => cells.ofRow[row]!)) {
    const rows = Int32Array.from(listed);
    for (let training = 0; training < trainings.length; training++) {
      const { labels } = trainings[training]!;
      const start = training * columns;
      let total = 0;
      let size = 0;
      for (let index = 0; index < rows.length; index++) {
        const row = rows[index]!;
        // The sign bit marks LEFT_OUT. A branch here would be mispredicted for shuffled labels.
        const used = 1 - (labels[row]! >>> 31);
        total += used * values[start + slots[row]!]!;
        size += used;
      }
      means[training * cells.count + cell] = total / (size || 1);
    }
  }
  return means;
}

function trialOf(
  trainings: readonly Training[],
  { parameters, layout, scores, directions, resolution, poolingOf }: LayerFits,
): Trial {
  const { slots, cells, cellMeans, isConstant } = layout;
  const buffer = new Float64Array(slots.length);
  const { values, columns } = scores;
  const { ofRow: cellOf, count: cellCount } = cells;
  const origins = trainingMeans(trainings, scores, slots, cells);
  const copy = (rows: readonly number[], training: number) => {
    const start = training * columns;
    const origin = training * cellCount;
    for (let index = 0; index < rows.length; index++) {
      const row = rows[index]!;
      buffer[row] = values[start + slots[row]!]! - origins[origin + cellOf[row]!]!;
    }
  };
  const probeOf = (training: number, direction: Float32Array): FittedDirection => {
    const offsets = cellMeans.map((mean) => dot(direction, mean));
    const centred = rowOf(scores, training);
    const raw = new Float64Array(slots).map((slot, row) => centred[slot]! + offsets[cells.ofRow[row]!]!);
    const projected = { direction, scores: raw, labels: trainings[training]!.labels, cells };
    return {
      parameters,
      ...poolingOf?.(training),
      ...standardise(projected, resolution(training)),
      separation: separationOf(projected),
    };
  };
  return {
    resolution,
    isConstant,
    scoresOf({ training, pairings }) {
      for (const { positives, negatives } of pairings) {
        copy(positives, training);
        copy(negatives, training);
      }
      return buffer;
    },
    probesOf: async (wanted) =>
      (await directions(wanted)).map((direction, index) => probeOf(wanted[index]!, direction)),
  };
}

/** Makes the function that fits every candidate on one layer. */
function trialsFor(data: Rows & Features, fitting: Fitting, trainings: readonly Training[]) {
  const fitLayer = layerFitter(data, fitting, trainings);
  return async (layer: number) => (await fitLayer(layer)).map((fits) => trialOf(trainings, fits));
}

/** Fits the first candidate once, on all the labels. */
export async function fitWhole(
  data: Rows & Features,
  fitting: Fitting,
  layer: number,
): Promise<FittedDirection> {
  const [trial] = await trialsFor(data, fitting, [data])(layer);
  return (await trial!.probesOf([0]))[0]!;
}

/** How a trial did on a fold's inner splits, in its weakest contrast. The margin settles ties, as between perfect layers. */
interface Merit {
  readonly auroc: number;
  readonly margin: number;
}

const NO_MERIT: Merit = { auroc: -Infinity, margin: 0 };

/** A constant layer scores 0.5, which would beat layers that score less, so it ranks below every AUROC. */
const CONSTANT_MERIT = -1;

function total(splits: readonly Split[], trial: Trial, measure: typeof countWins): Totals {
  const totals = new Totals();
  for (const split of splits) {
    const scores = trial.scoresOf(split);
    const resolution = trial.resolution(split.training);
    for (const pairing of split.pairings) totals.add(pairing, measure(pairing, scores, resolution));
  }
  return totals;
}

/** The best trial on a fold's inner splits, which read none of that fold's labels, if it beats `standing`. */
function choose({ inner }: OuterFold, trials: readonly Trial[], standing = NO_MERIT) {
  let choice: { trial: Trial; merit: Merit } | undefined;
  for (const trial of trials) {
    const best = choice?.merit ?? standing;
    const auroc = trial.isConstant ? CONSTANT_MERIT : total(inner, trial, countWins).weakest || 0;
    if (auroc < best.auroc) continue;
    const margin = total(inner, trial, marginOf).weakest || 0;
    if (auroc > best.auroc || margin > best.margin) choice = { trial, merit: { auroc, margin } };
  }
  return choice;
}

/** Each paired row's score from the trial that its fold chose. */
function heldOutScores(repeat: readonly OuterFold[], trials: readonly Trial[], rows: number): Float64Array {
  const heldOut = new Float64Array(rows);
  for (const fold of repeat) {
    const { trial } = choose(fold, trials)!;
    const scores = trial.scoresOf(fold);
    const tested = [
      ...new Set(fold.pairings.flatMap(({ positives, negatives }) => [...positives, ...negatives])),
    ];
    for (const row of tested) heldOut[row] = scores[row]!;
    mergeTies(tested, heldOut, trial.resolution(fold.training));
  }
  return heldOut;
}

/** The real labels or a permutation of them, with the folds that were dealt for them. */
export interface Labelling extends Pick<Rows, "labels" | "kinds"> {
  readonly folds: Folds;
}

const planLabelling = (
  rows: Rows,
  { labels, kinds, folds }: Labelling,
  nested: boolean,
  trainings: Training[],
) =>
  foldsOfRows(folds, rows.groups).map((ofRow) =>
    planRepeat({ ...rows, labels, kinds }, ofRow, countFolds(folds), nested, trainings),
  );

/** Held-out scores [repeat][row] from features that belong to no layer, such as a bag of words. */
export async function scoreFeatures(
  rows: Rows,
  vectors: readonly Float32Array[],
  candidates: readonly Candidate[],
  folds: Folds,
): Promise<Float64Array[]> {
  const trainings: Training[] = [rows];
  const plan = planLabelling(rows, { ...rows, folds }, candidates.length > 1, trainings);
  const trials = await trialsFor(
    { ...rows, read: async () => vectors, tokens: undefined },
    { candidates },
    trainings,
  )(0);
  return plan.map((repeat) => heldOutScores(repeat, trials, vectors.length));
}

export interface Sweep {
  /** Fitted on all the labels, with the layer and candidate that did best on the outer folds. */
  readonly probe: LayerProbe;
  /** [repeat][fold], each with the layer and candidate that did best on its inner folds. */
  readonly foldProbes: readonly (readonly LayerProbe[])[];
  /** For each layer alone: the direction from all the labels, and held-out scores [repeat][row]. */
  readonly layers: ReadonlyMap<number, { direction: Float64Array; scores: Float64Array[] }>;
  /** The nested AUROC of the real labels (on as many repeats as the others have), then of each permutation. */
  readonly aurocs: readonly number[];
}

/**
 * Cross-validates the real labels, which come first, and any permutations of them. Each layer is read once, serves
 * every fit of every labelling, and is dropped. Of two layers that do equally well, the earlier in `layers` is chosen.
 */
export async function sweep(
  dataset: Rows & Features,
  labellings: readonly Labelling[],
  { layers, ...fitting }: Fitting & { readonly layers: readonly number[] },
  onLayer: () => void = () => {},
): Promise<Sweep> {
  const nested = layers.length * fitting.candidates.length > 1;
  const trainings: Training[] = [dataset];
  const plans = labellings.map((labelling) => planLabelling(dataset, labelling, nested, trainings));
  const real = plans[0]!;
  // The final probe is one more fold: it holds nothing out, and its inner splits are the outer ones.
  const whole: OuterFold = { training: 0, pairings: [], inner: real.flat() };
  const needProbes = new Set([whole, ...real.flat()]);
  const trialsOf = trialsFor(dataset, fitting, trainings);

  const allFolds = [whole, ...plans.flat(2)];
  const best = new Map<OuterFold, { merit: Merit; wins: Totals }>();
  const probes = new Map<OuterFold, LayerProbe>();
  const byLayer = new Map<number, { direction: Float64Array; scores: Float64Array[] }>();
  for (const layer of layers) {
    const trials = await trialsOf(layer);
    const improved: { fold: OuterFold; trial: Trial }[] = [];
    for (const fold of allFolds) {
      const choice = choose(fold, trials, best.get(fold)?.merit);
      if (!choice) continue;
      best.set(fold, { merit: choice.merit, wins: total([fold], choice.trial, countWins) });
      if (needProbes.has(fold)) improved.push({ fold, trial: choice.trial });
    }
    for (const [trial, group] of groupBy(improved, ({ trial }) => trial)) {
      const fitted = await trial.probesOf(group.map(({ fold }) => fold.training));
      for (const [index, { fold }] of group.entries()) probes.set(fold, { layer, ...fitted[index]! });
    }

    const [own] = await choose(whole, trials)!.trial.probesOf([whole.training]);
    const scores = real.map((repeat) => heldOutScores(repeat, trials, dataset.labels.length));
    byLayer.set(layer, { direction: own!.direction, scores });
    onLayer();
  }

  const sharedRepeats = plans.at(-1)!.length;
  const aurocs = plans.map((plan) => {
    const folds = plan.slice(0, sharedRepeats).flat();
    return folds.reduce((wins, fold) => wins.addAll(best.get(fold)!.wins), new Totals()).weakest;
  });
  const foldProbes = real.map((repeat) => repeat.map((fold) => probes.get(fold)!));
  return { probe: probes.get(whole)!, foldProbes, layers: byLayer, aurocs };
}
