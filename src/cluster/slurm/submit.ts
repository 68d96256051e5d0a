import { mkdir } from "node:fs/promises";
import { z } from "zod";
import { range } from "../../base/collections.js";
import { checkOptions, type Given } from "../../base/options.js";
import { messageOf, UserError } from "../../base/user-error.js";
import { reusingReads } from "../../checkpoint/reuse.js";
import { extract, missingShards } from "../../extract/extract.js";
import { isStore } from "../../store/manifest.js";
import { hasInputs, isCurrent, removeResult } from "../analysis.js";
import {
  allAnalyses,
  compareAnalysis,
  type Extracted,
  moveFormerResults,
  removeOutdatedUses,
  traceAnalysis,
  trainAnalysis,
} from "../plan-analyses.js";
import { type Plan, type PlannedCheckpoint, planOptions, planRun, storesFolder } from "../plan-run.js";
import { type Reference, ReferencePlanner } from "../reference.js";
import { attempt, faultsOf } from "../run.js";
import { setExtraction, setsOf } from "../sets.js";
import { cancelWaiting, submitJob } from "./client.js";
import {
  analysisJob,
  extractJob,
  type Job,
  jobName,
  logsFolder,
  type Step,
  taskNumber,
  traceJob,
} from "./jobs.js";
import { idsOf, isTask, type Queue, type QueuedJob, queueOf, recordSubmission } from "./queue.js";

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
  /** The cluster of all these jobs, if Slurm named one. */
  readonly cluster: string | null;
  readonly failures: readonly string[];
  readonly notes: readonly string[];
}

/** These stand in a dry run for the ids that the jobs would get. */
const PLACEHOLDERS = { extract: "ARRAY_JOB_ID", analyse: "ANALYSIS_JOB_ID", trace: "TRACE_JOB_ID" };

/** The shards of a checkpoint that have work left on a reference. One that reads responses is a single task's work. */
async function referenceShards(plan: Plan, planner: ReferencePlanner, checkpoint: PlannedCheckpoint) {
  const reference = await planner.referenceOf(checkpoint);
  if (!reference || reference.kind === "given" || reference.owner !== checkpoint) return [];
  return missingShards(reference.extraction, reference.kind === "prompts" ? plan.slurm.shards : 1);
}

/** The shards of a checkpoint that have work left on the sets that its probe is tested on. */
async function setShards(plan: Plan, checkpoint: PlannedCheckpoint): Promise<number[]> {
  const missing: number[] = [];
  for (const set of setsOf(plan))
    missing.push(
      ...(await missingShards((await setExtraction(plan, checkpoint, set)).extraction, plan.slurm.shards)),
    );
  return missing;
}

/** Sorts a checkpoint's shards by state. This also downloads and checks the checkpoint once, and not in every task. */
async function surveyShards(
  plan: Plan,
  planner: ReferencePlanner,
  checkpoint: PlannedCheckpoint,
  tasks: readonly QueuedJob[],
  dryRun: boolean,
) {
  const { name, store, extraction } = checkpoint;
  const all = range(plan.slurm.shards);
  const own = dryRun && !isStore(store) ? all : await missingShards(extraction, all.length);
  const isQueued = (shard: number) => tasks.some((task) => isTask(task, name, all.length, shard));
  // A task that ends the store goes on to a reference of its responses, so that needs one of its own only if none is left.
  const isCovered = planner.readsResponses ? own.length > 0 || all.some(isQueued) : own.length === all.length;
  if (planner.readsResponses && !isCovered && !dryRun) await extract(extraction);
  const ofReference = isCovered ? [] : await referenceShards(plan, planner, checkpoint);
  const ofSets = dryRun && own.length === all.length ? [] : await setShards(plan, checkpoint);
  const missing = all.filter((shard) => [own, ofReference, ofSets].some((each) => each.includes(shard)));
  return {
    name,
    done: all.filter((shard) => !isQueued(shard) && !missing.includes(shard)),
    queued: all.filter(isQueued),
    submitted: missing.filter((shard) => !isQueued(shard)),
  };
}

/** Brings a checkpoint's complete stores up to date. That loads no model, and applies the study's latest rules and labels. */
async function refresh(plan: Plan, checkpoint: PlannedCheckpoint, reference?: Reference): Promise<void> {
  await extract(checkpoint.extraction);
  if (reference && reference.kind !== "given" && reference.owner === checkpoint)
    await extract(reference.extraction);
  for (const set of setsOf(plan)) await extract((await setExtraction(plan, checkpoint, set)).extraction);
}

/** Whether a checkpoint's trace is current, or else there is no probe to trace along. */
async function isTraced(plan: Plan, checkpoint: Extracted): Promise<boolean> {
  if (plan.trace?.probe && !(await isCurrent(trainAnalysis(plan, checkpoint)))) return false;
  const analysis = traceAnalysis(plan, checkpoint);
  return !hasInputs(analysis) || isCurrent(analysis);
}

/** Adds to sbatch's refusal of a job what has been submitted already, and the usual cause. */
function refusalOf(error: unknown, { step }: Job, sent: SubmitResult["jobs"]): unknown {
  if (!(error instanceof UserError)) return error;
  const sentences = [
    error.message,
    ...sent.map((each) => `Job ${each.id} was submitted to ${each.step}, and stays in the queue.`),
    ...(step === "analyse"
      ? ['The analysis asks for no GPU, so it may need another "partition" or "qos" under "slurm.analysis".']
      : []),
  ];
  return new UserError(sentences.join(" "));
}

async function submitStudy(options: SubmitOptions): Promise<SubmitResult> {
  const { dryRun, ...planning } = checkOptions(submitOptions, options);
  const plan = await planRun(planning);
  const { folder } = plan;
  const logs = logsFolder(plan);
  const notes = dryRun ? [] : await moveFormerResults(plan);
  // The queue is read before the stores, so that a task that ends in between is not taken for missing.
  const queue = await queueOf(plan).catch((error): Queue => {
    if (!dryRun) throw error;
    notes.push(`These scripts take Slurm's queue to be empty. ${messageOf(error)}`);
    return { jobs: [] };
  });
  const inQueue = (step: Step) => queue.jobs.filter((job) => job.step === step);
  const [tasks, analyses, traces] = [inQueue("extract"), inQueue("analyse"), inQueue("trace")];
  const queued = idsOf(queue.jobs);

  const planner = new ReferencePlanner(plan);
  const checkpoints: CheckpointShards[] = [];
  const failures = faultsOf(plan);
  const [newTasks, untraced, whole]: [number[], number[], Extracted[]] = [[], [], []];
  for (const [index, checkpoint] of plan.checkpoints.entries()) {
    await attempt(failures, `extract ${checkpoint.name}`, async () => {
      const shards = await surveyShards(plan, planner, checkpoint, tasks, dryRun);
      const isWhole = shards.done.length === plan.slurm.shards;
      const reference = isWhole ? await planner.referenceOf(checkpoint) : undefined;
      const extracted = { ...checkpoint, reference: reference?.store };
      // A queued analysis does this itself, and may be holding the stores.
      if (isWhole && !dryRun && analyses.length === 0) await refresh(plan, checkpoint, reference);
      if (isWhole) whole.push(extracted);
      if (plan.trace && !(isWhole && (await isTraced(plan, extracted)))) untraced.push(index);
      newTasks.push(...shards.submitted.map((shard) => taskNumber(plan, index, shard)));
      checkpoints.push(shards);
    });
  }

  async function needsAnalysis(): Promise<boolean> {
    if (newTasks.length > 0) return true;
    if (checkpoints.length === 0 || analyses.some(({ name }) => name === jobName(plan, "analyse")))
      return false;
    if (dryRun || analyses.length > 0 || whole.length < plan.checkpoints.length) return true;
    return !(await Promise.all(allAnalyses(plan, whole).map(isCurrent))).every(Boolean);
  }

  const jobs: SubmitResult["jobs"][number][] = [];
  let { cluster } = queue;
  /** Resolves to the job's id. */
  async function send(job: Job): Promise<string> {
    if (dryRun) {
      jobs.push({ ...job, id: null });
      return PLACEHOLDERS[job.step];
    }
    for (const each of [storesFolder(folder), logs]) await mkdir(each, { recursive: true });
    const sent = await submitJob(job, logs, cluster).catch((error) => {
      throw refusalOf(error, job, jobs);
    });
    ({ cluster } = sent);
    await recordSubmission(plan, queue, cluster);
    jobs.push({ ...job, id: sent.id });
    return sent.id;
  }

  const after = [...queued];
  if (newTasks.length > 0) after.push(await send(extractJob(plan, newTasks)));
  const replaces = await needsAnalysis();
  if (replaces) {
    // Jobs that still wait would start without the new work, so others take their place. Traces go first, as they
    // would start once the analysis was cancelled.
    for (const each of dryRun ? [] : [traces, analyses]) await cancelWaiting(idsOf(each), cluster ?? null);
    after.push(await send(analysisJob(plan, after)));
  } else if (!dryRun && queued.length === 0) {
    // No analysis will run, and so none would remove the results that the study has stopped asking for.
    for (const each of whole) await removeOutdatedUses(plan, each);
    if (whole.length === 1) await removeResult(compareAnalysis(plan, whole));
  }
  const isQueued = (index: number) => traces.some((task) => isTask(task, plan.checkpoints[index]!.name));
  const toTrace = untraced.filter((index) => replaces || !isQueued(index));
  if (toTrace.length > 0) await send(traceJob(plan, toTrace, after));
  return { folder, logs, checkpoints, jobs, queued, cluster: cluster ?? null, failures, notes };
}

/** Submits to Slurm the shards of a study that are neither done nor queued, and an analysis and traces to follow them. */
export const submit = (options: SubmitOptions): Promise<SubmitResult> =>
  reusingReads(() => submitStudy(options));
