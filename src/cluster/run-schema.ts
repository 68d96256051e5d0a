import { z } from "zod";
import { inYaml } from "../base/options.js";
import { conflictIn, permutationOptions } from "../eval/procedure.js";
import { probeOptions } from "../eval/train/options.js";
import { extractSettings } from "../extract/options.js";
import { methodNamed, misplacedOption } from "../probe/methods/index.js";
import { readsLabels } from "../probe/methods/method.js";
import { studySchema } from "../study/study.js";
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

const { countSighted, dropLast, ...fitting } = { ...probeOptions, ...permutationOptions };

/** An option as a study writes it. */
const inStudy = (name: string, value?: string): string =>
  `"${name === "dropLast" ? "drop_last" : name}${value ? `: ${value}` : ""}"`;

const train = z
  .strictObject({ ...inYaml(fitting), reference, count_sighted: countSighted, drop_last: dropLast })
  .superRefine((options, context) => {
    const misplaced = misplacedOption(options);
    if (misplaced) context.addIssue(`"${misplaced.name}" needs "method: ${misplaced.method}"`);
    const conflict = conflictIn({ ...options, dropLast: options.drop_last }, inStudy);
    if (conflict) context.addIssue(conflict);
  })
  .transform(({ count_sighted, drop_last, ...options }) => ({
    ...options,
    countSighted: count_sighted,
    dropLast: drop_last,
  }));

/** A probe that could not be trained is refused now, and not after hours of extraction. */
const steps = z
  .strictObject({ extract: extract.default({}), train: train.prefault({}) })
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
