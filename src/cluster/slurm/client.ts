// Calls to Slurm's own commands: squeue, sbatch and scancel.

import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { option, UserError } from "../../base/user-error.js";
import { FOR_GPUS, type Job } from "./jobs.js";

/** A job, or one task of an array, that is waiting or running. */
export interface Queued {
  /** For a task, its array's. */
  readonly id: string;
  readonly task?: number;
  readonly name: string;
}

/** The cluster on which an id names a job. Null is the one that this machine belongs to. */
export type Cluster = string | null;

/** The clusters to which the user's environment sends new jobs. */
export const defaultClusters = (): Cluster[] =>
  (process.env.SBATCH_CLUSTERS || process.env.SLURM_CLUSTERS)?.split(",") ?? [null];

interface Call {
  /** Left out, sbatch chooses the cluster as the user's environment says. */
  readonly cluster?: Cluster | undefined;
  readonly input?: string;
  /** Matches the variables that the command must not see. */
  readonly without?: RegExp | undefined;
}

async function call(
  command: string,
  args: readonly string[],
  { cluster, input, without }: Call,
): Promise<string> {
  // A user's defaults for squeue and scancel would hide jobs from us.
  const hidden = [
    /^S(QUEUE|CANCEL)_/,
    cluster === undefined ? undefined : /^S(BATCH|LURM)_CLUSTERS$/,
    without,
  ];
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !hidden.some((pattern) => pattern?.test(name))),
  );
  const running = promisify(execFile)(command, [...onCluster(cluster), ...args], { env, maxBuffer: 2 ** 28 });
  // A command that fails before it reads its input is reported below.
  running.child.stdin!.on("error", () => {}).end(input);
  try {
    return (await running).stdout;
  } catch (error) {
    const { code, stderr } = error as NodeJS.ErrnoException & { stderr?: string };
    throw new UserError(
      code === "ENOENT"
        ? `${command} is not on the PATH. Run this on a Slurm cluster, or print the scripts with ${option("dryRun")}.`
        : `${command} failed (${stderr?.trim().replaceAll("\n", "; ")}). Check the study's "slurm" keys and the cluster, and run the command again.`,
    );
  }
}

/** The user's jobs whose names start with `prefix`. Needs no accounting, unlike sacct. */
export async function readQueue(prefix: string, cluster: Cluster): Promise<Queued[]> {
  const listing = await call("squeue", ["--me", "--all", "--array", "--noheader", "--format=%F %K %j"], {
    cluster,
  });
  return listing.split("\n").flatMap((line) => {
    const [id = "", task = "", name = ""] = line.split(" ");
    return name.startsWith(prefix) ? { id, name, task: /^\d+$/.test(task) ? Number(task) : undefined } : [];
  });
}

/** Resolves to the job's id, and the cluster that took it. Its log goes to `logs`, which must exist. */
export async function submitJob(
  { step, options, script }: Job,
  logs: string,
  cluster: Cluster | undefined,
): Promise<{ id: string; cluster: Cluster }> {
  // Slurm reads the whole path as a pattern, in which "%%" is a percent sign and a backslash cannot be written.
  const folder = resolve(logs).replaceAll("%", "%%");
  if (folder.includes("\\"))
    throw new UserError(
      `${folder}: Slurm cannot write logs to a path with a backslash. Choose another with ${option("out")}.`,
    );
  const placed = options.map((each) => each.replace(/^--output=/, (name) => `${name}${folder}/`));
  // SBATCH_* variables outrank a script's lines, and the command line outranks both.
  const reply = await call("sbatch", ["--parsable", ...placed], {
    cluster,
    input: script,
    without: step === "analyse" ? FOR_GPUS : undefined,
  });
  const [, id, named] = /^(\d+)(?:;(.+))?$/m.exec(reply) ?? [];
  if (!id) throw new UserError(`sbatch gave no job id (${reply.trim()}). Look for the job with squeue.`);
  return { id, cluster: named ?? cluster ?? null };
}

const onCluster = (cluster: Cluster | undefined): string[] => (cluster ? [`--clusters=${cluster}`] : []);

/** The command with which the user can cancel jobs. */
export const cancelCommand = (ids: readonly string[], cluster: Cluster): string =>
  ["scancel", ...onCluster(cluster), ...ids].join(" ");

/** Cancels those of the jobs that have not started. */
export async function cancelWaiting(ids: readonly string[], cluster: Cluster): Promise<void> {
  if (ids.length > 0) await call("scancel", ["--quiet", "--state=PENDING", ...ids], { cluster });
}
