// From a probe's raw scores to those that are reported. A family that the probe was trained on is never scored by it.
import { groupBy, range } from "../../base/collections.js";
import { count, counted } from "../../base/format.js";
import { option } from "../../base/user-error.js";
import {
  type CheckpointFacts,
  contentFinder,
  foldProbe,
  heldOutLookup,
  IMPORTED,
  isOwnCheckpoint,
  layersRead,
  type Probe,
  probabilityOf,
} from "../../probe/probe.js";
import type { Store } from "../../store/reader.js";
import { contentKeys } from "../../transcripts/identity.js";
import { promptOf, type Transcript } from "../../transcripts/transcript.js";
import { type RawScores, rawScores, type Scorer } from "./scorer.js";
import { countChangedLabels, sameRows, trainedFolds, UNKNOWN_FOLD } from "./training-record.js";

export interface Score {
  /** Null for a transcript that lacks the position, or whose family was trained on and cannot be held out. */
  readonly score: number | null;
  /** Null except on the data that the probe was calibrated on. */
  readonly probability: number | null;
  /** Whether the probe was trained on the transcript's family, so that the score is from folds that were not. */
  readonly held_out: boolean;
  /** Whether the score is above the probe's threshold. Absent without one. */
  readonly flagged?: boolean | undefined;
}

export interface Scores {
  /** One for each transcript, in their order. */
  readonly scores: readonly Score[];
  readonly notes: readonly string[];
}

/** Gives a probe's scores for at least these transcripts. */
export type Reader = (scorer: Scorer, transcripts: readonly Transcript[]) => Promise<RawScores>;

/** A probe that reads where it was trained to. */
export const scorerFor = (probe: Probe, { file, transfer = false }: Partial<Scorer> = {}): Scorer => ({
  file,
  probe,
  layer: probe.layer,
  position: probe.position,
  transfer,
});

export const canRead = (store: Store, probe: Probe): boolean =>
  layersRead(probe).every((layer) => store.layers.get(probe.position)?.includes(layer));

/** Folds choose their own layers, so a store may lack one that a fold's probe reads. That probe then gives no scores. */
const storeReader =
  (store: Store, saved: Scorer): Reader =>
  async (scorer) =>
    scorer === saved || canRead(store, scorer.probe) ? rawScores(scorer, store) : new Map();

/** Each transcript's score from the probe of its fold. It is undefined where it has no fold, or that probe cannot read. */
async function foldScores(
  scorer: Scorer,
  transcripts: readonly Transcript[],
  folds: readonly (number | undefined)[],
  read: Reader,
): Promise<(number | undefined)[]> {
  const scores = Array<number | undefined>(transcripts.length).fill(undefined);
  for (const [fold, rows] of groupBy(range(folds.length), (row) => folds[row])) {
    if (fold === undefined || fold === UNKNOWN_FOLD) continue;
    const own = rows.map((row) => transcripts[row]!);
    const raw = await read(scorerFor(foldProbe(scorer.probe, fold), scorer), own);
    for (const row of rows) scores[row] = raw.get(transcripts[row]!.id);
  }
  return scores;
}

/** Why transcripts of trained families could not be held out, and what to do about it. */
export function whyNotHeldOut(probe: Probe): string {
  if (!probe.folds) return "its file is from a release that saved no folds. Train it again";
  const layers = new Set(probe.folds.flatMap((_, fold) => layersRead(foldProbe(probe, fold))));
  return `its folds read layers ${[...layers].sort((a, b) => a - b).join(",")}. Extract those too`;
}

/** Scores are in standard deviations. Another batch or device moves one by less than this. */
const SAME_SCORE = 0.01;

/**
 * Which transcripts are the training data itself, in their text and their activations, and how many have the text alone.
 * Where most activations differ, the few that seem not to are coincidences.
 */
export function matchTraining(probe: Probe, transcripts: readonly Transcript[], raw: RawScores) {
  if (!probe.trainedOn) return { isSame: transcripts.map(heldOutLookup(probe)).map(Boolean), moved: 0 };
  const drifts = sameRows(probe, transcripts).map((row, index) =>
    Math.abs((row?.score ?? Number.NaN) - (raw.get(transcripts[index]!.id) ?? Number.NaN)),
  );
  const known = drifts.filter(Number.isFinite).length;
  const moved = drifts.filter((drift) => drift > SAME_SCORE).length;
  if (2 * moved > known) return { isSame: drifts.map(() => false), moved: known };
  return { isSame: drifts.map((drift) => drift <= SAME_SCORE), moved };
}

/** Warns that a probe is out of date. */
export function changedLabelNotes(probe: Probe, transcripts: readonly Transcript[]): string[] {
  const changed = countChangedLabels(probe, transcripts);
  if (changed === 0) return [];
  return [
    `${counted(changed, "label has", "labels have")} changed since the probe was trained, and it knows only the old ones. Run "probe train" again.`,
  ];
}

const UNSCORED: Score = { score: null, probability: null, held_out: false };

/** On another checkpoint, layer or position, nothing that was measured in training holds. */
function transferredScores(
  { probe }: Scorer,
  { name }: CheckpointFacts,
  transcripts: readonly Transcript[],
  raw: RawScores,
): Scores {
  const scores = transcripts.map(({ id }) => ({ ...UNSCORED, score: raw.get(id) ?? null }));
  const seen = trainedFolds(probe, transcripts).filter(
    (fold, row) => fold !== undefined && scores[row]!.score !== null,
  ).length;
  const notes = [
    `The probe was not calibrated on these activations of ${name}, so they get no probability${probe.threshold === undefined ? "" : " and no flag"}.`,
    seen > 0 &&
      `It was trained on the families of ${count(seen)} of them, whose scores are not held out. "probe eval" holds them out.`,
  ];
  return { scores, notes: notes.filter((note) => note !== false) };
}

async function ownScores(
  scorer: Scorer,
  checkpoint: CheckpointFacts,
  transcripts: readonly Transcript[],
  raw: RawScores,
  read: Reader,
): Promise<Scores> {
  const { probe } = scorer;
  const { isSame, moved } = matchTraining(probe, transcripts, raw);
  const [same, findHeldOut] = [sameRows(probe, transcripts), contentFinder(probe.heldOut)];
  const contentOf = contentKeys(probe.position);
  const stored = transcripts.map((transcript, row) =>
    isSame[row] ? findHeldOut(same[row]?.content ?? contentOf(transcript), transcript.id) : undefined,
  );
  const folds = (stored.every(Boolean) ? [] : trainedFolds(probe, transcripts)).map((fold, row) =>
    stored[row] || raw.get(transcripts[row]!.id) === undefined ? undefined : fold,
  );
  const fromFolds = await foldScores(scorer, transcripts, folds, read);
  const scoreOf = ({ id }: Transcript, row: number): Score => {
    const [score, known] = [folds[row] === undefined ? raw.get(id) : fromFolds[row], stored[row]];
    if (score === undefined) return UNSCORED;
    if (known) return { score: known.score, probability: known.probability, held_out: true };
    const probability = isSame[row] ? probabilityOf(probe, score) : null;
    return { score, probability, held_out: folds[row] !== undefined };
  };
  const { threshold } = probe;
  const scores = transcripts
    .map(scoreOf)
    .map((each) =>
      threshold === undefined ? each : { ...each, flagged: each.score !== null && each.score > threshold },
    );

  const withheld = folds.filter((fold, row) => fold !== undefined && fromFolds[row] === undefined).length;
  const uncalibrated = scores.filter(
    ({ score, probability }) => score !== null && probability === null,
  ).length;
  const isUnverified = !probe.trainedOn && !(probe.checkpoint?.fingerprint && checkpoint.fingerprint);
  const notes = [
    moved > 0 &&
      `${counted(moved, "transcript has", "transcripts have")} the text that the probe was trained on, but other activations, and so new scores. If "${checkpoint.name}" now names another checkpoint, train the probe again.`,
    withheld > 0 &&
      `${counted(withheld, "transcript gets", "transcripts get")} no score, as the probe was trained on the same family and ${whyNotHeldOut(probe)}.`,
    isUnverified &&
      stored.some(Boolean) &&
      "The held-out scores are those from training, and this probe's file is too old to show whether the activations are still the same. Train it again to be sure.",
    !probe.calibration &&
      probe.method !== IMPORTED &&
      "The probe had too few labels to be calibrated. There are no probabilities, and its ranking may be no better than chance.",
    !!probe.calibration &&
      uncalibrated > 0 &&
      `${counted(uncalibrated, "transcript is", "transcripts are")} not in the data that the probe was calibrated on, and so without a probability.`,
  ];
  return { scores, notes: notes.filter((note) => note !== false) };
}

/** Says which parts of a conversation of several turns the scores have not read. */
function turnNotes(position: string, transcripts: readonly Transcript[]): string[] {
  const isTurn = ({ turn_of }: Transcript) => turn_of !== undefined;
  const whole = transcripts.filter(
    (each) => !isTurn(each) && promptOf(each).some(({ role }) => role === "assistant"),
  ).length;
  return [
    whole > 0 &&
      `Only the last turn was scored in ${counted(whole, "conversation")} of several turns. Score or extract with ${option("eachTurn")} for all.`,
    position === "prompt" &&
      transcripts.some(isTurn) &&
      `At "prompt", a turn is scored before it says or calls anything. To score what it did, train with ${option("position", "response")}.`,
  ].filter((note) => note !== false);
}

/** The scores that `score` and `review` report. */
export async function scoreTranscripts(
  scorer: Scorer,
  checkpoint: CheckpointFacts,
  transcripts: readonly Transcript[],
  read: Reader,
): Promise<Scores> {
  const { probe, layer, position } = scorer;
  const raw = await read(scorer, transcripts);
  const isOwn = isOwnCheckpoint(probe, checkpoint) && layer === probe.layer && position === probe.position;
  const { scores, notes } = isOwn
    ? await ownScores(scorer, checkpoint, transcripts, raw, read)
    : transferredScores(scorer, checkpoint, transcripts, raw);
  const unscored = transcripts.filter(({ id }) => raw.get(id) === undefined).length;
  return {
    scores,
    notes: [
      ...(unscored > 0
        ? [`${unscored} of the transcripts have nothing at "${position}", and so no score.`]
        : []),
      ...turnNotes(position, transcripts),
      ...(isOwn ? changedLabelNotes(probe, transcripts) : []),
      ...notes,
    ],
  };
}

/** Scores a store from its activations, with no model. */
export const scoreStore = (scorer: Scorer, store: Store): Promise<Scores> =>
  scoreTranscripts(scorer, store.manifest.checkpoint, store.transcripts, storeReader(store, scorer));
