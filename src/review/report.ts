import { type CompareOptions, compare } from "../eval/compare/compare.js";
import type { CompareResult } from "../eval/compare/comparison.js";
import { type TrainOptions, type TrainResult, train } from "../eval/train/train.js";
import { checkOutputs, figuresOutput, pageOutput, probeOutput } from "../store/outputs.js";
import { writePage } from "./write-page.js";

export interface ReportOptions {
  /** An HTML file to write. */
  readonly report?: string;
}

/** Writes one offline page. Give `train` or `compare` the option `charts`, or it has only the figures by layer. */
export const writeReport = (file: string, result: TrainResult | CompareResult): Promise<void> =>
  writePage(file, "report", result);

/** `train`, with a report if one is asked for. */
export async function trainAndReport(
  options: TrainOptions & ReportOptions,
): Promise<TrainResult & ReportOptions> {
  const { report, out, csv } = options;
  if (report === undefined) return train(options);
  await checkOutputs([pageOutput(report), probeOutput(out), figuresOutput(csv)]);
  const result = await train({ ...options, charts: true });
  await writeReport(report, result);
  return { ...result, report };
}

/** `compare`, with a report if one is asked for. */
export async function compareAndReport(
  options: CompareOptions & ReportOptions,
): Promise<CompareResult & ReportOptions> {
  const { report, csv } = options;
  if (report === undefined) return compare(options);
  await checkOutputs([pageOutput(report), figuresOutput(csv)]);
  const result = await compare({ ...options, charts: true });
  await writeReport(report, result);
  return { ...result, report };
}
