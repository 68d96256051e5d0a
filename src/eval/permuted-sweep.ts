// Finds which permutations of the labels reach the real labels' nested AUROC, with as few fits as that takes.
import { range } from "../base/collections.js";
import type { Training } from "../probe/labels.js";
import { CONTRASTS, type Rows } from "./dataset.js";
import { batchOf, type Fitting, type OpenLayer } from "./fit-layer.js";
import { Totals } from "./pairs.js";
import {
  type Choice,
  choose,
  fitsInBatch,
  type OuterFold,
  planRepeat,
  type Trial,
  trialOf,
} from "./trial.js";

/** A permutation of the labels, with the folds [repeat][row] that were dealt for it. */
export interface Permutation extends Training {
  readonly folds: readonly Int8Array[];
}

/** What is known of one outer fold of one repeat. A setting is a layer with a candidate. */
interface Standing {
  /** [contrast][setting]: the pairs that the fold's own fit wins. */
  readonly wins: readonly number[][];
  pairs: readonly number[];
  choice?: Choice;
  setting?: number;
}

interface Repeat extends Training {
  readonly ofRow: Int8Array;
  readonly standings: readonly Standing[];
}

/** Up to this many scores in all, the batches' plans and weights are kept from layer to layer. */
const KEPT_SCORES = 12e6;

/** The AUROC if each fold had, in each contrast, the wins that `pick` takes from those of its settings. */
function aurocBy(repeats: readonly Repeat[], pick: (wins: number[], standing: Standing) => number): number {
  const totals = new Totals();
  for (const standing of repeats.flatMap(({ standings }) => standings)) {
    for (const [contrast, pairs] of standing.pairs.entries())
      totals.add(contrast, pick(standing.wins[contrast]!, standing), pairs);
  }
  return totals.weakest;
}

/**
 * The first pass over the layers makes only the outer fits. Whichever settings the inner folds would choose, a
 * permutation's AUROC lies between what its folds' worst and best ones give. Only where the real AUROC lies between
 * those too are the inner fits made, in a second pass. They are two thirds of all fits, and a clear signal needs none.
 */
export function permutedSweep(
  rows: Rows,
  permutations: readonly Permutation[],
  fitting: Fitting,
  count: number,
) {
  const all = permutations.map(({ labels, kinds, folds }) =>
    folds.map(
      (ofRow): Repeat => ({
        labels,
        kinds,
        ofRow,
        standings: range(count).map(() => ({ wins: CONTRASTS.map(() => []), pairs: [] })),
      }),
    ),
  );

  /** Makes the function that fits some repeats on a layer, a batch at a time, and visits each of their folds. */
  function pass(
    repeats: readonly Repeat[],
    nested: boolean,
    visit: (standing: Standing, fold: OuterFold, trials: readonly Trial[], index: number) => void,
  ) {
    const fits = repeats.length * (nested ? (count * (count - 1)) / 2 : count);
    const plan = (batch: number, batches: number) => {
      const trainings: Training[] = [];
      const [start, end] = [batch, batch + 1].map((edge) => Math.round((edge * repeats.length) / batches));
      const own = repeats.slice(start, end);
      const folds = own.flatMap(({ labels, kinds, ofRow }) =>
        planRepeat({ ...rows, labels, kinds }, ofRow, { count, nested }, trainings),
      );
      if (!nested) trainings.push(...folds.map(({ training }) => training()));
      return {
        folds,
        standings: own.flatMap(({ standings }) => standings),
        batch: batchOf(fitting, trainings),
      };
    };
    const kept: ReturnType<typeof plan>[] = [];
    let batches: number | undefined;
    return async ({ fit, width }: OpenLayer) => {
      batches ??= Math.ceil(fits / fitsInBatch(rows.labels.length, width));
      for (const index of range(batches)) {
        const planned = kept[index] ?? plan(index, batches);
        if (fits * rows.labels.length <= KEPT_SCORES) kept[index] = planned;
        const { folds, standings, batch } = planned;
        const trials = (await fit(batch)).map((own) => trialOf(batch.trainings, own));
        for (const [at, fold] of folds.entries()) visit(standings[at]!, fold, trials, at);
      }
    };
  }

  let testOuter: ReturnType<typeof pass> | undefined = pass(
    all.flat(),
    false,
    (standing, { pairings }, trials, training) => {
      for (const trial of trials) {
        const { sums, pairs } = trial.wins({ training, pairings });
        for (let contrast = 0; contrast < sums.length; contrast++)
          standing.wins[contrast]!.push(sums[contrast]!);
        standing.pairs = pairs;
      }
    },
  );

  return {
    /** The first pass calls this on each layer. */
    visit: (layer: OpenLayer) => testOuter!(layer),

    /** Whether each permutation reaches `observed`. `layers` starts the second pass, over the same layers in their order. */
    async settle(observed: number, layers: () => AsyncIterable<OpenLayer>): Promise<boolean[]> {
      testOuter = undefined;
      // A labelling without pairs has no AUROC (NaN), and counts against the probe.
      const reaches = (repeats: readonly Repeat[], pick: Parameters<typeof aurocBy>[1]) =>
        !(aurocBy(repeats, pick) < observed);
      const [atWorst, atBest] = [Math.min, Math.max].map((extreme) =>
        all.map((repeats) => reaches(repeats, (wins) => extreme(...wins))),
      ) as [boolean[], boolean[]];
      const isClose = (index: number) => atWorst[index] !== atBest[index];
      const close = all.filter((_, index) => isClose(index));

      let first = 0;
      const chooseAmong = pass(close.flat(), true, (standing, { inner }, trials) => {
        const choice = choose(inner, trials, standing.choice);
        if (choice) Object.assign(standing, { choice, setting: first + choice.candidate });
      });
      for await (const layer of close.length > 0 ? layers() : []) {
        await chooseAmong(layer);
        first += fitting.candidates.length;
      }
      return all.map((repeats, index) =>
        isClose(index) ? reaches(repeats, (wins, { setting }) => wins[setting!]!) : atBest[index]!,
      );
    },
  };
}
