import { bytes, count, duration } from "../base/format.js";
import type { Progress } from "../base/progress.js";

const BAR_WIDTH = 20;
const { stderr } = process;

/** A terminal redraws one line. A log gets a new line now and then, and none for a task that is over at once. */
const MS_BETWEEN_DRAWS = stderr.isTTY ? 100 : 10_000;

/** `from` is what was done when the bar began, as it is for a resumed download or after a notice. */
let current:
  | { readonly task: string; readonly startedAt: number; readonly from: number; drawnAt?: number }
  | undefined;

function describe({ task, done, total, unit }: Progress, seconds: number, from: number): string {
  const amount =
    unit === "bytes"
      ? `${bytes(done)} of ${bytes(total)}`
      : `${count(Math.floor(done))}/${count(total)} ${unit}`;
  const bar = "█".repeat(Math.floor(Math.min(1, done / total) * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
  if (done >= total) return `${task} ${bar} ${amount} in ${duration(seconds)}`;
  return `${task} ${bar} ${amount}${done > from ? `, ${duration((seconds * (total - done)) / (done - from))} left` : ""}`;
}

/** Draws as it is called, not on a timer: a model's step blocks the event loop. */
export function onProgress(progress: Progress): void {
  // A signal handler cannot run while the thread is busy. Without one, Ctrl-C ends the process at once, which loses nothing more.
  if (progress.blocking) process.removeAllListeners("SIGINT");
  const now = performance.now();
  if (current?.task !== progress.task) closeProgress();
  if (progress.notice) return void stderr.write(`${progress.task}\n`);
  current ??= { task: progress.task, startedAt: now, from: progress.done };
  const finished = progress.done >= progress.total;
  const waited = now - (current.drawnAt ?? current.startedAt);
  const opening = stderr.isTTY && current.drawnAt === undefined;
  if (
    opening ||
    waited >= MS_BETWEEN_DRAWS ||
    (finished && (stderr.isTTY || now - current.startedAt > 1000))
  ) {
    const line = describe(progress, (now - current.startedAt) / 1000, current.from);
    stderr.write(stderr.isTTY ? `\r${line.slice(0, (stderr.columns || 80) - 1)}\x1b[K` : `${line}\n`);
    current.drawnAt = now;
  }
  if (finished) closeProgress();
}

export function closeProgress(): void {
  if (stderr.isTTY && current?.drawnAt !== undefined) stderr.write("\n");
  current = undefined;
}
