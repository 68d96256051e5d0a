import { z } from "zod";
import { type Checked, inYaml, type Shape } from "../base/options.js";
import { evaluateSettings } from "../eval/evaluate/options.js";
import { conflictIn, permutationOptions } from "../eval/procedure.js";
import { traceSettings } from "../eval/trace/options.js";
import { probeOptions } from "../eval/train/options.js";
import { extractSettings } from "../extract/options.js";
import { methodNamed, misplacedOption } from "../probe/methods/index.js";
import { readsLabels } from "../probe/methods/method.js";
import { choiceFields } from "../study/labelling/markers.js";
import { studySchema } from "../study/study.js";
import { importOptions } from "../transcripts/import/options.js";
import { turnOptions } from "../transcripts/reading-options.js";
import { POSITIONS, TOKENS } from "../transcripts/transcript.js";
import { slurmSchema } from "./slurm/slurm-schema.js";

const text = z.string().trim().min(1, "Give some text");

const checkpoint = z
  .strictObject({
    name: z.union([text, z.int().transform(String)], "Give some text").optional(),
    model: text.optional(),
    adapter: text.optional(),
    variant: text.optional(),
    chat_template: text.optional(),
  })
  .refine(({ model, adapter }) => model ?? adapter, 'Give "model", "adapter" or both');

/** In YAML, one item also stands for a list of positions or of contrast sets. */
const listed = (value: unknown) => (typeof value === "string" ? [value] : value);

const extract = z.strictObject({
  ...inYaml(extractSettings),
  positions: z.preprocess(listed, extractSettings.positions).optional(),
  contrast: z.preprocess(listed, extractSettings.contrast).optional(),
});

const reference = z
  .union([z.boolean(), text, z.int().transform(String)], "Give false, a checkpoint's name or a store's path")
  .default(true);

const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** An option as a study writes it. */
const inStudy = (name: string, value?: string): string => `"${snakeCase(name)}${value ? `: ${value}` : ""}"`;

/** Reads options from the keys that a study gives them, such as `control_set` for `controlSet`. */
function studyKeys<S extends Shape>(shape: S) {
  const names = new Map(Object.keys(shape).map((name) => [snakeCase(name), name]));
  return z
    .strictObject(Object.fromEntries([...names].map(([key, name]) => [key, shape[name]!])))
    .transform(
      (given) =>
        Object.fromEntries(
          Object.entries(given).map(([key, value]) => [names.get(key), value]),
        ) as Checked<S>,
    );
}

const train = studyKeys({ ...inYaml({ ...probeOptions, ...permutationOptions }), reference }).superRefine(
  (options, context) => {
    const misplaced = misplacedOption(options);
    if (misplaced) context.addIssue(`${inStudy(misplaced.name)} needs "method: ${misplaced.method}"`);
    const conflict = conflictIn(options, inStudy);
    if (conflict) context.addIssue(conflict);
  },
);

const set = z.preprocess(
  (entry) => (typeof entry === "string" ? { input: entry } : entry),
  studyKeys({
    input: text,
    name: text.optional(),
    target: text.optional(),
    label: text.optional(),
    ...importOptions,
    ...turnOptions,
  }),
);

export type SetSpec = z.infer<typeof set>;

const { probe: _probe, saveThreshold: _saveThreshold, csv: _csv, ...evaluating } = evaluateSettings;

const NO_SETS = 'List what to test each probe on, as in "sets: [other.jsonl]"';

const testing = studyKeys({
  ...inYaml(evaluating),
  sets: z.preprocess(listed, z.array(set, NO_SETS).min(1, NO_SETS)),
  controlSet: set.optional(),
}).refine(({ fpr, controlSet }) => fpr === undefined || controlSet, {
  path: ["fpr"],
  error: 'A false-positive rate needs ordinary transcripts, as "control_set"',
});

const { transfer: _transfer, ...patching } = traceSettings;

const tracing = studyKeys({
  ...inYaml(patching),
  ...choiceFields,
  /** Whether to copy only the component along the checkpoint's own probe. */
  probe: z.boolean("Give true to trace along each checkpoint's own probe").default(false),
});

/** A probe that could not be trained is refused now, and not after hours of extraction. */
const steps = z
  .strictObject({
    extract: extract.default({}),
    train: train.prefault({}),
    eval: testing.optional(),
    trace: z
      .preprocess((given) => (given === true ? {} : given === false ? undefined : given), tracing.optional())
      .optional(),
  })
  .refine(({ train }) => POSITIONS.some((each) => each === train.position), {
    path: ["train", "position"],
    error: `Choose from: ${POSITIONS.join(", ")}`,
  })
  .refine(
    ({ extract, train }) =>
      extract.positions?.some((each) => each === train.position) ?? train.position !== TOKENS,
    {
      path: ["extract", "positions"],
      error: 'Include the position under "train", which is "prompt" by default',
    },
  )
  .refine(
    ({ extract, train }) => train.layers?.every((each) => extract.layers?.includes(each) ?? true) ?? true,
    {
      path: ["train", "layers"],
      error: 'Choose among the layers under "extract"',
    },
  )
  .refine(({ extract, train }) => extract.contrast !== false || readsLabels(methodNamed(train.method)), {
    path: ["extract", "contrast"],
    error: "A contrast probe needs contrast pairs",
  });

const NO_CHECKPOINTS = 'List the checkpoints to run, as in "checkpoints: [{ model: owner/name }]"';

/** A study, with the keys that only `probe run` reads. */
export const runSchema = studySchema.extend({
  checkpoints: z
    .array(
      z.preprocess((entry) => (typeof entry === "string" ? { model: entry } : entry), checkpoint),
      NO_CHECKPOINTS,
    )
    .min(1, NO_CHECKPOINTS),
  run: steps.prefault({}),
  slurm: slurmSchema.prefault({}),
});

export type RunSpec = z.infer<typeof runSchema>;
