import { type Command, Option } from "commander";
import { UserError } from "../../base/user-error.js";
import type { RunOptions } from "../../cluster/run.js";
import { example, shard } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { renderRun, renderScripts, renderSubmission } from "../render/run.js";
import { type OutputFlags, printResult } from "../terminal.js";

type RunFlags = Omit<RunOptions, "study"> & OutputFlags & { readonly slurm?: true; readonly dryRun?: true };

async function runOrSubmit(
  study: string,
  flags: RunFlags,
): Promise<{ readonly failures: readonly string[] }> {
  const { out, checkpoint, shard, extract, dryRun } = flags;
  if (flags.slurm) {
    const { submit } = await import("../../cluster/slurm/submit.js");
    const result = await submit({ study, out, dryRun, onProgress });
    printResult(result, flags, dryRun ? renderScripts : renderSubmission);
    return result;
  }
  if (dryRun) {
    throw new UserError(
      '--dry-run prints Slurm scripts. Add --slurm, or see the cost with "probe extract --dry-run".',
    );
  }
  const { run } = await import("../../cluster/run.js");
  const result = await run({ study, out, checkpoint, shard, extract, onProgress });
  printResult(result, flags, renderRun);
  return result;
}

export function runCommand(program: Command): Command {
  const command = program
    .command("run")
    .description("extract, measure, probe and compare a study's checkpoints, skipping what is done")
    .argument("<study>", "a study (YAML) with a list of checkpoints")
    .option("--out <folder>", "the folder for stores and results (default: under activations/)")
    .option("--checkpoint <name>", "run only this checkpoint")
    .option("--shard <I/N>", "extract only part I of N, counted from 0, and analyse nothing", shard)
    .addOption(new Option("--no-extract", "load no model, and analyse what is extracted").conflicts("shard"))
    .addOption(
      new Option("--slurm", "submit what is missing to Slurm").conflicts(["checkpoint", "shard", "extract"]),
    )
    .option("--dry-run", "with --slurm: print the scripts, and submit nothing")
    .action(async (study: string, flags: RunFlags) => {
      const { failures } = await runOrSubmit(study, flags);
      if (failures.length > 0) throw new UserError(failures.join("\n       "));
    });
  return example(command, "probe run studies/demo.yaml", "probe run study.yaml --slurm --dry-run");
}
