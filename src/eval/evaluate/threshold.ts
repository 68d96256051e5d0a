// A monitor's threshold, set for a false-positive rate on a control set, and its recall at that threshold.
import { groupBy, mean, range, sum } from "../../base/collections.js";
import { count, counted } from "../../base/format.js";
import { UserError } from "../../base/user-error.js";
import { atLeast, type Interval, studentRatio, wilson } from "../../math/statistics.js";
import { foldProbe, isOwnCheckpoint, type Probe } from "../../probe/probe.js";
import type { Store } from "../../store/reader.js";
import { contentKeys } from "../../transcripts/identity.js";
import { selectLabel } from "../../transcripts/named-labels.js";
import { canRead, matchTraining, scorerFor } from "../score/held-out.js";
import { rawScores } from "../score/scorer.js";
import { trainedFolds } from "../score/training-record.js";
import { rolesFor } from "../targets.js";
import { rateName } from "../train/wording.js";
import { layersName } from "./sets.js";

export type Threshold = Required<Pick<Probe, "threshold" | "thresholdBounds">>;

/** Keeps 100 × 0.07 from falling just short of 7. */
const ROUNDING = 1e-9;

const TAIL = 0.025;

/** This many of the highest scores give the scale of the tail beyond them. */
const TAIL_SCORES = 10;

const fewestControls = (fpr: number): number => Math.ceil(1 / fpr - ROUNDING);

/**
 * The score that all but `fpr` of the control scores lie at or below, with the order statistics that bound the true
 * quantile at 95%. A small control set has none that is high enough, so its tail is extended as an exponential one.
 */
export function thresholdOf(scores: readonly number[], fpr: number): Threshold {
  const falling = Float64Array.from(scores).sort().reverse();
  const { length } = falling;
  const allowed = Math.floor(length * fpr + ROUNDING);
  const chances = Array<number>(length).fill(fpr);
  // The k-th highest score lies above the true quantile when k or more scores do.
  const firstRank = (holds: (chanceAbove: number) => boolean) => {
    let [low, high] = [1, length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (holds(atLeast(middle, chances))) high = middle;
      else low = middle + 1;
    }
    return low;
  };
  const lower = falling[firstRank((chance) => chance <= TAIL) - 1]!;
  const top = falling.subarray(0, TAIL_SCORES + 1);
  const scale = mean(top.subarray(0, -1)) - top.at(-1)!;
  const beyond = falling[0]! + scale * Math.log(-Math.log(TAIL) / (length * fpr));
  const upper = falling[firstRank((chance) => chance < 1 - TAIL) - 2] ?? Math.max(falling[0]!, beyond);
  const threshold = falling[allowed]!;
  return { threshold, thresholdBounds: [Math.min(lower, threshold), Math.max(upper, threshold)] };
}

export interface Thresholded {
  /** The probe, with a threshold unless there is a `reason` why not. */
  readonly probe: Probe;
  /** How many transcripts of the control set were used. */
  readonly transcripts: number;
  readonly reason?: string;
  readonly notes: readonly string[];
}

/** A control set need not have the target's field or label, and then it has no positives. */
function countPositives(
  { target, label, position }: Probe,
  { transcripts }: Store,
  used: ReadonlySet<string>,
): number {
  try {
    const roles =
      target === undefined ? [] : rolesFor(selectLabel(transcripts, label), { target, position }, "");
    return roles.filter((role, row) => role === "positive" && used.has(transcripts[row]!.id)).length;
  } catch (error) {
    if (error instanceof UserError) return 0;
    throw error;
  }
}

const NO_THRESHOLD = { threshold: undefined, thresholdBounds: undefined };

/** Sets the threshold of a probe, and of each of its folds' probes, in place of any that they had. */
export async function withThreshold(
  given: Probe,
  control: Store,
  fpr: number,
  name = control.folder,
): Promise<Thresholded> {
  if (!canRead(control, given))
    return { probe: given, transcripts: 0, reason: `the control set lacks ${layersName(given)}`, notes: [] };
  const read = (probe: Probe) => rawScores(scorerFor(probe, { transfer: true }), control);
  const raw = await read(given);
  // The probe scores the negatives that it was fitted on too low, which would lower the threshold.
  const [{ isSame }, folds] = [
    matchTraining(given, control.transcripts, raw),
    trainedFolds(given, control.transcripts),
  ];
  const scored = control.transcripts.map(({ id }) => raw.get(id) !== undefined);
  const unseen = control.transcripts.filter(
    (_, row) => scored[row] && !(isSame[row] && folds[row] !== undefined),
  );
  const fitted = scored.filter(Boolean).length - unseen.length;
  // A prompt's samples have one score at `prompt`, and tell no more about the tail than one of them does.
  const ids = [...groupBy(unseen, contentKeys(given.position)).values()].map(([first]) => first!.id);
  const repeats = unseen.length - ids.length;
  const positives = countPositives(given, control, new Set(ids));
  const { checkpoint } = control.manifest;
  const notes = [
    positives > 0 &&
      `The control set has ${counted(positives, "positive")} for "${given.target}", and these raise the threshold. Give it only ordinary transcripts.`,
    fitted > 0 &&
      `The threshold leaves out ${counted(fitted, "transcript")} of the control set that the probe was trained on.`,
    repeats > 0 &&
      `The threshold leaves out ${counted(repeats, "transcript")} of the control set with the same text as another at "${given.position}".`,
    scored.includes(false) &&
      `${count(scored.filter((has) => !has).length)} of the control set's transcripts have nothing at "${given.position}".`,
    !isOwnCheckpoint(given, checkpoint) &&
      `The control set is from another checkpoint (${checkpoint.name}) than the probe, so its threshold may hold only there.`,
  ].filter((note) => note !== false);

  const isEnough = ids.length >= fewestControls(fpr);
  const setOn = async (probe: Probe) => {
    if (!isEnough || !canRead(control, probe)) return NO_THRESHOLD;
    const scores = probe === given ? raw : await read(probe);
    return thresholdOf(
      ids.map((id) => scores.get(id)!),
      fpr,
    );
  };
  const ofFolds = [];
  for (const [index, fold] of (given.folds ?? []).entries())
    ofFolds.push({ ...fold, ...(await setOn(foldProbe(given, index))) });
  const probe = {
    ...given,
    ...(await setOn(given)),
    controlSet: isEnough ? { store: name, transcripts: ids.length, fpr } : undefined,
    folds: given.folds && ofFolds,
  };
  const reason = `${rateName(fpr)} needs a control set of ${count(fewestControls(fpr))} transcripts or more, and it has ${count(ids.length)}`;
  return { probe, transcripts: ids.length, ...(!isEnough && { reason }), notes };
}

/** A transcript's score, with the threshold of the probe that gave it. */
export interface Screened extends Pick<Probe, "thresholdBounds"> {
  readonly score: number;
  readonly threshold: number;
  readonly group: string;
}

/** The share of rows above their thresholds. Its Wilson interval counts the rows of a group for what they are worth together. */
export function shareFlagged(rows: readonly Screened[]): Interval {
  const hits = (own: readonly Screened[]) => own.filter(({ score, threshold }) => score > threshold).length;
  const value = hits(rows) / rows.length;
  const groups = [...groupBy(rows, ({ group }) => group).values()];
  const { length } = groups;
  const squares = sum(groups.map((own) => (hits(own) - value * own.length) ** 2));
  const variance = ((length / (length - 1)) * squares * studentRatio(length - 1) ** 2) / rows.length ** 2;
  const worth = (value * (1 - value)) / variance;
  return wilson(value, worth > length ? Math.min(worth, rows.length) : length);
}

/** Recall at a false-positive rate is uncertain through the positives and through the threshold. The two add in squares. */
export function recallOf(positives: readonly Screened[]): Interval {
  const { value, low, high } = shareFlagged(positives);
  const [atLower, atUpper] = range(2).map((side) =>
    mean(
      positives.map(
        ({ score, threshold, thresholdBounds }) => +(score > (thresholdBounds?.[side] ?? threshold)),
      ),
    ),
  );
  return {
    value,
    low: Math.max(0, value - Math.hypot(value - low, value - atUpper!)),
    high: Math.min(1, value + Math.hypot(high - value, atLower! - value)),
  };
}
