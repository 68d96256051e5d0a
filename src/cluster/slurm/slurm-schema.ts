import { z } from "zod";

/** Slurm's usual limit on the tasks of an array. */
const MAX_SHARDS = 1000;

/** Values stand in #SBATCH lines, so they hold nothing that could end or quote one. */
const VALUE = String.raw`[\w@%+=:,./&|*()[\]-]+`;

const matching = (pattern: string, remedy: string) =>
  z
    .union([z.string(), z.int().transform(String)], remedy)
    .pipe(z.string().regex(new RegExp(`^(?:${pattern})$`), remedy));

const name = matching(VALUE, "Give a name without spaces or quotation marks");

/** Options of sbatch that would replace the script, or what keeps track of it. */
const RESERVED = /^--(array|chdir|clusters?|dependency|job-name|no-requeue|output|test-only|wait|wrap)(=|$)/;

const resources = z.strictObject({
  partition: name.optional(),
  account: name.optional(),
  qos: name.optional(),
  constraint: name.optional(),
  gres: name.optional(),
  cpus: z.int().positive().optional(),
  // Slurm takes a bare 64 for megabytes, and 4:00 for four minutes.
  mem: matching(String.raw`\d+[MGT]B?`, "Give an amount with its unit, such as 64G").optional(),
  time: matching(String.raw`(\d+-)?\d+:\d\d:\d\d`, "Give H:MM:SS or D-HH:MM:SS, such as 4:00:00").optional(),
  options: z
    .array(
      matching(`--[a-z-]+(=${VALUE})?`, "Give an option of sbatch as --name=value, without spaces").refine(
        (option) => !RESERVED.test(option),
        "This option would stop probe from tracking its jobs. Remove it",
      ),
    )
    .optional(),
});

export const slurmSchema = resources.extend({
  /** How many tasks each checkpoint is split into. */
  shards: z.int().positive().max(MAX_SHARDS).default(1),
  /** The most tasks of an array that run together. */
  at_once: z.int().positive().optional(),
  /** What the analysis job asks for, where that differs. */
  analysis: resources.optional(),
  /** What a task that traces asks for, where that differs. */
  trace: resources.optional(),
});

export type Resources = z.infer<typeof resources>;
