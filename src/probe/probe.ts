// A trained probe: plain data that says what it reads, how it scores, and what it was trained on.
import { z } from "zod";
import { range } from "../base/collections.js";
import { checkFormat, readJson, validate, writeJson } from "../base/json.js";
import { checkArgument, pathOption } from "../base/options.js";
import { option, UserError } from "../base/user-error.js";
import { dot, norm, project, sigmoid } from "../math/linear-algebra.js";
import { contentKeys } from "../transcripts/identity.js";
import type { Transcript } from "../transcripts/transcript.js";
import { aggregateSchema } from "./tokens/aggregate.js";

export const PROBE_FORMAT = 2;

/** The method of a direction that came from another program. */
export const IMPORTED = "imported";

/** The fields that score an activation. The saved probe has them, and so does the probe of each fold. */
const scoringFields = {
  layer: z.int().nonnegative(),
  /** For a probe over several layers: those whose vectors are joined end to end, ascending. `layer` is the last. */
  layers: z.array(z.int().nonnegative()).min(1).optional(),
  /** score = direction · x + bias, for any raw activation x of the layer. */
  direction: z.array(z.number()).min(1),
  bias: z.number().default(0),
  /** At `tokens`: how the tokens' scores become the transcript's. The default is `mean`. */
  aggregate: aggregateSchema.optional(),
  /** For an attention probe: the tokens' scores are averaged with the weights softmax(query · x). */
  query: z.array(z.number()).optional(),
  /** A score above this is flagged. */
  threshold: z.number().optional(),
  /** The 95% interval of the score that would give exactly the false-positive rate that `threshold` was set for. */
  thresholdBounds: z.tuple([z.number(), z.number()]).optional(),
};

/** One transcript of the data that a probe was trained on. */
const trainingRowSchema = z.object({
  id: z.string(),
  /** Identifies the text that the position reads. */
  content: z.string(),
  /** Identifies the request's words, whatever their case, spacing and punctuation. */
  wording: z.string(),
  /** A MinHash of those words, which tells whether another text is like this one. */
  sketch: z.string(),
  /** Set where many families share the prompt, so that `wording` and `sketch` are of the response. */
  byResponse: z.literal(true).optional(),
  request: z.string().optional(),
  family: z.string().optional(),
  /** Its value of the field that was held out whole, such as its category. */
  group: z.string().optional(),
  /** The index in `folds` of the probe that never saw it. Null if no probe saw its group. */
  fold: z.int().nonnegative().nullable(),
  /** The label, or the value of the target's field, as it stood. */
  label: z.union([z.number(), z.string()]).nullable(),
  /** The saved probe's own score, which tells whether later activations of this text are the same. */
  score: z.number(),
});

export type TrainingRow = z.infer<typeof trainingRowSchema>;

/** The schema is loose, because a method records its own parameters beside these fields. */
const probeSchema = z.looseObject({
  format: z.int().positive().default(PROBE_FORMAT),
  /** A direction from another program need not name its checkpoint, target or separation. */
  checkpoint: z.object({ name: z.string(), fingerprint: z.string().optional() }).optional(),
  method: z.string().default(IMPORTED),
  target: z.string().optional(),
  /** The named label that the target was read from, where that is not the main one. */
  label: z.string().optional(),
  position: z.string(),
  ...scoringFields,
  /** The L2 penalty of a logistic probe. */
  penalty: z.number().optional(),
  /** The pairs behind a contrast probe. */
  contrastSet: z.string().optional(),
  /** For a probe at `decision`: the markers that placed it in the training store. */
  markers: z.object({ complied: z.array(z.string()), refused: z.array(z.string()) }).optional(),
  /** The template variables and the tags of reasoning of the training store. `score` gives them to transcripts that have none. */
  chatTemplateKwargs: z.record(z.string(), z.unknown()).optional(),
  reasoningTags: z.array(z.string()).optional(),
  /** How far the positives' mean lies from the negatives' along the direction, in the activations' own units. */
  separation: z.number().optional(),
  /** probability = sigmoid(slope × score + intercept). Null when there were too few labels to fit it. */
  calibration: z.object({ slope: z.number(), intercept: z.number() }).nullable().default(null),
  /** The control set on which `threshold` was set, and the false-positive rate that it was set for. */
  controlSet: z.object({ store: z.string(), transcripts: z.int().positive(), fpr: z.number() }).optional(),
  /** For each transcript of a family that was trained on, what probes that never saw the family gave it. */
  heldOut: z
    .array(
      z.object({
        id: z.string(),
        /** Identifies the text that the position reads. */
        content: z.string(),
        score: z.number(),
        probability: z.number().nullable(),
      }),
    )
    .default([]),
  /** The probes of one round of cross-validation, each as the fields in which it differs from the saved probe. */
  folds: z.array(z.looseObject(scoringFields)).optional(),
  /** Format 1 lacks this and `folds`. */
  trainedOn: z
    .object({
      stores: z.array(z.string()),
      /** What was held out whole. */
      group: z.string(),
      /** The categories of the labelled transcripts. */
      categories: z.array(z.string()),
      transcripts: z.array(trainingRowSchema),
    })
    .optional(),
});

export type Probe = Readonly<z.infer<typeof probeSchema>>;

/** What `readProbe` takes in place of a file. It fills in the fields that have defaults. */
export type GivenProbe = Readonly<z.input<typeof probeSchema>>;

/** The probe of one fold, which can be scored like the saved one. */
export const foldProbe = (probe: Probe, fold: number): Probe => ({ ...probe, ...probe.folds![fold]! });

/** The layers that a probe reads. */
export const layersRead = ({
  layer,
  layers,
}: {
  readonly layer: number;
  readonly layers?: readonly number[] | undefined;
}): readonly number[] => layers ?? [layer];

/** The width of the model that a probe reads. */
export const hiddenOf = (probe: Pick<Linear, "direction"> & Parameters<typeof layersRead>[0]): number =>
  probe.direction.length / layersRead(probe).length;

/** An option that takes a probe's file or the probe itself. `readProbe` checks what it holds. */
export const probeOption = z.custom<string | GivenProbe>(
  (value) =>
    typeof value === "string" || (typeof value === "object" && value !== null && !Array.isArray(value)),
  "Give a probe, or the path of one",
);

/** What messages call a probe. */
export const probePlace = (source: string | GivenProbe): string =>
  typeof source === "string" ? source : "The probe";

/** The fields that no probe can do without, each with what it holds. */
const REQUIRED = {
  layer: "the layer that it reads, where 0 is the embedding",
  position: 'where it reads, such as "prompt" or "final"',
  direction: "a flat list with one number for each hidden unit",
};

/** Refuses scoring fields that contradict each other. */
function checkShape(probe: Probe, place: string): void {
  const { layer, direction, query, aggregate } = probe;
  const layers = layersRead(probe);
  const fault =
    (layers.at(-1) !== layer || layers.some((each, index) => each <= (layers[index - 1] ?? -1))
      ? `List "layers" in ascending order, with "layer" as the last`
      : undefined) ??
    (direction.length % layers.length > 0
      ? `Give "direction" the same number of values for each of the ${layers.length} layers`
      : undefined) ??
    (query && query.length !== direction.length ? `Give "query" as many values as "direction"` : undefined) ??
    (query && aggregate ? `Give "query" or "aggregate", and not both` : undefined);
  if (fault) throw new UserError(`${place}: its fields do not agree. ${fault}.`);
}

function checkProbe(content: unknown, place: string): Probe {
  const given: Record<string, unknown> = Object(content);
  if (typeof given.format === "number" && given.method) checkFormat(given.format, PROBE_FORMAT, place);
  const missing = Object.entries(REQUIRED).filter(([field]) => given[field] === undefined);
  if (missing.length === Object.keys(REQUIRED).length) {
    throw new UserError(
      `${place}: not a probe. Make one with "probe train", or give an object with "layer", "position" and "direction".`,
    );
  }
  if (missing.length > 0) {
    const fields = missing.map(([field, meaning]) => `"${field}" (${meaning})`).join(" and ");
    throw new UserError(`${place}: lacks ${fields}. Add ${missing.length > 1 ? "them" : "it"}.`);
  }
  const probe = validate(probeSchema, content, place);
  const folds = probe.folds?.length ?? 0;
  for (const each of [probe, ...range(folds).map((fold) => foldProbe(probe, fold))]) checkShape(each, place);
  if (probe.trainedOn?.transcripts.some(({ fold }) => fold !== null && fold >= folds))
    throw new UserError(`${place}: "trainedOn" names a fold that "folds" lacks. Train the probe again.`);
  return probe;
}

export const readProbe = async (source: string | GivenProbe): Promise<Probe> =>
  checkProbe(typeof source === "string" ? await readJson(source, z.unknown()) : source, probePlace(source));

export async function writeProbe(file: string, probe: GivenProbe): Promise<void> {
  checkArgument("file", pathOption, file);
  await writeJson(file, checkProbe(probe, probePlace(probe)));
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
  const isTyped = direction instanceof Float64Array && activation instanceof Float32Array;
  return (isTyped ? project(direction, activation) : dot(direction, activation)) + bias;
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
  return Float32Array.from(direction, (value) => (length > 0 ? (value * separation!) / length : 0));
}

/**
 * Makes a function that finds the held-out score of a transcript that the probe was trained on. Content decides:
 * the same text under a new id is found, and new text under an old id is not.
 */
export function heldOutLookup(
  probe: Probe,
): (transcript: Transcript) => Probe["heldOut"][number] | undefined {
  checkHas(probe, "heldOut");
  const [find, contentOf] = [contentFinder(probe.heldOut), contentKeys(probe.position)];
  return (transcript) => find(contentOf(transcript), transcript.id);
}

/** Makes the function that finds a probe's record of a text. Of several samples of one prompt, it prefers the same id. */
export function contentFinder<Row extends { readonly id: string; readonly content: string }>(
  rows: readonly Row[],
): (content: string, id: string) => Row | undefined {
  const [byId, firsts] = [new Map<string, Row>(), new Map<string, Row>()];
  for (const row of rows) {
    byId.set(row.id, row);
    if (!firsts.has(row.content)) firsts.set(row.content, row);
  }
  return (content, id) => {
    const named = byId.get(id);
    return named?.content === content ? named : firsts.get(content);
  };
}

/** What is known of a checkpoint, from its files or from a store's manifest. */
export interface CheckpointFacts {
  readonly name: string;
  readonly fingerprint?: string;
  readonly hidden?: number;
  readonly blocks?: number;
}

/**
 * Fingerprints decide where both sides have one. A store that another program wrote has only a name, and a probe that
 * names no checkpoint fits any.
 */
export const isOwnCheckpoint = (
  { checkpoint }: Pick<Probe, "checkpoint">,
  { name, fingerprint }: CheckpointFacts,
): boolean =>
  !checkpoint ||
  (checkpoint.fingerprint && fingerprint ? checkpoint.fingerprint === fingerprint : checkpoint.name === name);

/** Refuses a checkpoint that the probe was not trained on, unless `transfer` allows it and the shapes agree. */
export function checkFit(probe: Probe, place: string, checkpoint: CheckpointFacts, transfer = false): void {
  const width = hiddenOf(probe);
  const { name, hidden = width, blocks = probe.layer } = checkpoint;
  if (hidden !== width || blocks < probe.layer) {
    throw new UserError(
      `${place}: reads layer ${probe.layer} of a model that is ${width} wide, which ${name} is not. Train a probe on ${name}.`,
    );
  }
  if (!transfer && !isOwnCheckpoint(probe, checkpoint)) {
    const namesake = probe.checkpoint?.name === name ? ", as their weights, template or rounding differ" : "";
    throw new UserError(
      `${place}: was trained on another checkpoint ("${probe.checkpoint?.name}") than this one ("${name}")${namesake}. Give that checkpoint, or add ${option("transfer")}.`,
    );
  }
}
