export interface Progress {
  /** What is being done, such as "Sampling". A new name starts a new bar. */
  readonly task: string;
  readonly done: number;
  readonly total: number;
  /** What is counted, in the plural: "bytes", "tokens", "responses". */
  readonly unit: string;
  /** From here on, the thread may be busy for many seconds at a time. */
  readonly blocking?: boolean;
  /** The task is a sentence that the user should read before the work starts. Nothing is counted. */
  readonly notice?: boolean;
}

export interface ProgressOptions {
  readonly onProgress?: (progress: Progress) => void;
}

/** Announces a task, of which `done` may be done already, and returns the function that advances it. */
export function startTask(
  { onProgress }: ProgressOptions,
  task: string,
  total: number,
  unit: string,
  done = 0,
): (amount?: number) => void {
  const advance = (amount = 1): void => {
    done += amount;
    if (total > 0) onProgress?.({ task, done, total, unit });
  };
  advance(0);
  return advance;
}

export function announce({ onProgress }: ProgressOptions, sentence: string | undefined): void {
  if (sentence) onProgress?.({ task: sentence, done: 1, total: 1, unit: "notices", notice: true });
}
