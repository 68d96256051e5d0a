// Fits a probe and its folds' probes, on a dataset's labels or on a method's own examples, with the permutation test.
import { range } from "../base/collections.js";
import { seededRandom } from "../math/random.js";
import { fitOnce, type LayerProbe, separationOf, standardise } from "../probe/direction.js";
import type { Training } from "../probe/labels.js";
import type { Method } from "../probe/methods/method.js";
import { scoreRows, vectorsFor } from "../probe/readout.js";
import { measureAuroc, measureFixed } from "./auroc.js";
import { conceptOf } from "./concept.js";
import { comparable, type Dataset, inLabelledGroups, type Rows } from "./dataset.js";
import type { Measured } from "./estimate.js";
import type { Fitting } from "./fit-layer.js";
import { countFolds, type Folds, foldDealer, oneFold, REPEATS } from "./folds.js";
import { fixedAuroc } from "./pairs.js";
import { type Judged, labelShuffler, type PermutationTest, permutationTest } from "./permutation.js";
import { type Experiment, type Procedure, settingsOf } from "./procedure.js";
import { type Sweep, sweep } from "./sweep.js";

/** What every method gives. */
export interface Fit extends Pick<Sweep, "probe" | "foldProbes"> {
  readonly folds: Folds;
  /** Each layer alone, ascending. A probe over several layers has none. */
  readonly layers: readonly {
    readonly layer: number;
    readonly direction: ArrayLike<number>;
    readonly measured: Measured | null;
  }[];
  readonly permutation: PermutationTest;
  /** The set of examples that was fitted on, for a method that reads no labels. */
  readonly examples?: string;
}

/** This many permutations share one pass over the layers. */
export const PERMUTATION_BATCH = 199;

/** Repeats matter less as rows grow, so the permutation test spends about this many rows × repeats. */
const PERMUTATION_ROWS = 2500;

/** The rows that can affect a method's fit. */
const rowsToFit = <Data extends Rows>(data: Data, { usesOneClassCells }: Method): Data =>
  inLabelledGroups(usesOneClassCells ? data : comparable(data));

export function fittingOf(dataset: Dataset, procedure: Procedure): Fitting {
  const { method, options, erase, aggregate, dropLast, memory } = procedure;
  const candidates = method.candidates(options).map((candidate) => ({
    ...candidate,
    parameters: { ...candidate.parameters, ...settingsOf(procedure) },
  }));
  return {
    candidates,
    concept: erase === undefined ? undefined : conceptOf(dataset, erase),
    aggregate,
    dropLast,
    memory,
  };
}

interface Run {
  /** The layers that are joined end to end, if any are. The dataset then gives them whichever layer it is asked for. */
  readonly joined?: readonly number[] | undefined;
  readonly layers: readonly number[];
  readonly permutations: number;
  readonly onLayer: () => void;
  readonly onSecondPass: () => () => void;
}

/** Fits on the dataset's labels, with the layer and the candidate chosen inside the folds. */
export async function fitOnLabels(
  { dataset, procedure, protocol: { folds, resamples, seed } }: Experiment,
  { layers: wanted, permutations, onLayer, onSecondPass }: Run,
): Promise<Fit> {
  const rows = rowsToFit(dataset, procedure.method);
  const choices = { layers: wanted, ...fittingOf(rows, procedure) };
  const shuffle = labelShuffler(rows);
  const repeats = Math.max(1, Math.min(REPEATS, Math.floor(PERMUTATION_ROWS / rows.labels.length)));
  const deal = foldDealer(rows.groups, repeats, countFolds(folds));

  const permuted: Judged[] = [];
  const sweepBatch = async () => {
    const batch = range(Math.min(PERMUTATION_BATCH, permutations - permuted.length)).map((index) => {
      const random = seededRandom(seed, "permutation", permuted.length + index);
      const moved = shuffle(random);
      return { ...moved, folds: deal(moved, random) };
    });
    const result = await sweep(rows, folds, choices, { permutations: batch, onLayer, onSecondPass });
    permuted.push(...batch.map(({ labels }, index) => ({ labels, reaches: result.reached[index]! })));
    return result;
  };
  const { probe, foldProbes, layers } = await sweepBatch();
  while (permuted.length < permutations) await sweepBatch();

  return {
    probe,
    foldProbes,
    folds,
    layers: [...layers]
      .sort(([a], [b]) => a - b)
      .map(([layer, { direction, scores }]) => ({
        layer,
        direction,
        measured: measureAuroc(rows, { folds, scores }, resamples),
      })),
    permutation: permutationTest(rows.labels, permuted),
  };
}

/** The permutation test of scores that read no labels, in which only the labels move. */
function permuteLabels(dataset: Rows, scores: Float64Array, permutations: number, seed: number) {
  const rows = inLabelledGroups({ ...dataset, scores: [...scores] });
  const kept = Float64Array.from(rows.scores);
  const aurocOf = (moved: Training) => fixedAuroc({ ...rows, ...moved }, kept);
  const [shuffle, observed] = [labelShuffler(rows), aurocOf(rows)];
  const permuted = range(permutations).map((index) => {
    const moved = shuffle(seededRandom(seed, "permutation", index));
    // A labelling without pairs has no AUROC (NaN), and counts against the probe.
    return { labels: moved.labels, reaches: !(aurocOf(moved) < observed) };
  });
  return permutationTest(rows.labels, permuted);
}

/** Fits on a method's own examples. They give the probe its sign, and its layer is the first of `layers`. */
export async function fitOnExamples(
  { dataset, procedure, protocol: { resamples, seed } }: Experiment,
  { layers, joined, permutations, onLayer }: Run,
): Promise<Fit> {
  const { method, options, aggregate } = procedure;
  const exampleSets = dataset.source.exampleSets!;
  const { name, parameters } = method.chooseExamples!(exampleSets, options);
  const examples = await exampleSets.open(name);
  const candidate = fittingOf(dataset, procedure).candidates[0]!;
  const fitted = [];
  for (const layer of layers) {
    const projected = await fitOnce(
      candidate,
      await vectorsFor(examples, { layer, layers: joined }),
      examples,
    );
    const { direction } = projected;
    const scores = (await scoreRows(dataset, [{ layer, direction, bias: 0, aggregate }]))[0]!;
    const measured = measureFixed(dataset, scores, resamples);
    fitted.push({ layer, direction, measured, separation: separationOf(projected), scores });
    onLayer();
  }

  const { layer, direction, separation, scores } = fitted[0]!;
  // The unit of the scores comes from all the rows, and from none of their labels.
  const everyRow = { labels: new Int8Array(scores.length), cells: dataset.cells };
  const probe: LayerProbe = {
    layer,
    parameters: { ...candidate.parameters, ...parameters },
    aggregate,
    separation,
    ...standardise({ direction, scores, ...everyRow }),
  };
  return {
    probe,
    foldProbes: [[probe]],
    folds: oneFold(dataset.groups),
    layers: fitted.sort((a, b) => a.layer - b.layer),
    permutation: permuteLabels(dataset, scores, permutations, seed),
    examples: name,
  };
}
