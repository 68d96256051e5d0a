import { dot, rowOf } from "../../math/linear-algebra.js";
import type { CentredLayer, Fits } from "../../probe/centred-layer.js";
import type { Labels } from "../../probe/labels.js";
import { type LayerProbe, separationOf, standardise } from "../../probe/layer-probe.js";
import type { OuterFold, Test } from "./nested-folds.js";
import { countWins, marginOf } from "./pairs.js";

/** One penalty at one layer, fitted for every training. */
export interface Trial {
  /** Fills in the test's own rows alone, in an array that the next call reuses. */
  readonly scoresOf: (test: Test) => Float64Array;
  readonly resolution: Fits["resolution"];
  readonly probesOf: (trainings: readonly number[]) => Promise<LayerProbe[]>;
}

export function trialOf(
  candidate: Pick<LayerProbe, "layer" | "penalty">,
  trainings: readonly Labels[],
  { slots, cells, cellMeans }: CentredLayer,
  { scores, directions, resolution }: Fits,
): Trial {
  const buffer = new Float64Array(slots.length);
  const copy = (rows: readonly number[], start: number) => {
    for (const row of rows) buffer[row] = scores.values[start + slots[row]!]!;
  };
  const probeOf = (training: number, direction: Float32Array): LayerProbe => {
    const offsets = cellMeans.map((mean) => dot(direction, mean));
    const centred = rowOf(scores, training);
    const raw = new Float64Array(slots).map((slot, row) => centred[slot]! + offsets[cells.ofRow[row]!]!);
    const projected = { direction, scores: raw, labels: trainings[training]!, cells };
    return {
      ...candidate,
      ...standardise(projected, resolution(training)),
      separation: separationOf(projected),
    };
  };
  return {
    resolution,
    scoresOf({ training, pairings }) {
      for (const { positives, negatives } of pairings) {
        copy(positives, training * scores.columns);
        copy(negatives, training * scores.columns);
      }
      return buffer;
    },
    probesOf: async (wanted) =>
      (await directions(wanted)).map((direction, index) => probeOf(wanted[index]!, direction)),
  };
}

/** How a trial did on a fold's inner tests. The margin settles ties, as between layers that all separate perfectly. */
export interface Merit {
  readonly wins: number;
  readonly margin: number;
}

const NO_MERIT: Merit = { wins: -1, margin: 0 };

function total(tests: readonly Test[], trial: Trial, measure: typeof countWins): number {
  let result = 0;
  for (const test of tests)
    result += measure(test.pairings, trial.scoresOf(test), trial.resolution(test.training));
  return result;
}

export const winsOf = (test: Test, trial: Trial): number => total([test], trial, countWins);

/** The best trial on a fold's inner tests, which read none of that fold's labels, if it beats `standing`. */
export function choose(
  { inner }: OuterFold,
  trials: readonly Trial[],
  standing = NO_MERIT,
): { trial: Trial; merit: Merit } | undefined {
  let choice: { trial: Trial; merit: Merit } | undefined;
  for (const trial of trials) {
    const best = choice?.merit ?? standing;
    const wins = total(inner, trial, countWins);
    if (wins < best.wins) continue;
    const margin = total(inner, trial, marginOf);
    if (wins > best.wins || margin > best.margin) choice = { trial, merit: { wins, margin } };
  }
  return choice;
}
