// A study's jobs in Slurm's queue, and the record of its submissions that says where they are and what they stand for.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { distinct } from "../../base/collections.js";
import { readJson, writeJson } from "../../base/json.js";
import { UserError } from "../../base/user-error.js";
import type { Plan } from "../plan-run.js";
import { type Cluster, cancelCommand, defaultClusters, type Queued, readQueue } from "./client.js";
import { jobName, jobPrefix, namesOf, STEPS, type Step } from "./jobs.js";

export interface QueuedJob extends Queued {
  readonly step: Step;
  /** The checkpoints that the study listed when the job was submitted. */
  readonly among: readonly string[];
}

export interface Queue {
  readonly jobs: readonly QueuedJob[];
  /** Where the jobs are, if there are any. A job can wait only for those of its own cluster, so they all share one. */
  readonly cluster?: Cluster;
}

const recordSchema = z.object({ cluster: z.string().nullable(), lists: z.array(z.array(z.string())) });

const recordFile = ({ folder }: Plan): string => join(folder, ".slurm.json");

export const idsOf = (jobs: readonly Queued[]): string[] => distinct(jobs.map(({ id }) => id));

/** Whether a task of an array that has `tasksEach` tasks for each checkpoint is this one. */
export const isTask = ({ among, task }: QueuedJob, name: string, tasksEach = 1, shard = 0): boolean =>
  among.includes(name) && task === among.indexOf(name) * tasksEach + shard;

export async function queueOf(plan: Plan): Promise<Queue> {
  const record = existsSync(recordFile(plan)) ? await readJson(recordFile(plan), recordSchema) : undefined;
  const meanings = new Map(
    [...(record?.lists ?? []), namesOf(plan)].flatMap((among) =>
      STEPS.map((step) => [jobName(plan, step, among), { step, among }] as const),
    ),
  );
  for (const cluster of record ? [record.cluster] : defaultClusters()) {
    const queued = await readQueue(jobPrefix(plan), cluster);
    if (queued.some(({ name }) => !meanings.has(name))) {
      throw new UserError(
        `${plan.folder}: has jobs in the queue for ${record ? "" : "other checkpoints or "}another number of shards. Wait for them, or run "${cancelCommand(idsOf(queued), cluster)}", which keeps their work.`,
      );
    }
    if (queued.length > 0)
      return { cluster, jobs: queued.map((job) => ({ ...job, ...meanings.get(job.name)! })) };
  }
  return { jobs: [] };
}

/** Records a new job's cluster and checkpoints, and keeps those of the jobs that are still queued. */
export function recordSubmission(plan: Plan, { jobs }: Queue, cluster: Cluster): Promise<void> {
  const lists = distinct([...jobs.map(({ among }) => among), namesOf(plan)].map(String));
  return writeJson(recordFile(plan), { cluster, lists: lists.map((names) => names.split(",")) });
}
