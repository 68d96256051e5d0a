// The batch scripts of a study: an array that extracts its shards, and a job that analyses them.
import { join, resolve } from "node:path";
import { shippedFile } from "../../base/files.js";
import { shellWord } from "../../base/format.js";
import { fingerprint } from "../../base/json.js";
import { asRanges } from "../../base/ranges.js";
import type { Plan } from "../plan-run.js";
import type { Resources } from "./slurm-schema.js";

type Step = "extract" | "analyse";

export interface Job {
  readonly step: Step;
  /** The options of sbatch, which the script repeats in its #SBATCH lines. */
  readonly options: readonly string[];
  readonly script: string;
}

export const logsFolder = ({ folder }: Plan): string => join(folder, "logs");

/** The start of the name of every job that writes to the plan's folder. */
export const jobPrefix = ({ folder }: Plan): string => `probe-${fingerprint(resolve(folder)).slice(0, 8)}-`;

/** A job's name, which ends in a fingerprint of what the tasks' numbers stand for. */
export function jobName(plan: Plan, step: Step): string {
  const layout = fingerprint([plan.checkpoints.map(({ name }) => name), plan.slurm.shards]);
  return `${jobPrefix(plan)}${step}-${layout.slice(0, 4)}`;
}

/** A task's number never depends on which others are submitted with it. */
export const taskNumber = ({ slurm }: Plan, checkpoint: number, shard: number): number =>
  checkpoint * slurm.shards + shard;

function resourceOptions({ partition, account, qos, constraint, gres, cpus, mem, time, options }: Resources) {
  const named = Object.entries({
    partition,
    account,
    qos,
    constraint,
    gres,
    "cpus-per-task": cpus,
    mem,
    time,
  });
  return [...named.flatMap(([name, value]) => (value ? `--${name}=${value}` : [])), ...(options ?? [])];
}

function job(plan: Plan, step: Step, own: readonly string[], lines: readonly string[]): Job {
  const options = [
    `--job-name=${jobName(plan, step)}`,
    "--ntasks=1",
    "--requeue",
    "--open-mode=append",
    ...own,
  ];
  const script = [
    "#!/bin/sh",
    ...options.map((option) => `#SBATCH ${option}`),
    "set -eu",
    `cd ${shellWord(resolve("."))}`,
    ...lines,
    "",
  ];
  return { step, options, script: script.join("\n") };
}

/** With `exec`, Slurm's signals reach Node and the job ends with its exit code. */
function execRun({ study, folder, checkpoints }: Plan): string {
  const words = [process.execPath, shippedFile("dist/cli/main.js"), "run", resolve(study), `--out=${folder}`];
  if (checkpoints[0]!.extraction.odds) words.push("--odds");
  return `exec ${words.map(shellWord).join(" ")}`;
}

/** One array over checkpoints and shards. */
export function extractJob(plan: Plan, tasks: readonly number[]): Job {
  const { shards, at_once } = plan.slurm;
  const array = `--array=${asRanges(tasks)}${at_once ? `%${at_once}` : ""}`;
  // SLURM_ARRAY_TASK_COUNT is of no use here: it counts only the tasks that were submitted.
  const lines = [
    `case $((SLURM_ARRAY_TASK_ID / ${shards})) in`,
    ...plan.checkpoints.map(({ name }, index) => `  ${index}) checkpoint=${shellWord(name)} ;;`),
    "esac",
    `shard=$((SLURM_ARRAY_TASK_ID % ${shards}))/${shards}`,
    `${execRun(plan)} --checkpoint="$checkpoint" --shard="$shard"`,
  ];
  return job(plan, "extract", [array, "--output=extract-%A_%a.log", ...resourceOptions(plan.slurm)], lines);
}

/**
 * The analysis starts when the jobs in `after` have ended, well or badly, and checks the shards itself.
 * So one checkpoint's failure does not hold back the others, and Slurm's word is never taken for the work.
 */
export function analysisJob(plan: Plan, after: readonly string[]): Job {
  const waits =
    after.length > 0 ? [`--dependency=afterany:${after.join(":")}`, "--kill-on-invalid-dep=yes"] : [];
  const resources = resourceOptions({ ...plan.slurm, gres: undefined, ...plan.slurm.analysis });
  return job(
    plan,
    "analyse",
    [...waits, "--output=analyse-%j.log", ...resources],
    [`${execRun(plan)} --no-extract`],
  );
}
