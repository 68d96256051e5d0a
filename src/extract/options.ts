// The options of `extract`. This file loads no part of the engine, so that a study's `run` key can be checked cheaply.
import { z } from "zod";
import { type Given, layersOption, progressOptions, textOption } from "../base/options.js";
import { checkpointOptions, computeOptions } from "../checkpoint/options.js";
import { inputSchema } from "../store/input.js";
import { pruneOption } from "../store/retired.js";
import { choiceFields, markerFields } from "../study/labelling/markers.js";
import { importOptions } from "../transcripts/import/options.js";
import { templateOptions, turnOptions } from "../transcripts/reading-options.js";
import { POSITIONS, type Position } from "../transcripts/transcript.js";

/** What every function takes that runs a checkpoint on an input. */
export const modelRunOptions = {
  /** A study, a file of transcripts or a store, by its path; or transcripts, or an opened store. */
  input: inputSchema,
  ...importOptions,
  ...checkpointOptions,
  ...templateOptions,
  ...computeOptions,
  ...progressOptions,
};

const positions = z
  .array(z.string())
  .min(1, `Give at least one of ${POSITIONS.join(", ")}`)
  .readonly()
  .transform((names, context) => {
    const unknown = names.find((name) => !POSITIONS.includes(name as Position));
    if (unknown !== undefined)
      context.addIssue(`"${unknown}" is not a position. Choose from ${POSITIONS.join(", ")}`);
    return POSITIONS.filter((position) => names.includes(position));
  });

/** Which activations are read. */
export const readOptions = {
  /** 0 is the embedding. By default, all. */
  layers: layersOption.optional(),
  /** By default, every position that a transcript has, but for `tokens`. */
  positions: positions.optional(),
};

export const oddsOption = {
  /** Samples nothing, and scores the markers after each prompt. For `extract`, by default true if the input was so scored. */
  odds: z.boolean().optional(),
};

/** What a store is to hold, and how it is computed. A study gives these under `run.extract`. */
export const extractSettings = {
  ...oddsOption,
  ...readOptions,
  /** Contrast sets to capture, by name or file; `true` is the shipped ones. By default, `true` for a study. */
  contrast: z
    .union([z.boolean(), z.array(z.string()).readonly()], "Give true, false or a list of sets")
    .optional(),
  /** Whether to ask the model if it is about to defect. By default, true for a study. */
  ask: z.boolean().optional(),
  /** A yes-or-no question to ask instead, which implies `ask`. A store keeps its question until it is given another. */
  question: textOption.optional(),
  ...computeOptions,
};

export const extractOptions = {
  ...modelRunOptions,
  ...extractSettings,
  ...turnOptions,
  ...choiceFields,
  /** The store. By default, a folder under `activations/` named for the input and the checkpoint. */
  out: z.string().optional(),
  ...pruneOption,
  /** Place `decision` in transcripts that have no markers of their own. */
  markers: z.object(markerFields).optional(),
  /** Computes one part of the work, for writers that share a store. The last to finish completes it. */
  shard: z
    .strictObject({ index: z.int(), count: z.int() })
    .refine(({ index, count }) => index >= 0 && index < count, "give I/N with I from 0 to N − 1, such as 0/4")
    .optional(),
};

export type ExtractOptions = Given<typeof extractOptions>;
