import { mkdir } from "node:fs/promises";
import { z } from "zod";
import { range } from "../../base/collections.js";
import { checkOptions, type Given } from "../../base/options.js";
import { UserError } from "../../base/user-error.js";
import { extract, missingShards } from "../../extract/extract.js";
import { isStore } from "../../store/manifest.js";
import { isCurrent } from "../analysis.js";
import { allAnalyses, type Extracted } from "../plan-analyses.js";
import { type Plan, type PlannedCheckpoint, planOptions, planRun, storesFolder } from "../plan-run.js";
import { ReferencePlanner } from "../reference.js";
import { attempt } from "../run.js";
import { cancelWaiting, type Queued, readQueue, submitJob } from "./client.js";
import { analysisJob, extractJob, type Job, jobName, jobPrefix, logsFolder, taskNumber } from "./jobs.js";

const submitOptions = {
  ...planOptions,
  /** Makes the scripts, and submits and writes nothing. */
  dryRun: z.boolean().default(false),
};

export type SubmitOptions = Given<typeof submitOptions>;

/** Each of a checkpoint's shards is in one of three lists. */
export interface CheckpointShards {
  readonly name: string;
  readonly done: readonly number[];
  /** Waiting or running since an earlier call. */
  readonly queued: readonly number[];
  /** In this call's array. */
  readonly submitted: readonly number[];
}

export interface SubmitResult {
  readonly folder: string;
  readonly logs: string;
  /** Without those that cannot be run, which `failures` names. */
  readonly checkpoints: readonly CheckpointShards[];
  /** The new jobs. In a dry run their ids are null. */
  readonly jobs: readonly (Job & { readonly id: string | null })[];
  /** The ids of earlier jobs that are still waiting or running. */
  readonly queued: readonly string[];
  readonly failures: readonly string[];
  readonly notes: readonly string[];
}

/** Stands in a dry run for the id that the array would get. */
const ARRAY_ID = "ARRAY_JOB_ID";

const idsOf = (jobs: readonly Queued[]): string[] => [...new Set(jobs.map(({ id }) => id))];

async function queuedJobs(plan: Plan, dryRun: boolean) {
  const notes: string[] = [];
  const queue = await readQueue(jobPrefix(plan)).catch((error) => {
    if (!dryRun) throw error;
    notes.push("Slurm's queue could not be read, so these scripts take it to be empty.");
    return [];
  });
  const tasks = queue.filter(({ name }) => name === jobName(plan, "extract"));
  const analyses = queue.filter(({ name }) => name === jobName(plan, "analyse"));
  if (tasks.length + analyses.length < queue.length) {
    throw new UserError(
      `${plan.folder}: has jobs in the queue for other checkpoints or another number of shards. Wait for them, or run "scancel ${idsOf(queue).join(" ")}", which keeps their work.`,
    );
  }
  return { tasks, analyses, notes };
}

/** The shards of a checkpoint that have work left on a reference. One that reads responses is a single task's work. */
async function referenceShards(plan: Plan, planner: ReferencePlanner, checkpoint: PlannedCheckpoint) {
  const reference = await planner.referenceOf(checkpoint);
  if (!reference || reference.kind === "given" || reference.owner !== checkpoint) return [];
  return missingShards(reference.extraction, reference.kind === "prompts" ? plan.slurm.shards : 1);
}

/** Sorts a checkpoint's shards by state. This also downloads and checks the checkpoint once, and not in every task. */
async function surveyShards(
  plan: Plan,
  planner: ReferencePlanner,
  index: number,
  tasks: readonly Queued[],
  dryRun: boolean,
) {
  const checkpoint = plan.checkpoints[index]!;
  const { name, store, extraction } = checkpoint;
  const all = range(plan.slurm.shards);
  const own = dryRun && !isStore(store) ? all : await missingShards(extraction, all.length);
  const isQueued = (shard: number) => tasks.some(({ task }) => task === taskNumber(plan, index, shard));
  // A task that ends the store goes on to a reference of its responses, so that needs one of its own only if none is left.
  const isCovered = planner.readsResponses ? own.length > 0 || all.some(isQueued) : own.length === all.length;
  if (planner.readsResponses && !isCovered && !dryRun) await extract(extraction);
  const ofReference = isCovered ? [] : await referenceShards(plan, planner, checkpoint);
  const missing = all.filter((shard) => own.includes(shard) || ofReference.includes(shard));
  return {
    name,
    done: all.filter((shard) => !isQueued(shard) && !missing.includes(shard)),
    queued: all.filter(isQueued),
    submitted: missing.filter((shard) => !isQueued(shard)),
  };
}

/**
 * Whether every analysis of complete stores is current. Extracting them loads no model, and applies the study's
 * latest rules.
 */
async function isAnalysed(plan: Plan, planner: ReferencePlanner): Promise<boolean> {
  const checkpoints: Extracted[] = [];
  for (const checkpoint of plan.checkpoints) {
    await extract(checkpoint.extraction);
    const reference = await planner.referenceOf(checkpoint);
    if (reference && reference.kind !== "given" && reference.owner === checkpoint)
      await extract(reference.extraction);
    checkpoints.push({ ...checkpoint, reference: reference?.store });
  }
  return (await Promise.all(allAnalyses(plan, checkpoints).map(isCurrent))).every(Boolean);
}

/** Submits to Slurm the shards of a study that are neither done nor queued, and an analysis to follow them. */
export async function submit(options: SubmitOptions): Promise<SubmitResult> {
  const { dryRun, ...planning } = checkOptions(submitOptions, options);
  const plan = await planRun(planning);
  const { folder } = plan;
  const logs = logsFolder(plan);
  // The queue is read before the stores, so that a task that ends in between is not taken for missing.
  const { tasks, analyses, notes } = await queuedJobs(plan, dryRun);
  const queued = idsOf([...tasks, ...analyses]);

  const planner = new ReferencePlanner(plan);
  const checkpoints: CheckpointShards[] = [];
  const newTasks: number[] = [];
  const failures: string[] = [];
  for (const [index, { name }] of plan.checkpoints.entries()) {
    const shards = await attempt(failures, `extract ${name}`, () =>
      surveyShards(plan, planner, index, tasks, dryRun),
    );
    if (!shards) continue;
    checkpoints.push(shards);
    newTasks.push(...shards.submitted.map((shard) => taskNumber(plan, index, shard)));
  }

  async function send(job: Job) {
    if (dryRun) return { ...job, id: null };
    for (const each of [storesFolder(folder), logs]) await mkdir(each, { recursive: true });
    return { ...job, id: await submitJob(job, logs) };
  }

  async function needsAnalysis(): Promise<boolean> {
    if (analyses.length > 0 || checkpoints.length === 0) return false;
    return dryRun || tasks.length > 0 || failures.length > 0 || !(await isAnalysed(plan, planner));
  }

  const result = { folder, logs, checkpoints, queued, failures, notes };
  if (newTasks.length === 0) {
    return { ...result, jobs: (await needsAnalysis()) ? [await send(analysisJob(plan, queued))] : [] };
  }
  const array = await send(extractJob(plan, newTasks));
  // An analysis that is still waiting would start without the new tasks, so another takes its place.
  if (!dryRun) await cancelWaiting(idsOf(analyses));
  const analysis = await send(analysisJob(plan, [...queued, array.id ?? ARRAY_ID]));
  return { ...result, jobs: [array, analysis] };
}
