// The batch scripts of a study: an array that extracts its shards, a job that analyses them, and an array that traces.
import { join, resolve } from "node:path";
import { shippedFile } from "../../base/files.js";
import { shellWord } from "../../base/format.js";
import { fingerprint } from "../../base/json.js";
import { asRanges } from "../../base/ranges.js";
import type { Plan } from "../plan-run.js";
import type { Resources } from "./slurm-schema.js";

export const STEPS = ["extract", "analyse", "trace"] as const;

export type Step = (typeof STEPS)[number];

/** Matches an option of sbatch, or a variable that stands for one, that asks for GPUs or has a meaning only with them. */
export const FOR_GPUS = /^(--|SBATCH_)([a-z_-]*gpu|gres|tres[_-])/i;

export interface Job {
  readonly step: Step;
  /** The options of sbatch, which the script repeats in its #SBATCH lines. */
  readonly options: readonly string[];
  readonly script: string;
}

export const logsFolder = ({ folder }: Plan): string => join(folder, "logs");

/** The start of the name of every job that writes to the plan's folder. */
export const jobPrefix = ({ folder }: Plan): string => `probe-${fingerprint(resolve(folder)).slice(0, 8)}-`;

export const namesOf = ({ checkpoints }: Plan): string[] => checkpoints.map(({ name }) => name);

/** A job's name, which ends in a fingerprint of what the tasks' numbers stand for. */
export function jobName(plan: Plan, step: Step, names: readonly string[] = namesOf(plan)): string {
  const layout = fingerprint([names, plan.slurm.shards]);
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

/**
 * With `exec`, Slurm's signals reach Node and the job ends with its exit code. The job reads the study anew, so it is
 * told all that the submission settled: the folder, whether to score odds, and the checkpoints that patterns matched.
 */
function execRun(plan: Plan): string {
  const words = [
    process.execPath,
    shippedFile("dist/cli/main.js"),
    "run",
    resolve(plan.study),
    `--out=${plan.folder}`,
    plan.odds ? "--odds" : "--no-odds",
    `--among=${namesOf(plan)}`,
  ];
  return `exec ${words.map(shellWord).join(" ")}`;
}

/** The option that makes an array of these tasks, and the lines that give each its `$checkpoint`. */
function arrayOf(plan: Plan, tasks: readonly number[], tasksEach: number) {
  const { at_once } = plan.slurm;
  return {
    array: `--array=${asRanges(tasks)}${at_once ? `%${at_once}` : ""}`,
    // SLURM_ARRAY_TASK_COUNT is of no use here: it counts only the tasks that were submitted.
    lines: [
      `case $((SLURM_ARRAY_TASK_ID / ${tasksEach})) in`,
      ...namesOf(plan).map((name, index) => `  ${index}) checkpoint=${shellWord(name)} ;;`),
      "esac",
    ],
  };
}

/**
 * A job starts when those in `after` have ended, well or badly, and checks their work itself.
 * So one checkpoint's failure does not hold back the others, and Slurm's word is never taken for the work.
 */
const waitingFor = (after: readonly string[]): string[] =>
  after.length > 0 ? [`--dependency=afterany:${after.join(":")}`, "--kill-on-invalid-dep=yes"] : [];

/** One array over checkpoints and shards. */
export function extractJob(plan: Plan, tasks: readonly number[]): Job {
  const { shards } = plan.slurm;
  const { array, lines } = arrayOf(plan, tasks, shards);
  return job(
    plan,
    "extract",
    [array, "--output=extract-%A_%a.log", ...resourceOptions(plan.slurm)],
    [
      ...lines,
      `shard=$((SLURM_ARRAY_TASK_ID % ${shards}))/${shards}`,
      `${execRun(plan)} --checkpoint="$checkpoint" --shard="$shard"`,
    ],
  );
}

/** The analysis loads no model, so it takes none of the tasks' GPUs. */
export function analysisJob(plan: Plan, after: readonly string[]): Job {
  const options = plan.slurm.options?.filter((option) => !FOR_GPUS.test(option));
  const resources = resourceOptions({ ...plan.slurm, gres: undefined, options, ...plan.slurm.analysis });
  return job(
    plan,
    "analyse",
    [...waitingFor(after), "--output=analyse-%j.log", ...resources],
    [`${execRun(plan)} --no-extract`],
  );
}

/** One array over checkpoints. A trace runs the model, so a task asks for what one that extracts does. */
export function traceJob(plan: Plan, checkpoints: readonly number[], after: readonly string[]): Job {
  const { array, lines } = arrayOf(plan, checkpoints, 1);
  const resources = resourceOptions({ ...plan.slurm, ...plan.slurm.trace });
  return job(
    plan,
    "trace",
    [array, ...waitingFor(after), "--output=trace-%A_%a.log", ...resources],
    [...lines, `${execRun(plan)} --checkpoint="$checkpoint" --trace-only`],
  );
}
