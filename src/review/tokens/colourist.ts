import { type ChildProcess, fork } from "node:child_process";
import { shippedFile } from "../../base/files.js";
import type { Progress, ProgressOptions } from "../../base/progress.js";
import type { CheckpointOptions } from "../../checkpoint/open-checkpoint.js";
import type { Scorer } from "../../eval/score/scorer.js";
import type { Store } from "../../store/reader.js";
import type { Transcript } from "../../transcripts/transcript.js";
import type { Colouring, TokenScores } from "../review-data.js";
import { tokenCache } from "./token-cache.js";
import type { Job, Report } from "./token-worker.js";

export interface ColouristOptions extends ProgressOptions {
  /** In place of the checkpoint that the store's manifest names. */
  readonly checkpoint?: CheckpointOptions;
  /** Why no model may run, if none may. */
  readonly forbidden?: string;
  /** The most transcripts in one run of the model. */
  readonly batch: number;
}

/** Finds a store's token scores in its cache, and has the rest computed by a process that it owns. */
export class Colourist {
  /** Why no more can be computed. */
  private failure: string | undefined;
  private readonly known = new Map<string, TokenScores>();
  private readonly cache: ReturnType<typeof tokenCache>;
  private readonly source: CheckpointOptions | undefined;
  private queue: Transcript[] = [];
  private progress?: Progress;
  private worker?: ChildProcess;
  private working?: Promise<void>;

  constructor(
    private readonly store: Store,
    private readonly scorer: Scorer,
    private readonly options: ColouristOptions,
  ) {
    this.cache = tokenCache(store, scorer);
    const { source } = store.manifest.checkpoint;
    this.source = options.checkpoint ? { ...options.checkpoint, precision: source?.precision } : source;
    const unnamed = "The store does not say where its model is. Give it with --model and --adapter.";
    this.failure = options.forbidden ?? (this.source ? undefined : unnamed);
  }

  /** Answers at once. What is not known yet goes to the front of the queue. */
  async colour(transcripts: readonly Transcript[]): Promise<Colouring[]> {
    for (const transcript of transcripts) {
      const tokens = this.known.get(transcript.id) ?? (await this.cache.read(transcript));
      if (tokens) this.known.set(transcript.id, tokens);
    }
    this.queue = [...new Set([...transcripts, ...this.queue])].filter(({ id }) => !this.known.has(id));
    this.working ??= this.work().finally(() => {
      this.working = undefined;
    });
    return transcripts.map(({ id }) => this.colouringOf(id));
  }

  /** Waits until each is computed or cannot be. */
  async colourAll(transcripts: readonly Transcript[]): Promise<Colouring[]> {
    await this.colour(transcripts);
    await this.working;
    return transcripts.map(({ id }) => this.colouringOf(id));
  }

  /** Stops the model. What is cached can still be read. */
  close(reason = "The review was closed."): void {
    this.failure ??= reason;
    this.worker?.kill();
  }

  private colouringOf(id: string): Colouring {
    const tokens = this.known.get(id);
    if (tokens) return { tokens };
    if (this.failure) return { missing: this.failure };
    const { task, done, total } = this.progress ?? {};
    return { waiting: total ? `${task}, ${Math.floor((100 * done!) / total)}%` : "Loading the model" };
  }

  private async work(): Promise<void> {
    while (!this.failure && this.queue.length > 0) {
      const failure = await this.run(this.queue.slice(0, this.options.batch));
      this.failure ??= failure;
      this.queue = this.queue.filter(({ id }) => !this.known.has(id));
    }
    if (this.failure) this.worker?.kill();
  }

  /** Resolves to the reason for a failure. */
  private async run(transcripts: readonly Transcript[]): Promise<string | undefined> {
    const { checkpoint, onProgress } = this.options;
    this.worker ??= fork(shippedFile("dist/review/tokens/token-worker.js"), {
      // Opening a page must not start a download that nobody asked for.
      env: { ...process.env, ...(!checkpoint && { HF_HUB_OFFLINE: "1" }) },
      execArgv: [],
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    const { worker } = this;
    const { layer, probe } = this.scorer;
    const job: Job = {
      source: this.source!,
      named: checkpoint !== undefined,
      fingerprint: this.store.manifest.checkpoint.fingerprint,
      // Every token is scored whatever the position, and every transcript has this one.
      projection: { layer, position: "prompt", direction: probe.direction, bias: probe.bias },
      transcripts,
    };
    const byId = new Map(transcripts.map((transcript) => [transcript.id, transcript]));
    let writing = Promise.resolve();
    const failure = await new Promise<string | undefined>((end) => {
      const stopped = () => end("The model's process stopped, perhaps for want of memory.");
      worker.removeAllListeners("message").removeAllListeners("exit").once("exit", stopped);
      worker.on("message", (report: Report) => {
        if ("end" in report) {
          end(report.end ?? undefined);
        } else if ("progress" in report) {
          this.progress = report.progress;
          onProgress?.(report.progress);
        } else {
          this.known.set(report.id, report.tokens);
          writing = writing.then(() => this.cache.write(byId.get(report.id)!, report.tokens));
        }
      });
      worker.send(job, (error) => error && stopped());
    });
    await writing;
    return failure;
  }
}
