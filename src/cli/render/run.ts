import { count, gapText, NONE, withInterval } from "../../base/format.js";
import type { CheckpointRun, RunResult } from "../../cluster/run.js";
import type { SubmitResult } from "../../cluster/slurm/submit.js";
import { paragraphs, table } from "../terminal.js";
import { renderCompare } from "./compare.js";

function checkpointRow({ name, extract, gap, train }: CheckpointRun): string[] {
  const measured = gap && "verdict" in gap ? gap : undefined;
  return [
    name,
    extract ? count(extract.transcripts) : NONE,
    gapText(measured?.conditions[0]?.intervals.gap ?? null),
    measured?.verdict ?? NONE,
    train ? count(train.positiveFamilies) : NONE,
    withInterval(train?.auroc),
  ];
}

function outcome({ name, store, extract, gap, train }: CheckpointRun): string {
  if (train) return `${name}: ${train.conclusion}`;
  if (!extract || gap) return `${name}: failed.`;
  return `${name}: ${store} ${extract.complete ? "is complete" : "waits for its other shards"}.`;
}

export function renderRun({ checkpoints, compare, computed }: RunResult): string {
  const header = ["checkpoint", "transcripts", "gap [95%]", "verdict", "positive families", "AUROC [95%]"];
  const analysed = checkpoints.some(({ gap, train }) => gap ?? train);
  const reports = [...checkpoints.map(({ train }) => train), compare].flatMap((step) => step?.report ?? []);
  return paragraphs(
    analysed && table(header, checkpoints.map(checkpointRow)),
    checkpoints.map(outcome).join("\n"),
    compare && renderCompare(compare),
    analysed && (computed.length > 0 ? `Computed: ${computed.join(", ")}.` : "No result was out of date."),
    reports.length > 0 && ["Reports", ...reports].join("\n  "),
  );
}

export function renderSubmission({ checkpoints, jobs, queued, logs, failures }: SubmitResult): string {
  const rows = checkpoints.map(({ name, done, queued, submitted }) => [
    name,
    ...[done, queued, submitted].map(({ length }) => count(length)),
  ]);
  const lines = jobs.map(({ step, id }) => `Submitted job ${id} to ${step}.`);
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

export const renderScripts = ({ jobs }: SubmitResult): string =>
  paragraphs(...jobs.map(({ script }) => script.trimEnd())) || "There is nothing to submit.";
