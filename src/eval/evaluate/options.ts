// The options of `evaluate`, and those that it shares with `train`.
import { z } from "zod";
import { flag, type Given, listOption, oneOrMore, progressOptions, textOption } from "../../base/options.js";
import { checkpointOptions, computeOptions } from "../../checkpoint/options.js";
import { probeOption } from "../../probe/probe.js";
import { inputSchema } from "../../store/input.js";
import { importOptions } from "../../transcripts/import/options.js";
import { templateOptions } from "../../transcripts/reading-options.js";
import { csvOption, fprOption, probeOptions, type reportOptions, setSchema } from "../train/options.js";

export const modelSettings = { ...checkpointOptions, ...computeOptions, ...templateOptions };

export const evaluateSettings = {
  /** One probe or several, as files or values. */
  probe: flag(oneOrMore(probeOption), "<files...>", "probes from probe train, or directions from elsewhere"),
  target: flag(textOption.optional(), "<target>", "for each set that names none (default: the probe's)"),
  label: probeOptions.label,
  condition: probeOptions.condition,
  /** The unit of the intervals. By default it is what the probe held out, where a set has that field. */
  group: flag(
    textOption.optional(),
    "<field>",
    "what intervals count as one observation (default: what the probe held out)",
  ),
  /** Ordinary transcripts, on which the threshold is set. By default, a probe's saved threshold is used. */
  controlSet: flag(
    inputSchema.optional(),
    "<store>",
    "ordinary transcripts, which set the threshold (default: the probe's saved one)",
  ),
  fpr: fprOption,
  saveThreshold: flag(
    z.boolean().default(false),
    "",
    "write the threshold into the probe's file, for score and review",
  ),
  countSighted: probeOptions.countSighted,
  seed: probeOptions.seed,
  csv: csvOption,
};

export const evaluateOptions = {
  /** Stores, or transcripts or studies for the model to read. Each may name its target, as `PATH:TARGET` or `{store, target}`. */
  stores: listOption(setSchema(inputSchema)),
  ...evaluateSettings,
  ...modelSettings,
  ...importOptions,
  ...progressOptions,
};

export type EvaluateOptions = Given<typeof evaluateOptions & typeof reportOptions>;
