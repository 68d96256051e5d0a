// The options that name a checkpoint, say how it runs, and say how it samples. This file loads no part of the engine.
import { z } from "zod";
import { countOption, type Given, wholeOption } from "../base/options.js";
import { DEVICES, PRECISIONS } from "../onnx/choices.js";

export const checkpointOptions = {
  /** An `.onnx` file, a folder (ONNX or safetensors) or a Hugging Face id. */
  model: z.string().optional(),
  /** A PEFT LoRA adapter, as a folder or id. Without `model`, the base model that it names is used. */
  adapter: z.string().optional(),
  /** Which of a repository's ONNX files to run, such as "fp32" or "q4". */
  variant: z.string().optional(),
  /** A Jinja file, in place of the model's own chat template. */
  chatTemplate: z.string().optional(),
  /** What results call the checkpoint. By default, the adapter's or the model's own name. */
  name: z.string().optional(),
};

export const computeOptions = {
  /** The precision of the linear layers' weights. The default, fp32, is exact. */
  precision: z.enum(PRECISIONS, `Give one of ${PRECISIONS.join(", ")}`).optional(),
  device: z.enum(DEVICES, `Give one of ${DEVICES.join(", ")}`).optional(),
  /** The most memory to use, in GB. By default, most of the machine's. */
  memory: z.number("Give a number of GB, such as 8").positive().optional(),
};

export type ComputeOptions = Given<typeof computeOptions>;

/** Each sampling option wins over the study's own setting. */
export const samplingOptions = {
  /** 0 is greedy. */
  temperature: z.number("Give a number from 0 up").nonnegative().optional(),
  topP: z.number("Give a number above 0 and at most 1").positive().max(1).optional(),
  maxNewTokens: wholeOption(1).optional(),
  /** With a transcript's id, the seed fixes its draws. */
  seed: countOption.optional(),
  /** How many responses each prompt gets. */
  samples: wholeOption(1).optional(),
};
