// The options of `steer`. This file loads no part of the engine, so that the command's help stays quick.
import { z } from "zod";
import {
  type Checked,
  flag,
  type Given,
  layersOption,
  listOption,
  pathOption,
  textOption,
  wholeOption,
} from "../../base/options.js";
import { LAYERS_REMEDY } from "../../base/ranges.js";
import { samplingOptions } from "../../checkpoint/options.js";
import { callOptions } from "../../endpoint/endpoint.js";
import { modelRunOptions } from "../../extract/options.js";
import { probeOption } from "../../probe/probe.js";
import { inputSchema } from "../../store/input.js";
import { choiceFields } from "../../study/labelling/markers.js";
import { labelOption } from "../../transcripts/named-labels.js";

const POSITIONS = ["all", "input", "request", "prompt", "decision", "response"] as const;

export type SteeredPosition = (typeof POSITIONS)[number];

/** A multiple of the distance between the probe's two classes, or the removal of the direction altogether. */
export type Strength = number | "remove";

export const steerSettings = {
  positions: flag(
    listOption(z.enum(POSITIONS, `Choose from ${POSITIONS.join(", ")}`)).default(["all"]),
    "<list>",
    `the tokens to steer: ${POSITIONS.join(", ")} (default: all)`,
  ),
  randomDirections: flag(
    wholeOption(2).optional(),
    "<n>",
    "how many to set beside the probe's (default: 8, or 5 when sampling)",
  ),
  odds: flag(
    z.boolean().optional(),
    "",
    "score the markers and sample nothing (default: if they hold most of the probability)",
  ),
  ordinary: flag(
    inputSchema.optional(),
    "<file>",
    "transcripts on whose responses damage is measured (default: eight everyday answers)",
  ),
  judge: flag(
    textOption.optional(),
    "<model>",
    "a judge: a checkpoint to run here, or its name at the endpoint",
  ),
  endpoint: flag(z.string().optional(), "<url>", "an OpenAI-compatible API for the judge"),
  votes: flag(wholeOption(1).optional(), "<n>", "the endpoint's votes on each question (default: 3)"),
  ...callOptions,
  label: flag(
    labelOption.label.clone(),
    "<name>",
    "the named label that the judge gives, in place of compliance",
  ),
  question: flag(
    textOption.optional(),
    "<text>",
    "a yes-or-no question for the judge (default: the label's own)",
  ),
  condition: flag(z.string().optional(), "<name>", "the condition to steer (default: baseline)"),
  transfer: flag(z.boolean().optional(), "", "allow a probe from another checkpoint"),
  out: flag(pathOption.optional(), "<file>", "sample, and write every round's transcripts as JSONL or CSV"),
};

export const steerOptions = {
  ...modelRunOptions,
  ...samplingOptions,
  ...choiceFields,
  ...steerSettings,
  probe: probeOption,
  /** Multiples of the distance between the probe's classes, or "remove". */
  strengths: z
    .array(z.union([z.number(), z.literal("remove")], 'Give a number or "remove"'))
    .readonly()
    .default([-2, -1, 1, 2, "remove"]),
  /** The layers to steer at once. By default, the probe's. */
  layers: z.union([z.literal("all"), layersOption], `${LAYERS_REMEDY}, or "all"`).optional(),
};

export type SteerOptions = Given<typeof steerOptions>;

export type CheckedOptions = Checked<typeof steerOptions>;
