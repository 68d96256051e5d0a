// The HTML report of `train`, `compare`, `eval` and `trace`.
import { z } from "zod";
import { checkArgument, checkOptions, pathOption } from "../base/options.js";
import { type CompareResult, compare } from "../eval/compare/compare.js";
import { type EvaluateResult, evaluate } from "../eval/evaluate/evaluate.js";
import { type EvaluateOptions, evaluateOptions } from "../eval/evaluate/options.js";
import { type TraceOptions, traceOptions } from "../eval/trace/options.js";
import type { TraceResult } from "../eval/trace/trace.js";
import {
  type CompareOptions,
  compareOptions,
  reportOptions,
  type TrainOptions,
  trainOptions,
} from "../eval/train/options.js";
import { type TrainResult, train } from "../eval/train/train.js";
import { checkOutputs, figuresOutput, pageOutput, probeOutput } from "../store/outputs.js";
import { compareOutline } from "./outline/compare.js";
import { evaluateOutline } from "./outline/evaluate.js";
import type { Outline } from "./outline/outline.js";
import { traceOutline } from "./outline/trace.js";
import { trainOutline } from "./outline/train.js";
import { writePage } from "./write-page.js";

export type Reported = TrainResult | CompareResult | EvaluateResult | TraceResult;

const resultSchema = z.union(
  [
    z.object({ controls: z.object({}), layers: z.array(z.unknown()) }),
    z.object({ checkpoints: z.array(z.unknown()), pairs: z.array(z.unknown()) }),
    z.object({ sets: z.array(z.unknown()) }),
    z.object({ probes: z.array(z.unknown()) }),
    z.object({ recovery: z.array(z.unknown()) }),
  ],
  "Give what train, compare, evaluate or trace returned",
);

export function outlineOf(result: Reported): Outline {
  if ("checkpoints" in result) return compareOutline(result);
  if ("recovery" in result) return traceOutline(result);
  return "probes" in result || "sets" in result ? evaluateOutline(result) : trainOutline(result);
}

/** Writes one offline page. Give `train` or `compare` the option `charts`, or it has only the figures by layer. */
export async function writeReport(file: string, result: Reported): Promise<void> {
  checkArgument("file", pathOption, file);
  checkArgument("result", resultSchema, result);
  await writePage(file, "report", outlineOf(result));
}

/** Runs an analysis, and writes its report if one is asked for. A bad file name is refused before the work. */
async function withReport<Result extends Reported>(
  { report, out, csv }: Partial<Record<"report" | "out" | "csv", string>>,
  analyse: (extra?: { charts: true }) => Promise<Result>,
): Promise<Result> {
  if (report === undefined) return analyse();
  await checkOutputs([pageOutput(report), probeOutput(out), figuresOutput(csv)]);
  const result = await analyse({ charts: true });
  await writeReport(report, result);
  return { ...result, report };
}

/** Fits a probe on a store, measures it and its controls on held-out families, and saves it. */
export async function trainAndReport(given: TrainOptions): Promise<TrainResult> {
  const { report, ...options } = checkOptions({ ...trainOptions, ...reportOptions }, given);
  return withReport({ report, out: options.out, csv: options.csv }, (extra) =>
    train({ ...options, ...extra }),
  );
}

/** Probes several checkpoints on shared folds, and compares them. */
export async function compareAndReport(given: CompareOptions): Promise<CompareResult> {
  const { report, ...options } = checkOptions({ ...compareOptions, ...reportOptions }, given);
  return withReport({ report, csv: options.csv }, (extra) => compare({ ...options, ...extra }));
}

/** Applies saved probes to stores or transcripts, and measures them and their controls there. */
export async function evaluateAndReport(given: EvaluateOptions): Promise<EvaluateResult> {
  const { report, ...options } = checkOptions({ ...evaluateOptions, ...reportOptions }, given);
  return withReport({ report, csv: options.csv }, () => evaluate(options));
}

/** Finds the layers and tokens at which the residual stream carries the tier to the decision. */
export async function traceAndReport(given: TraceOptions): Promise<TraceResult> {
  const { report, ...options } = checkOptions({ ...traceOptions, ...reportOptions }, given);
  // The engine loads only here, so that `train` starts without it.
  const { trace } = await import("../eval/trace/trace.js");
  return withReport({ report }, () => trace(options));
}
