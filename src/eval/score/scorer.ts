// Applying a probe to transcripts, for `score` and `review`.
import { z } from "zod";
import { countOption, type Given } from "../../base/options.js";
import { asRanges } from "../../base/ranges.js";
import { option, UserError } from "../../base/user-error.js";
import {
  type CheckpointFacts,
  checkFit,
  layersRead,
  type Probe,
  probeOption,
  probePlace,
  readProbe,
} from "../../probe/probe.js";
import { scoreRows } from "../../probe/readout.js";
import type { Store } from "../../store/reader.js";
import { featuresAt, transcriptsAt, widthAt } from "../store-dataset.js";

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
  if (layer !== probe.layer && layersRead(probe).length > 1) {
    throw new UserError(
      `${probePlace(source)}: reads layers ${asRanges(layersRead(probe))} together, and cannot move to one. Leave out ${option("layer")}.`,
    );
  }
  if (!transfer && (layer !== probe.layer || position !== probe.position)) {
    throw new UserError(
      `${probePlace(source)}: was trained on layer ${probe.layer} at "${probe.position}", not layer ${layer} at "${position}". Use those, or add ${option("transfer")}.`,
    );
  }
  return { file: typeof source === "string" ? source : undefined, probe, layer, position, transfer };
}

/** All that decides a scorer's scores, but for its position. */
export function readoutOf({ probe, layer }: Scorer) {
  const { direction, bias, aggregate, query } = probe;
  return {
    layer,
    layers: layer === probe.layer ? probe.layers : undefined,
    direction,
    bias,
    aggregate,
    query,
  };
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
  const { position } = scorer;
  checkScorer(scorer, { ...checkpoint, hidden: widthAt(store, position) });
  const [scores] = await scoreRows(featuresAt(store, position), [readoutOf(scorer)]);
  return new Map(transcriptsAt(store, position).map(({ id }, row) => [id, scores![row]!]));
}
