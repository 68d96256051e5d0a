// A frozen probe's scores on a labelled set, and their AUROC. Its folds' probes score the families that it was trained on.
import { groupBy, range } from "../../base/collections.js";
import { cellsByKey, LEFT_OUT } from "../../probe/labels.js";
import { foldProbe, heldOutLookup, isOwnCheckpoint, type Probe } from "../../probe/probe.js";
import { measureAuroc } from "../auroc.js";
import type { Measured } from "../estimate.js";
import { oneFold, protocolFor } from "../folds.js";
import { centreFixed, mergeTies } from "../pairs.js";
import type { Experiment } from "../procedure.js";
import { canRead, scorerFor } from "../score/held-out.js";
import { type RawScores, rawScores } from "../score/scorer.js";
import { trainedPlaces, UNKNOWN_FOLD } from "../score/training-record.js";
import type { StoreDataset } from "../store-dataset.js";

export type TrainedFolds = readonly (number | undefined)[];

/** A dataset with the draws that its intervals share. */
type Resampled = Pick<Experiment<StoreDataset>, "dataset" | "protocol">;

/**
 * For each row, the fold that holds it out, if the probe was trained on its family or on its whole group. Families that
 * were held out together score alike, so a set that lacks their groups takes them for its intervals.
 */
export function placeSet<Set extends Resampled>(
  probe: Probe,
  set: Set,
): Set & { readonly folds: TrainedFolds } {
  const places = trainedPlaces(probe, set.dataset.transcripts, { wholeGroups: true });
  const folds = places.map((place) => place?.fold ?? undefined);
  const { groups, families, task } = set.dataset;
  if (families || places.every((place) => place?.group === undefined)) return { ...set, folds };
  const dataset = {
    ...set.dataset,
    groups: groups.map((own, row) => places[row]?.group ?? own),
    families: groups,
    task: { ...task, group: probe.trainedOn!.group },
  };
  return { ...set, dataset, protocol: protocolFor([dataset], set.protocol.seed), folds };
}

export interface ScoredSet {
  /** The set, less the labels of the rows that no probe may score. */
  readonly dataset: StoreDataset;
  /** NaN for a row that no probe may score. */
  readonly scores: Float64Array;
  /** For each row, the probe that scored it. */
  readonly scorers: readonly Pick<Probe, "threshold" | "thresholdBounds">[];
  readonly measured: Measured | null;
}

/** A probe of format 1 has no folds, but it has the held-out scores of its own transcripts. */
function storedScores(probe: Probe, { store, transcripts }: StoreDataset): RawScores {
  if (!isOwnCheckpoint(probe, store.manifest.checkpoint)) return new Map();
  const heldOutOf = heldOutLookup(probe);
  return new Map(transcripts.map((transcript) => [transcript.id, heldOutOf(transcript)?.score]));
}

/** Two probes' scores have different origins, so a positive is compared only with the negatives that its probe scored. */
export async function scoreSet(
  probe: Probe,
  { dataset: given, protocol: { resamples }, folds }: ReturnType<typeof placeSet<Resampled>>,
): Promise<ScoredSet> {
  const { store, transcripts } = given;
  const [scores, centred] = range(2).map(() => new Float64Array(transcripts.length).fill(Number.NaN));
  const scorers = Array<Probe>(transcripts.length);
  const labelsWith = (values: Float64Array) =>
    given.labels.map((label, row) => (Number.isNaN(values[row]) ? LEFT_OUT : label));

  for (const [fold, rows] of groupBy(range(folds.length), (row) => folds[row])) {
    const own = fold === undefined || fold === UNKNOWN_FOLD ? probe : foldProbe(probe, fold);
    if (!canRead(store, probe) || !canRead(store, own)) continue;
    const raw = await (fold === UNKNOWN_FOLD
      ? storedScores(probe, given)
      : rawScores(scorerFor(own, { transfer: true }), store));
    const all = Float64Array.from(transcripts, ({ id }) => raw.get(id) ?? Number.NaN);
    // A tier is centred on all of its rows, as a fold's few could be nothing but positives.
    const fixed = centreFixed({ ...given, labels: labelsWith(all) }, all);
    for (const row of rows)
      [scores![row], centred![row], scorers[row]] = [all[row]!, fixed.scores[row]!, own];
    if (fixed.resolution > 0) mergeTies(rows, centred!, fixed.resolution);
  }

  const dataset = { ...given, labels: labelsWith(scores!) };
  const byFold = (keys: ArrayLike<number>) => cellsByKey(folds.map((fold, row) => `${fold} ${keys[row]}`));
  const rows = {
    ...dataset,
    cells: byFold(dataset.cells.ofRow),
    conditions: dataset.conditions && [...byFold(dataset.conditions).ofRow],
  };
  const measured = measureAuroc(rows, { folds: oneFold(rows.groups), scores: [centred!] }, resamples);
  const isFrozen = !dataset.families && folds.every((fold) => fold === undefined);
  return { dataset, scores: scores!, scorers, measured: measured && isFrozen ? frozen(measured) : measured };
}

/** Scores from one fixed probe share no training noise, so their interval needs no widening. */
export const frozen = (measured: Measured): Measured => ({
  ...measured,
  inflation: 1,
  contrasts: measured.contrasts?.map((each) => each && frozen(each)),
});
