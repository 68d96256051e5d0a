// Applying a probe to transcripts, for `score` and `review`.
import { z } from "zod";
import { countOption, type Given } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import {
  type CheckpointFacts,
  checkFit,
  heldOutLookup,
  isOwnCheckpoint,
  type Probe,
  probabilityOf,
  probeOption,
  probePlace,
  readProbe,
  scoreVector,
} from "../../probe/probe.js";
import { readActivations, type Store } from "../../store/reader.js";
import type { Transcript } from "../../transcripts/transcript.js";

export const scorerOptions = {
  /** A probe from `train`, or its file. */
  probe: probeOption,
  /** By default the probe's own, like `position`. Another needs `transfer`. */
  layer: countOption.optional(),
  position: z.string().optional(),
  /** Allows another checkpoint, layer or position than the probe's. */
  transfer: z.boolean().optional(),
};

/** A probe, and where it is to read. */
export interface Scorer {
  /** Undefined for a probe that was given as a value. */
  readonly file: string | undefined;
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

export async function openScorer(options: Given<typeof scorerOptions>): Promise<Scorer> {
  const { probe: source, transfer = false } = options;
  const probe = await readProbe(source);
  const { layer = probe.layer, position = probe.position } = options;
  if (!transfer && (layer !== probe.layer || position !== probe.position)) {
    throw new UserError(
      `${probePlace(source)}: was trained on layer ${probe.layer} at "${probe.position}", not layer ${layer} at "${position}". Use those, or add ${option("transfer")}.`,
    );
  }
  return { file: typeof source === "string" ? source : undefined, probe, layer, position, transfer };
}

export const checkScorer = ({ probe, layer, file, transfer }: Scorer, checkpoint: CheckpointFacts): void =>
  checkFit({ ...probe, layer }, probePlace(file ?? probe), checkpoint, transfer);

/**
 * Turns raw scores, by id, into those that are reported. Held-out scores and the calibration were measured on the
 * probe's own activations, so they are used for no others.
 */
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

/** Scores a store from its activations, with no model. */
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
