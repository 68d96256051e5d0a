import { UserError } from "../../base/user-error.js";
import {
  type CheckpointFacts,
  checkFit,
  heldOutLookup,
  isOwnCheckpoint,
  type Probe,
  probabilityOf,
  readProbe,
  scoreVector,
} from "../../probe/probe.js";
import type { Store } from "../../store/open-store.js";
import { readActivations } from "../../store/read-activations.js";
import type { Transcript } from "../../transcripts/transcript.js";

export interface ScorerOptions {
  /** A file from `train`. */
  readonly probe: string;
  /** By default the probe's own, like `position`. Another needs `transfer`. */
  readonly layer?: number;
  readonly position?: string;
  /** Allows another checkpoint, layer or position than the probe's. */
  readonly transfer?: boolean;
}

/** A probe, and where it is to read. */
export interface Scorer {
  readonly file: string;
  readonly probe: Probe;
  readonly layer: number;
  readonly position: string;
  readonly transfer: boolean;
}

export interface Score {
  /** Null for a transcript that lacks the position. */
  readonly score: number | null;
  readonly probability: number | null;
  /** Whether the probe was trained on the transcript, so that the score is from the folds that were not. */
  readonly held_out: boolean;
}

export interface Scores {
  /** One for each transcript, in their order. */
  readonly scores: readonly Score[];
  readonly notes: readonly string[];
}

export async function openScorer(options: ScorerOptions): Promise<Scorer> {
  const { probe: file, transfer = false } = options;
  const probe = await readProbe(file);
  const { layer = probe.layer, position = probe.position } = options;
  if (!transfer && (layer !== probe.layer || position !== probe.position)) {
    throw new UserError(
      `${file}: was trained on layer ${probe.layer} at "${probe.position}", not layer ${layer} at "${position}". Use those, or add --transfer.`,
    );
  }
  return { file, probe, layer, position, transfer };
}

export const checkScorer = ({ probe, layer, file, transfer }: Scorer, checkpoint: CheckpointFacts): void =>
  checkFit({ ...probe, layer }, file, checkpoint, transfer);

/** Held-out scores and the calibration were measured on the probe's own activations, and hold for no others. */
export function finishScores(
  { probe, layer, position }: Scorer,
  checkpoint: CheckpointFacts,
  transcripts: readonly Transcript[],
  raw: ReadonlyMap<string, number | undefined>,
): Scores {
  const isOwn = isOwnCheckpoint(probe, checkpoint) && layer === probe.layer && position === probe.position;
  const heldOutOf = heldOutLookup(probe);
  let seen = 0;
  const scores = transcripts.map((transcript): Score => {
    const score = raw.get(transcript.id);
    if (score === undefined) return { score: null, probability: null, held_out: false };
    const heldOut = heldOutOf(transcript);
    if (heldOut) seen++;
    if (!isOwn) return { score, probability: null, held_out: false };
    return heldOut
      ? { score: heldOut.score, probability: heldOut.probability, held_out: true }
      : { score, probability: probabilityOf(probe, score), held_out: false };
  });

  const unscored = scores.filter(({ score }) => score === null).length;
  const notes = [
    unscored > 0 && `${unscored} of the transcripts have nothing at "${position}", and so no score.`,
    !isOwn &&
      `The probe was not calibrated on these activations of ${checkpoint.name}, so they get no probability.`,
    !isOwn && seen > 0 && `It was trained on the text of ${seen} of them, whose scores are not held out.`,
    isOwn &&
      !probe.calibration &&
      "The probe had too few labels to be calibrated, so there are no probabilities.",
  ];
  return { scores, notes: notes.filter((note) => note !== false) };
}

/** Needs no model. */
export async function scoreStore(scorer: Scorer, store: Store): Promise<Scores> {
  const { name, fingerprint } = store.manifest.checkpoint;
  const checkpoint = { name, fingerprint };
  checkScorer(scorer, checkpoint);
  const { transcripts, width, values } = await readActivations(store, scorer.position, scorer.layer);
  checkScorer(scorer, { ...checkpoint, hidden: width });
  const raw = transcripts.map(
    ({ id }, row) =>
      [id, scoreVector(scorer.probe, values.subarray(row * width, (row + 1) * width))] as const,
  );
  return finishScores(scorer, checkpoint, store.transcripts, new Map(raw));
}
