import { z } from "zod";
import { inYaml } from "../base/options.js";
import { LAYERS_REMEDY, parseLayers } from "../base/ranges.js";
import { permutationOptions } from "../eval/cross-validate.js";
import { probeOptions } from "../eval/train/options.js";
import { extractSettings } from "../extract/options.js";
import { methodNamed, misplacedOption } from "../probe/methods/index.js";
import { readsLabels } from "../probe/methods/method.js";
import { studySchema } from "../study/study.js";
import { POSITIONS } from "../transcripts/transcript.js";
import { slurmSchema } from "./slurm/slurm-schema.js";

const text = z.string().trim().min(1, "Give some text");

/** One item, or a list of them. */
const some = <T>(item: z.ZodType<T>) =>
  z.preprocess((value) => [value].flat(), z.array(item).min(1, "Give at least one"));

const layers = some(z.coerce.string())
  .transform((items) => parseLayers(items.join()))
  .pipe(z.array(z.int(), LAYERS_REMEDY));

const checkpoint = z
  .strictObject({
    name: z.union([text, z.int().transform(String)], "Give some text").optional(),
    model: text.optional(),
    adapter: text.optional(),
    variant: text.optional(),
    chat_template: text.optional(),
  })
  .refine(({ model, adapter }) => model ?? adapter, 'Give "model", "adapter" or both');

/** The settings of `extract`. YAML may also give one item for a list, and ranges such as 8-12 for layers. */
const extract = z.strictObject({
  ...extractSettings,
  layers: layers.optional(),
  positions: z.preprocess((value) => [value].flat(), extractSettings.positions.unwrap()).optional(),
  contrast: z
    .preprocess((value) => (typeof value === "string" ? [value] : value), extractSettings.contrast)
    .optional(),
});

const train = z
  .strictObject(inYaml({ ...probeOptions, ...permutationOptions }))
  .superRefine((options, context) => {
    const misplaced = misplacedOption(options);
    if (misplaced) context.addIssue(`"${misplaced.name}" needs "method: ${misplaced.method}"`);
  });

/** A probe that could not be trained is refused now, and not after hours of extraction. */
const steps = z
  .strictObject({ extract: extract.default({}), train: train.prefault({}) })
  .refine(({ train }) => POSITIONS.some((each) => each === train.position), {
    path: ["train", "position"],
    error: `Choose from: ${POSITIONS.join(", ")}`,
  })
  .refine(({ extract, train }) => extract.positions?.some((each) => each === train.position) ?? true, {
    path: ["extract", "positions"],
    error: 'Include the position under "train", which is "prompt" by default',
  })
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
