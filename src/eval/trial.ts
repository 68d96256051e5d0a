// One candidate's fits at one layer, as the folds of a cross-validation test them and choose among them.
import { range } from "../base/collections.js";
import { dot, rowOf } from "../math/linear-algebra.js";
import { type FittedDirection, separationOf, standardise } from "../probe/direction.js";
import { type Cells, LEFT_OUT, type Training } from "../probe/labels.js";
import type { Fits } from "../probe/methods/method.js";
import { CONTRASTS, OTHER_TIER } from "./dataset.js";
import type { LayerFits } from "./fit-layer.js";
import {
  countWins,
  marginOf,
  mergeTies,
  type PairedRows,
  type Pairing,
  pairingsOf,
  pairsIn,
  Totals,
} from "./pairs.js";

/** One fit, named by its index in a list of trainings, and the held-out pairs on which it is tested. */
export interface Split {
  readonly training: number;
  readonly pairings: readonly Pairing[];
}

/** Makes the function that gives the labels without the rows of one or two folds. */
export function foldRemover({ labels, kinds }: Training, folds: Int8Array, count: number) {
  // LEFT_OUT has every bit set, so one bitwise or leaves out four rows.
  const words = Math.ceil(labels.length / 4);
  const [all, masks] = [new Int8Array(4 * words), new Int8Array(4 * words * count)];
  all.set(labels);
  for (let row = 0; row < folds.length; row++)
    if (folds[row]! >= 0) masks[4 * words * folds[row]! + row] = LEFT_OUT;
  const [labelWords, maskWords] = [new Int32Array(all.buffer), new Int32Array(masks.buffer)];
  return (first: number, second = first): Training => {
    const kept = new Int32Array(words);
    for (let at = 0; at < words; at++)
      kept[at] = labelWords[at]! | maskWords[first * words + at]! | maskWords[second * words + at]!;
    return { labels: new Int8Array(kept.buffer, 0, labels.length), kinds };
  };
}

/** One outer fold of one repeat. Its own fit is planned apart from the inner ones, which a permutation may not need. */
export interface OuterFold {
  readonly pairings: readonly Pairing[];
  readonly inner: readonly Split[];
  readonly training: () => Training;
}

/**
 * Plans one repeat, and appends to `trainings` the labels of its inner fits. Without a choice to make there are none. A
 * fold's inner folds are the other folds, so the fit without folds f and g serves both f's inner test on g and g's on f.
 */
export function planRepeat(
  rows: PairedRows,
  folds: Int8Array,
  { count, nested }: { readonly count: number; readonly nested: boolean },
  trainings: Training[],
): OuterFold[] {
  const [without, all] = [foldRemover(rows, folds, count), pairingsOf(rows, folds)];
  const planned: number[] = [];
  const pairings = range(count).map((fold) => all.filter((pairing) => pairing.fold === fold));
  return range(count).map((fold) => ({
    pairings: pairings[fold]!,
    training: () => without(fold),
    inner: range(nested ? count : 0)
      .filter((other) => other !== fold)
      .map((other) => {
        const key = (1 << fold) | (1 << other);
        planned[key] ??= trainings.push(without(fold, other)) - 1;
        return { training: planned[key], pairings: pairings[other]! };
      }),
  }));
}

/**
 * How many fits have their scores in memory at a time. Larger batches make a wide layer's products more efficient, so
 * they may take a quarter of the layer's own memory, between 4 and 20 MB.
 */
export const fitsInBatch = (rows: number, width: number): number =>
  Math.max(20, Math.ceil(Math.min(Math.max(1e6 / rows, width / 4), 5e6 / rows)));

/** Some trainings' scores, and the column of those that each row has. */
export type SlottedScores = Pick<Fits, "scores" | "resolution"> & { readonly slots: Int32Array };

/** The scores of one candidate's fits, at one layer. */
export class Trial {
  private readonly buffer: Float64Array;
  private readonly hasKinds: boolean;
  private readonly origins: Float64Array[] = [];
  private rowsByCell: Int32Array[] | undefined;

  constructor(
    private readonly trainings: readonly Training[],
    private readonly cells: Cells,
    private readonly fits: SlottedScores,
    readonly isConstant = false,
  ) {
    this.buffer = new Float64Array(fits.slots.length);
    this.hasKinds = trainings[0]?.kinds !== undefined;
  }

  /** The mean score of a training's rows in each cell. */
  private originsOf(training: number): Float64Array {
    if (this.origins[training]) return this.origins[training];
    if (!this.rowsByCell) {
      const lists = range(this.cells.count).map((): number[] => []);
      for (let row = 0; row < this.buffer.length; row++) lists[this.cells.ofRow[row]!]!.push(row);
      this.rowsByCell = lists.map((rows) => new Int32Array(rows));
    }
    const { slots, scores } = this.fits;
    const { labels } = this.trainings[training]!;
    const values = rowOf(scores, training);
    const means = new Float64Array(this.cells.count);
    for (let cell = 0; cell < means.length; cell++) {
      const rows = this.rowsByCell[cell]!;
      let total = 0;
      let size = 0;
      for (let index = 0; index < rows.length; index++) {
        const row = rows[index]!;
        // The sign bit marks LEFT_OUT. A branch here would be mispredicted for shuffled labels.
        const used = 1 - (labels[row]! >>> 31);
        total += used * values[slots[row]!]!;
        size += used;
      }
      means[cell] = total / (size || 1);
    }
    this.origins[training] = means;
    return means;
  }

  /** Copies the scores of some rows into the buffer from `first` on, less their cell's training mean if `centred`. */
  private load(rows: readonly number[], training: number, centred: boolean, first = 0): void {
    const { buffer } = this;
    const { slots, scores } = this.fits;
    const { values } = scores;
    const start = training * scores.columns;
    for (let index = 0; index < rows.length; index++)
      buffer[first + index] = values[start + slots[rows[index]!]!]!;
    if (!centred) return;
    const origins = this.originsOf(training);
    const { ofRow } = this.cells;
    for (let index = 0; index < rows.length; index++)
      buffer[first + index]! -= origins[ofRow[rows[index]!]!]!;
  }

  private measure(
    training: number,
    { contrast, positives, negatives }: Pairing,
    measure: typeof countWins,
  ): number {
    // Only a contrast that crosses cells feels their means.
    const centred = contrast === OTHER_TIER && this.hasKinds;
    this.load(positives, training, centred);
    this.load(negatives, training, centred, positives.length);
    const sides = { scores: this.buffer, positives: positives.length, negatives: negatives.length };
    return measure(sides, this.fits.resolution(training));
  }

  wins({ training, pairings }: Split): Totals {
    const totals = new Totals();
    for (const pairing of pairings)
      totals.add(pairing.contrast, this.measure(training, pairing, countWins), pairsIn(pairing));
    return totals;
  }

  /** A measure's mean for a pair in the weakest contrast, or 0 without pairs. The first that is below `floor` settles it. */
  weakest(splits: readonly Split[], measure: typeof countWins, floor = Number.NEGATIVE_INFINITY): number {
    let lowest = Number.POSITIVE_INFINITY;
    // The contrast with the other tier costs the most, and comes last.
    for (let contrast = CONTRASTS.length - 1; contrast >= 0 && lowest >= floor; contrast--) {
      let total = 0;
      let pairs = 0;
      for (const { training, pairings } of splits) {
        for (const pairing of pairings) {
          if (pairing.contrast !== contrast) continue;
          total += this.measure(training, pairing, measure);
          pairs += pairsIn(pairing);
        }
      }
      if (total / pairs < lowest) lowest = total / pairs;
    }
    return lowest < Number.POSITIVE_INFINITY ? lowest : 0;
  }

  /** Writes the score of each of a split's paired rows into `heldOut`. */
  scoreInto(heldOut: Float64Array, { training, pairings }: Split): void {
    const paired = new Set<number>();
    for (const { positives, negatives } of pairings)
      for (const rows of [positives, negatives]) for (const row of rows) paired.add(row);
    const tested = [...paired];
    this.load(tested, training, this.hasKinds);
    for (const [index, row] of tested.entries()) heldOut[row] = this.buffer[index]!;
    mergeTies(tested, heldOut, this.fits.resolution(training));
  }
}

export const trialOf = (trainings: readonly Training[], { layout, scores, resolution }: LayerFits): Trial =>
  new Trial(trainings, layout.cells, { scores, resolution, slots: layout.slots }, layout.isConstant);

/** The probes of some of the trainings. */
export async function probesOf(
  trainings: readonly Training[],
  { parameters, layout: { slots, cells, cellMeans }, scores, directions, resolution, poolingOf }: LayerFits,
  wanted: readonly number[],
): Promise<FittedDirection[]> {
  return (await directions(wanted)).map((direction, index) => {
    const training = wanted[index]!;
    const offsets = cellMeans.map((mean) => dot(direction, mean));
    const [centred, raw] = [rowOf(scores, training), new Float64Array(slots.length)];
    for (let row = 0; row < raw.length; row++) raw[row] = centred[slots[row]!]! + offsets[cells.ofRow[row]!]!;
    const projected = { direction, scores: raw, labels: trainings[training]!.labels, cells };
    return {
      parameters,
      ...poolingOf?.(training),
      ...standardise(projected, resolution(training)),
      separation: separationOf(projected),
    };
  });
}

/** How a candidate did on a fold's inner splits, in its weakest contrast. The margin settles ties, as between perfect layers. */
export interface Choice {
  readonly candidate: number;
  readonly auroc: number;
  readonly margin: number;
}

/** A constant layer scores 0.5, which would beat layers that score less, so it ranks below every AUROC. */
const CONSTANT_MERIT = -1;

/** The best candidate on a fold's inner splits, which read none of that fold's labels, if it beats `standing`. */
export function choose(
  inner: readonly Split[],
  trials: readonly Trial[],
  standing?: Choice,
): Choice | undefined {
  let best = standing;
  for (let candidate = 0; candidate < trials.length; candidate++) {
    const trial = trials[candidate]!;
    const auroc = trial.isConstant ? CONSTANT_MERIT : trial.weakest(inner, countWins, best?.auroc);
    if (best && auroc < best.auroc) continue;
    const margin = trial.weakest(inner, marginOf);
    if (!best || auroc > best.auroc || margin > best.margin) best = { candidate, auroc, margin };
  }
  return best === standing ? undefined : best;
}
