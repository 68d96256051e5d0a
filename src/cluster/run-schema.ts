import { z } from "zod";
import { LAYERS_REMEDY, parseLayers } from "../base/ranges.js";
import { DEVICES, PRECISIONS } from "../onnx/choices.js";
import { METHODS } from "../probe/method.js";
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

const extract = z.strictObject({
  layers: layers.optional(),
  positions: some(z.enum(POSITIONS)).optional(),
  contrast: z.union([z.boolean(), some(text)], "Give true, false or a list of sets").optional(),
  ask: z.boolean().optional(),
  precision: z.enum(PRECISIONS).optional(),
  device: z.enum(DEVICES).optional(),
  memory: z.number("Give a number of GB, such as 8").positive().optional(),
});

const train = z
  .strictObject({
    method: z.enum(METHODS).optional(),
    target: text.optional(),
    position: z.enum(POSITIONS).optional(),
    layers: layers.optional(),
    penalty: some(z.number().positive()).optional(),
    contrast: text.optional(),
    condition: some(text).optional(),
    group: z.enum(["family", "request"]).optional(),
    seed: z.int().nonnegative().optional(),
    permutations: z.int().nonnegative().optional(),
  })
  .refine(({ penalty, method }) => !penalty || method === "logistic", '"penalty" needs "method: logistic"')
  .refine(
    ({ contrast, method }) => !contrast || method === "contrast",
    '"contrast" needs "method: contrast"',
  );

/** A probe that could not be trained is refused now, and not after hours of extraction. */
const steps = z
  .strictObject({ extract: extract.default({}), train: train.default({}) })
  .refine(({ extract, train }) => extract.positions?.includes(train.position ?? "prompt") ?? true, {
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
  .refine(({ extract, train }) => extract.contrast !== false || train.method !== "contrast", {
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
