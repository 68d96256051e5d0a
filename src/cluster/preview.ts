// Which checkpoints a study's run would take, and what each would cost.
import { z } from "zod";
import { checkOptions, type Given } from "../base/options.js";
import { reusingReads } from "../checkpoint/reuse.js";
import { mergedNotes } from "../eval/compare/notes.js";
import { type DryRunResult, dryRun } from "../extract/dry-run.js";
import { amongOption, checkpointNamed, planOptions, planRun } from "./plan-run.js";
import { attempt, faultsOf } from "./run.js";

const previewOptions = { ...planOptions, ...amongOption, checkpoint: z.string().optional() };

export type PreviewOptions = Given<typeof previewOptions>;

export interface RunPreview {
  readonly folder: string;
  /** The dry run of each checkpoint's extraction, in the order of the run. */
  readonly checkpoints: readonly DryRunResult[];
  readonly failures: readonly string[];
  readonly notes: readonly string[];
}

async function preview(given: PreviewOptions): Promise<RunPreview> {
  const { checkpoint: only, ...options } = checkOptions(previewOptions, given);
  const plan = await planRun(options);
  const failures = only === undefined ? faultsOf(plan) : [];
  const checkpoints: DryRunResult[] = [];
  for (const { name, extraction } of only === undefined ? plan.checkpoints : [checkpointNamed(plan, only)]) {
    const result = await attempt(failures, name, () => dryRun(extraction));
    if (result) checkpoints.push(result);
  }
  const own = checkpoints.flatMap(({ checkpoint: name, notes }) => notes.map((note) => ({ name, note })));
  return { folder: plan.folder, checkpoints, failures, notes: mergedNotes(own, (names) => names.join(", ")) };
}

/** Checks every checkpoint of a study against its prompts. It loads no model and writes nothing. */
export const previewRun = (options: PreviewOptions): Promise<RunPreview> =>
  reusingReads(() => preview(options));
