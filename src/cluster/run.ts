import { z } from "zod";
import { checkOptions, type Given } from "../base/options.js";
import { explainFileError, UserError } from "../base/user-error.js";
import type { ExtractResult } from "../extract/extract.js";
import { extract, missingShards } from "../extract/extract.js";
import type { ExtractOptions } from "../extract/options.js";
import { type Analysis, resultOf } from "./analysis.js";
import {
  type Compared,
  compareAnalysis,
  type Extracted,
  gapAnalysis,
  type Measured,
  removeOutdated,
  type Trained,
  trainAnalysis,
} from "./plan-analyses.js";
import { checkpointNamed, type Plan, type PlannedCheckpoint, planOptions, planRun } from "./plan-run.js";
import { ReferencePlanner } from "./reference.js";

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
  /** The store that `train` takes as its reference, if there is one. */
  readonly reference: string | null;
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

/** Extracts each store once in a run, however many checkpoints read it. */
function extractor({ slurm }: Plan, mayExtract: boolean) {
  const results = new Map<string, Promise<ExtractResult>>();
  async function start(extraction: ExtractOptions): Promise<ExtractResult> {
    const missing = mayExtract ? [] : await missingShards(extraction, slurm.shards);
    if (missing.length === 0) return extract(extraction);
    const shards = missing.map((index) => `${index}/${slurm.shards}`).join(", ");
    throw new UserError(`work is missing in shard ${shards}. Run the study again, which computes only that.`);
  }
  return (extraction: ExtractOptions): Promise<ExtractResult> => {
    if (!results.has(extraction.out!)) results.set(extraction.out!, start(extraction));
    return results.get(extraction.out!)!;
  };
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

  const extractOnce = extractor(plan, mayExtract);
  const planner = new ReferencePlanner(plan);

  /** A shard does its share of a reference that its checkpoint owns. One of responses falls whole to the last shard. */
  async function withReference(
    checkpoint: PlannedCheckpoint,
    { complete }: ExtractResult,
  ): Promise<Extracted> {
    if (planner.readsResponses && !complete) return checkpoint;
    const reference = await planner.referenceOf(checkpoint);
    if (reference && reference.kind !== "given" && (!shard || reference.owner === checkpoint))
      await extractOnce({ ...reference.extraction, shard: reference.kind === "prompts" ? shard : undefined });
    return { ...checkpoint, reference: reference?.store };
  }

  const [runs, trained]: [CheckpointRun[], Extracted[]] = [[], []];
  for (const checkpoint of chosen) {
    const { name, store, extraction } = checkpoint;
    const extracted = await attempt(failures, `extract ${name}`, () => extractOnce({ ...extraction, shard }));
    const ready =
      extracted &&
      (await attempt(failures, `extract the reference of ${name}`, () =>
        withReference(checkpoint, extracted),
      ));
    // This comes before any new result, so that none stands beside an old one, even if the run then fails or is stopped.
    if (!shard)
      await attempt(failures, `check the results of ${name}`, () => removeOutdated(plan, checkpoint));
    const gap = extracted && !shard ? await analyse(`gap ${name}`, gapAnalysis(plan, checkpoint)) : null;
    // Without its reference a probe could claim more than it should, so none is trained.
    const train = ready && !shard ? await analyse(`train ${name}`, trainAnalysis(plan, ready)) : null;
    if (ready && train) trained.push(ready);
    runs.push({ name, store, reference: ready?.reference ?? null, extract: extracted, gap, train });
  }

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
