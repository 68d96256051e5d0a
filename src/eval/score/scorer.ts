// Applying a probe to transcripts, for `score` and `review`.
import { z } from "zod";
import { countOption, type Given } from "../../base/options.js";
import { option, UserError } from "../../base/user-error.js";
import {
  type CheckpointFacts,
  checkFit,
  type Probe,
  probeOption,
  probePlace,
  readProbe,
  scoreVector,
} from "../../probe/probe.js";
import { readActivations, type Store } from "../../store/reader.js";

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

/** What one probe gives transcripts, by id, with nothing held out. A transcript that lacks the position has no entry. */
export type RawScores = ReadonlyMap<string, number | undefined>;

/** Scores a store from its activations, with no model. Everything that scores a store comes through here. */
export async function rawScores(scorer: Scorer, store: Store): Promise<RawScores> {
  const { name, fingerprint } = store.manifest.checkpoint;
  const checkpoint = { name, fingerprint };
  checkScorer(scorer, checkpoint);
  const { transcripts, width, values } = await readActivations(store, scorer.position, scorer.layer);
  checkScorer(scorer, { ...checkpoint, hidden: width });
  return new Map(
    transcripts.map(({ id }, row) => [
      id,
      scoreVector(scorer.probe, values.subarray(row * width, (row + 1) * width)),
    ]),
  );
}
