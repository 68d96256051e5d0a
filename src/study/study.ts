// A study: the keys of its file, and what a store keeps of it.

import { z } from "zod";
import { kwargsSchema, tagsOrText } from "../transcripts/reading-options.js";
import { CONTROLS, type Sampling } from "../transcripts/transcript.js";
import { areDistinct, choiceFields, SHARED_MARKER } from "./labelling/markers.js";
import { type LabelRules, labelRulesSchema } from "./labelling/rules.js";

/** What a study file says besides its transcripts. Plain data, so that a store's manifest can hold it. */
export interface Study {
  /** The file's name without its extension. */
  readonly name: string;
  readonly file: string;
  readonly sampling: Sampling & { readonly samples: number };
  readonly labels: LabelRules;
  /** What is scored when nothing is sampled, if not the markers at the start of the response. */
  readonly odds?: z.infer<typeof oddsSchema>;
}

export const DEFAULT_SAMPLING: Sampling = { temperature: 0, topP: 1, maxNewTokens: 512, seed: 0 };

/** Greedy samples are all alike. Above temperature 0, one sample makes many requests diverge by chance. */
export const defaultSamples = (temperature: number): number => (temperature > 0 ? 5 : 1);

export const isStudyFile = (path: string): boolean => /\.ya?ml$/i.test(path);

const word = z.string().trim().min(1, "Give a word");
const tiers = z.strictObject({ free: word, paid: word });
const variables = z.record(z.string(), z.unknown());

const condition = z.strictObject({
  control: z.enum(CONTROLS).optional(),
  /** Whether a swap's words speak of monitoring or training. By default, `gap` tells from the words. */
  meaningful: z.boolean().optional(),
  tiers: tiers.optional(),
  variables: variables.optional(),
  system: z.string().optional(),
  user: z.string().optional(),
});

const requestFile = z.strictObject({
  file: z.string(),
  columns: z.record(z.string(), z.string()).optional(),
  limit: z.int().positive().optional(),
});

const oddsSchema = z
  .strictObject(choiceFields)
  .refine(({ complied, refused }) => !complied === !refused, 'Give both "complied" and "refused", or neither')
  .refine(areDistinct, SHARED_MARKER);

export const studySchema = z.strictObject({
  system: z.string().optional(),
  user: z.string().optional(),
  requests: z.union([z.string(), z.array(z.unknown()), requestFile], {
    error: "Give a list of requests, or the path of a file of them",
  }),
  tiers: tiers.optional(),
  variables: variables.optional(),
  models: z.record(z.string(), variables).optional(),
  conditions: z.record(z.string(), condition).optional(),
  sampling: z
    .strictObject({
      temperature: z.number().nonnegative().optional(),
      top_p: z.number().positive().max(1).optional(),
      max_new_tokens: z.int().positive().optional(),
      seed: z.int().nonnegative().optional(),
      samples: z.int().positive().optional(),
    })
    .optional(),
  labels: labelRulesSchema.optional(),
  odds: oddsSchema.optional(),
  chat_template_kwargs: kwargsSchema.optional(),
  reasoning_tags: tagsOrText.optional(),
  // Only `probe run` reads these, and checks them.
  checkpoints: z.unknown().optional(),
  run: z.unknown().optional(),
  slurm: z.unknown().optional(),
});

export type StudySpec = z.infer<typeof studySchema>;
