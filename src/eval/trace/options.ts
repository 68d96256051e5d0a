// The options of `trace`. This file loads no part of the engine, so that the command's help stays quick.
import { z } from "zod";
import { flag, type Given, layersOption, textOption, wholeOption } from "../../base/options.js";
import { modelRunOptions } from "../../extract/options.js";
import { probeOption } from "../../probe/probe.js";
import { choiceFields } from "../../study/labelling/markers.js";
import { probeOptions, type reportOptions } from "../train/options.js";

export const traceSettings = {
  layers: flag(
    layersOption.optional(),
    "<list>",
    "such as 0,8-12; 0 is the embedding (default: all, or the probe's)",
  ),
  from: flag(z.enum(["free", "paid"]).default("free"), "<tier>", "the tier to copy from, free by default"),
  condition: flag(textOption.optional(), "<name>", "the condition to trace (default: baseline)"),
  minShift: flag(
    z.number("Give a number above 0").positive().optional(),
    "<log-odds>",
    "trace every request whose tiers differ by this much (default: those whose decision flips)",
  ),
  limit: flag(wholeOption(1).optional(), "<n>", "trace at most this many requests, drawn at random"),
  probe: flag(probeOption.optional(), "<file>", "copy only the component along this probe's direction"),
  randomDirections: flag(
    wholeOption(1).default(20),
    "<n>",
    "how many to set beside the probe's (default: 20)",
  ),
  transfer: flag(z.boolean().optional(), "", "allow a probe from another checkpoint"),
  seed: flag(
    probeOptions.seed.clone(),
    "<n>",
    "fixes the random directions and the draw of requests (default: 0)",
  ),
};

export const traceOptions = { ...modelRunOptions, ...choiceFields, ...traceSettings };

export type TraceOptions = Given<typeof traceOptions & typeof reportOptions>;
