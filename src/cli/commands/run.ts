import { basename } from "node:path";
import { type Command, Option } from "commander";
import { groupBy } from "../../base/collections.js";
import { bytes, conditionGapText, count, NONE, withInterval } from "../../base/format.js";
import { UserError } from "../../base/user-error.js";
import type { RunPreview } from "../../cluster/preview.js";
import type { CheckpointRun, RunOptions, RunResult } from "../../cluster/run.js";
import type { SubmitResult } from "../../cluster/slurm/submit.js";
import { example, oddsFlag, shard } from "../flags.js";
import { onProgress } from "../progress-bar.js";
import { type OutputFlags, paragraphs, printResult, table } from "../terminal.js";

function checkpointRow({ name, extract, gap, train }: CheckpointRun): string[] {
  const measured = gap && "verdict" in gap ? gap : undefined;
  const [baseline, ...others] = measured?.conditions ?? [];
  return [
    name,
    extract ? count(extract.transcripts) : NONE,
    `${conditionGapText(baseline)}${others.length > 0 ? ` in ${baseline!.condition}` : ""}`,
    measured?.verdict ?? NONE,
    train ? count(train.positiveFamilies) : NONE,
    withInterval(train?.auroc),
    train?.claim ?? NONE,
  ];
}

function outcome({ store, extract, gap, train, trace }: CheckpointRun): string {
  if (train ?? trace) return (train ?? trace)!.conclusion;
  if (!extract || gap) return "has no result.";
  return `${store} ${extract.complete ? "is complete" : "waits for its other shards"}.`;
}

/** Each outcome once, after the checkpoints that have it. */
const outcomeLines = (checkpoints: readonly CheckpointRun[]): string[] =>
  [...groupBy(checkpoints, outcome)].map(
    ([text, own]) => `${own.map(({ name }) => name).join(", ")}: ${text}`,
  );

const WHY_FIGURES_DIFFER =
  "The comparison below gives all checkpoints one deal of folds and runs no permutations, so its AUROCs and claims can differ from those above.";

/** A row for each checkpoint and set that its probe was tested on. */
const setRows = ({ name, eval: tested }: CheckpointRun): string[][] =>
  (tested && "sets" in tested ? tested.sets : []).map((set) => [
    name,
    basename(set.store),
    set.target,
    withInterval(set.auroc),
    withInterval(set.recall),
    set.claim ?? NONE,
  ]);

function renderRun({ checkpoints, compare, computed }: RunResult, comparison: string | null): string {
  const header = [
    "checkpoint",
    "transcripts",
    "gap [95%]",
    "verdict",
    "positive families",
    "AUROC [95%]",
    "claim",
  ];
  const analysed = checkpoints.some(({ gap, train }) => gap ?? train);
  const steps = [...checkpoints.flatMap((each) => [each.train, each.eval, each.trace]), compare];
  const reports = steps.flatMap((step) => step?.report ?? []);
  const tests = checkpoints.flatMap(setRows);
  const traces = checkpoints.flatMap(({ name, train, trace }) =>
    train && trace ? `${name}, traced: ${trace.conclusion}` : [],
  );
  return paragraphs(
    analysed && table(header, checkpoints.map(checkpointRow)),
    outcomeLines(checkpoints).join("\n"),
    tests.length > 0 && table(["checkpoint", "set", "target", "AUROC [95%]", "recall [95%]", "claim"], tests),
    traces.join("\n"),
    comparison && WHY_FIGURES_DIFFER,
    comparison,
    analysed && (computed.length > 0 ? `Computed: ${computed.join(", ")}.` : "No result was out of date."),
    reports.length > 0 && ["Reports", ...reports].join("\n  "),
  );
}

function renderSubmission({ checkpoints, jobs, queued, cluster, logs, failures }: SubmitResult): string {
  const rows = checkpoints.map(({ name, done, queued, submitted }) => [
    name,
    ...[done, queued, submitted].map(({ length }) => count(length)),
  ]);
  const lines = jobs.map(
    ({ step, id }) => `Submitted job ${id}${cluster ? ` on ${cluster}` : ""} to ${step}.`,
  );
  if (jobs.length > 0 || queued.length > 0) {
    if (jobs.length === 0)
      lines.push(`Submitted nothing, as the rest is in the queue (${queued.join(", ")}).`);
    lines.push(`Logs go to ${logs}. Run this again to submit whatever is then missing.`);
  } else {
    lines.push(
      failures.length > 0 ? "Submitted nothing." : "All is done. Leave out --slurm to see the results.",
    );
  }
  return paragraphs(
    rows.length > 0 && table(["checkpoint", "shards done", "queued", "submitted"], rows),
    lines.join("\n"),
  );
}

const renderScripts = ({ jobs }: SubmitResult): string =>
  paragraphs(...jobs.map(({ script }) => script.trimEnd())) || "There is nothing to submit.";

const renderPreview = ({ folder, checkpoints }: RunPreview): string =>
  paragraphs(
    table(
      ["checkpoint", "transcripts", "tokens after sharing", "sampled at most", "memory", "disk"],
      checkpoints.map(({ checkpoint, transcripts, tokens, memory, disk }) => [
        checkpoint,
        ...[transcripts, tokens.afterSharing + tokens.controls, tokens.sampled].map(count),
        ...[memory, disk].map(bytes),
      ]),
    ),
    `Would write to ${folder}. These costs count work that is already done, and leave out references, test sets and traces.`,
  );

type RunFlags = Omit<RunOptions, "study"> & OutputFlags & { readonly slurm?: true; readonly dryRun?: true };

async function runOrSubmit(
  study: string,
  flags: RunFlags,
): Promise<{ readonly failures: readonly string[] }> {
  const { out, checkpoint, shard, extract, odds, among, traceOnly, dryRun } = flags;
  if (flags.slurm) {
    const { submit } = await import("../../cluster/slurm/submit.js");
    const result = await submit({ study, out, odds, dryRun, onProgress });
    printResult(result, flags, dryRun ? renderScripts : renderSubmission);
    return result;
  }
  if (dryRun) {
    if (shard || !extract || traceOnly)
      throw new UserError(
        "--dry-run gives the cost of whole stores. Leave out --shard, --no-extract and --trace-only.",
      );
    const { previewRun } = await import("../../cluster/preview.js");
    const result = await previewRun({ study, out, checkpoint, odds, among, onProgress });
    printResult(result, flags, renderPreview);
    return result;
  }
  const { run } = await import("../../cluster/run.js");
  const result = await run({ study, out, checkpoint, shard, extract, odds, among, traceOnly, onProgress });
  const { renderOutline } = await import("../render/outline.js");
  printResult(result, flags, () => renderRun(result, result.compare && renderOutline(result.compare)));
  return result;
}

export function runCommand(program: Command): Command {
  const command = program
    .command("run")
    .description("extract, measure, probe and compare a study's checkpoints, skipping what is done")
    .argument("<study>", "a study (YAML) with a list of checkpoints")
    .option("--out <folder>", "the folder for stores and results (default: under activations/)")
    .option("--checkpoint <name>", "run only this checkpoint")
    .option("--among <list>", "take the study to list only these checkpoints", (list) => list.split(","))
    .option("--shard <I/N>", "extract only part I of N, counted from 0, and analyse nothing", shard)
    .addOption(new Option("--no-extract", "load no model, and analyse what is extracted").conflicts("shard"))
    .addOption(new Option("--trace-only", "only trace what is extracted").conflicts(["shard", "extract"]))
    .addOption(
      new Option("--slurm", "submit what is missing to Slurm").conflicts([
        "checkpoint",
        "among",
        "shard",
        "extract",
        "traceOnly",
      ]),
    )
    .option(
      "--dry-run",
      "list the checkpoints and their cost, or with --slurm print the scripts, and run nothing",
    )
    .action(async (study: string, flags: RunFlags) => {
      const { failures } = await runOrSubmit(study, flags);
      if (failures.length > 0) throw new UserError(failures.join("\n       "));
    });
  oddsFlag(command).option("--no-odds", "sample responses, even if the study asks for odds");
  return example(command, "probe run studies/demo.yaml", "probe run study.yaml --slurm --dry-run");
}
