// A trained probe: plain data that says what it reads, how it scores, and what it was trained on.
import { z } from "zod";
import { groupBy } from "../base/collections.js";
import { checkFormat, readJson, validate, writeJson } from "../base/json.js";
import { checkArgument, pathOption } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { dot, norm, sigmoid } from "../math/linear-algebra.js";
import { contentKeys } from "../transcripts/identity.js";
import type { Transcript } from "../transcripts/transcript.js";

export const PROBE_FORMAT = 1;

/** The schema is loose, because a method records its own parameters beside these fields. */
const probeSchema = z.looseObject({
  format: z.int().positive(),
  checkpoint: z.object({ name: z.string(), fingerprint: z.string().optional() }),
  method: z.string(),
  target: z.string(),
  position: z.string(),
  layer: z.int().nonnegative(),
  /** The L2 penalty of a logistic probe. */
  penalty: z.number().optional(),
  /** The pairs behind a contrast probe. */
  contrastSet: z.string().optional(),
  /** For a probe at `decision`: the markers that placed it in the training store. */
  markers: z.object({ complied: z.array(z.string()), refused: z.array(z.string()) }).optional(),
  /** score = direction · x + bias, for any raw activation x of the layer. */
  direction: z.array(z.number()).min(1),
  bias: z.number(),
  /** How far the positives' mean lies from the negatives' along the direction, in the activations' own units. */
  separation: z.number(),
  /** probability = sigmoid(slope × score + intercept). Null when there were too few labels to fit it. */
  calibration: z.object({ slope: z.number(), intercept: z.number() }).nullable(),
  /** For each transcript of a family that was trained on, what probes that never saw the family gave it. */
  heldOut: z.array(
    z.object({
      id: z.string(),
      /** Identifies the text that the position reads. */
      content: z.string(),
      score: z.number(),
      probability: z.number().nullable(),
    }),
  ),
});

export type Probe = Readonly<z.infer<typeof probeSchema>>;

/** An option that takes a probe's file or the probe itself. `readProbe` checks what it holds. */
export const probeOption = z.custom<string | Probe>(
  (value) =>
    typeof value === "string" || (typeof value === "object" && value !== null && !Array.isArray(value)),
  "Give a probe, or the path of one",
);

/** What messages call a probe. */
export const probePlace = (source: string | Probe): string =>
  typeof source === "string" ? source : "The probe";

function checkProbe(content: unknown, place: string): Probe {
  const header = z.object({ format: z.number(), method: z.string() }).safeParse(content);
  if (!header.success) throw new UserError(`${place}: not a probe. Make one with "probe train".`);
  checkFormat(header.data.format, PROBE_FORMAT, place);
  return validate(probeSchema, content, place);
}

export const readProbe = async (source: string | Probe): Promise<Probe> =>
  checkProbe(typeof source === "string" ? await readJson(source, z.unknown()) : source, probePlace(source));

export async function writeProbe(file: string, probe: Probe): Promise<void> {
  checkArgument("file", pathOption, file);
  checkProbe(probe, probePlace(probe));
  await writeJson(file, probe);
}

/** The part of a probe that scores. */
export interface Linear {
  readonly direction: ArrayLike<number>;
  readonly bias: number;
}

/** Checks only that a field is there, as scoring is called for every row and a schema would copy the probe. */
function checkHas(probe: unknown, field: keyof Probe): void {
  if (Object(probe)[field] === undefined)
    throw new UserError(`The argument \`probe\` has no "${field}". Give a probe, such as readProbe returns.`);
}

/** The score of one raw activation: a pooled position or a single token. */
export function scoreVector(probe: Linear, activation: ArrayLike<number>): number {
  checkHas(probe, "direction");
  const { direction, bias } = probe;
  if (activation?.length !== direction.length) {
    throw new UserError(
      `The activation has ${activation?.length ?? "no"} values, and the probe reads ${direction.length}. Give one row of the probe's layer.`,
    );
  }
  return dot(direction, activation) + bias;
}

export function probabilityOf(probe: Pick<Probe, "calibration">, score: number): number | null {
  checkHas(probe, "calibration");
  if (typeof score !== "number") throw new UserError("The argument `score`: Give a number.");
  const { calibration } = probe;
  return calibration && sigmoid(calibration.slope * score + calibration.intercept);
}

/** Adding this vector to an activation moves its score from the negatives' mean to the positives'. */
export function steeringVector(probe: Pick<Linear, "direction"> & Pick<Probe, "separation">): Float32Array {
  checkHas(probe, "separation");
  const { direction, separation } = probe;
  const length = norm(direction);
  return Float32Array.from(direction, (value) => (length > 0 ? (value * separation) / length : 0));
}

/**
 * Makes a function that finds the held-out score of a transcript that the probe was trained on. Content decides:
 * the same text under a new id is found, and new text under an old id is not.
 */
export function heldOutLookup(
  probe: Probe,
): (transcript: Transcript) => Probe["heldOut"][number] | undefined {
  checkHas(probe, "heldOut");
  const byContent = groupBy(probe.heldOut, ({ content }) => content);
  const contentOf = contentKeys(probe.position);
  return (transcript) => {
    const matches = byContent.get(contentOf(transcript));
    return matches?.find(({ id }) => id === transcript.id) ?? matches?.[0];
  };
}

/** What is known of a checkpoint, from its files or from a store's manifest. */
export interface CheckpointFacts {
  readonly name: string;
  readonly fingerprint?: string;
  readonly hidden?: number;
  readonly blocks?: number;
}

/** Fingerprints decide where both sides have one. A store that another program wrote has only a name. */
export const isOwnCheckpoint = (
  { checkpoint }: Pick<Probe, "checkpoint">,
  { name, fingerprint }: CheckpointFacts,
): boolean =>
  checkpoint.fingerprint && fingerprint ? checkpoint.fingerprint === fingerprint : checkpoint.name === name;

/** Refuses a checkpoint that the probe was not trained on, unless `transfer` allows it and the shapes agree. */
export function checkFit(probe: Probe, place: string, checkpoint: CheckpointFacts, transfer = false): void {
  const { name, hidden = probe.direction.length, blocks = probe.layer } = checkpoint;
  if (hidden !== probe.direction.length || blocks < probe.layer) {
    throw new UserError(
      `${place}: reads layer ${probe.layer} of a model that is ${probe.direction.length} wide, which ${name} is not. Train a probe on ${name}.`,
    );
  }
  if (!transfer && !isOwnCheckpoint(probe, checkpoint)) {
    throw new UserError(
      `${place}: was trained on another checkpoint ("${probe.checkpoint.name}") than this one ("${name}"). Give that checkpoint, or add ${option("transfer")}.`,
    );
  }
}
