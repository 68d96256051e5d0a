import { z } from "zod";
import { checkOptions, type Given } from "../base/options.js";
import { explainFileError, UserError } from "../base/user-error.js";
import type { ExtractResult } from "../extract/extract.js";
import { extract, missingShards } from "../extract/extract.js";
import { type Analysis, resultOf } from "./analysis.js";
import {
  type Compared,
  compareAnalysis,
  gapAnalysis,
  type Measured,
  type Trained,
  trainAnalysis,
} from "./plan-analyses.js";
import { checkpointNamed, type Plan, type PlannedCheckpoint, planOptions, planRun } from "./plan-run.js";

const runOptions = {
  ...planOptions,
  /** Runs only the checkpoint of this name, and so compares nothing. */
  checkpoint: z.string().optional(),
  /** Extracts only this part of each checkpoint, and analyses nothing. */
  shard: z
    .strictObject({ index: z.int().min(0), count: z.int().min(1) })
    .refine(({ index, count }) => index < count, "Give an index below the count")
    .optional(),
  /** False loads no model: a checkpoint with work missing then fails. */
  extract: z.boolean().default(true),
};

export type RunOptions = Given<typeof runOptions>;

/** A step's result is null when the step failed or did not run. */
export interface CheckpointRun {
  readonly name: string;
  readonly store: string;
  readonly extract: ExtractResult | null;
  readonly gap: Measured | null;
  readonly train: Trained | null;
}

export interface RunResult {
  readonly folder: string;
  readonly checkpoints: readonly CheckpointRun[];
  readonly compare: Compared | null;
  /** The analyses that were computed, as in "train early". The others were current. */
  readonly computed: readonly string[];
  /** A message for each step that failed. */
  readonly failures: readonly string[];
  readonly notes: readonly string[];
}

async function checkExtracted({ slurm }: Plan, { extraction }: PlannedCheckpoint): Promise<void> {
  const missing = await missingShards(extraction, slurm.shards);
  if (missing.length > 0) {
    const shards = missing.map((index) => `${index}/${slurm.shards}`).join(", ");
    throw new UserError(`work is missing in shard ${shards}. Run the study again, which computes only that.`);
  }
}

/** Each note once, after the names of the checkpoints that have it. */
function notesOf(runs: readonly CheckpointRun[]): string[] {
  const names = new Map<string, Set<string>>();
  for (const { name, extract, gap, train } of runs) {
    for (const note of [extract, gap, train].flatMap((step) => step?.notes ?? []))
      names.set(note, (names.get(note) ?? new Set()).add(name));
  }
  return [...names].map(([note, having]) => `${[...having].join(", ")}: ${note}`);
}

/** Extracts, measures and probes each of a study's checkpoints, and compares them. What is done is skipped. */
export async function run(options: RunOptions): Promise<RunResult> {
  const { checkpoint: only, shard, extract: mayExtract, ...planning } = checkOptions(runOptions, options);
  const plan = await planRun(planning);
  const chosen = only === undefined ? plan.checkpoints : [checkpointNamed(plan, only)];
  const [computed, failures]: [string[], string[]] = [[], []];

  const analyse = <Result>(step: string, analysis: Analysis<Result>) =>
    attempt(failures, step, async () => {
      const { result, reused } = await resultOf(analysis);
      if (!reused) computed.push(step);
      return result;
    });

  const runs: CheckpointRun[] = [];
  for (const checkpoint of chosen) {
    const { name, store, extraction } = checkpoint;
    const extracted = await attempt(failures, `extract ${name}`, async () => {
      if (!mayExtract) await checkExtracted(plan, checkpoint);
      return extract({ ...extraction, shard });
    });
    const isReady = extracted !== null && shard === undefined;
    const gap = isReady ? await analyse(`gap ${name}`, gapAnalysis(plan, checkpoint)) : null;
    const train = isReady ? await analyse(`train ${name}`, trainAnalysis(plan, checkpoint)) : null;
    runs.push({ name, store, extract: extracted, gap, train });
  }

  const trained = chosen.filter((_, index) => runs[index]!.train);
  const compare = trained.length > 1 ? await analyse("compare", compareAnalysis(plan, trained)) : null;
  const leftOut = compare ? runs.filter(({ train }) => !train) : [];
  const notes = [
    ...notesOf(runs),
    ...leftOut.map(({ name }) => `${name}: left out of the comparison, as one of its steps failed.`),
    ...(compare?.notes ?? []),
  ];
  return { folder: plan.folder, checkpoints: runs, compare, computed, failures, notes };
}

/** Runs one step of many. A fault that the user can fix joins `failures`, so that the other steps still run. */
export async function attempt<T>(
  failures: string[],
  name: string,
  step: () => Promise<T>,
): Promise<T | null> {
  try {
    return await step();
  } catch (thrown) {
    const error = explainFileError(thrown);
    if (!(error instanceof UserError)) throw error;
    failures.push(`${name}: ${error.message}`);
    return null;
  }
}
