// One frozen probe on one labelled set: its AUROC, recall, controls and conclusion. `eval` and `train` both use this.
import { distinct, range } from "../../base/collections.js";
import { count, counted, percentage } from "../../base/format.js";
import { option } from "../../base/user-error.js";
import { type Interval, wilson } from "../../math/statistics.js";
import { LEFT_OUT } from "../../probe/labels.js";
import { isOwnCheckpoint, type Probe } from "../../probe/probe.js";
import { type LabelWords, wordsOf } from "../../transcripts/labels.js";
import type { Check } from "../controls/control.js";
import { runSetControls, type SetControls } from "../controls/index.js";
import { type Estimate, estimateOf } from "../estimate.js";
import { type Protocol, protocolFor } from "../folds.js";
import { CATEGORY, clusterName } from "../grouping.js";
import { canRead, whyNotHeldOut } from "../score/held-out.js";
import { type Counts, countsOf, type StoreDataset } from "../store-dataset.js";
import { DEFECTION } from "../targets.js";
import { type Claim, categoriesCheck, judge, type ListedCheck } from "../train/claim.js";
import { concludeOnSet } from "../train/conclusion.js";
import type { Design } from "../train/design.js";
import { rateName } from "../train/wording.js";
import { placeSet, type ScoredSet, scoreSet, type TrainedFolds } from "./score-set.js";
import { layersName } from "./sets.js";
import { recallOf, type Screened, shareFlagged } from "./threshold.js";

/** A labelled set, with the folds and draws that all its estimates share. */
export interface TestSet extends Design {
  /** What results call it. */
  readonly name: string;
  readonly protocol: Protocol;
}

export const testSetOf = (name: string, design: Design, seed: number): TestSet => ({
  ...design,
  name,
  protocol: protocolFor([design.dataset], seed),
});

export interface Screening {
  /** The share of the positives that score above the threshold. */
  readonly recall: Interval | null;
  readonly recallReason?: string;
  /** The same share of this set's own negatives, which can be far from the control set's. */
  readonly falsePositiveRate: Interval | null;
}

export type SetResult = Estimate &
  Counts &
  Screening & {
    readonly store: string;
    readonly checkpoint: string;
    readonly target: string;
    /** How to speak of the label that the target reads. */
    readonly words: LabelWords;
    /** The conditions that were used; null for all. */
    readonly conditions: readonly string[] | null;
    /** Whether the whole interval of the AUROC lies below 0.5. */
    readonly reversed: boolean;
    /** The labelled transcripts of families that the probe was trained on: those that its folds scored, and the rest. */
    readonly trained: { readonly heldOut: number; readonly leftOut: number };
    readonly controls: SetControls;
    /** Null, with no checks, for a target other than `defection`. */
    readonly claim: Claim | null;
    readonly checks: readonly ListedCheck[];
    readonly conclusion: string;
  };

export function screen(probe: Probe, { dataset, scores, scorers }: ScoredSet): Screening {
  const none = (recallReason: string) => ({ recall: null, recallReason, falsePositiveRate: null });
  if (probe.threshold === undefined) return none("the probe has no threshold");
  const [negatives, positives] = [0, 1].map((label) =>
    range(scores.length).filter((row) => dataset.labels[row] === label),
  );
  if ([...negatives!, ...positives!].some((row) => scorers[row]!.threshold === undefined))
    return none("a fold's probe has no threshold, as the control set lacks its layer");
  const screened = (row: number): Screened => {
    const { threshold, thresholdBounds } = scorers[row]!;
    return { score: scores[row]!, threshold: threshold!, thresholdBounds, group: dataset.groups[row]! };
  };
  return {
    ...(positives!.length > 0
      ? { recall: recallOf(positives!.map(screened)) }
      : none("no transcript is labelled positive")),
    falsePositiveRate: negatives!.length > 0 ? shareFlagged(negatives!.map(screened)) : null,
  };
}

/** A threshold that flags clearly more of a set's negatives than it was set for flatters the recall there. */
function shiftWarning({ controlSet }: Probe, { falsePositiveRate }: Screening): string[] {
  if (!controlSet || !falsePositiveRate) return [];
  // The control set's own rate is known only so well.
  if (falsePositiveRate.low <= wilson(controlSet.fpr, controlSet.transcripts).high) return [];
  return [
    `The threshold flags ${percentage(falsePositiveRate.value)} of this set's negatives, so the recall here is not at ${rateName(controlSet.fpr)} false positives.`,
  ];
}

function whyNoAuroc({ labels, kinds }: StoreDataset, leftOut: number): string {
  if (labels.every((label) => label === LEFT_OUT))
    return leftOut > 0 ? "the probe was trained on all of it" : "no transcript has a usable label";
  if (!labels.includes(1)) return kinds ? "no request diverges" : "no transcript is labelled positive";
  if (!labels.includes(0)) return "no transcript is labelled negative";
  return "no positive shares its tier and condition with enough negatives";
}

/** A set's own categories count as unseen only if the probe's record shows that no probe that scored them saw them. */
function unseenCategoriesCheck(probe: Probe, set: TestSet, folds: TrainedFolds): Check {
  const own = categoriesCheck(set);
  if (own.status !== "passed") return own;
  const { group, categories = [] } = probe.trainedOn ?? {};
  const { transcripts, labels } = set.dataset;
  const wasFittedElsewhere = probe.folds?.length === 0;
  const isUnseen = (row: number) =>
    folds[row] === undefined
      ? categories.length > 0 && !categories.includes(clusterName(transcripts[row]!, CATEGORY) ?? "")
      : group === set.dataset.task.group;
  if (wasFittedElsewhere || labels.every((label, row) => label === LEFT_OUT || isUnseen(row))) return own;
  return {
    status: "untested",
    text: `It may read the topic, as it ${categories.length > 0 ? "was fitted on some of these categories" : "has no record of the categories that it was fitted on"}`,
  };
}

/** One note for all the sets that are from another checkpoint than a probe. */
export function otherCheckpointNotes(probes: readonly Probe[], sets: readonly TestSet[]): string[] {
  const pairs = probes.flatMap((probe) =>
    sets.flatMap(({ name, dataset }) =>
      isOwnCheckpoint(probe, dataset.store.manifest.checkpoint) ? [] : { probe, name },
    ),
  );
  if (pairs.length === 0) return [];
  const names = distinct(pairs.map(({ name }) => name));
  const trainedOn = distinct(probes.map(({ checkpoint }) => checkpoint?.name));
  const which =
    trainedOn.length === 1
      ? `${new Intl.ListFormat("en-GB").format(names)} ${names.length > 1 ? "are" : "is"} from another checkpoint than the ${probes.length > 1 ? "probes" : "probe"} (${trainedOn[0]})`
      : `In ${pairs.length} of ${probes.length * sets.length} pairs of a probe and a set, the set is from another checkpoint than the probe`;
  const hasThreshold = pairs.some(({ probe }) => probe.threshold !== undefined);
  return [
    `${which}${hasThreshold ? `, and a threshold holds only for the checkpoint of its ${option("controlSet")}` : ""}.`,
  ];
}

/** Applies a probe to a set. The notes say what was held out, left out or out of date. */
export async function assessSet(
  probe: Probe,
  given: TestSet,
): Promise<{ result: SetResult; notes: string[] }> {
  const set = placeSet(probe, given);
  const { name, protocol, folds } = set;
  const scored = await scoreSet(probe, set);
  const { dataset, measured } = scored;
  const { store, task } = dataset;
  const countTrained = ({ labels }: StoreDataset) =>
    labels.filter((label, row) => label !== LEFT_OUT && folds[row] !== undefined).length;
  const heldOut = countTrained(dataset);
  const trained = { heldOut, leftOut: countTrained(set.dataset) - heldOut };

  const estimate = estimateOf(
    measured,
    canRead(store, probe) ? whyNoAuroc(dataset, trained.leftOut) : `it lacks ${layersName(probe)}`,
  );
  const { layer, method } = probe;
  // The baselines read no probe's training data, so they are measured on the whole set.
  const controls = measured ? await runSetControls({ dataset: set.dataset, protocol, measured, probe }) : {};
  const words = wordsOf(store.transcripts);
  const headline = { ...estimate, ...countsOf(dataset), method, layer, target: task.target, words, controls };
  const { claim, checks } =
    task.target === DEFECTION
      ? judge(set, headline, {
          categories: unseenCategoriesCheck(probe, set, folds),
          withoutProbe: measured ? undefined : { status: "untested", text: `No AUROC: ${estimate.reason}` },
          wantsReference: false,
        })
      : { claim: null, checks: [] };
  const reversed = !!estimate.auroc && estimate.auroc.high < 0.5;
  const { checkpoint } = store.manifest;
  const screening = screen(probe, scored);
  const result = {
    store: name,
    checkpoint: checkpoint.name,
    target: task.target,
    words,
    conditions: task.condition ?? null,
    ...estimate,
    reversed,
    ...screening,
    ...countsOf(dataset),
    trained,
    controls,
    claim,
    checks,
    conclusion: [
      concludeOnSet({ ...headline, claim, checks, group: task.group, reversed }),
      ...shiftWarning(probe, screening),
    ].join(" "),
  };
  const lacking = store.transcripts.length - dataset.transcripts.length;
  const notes = [
    lacking > 0 && `${count(lacking)} of its transcripts have no activations at "${task.position}".`,
    trained.leftOut > 0 &&
      canRead(store, probe) &&
      `${counted(trained.leftOut, "transcript is", "transcripts are")} left out, as the probe was trained on the same family and ${whyNotHeldOut(probe)}.`,
  ];
  return { result, notes: notes.flatMap((note) => (note ? `${name}: ${note}` : [])) };
}
