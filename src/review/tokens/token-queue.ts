// Gives the review page its token scores: from the store's cache, or else from a model in a process of its own.

import { type ChildProcess, fork } from "node:child_process";
import { join } from "node:path";
import { z } from "zod";
import { groupBy } from "../../base/collections.js";
import { shippedFile, writeWhole } from "../../base/files.js";
import { fingerprint, readJson } from "../../base/json.js";
import type { Progress, ProgressOptions } from "../../base/progress.js";
import { namesOptionsAsFlags, option } from "../../base/user-error.js";
import type { CheckpointOptions } from "../../checkpoint/open-checkpoint.js";
import { readoutOf, type Scorer } from "../../eval/score/scorer.js";
import { namesCheckpoint, reopenOptions } from "../../extract/stored-checkpoint.js";
import { isStore } from "../../store/manifest.js";
import { retiredPrecision } from "../../store/precision.js";
import type { Store } from "../../store/reader.js";
import { contentKeys } from "../../transcripts/identity.js";
import { requestKeyOf, type Transcript } from "../../transcripts/transcript.js";
import type { Review } from "../open-review.js";
import { byScore, type Colouring, scaleSetters, type TokenScores } from "../review-data.js";
import type { WorkerReport, WorkerRequest } from "./token-worker.js";

const CACHE_FORMAT = 1;

const entrySchema = z.object({
  format: z.literal(CACHE_FORMAT),
  tokens: z.object({
    pieces: z.array(z.string()),
    scores: z.array(z.number()),
    attention: z.array(z.number()).optional(),
    promptLength: z.int(),
    responseStart: z.int(),
  }),
});

/** The cache has a file for each transcript, named for its text, in a folder named for the probe's weights and the checkpoint. */
function tokenCache({ folder, manifest }: Store, scorer: Scorer) {
  const { name, fingerprint: checkpoint = name } = manifest.checkpoint;
  const cache = join(folder, "token-scores", fingerprint([checkpoint, readoutOf(scorer)]));
  const contentOf = contentKeys("response");
  const fileOf = (transcript: Transcript) => join(cache, `${contentOf(transcript)}.json`);
  return {
    /** An entry that is damaged counts as absent, and is computed again. */
    read: (transcript: Transcript): Promise<TokenScores | undefined> =>
      readJson(fileOf(transcript), entrySchema).then(
        ({ tokens }) => tokens,
        () => undefined,
      ),
    /** A store that is read-only, or has been moved, goes without. */
    async write(transcript: Transcript, tokens: TokenScores): Promise<void> {
      if (!isStore(folder)) return;
      await writeWhole(fileOf(transcript), JSON.stringify({ format: CACHE_FORMAT, tokens })).catch(() => {});
    },
  };
}

interface QueueOptions extends ProgressOptions {
  /** A checkpoint that the user named, in place of the one that the store's manifest names. */
  readonly checkpoint?: CheckpointOptions;
  /** Why no model may run, if none may. */
  readonly forbidden?: string;
  /** The most transcripts in one run of the model. */
  readonly batch: number;
}

/** Finds a store's token scores in its cache, and has the rest computed by a process that it owns. */
class TokenQueue {
  /** Why no more scores can be computed. */
  private failure: string | undefined;
  private readonly known = new Map<string, Colouring>();
  private readonly cache: ReturnType<typeof tokenCache>;
  private readonly source: CheckpointOptions | undefined;
  private queue: Transcript[] = [];
  private progress?: Progress;
  private worker?: ChildProcess;
  private working?: Promise<void>;

  constructor(
    private readonly store: Store,
    private readonly scorer: Scorer,
    private readonly options: QueueOptions,
  ) {
    this.cache = tokenCache(store, scorer);
    this.source = reopenOptions(store.manifest.checkpoint, options.checkpoint);
    const unnamed = `The store does not say where its model is. Give it with ${option("model")} and ${option("adapter")}.`;
    const retired = this.source?.precision === "int8" && retiredPrecision(store.manifest);
    const stale = retired ? `The store is in ${retired}. Extract it again to score its tokens.` : undefined;
    this.failure = options.forbidden ?? (this.source ? stale : unnamed);
  }

  /** Returns what is known at once. The transcripts that have no scores yet go to the front of the queue. */
  async request(transcripts: readonly Transcript[]): Promise<Colouring[]> {
    for (const transcript of transcripts) {
      const tokens = !this.known.has(transcript.id) && (await this.cache.read(transcript));
      if (tokens) this.known.set(transcript.id, { tokens });
    }
    this.queue = [...new Set([...transcripts, ...this.queue])].filter(({ id }) => !this.known.has(id));
    this.working ??= this.work().finally(() => {
      this.working = undefined;
    });
    return transcripts.map(({ id }) => this.colouringOf(id));
  }

  /** Waits until each transcript's scores are computed or cannot be. */
  async waitFor(transcripts: readonly Transcript[]): Promise<Colouring[]> {
    await this.request(transcripts);
    await this.working;
    return transcripts.map(({ id }) => this.colouringOf(id));
  }

  /** Stops the model. What is cached can still be read. */
  close(reason = "The review was closed."): void {
    this.failure ??= reason;
    this.worker?.kill();
  }

  private colouringOf(id: string): Colouring {
    const known = this.known.get(id);
    if (known) return known;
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

  /** Has the worker score one batch, and resolves to the reason if it failed. */
  private async run(transcripts: readonly Transcript[]): Promise<string | undefined> {
    const { checkpoint, onProgress } = this.options;
    this.worker ??= fork(shippedFile("dist/review/tokens/token-worker.js"), {
      // Opening a page must not start a download that nobody asked for.
      env: { ...process.env, ...(!checkpoint && { HF_HUB_OFFLINE: "1" }) },
      execArgv: [],
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    const { worker } = this;
    const request: WorkerRequest = {
      source: this.source!,
      named: checkpoint !== undefined,
      fingerprint: this.store.manifest.checkpoint.fingerprint,
      // Every token is scored whatever the position, and every transcript has this one.
      projection: { ...readoutOf(this.scorer), position: "prompt" },
      transcripts,
      asFlags: namesOptionsAsFlags(),
    };
    const byId = new Map(transcripts.map((transcript) => [transcript.id, transcript]));
    let writing = Promise.resolve();
    const failure = await new Promise<string | undefined>((end) => {
      const stopped = () => end("The model's process stopped, perhaps for want of memory.");
      worker.removeAllListeners("message").removeAllListeners("exit").once("exit", stopped);
      worker.on("message", (report: WorkerReport) => {
        if ("end" in report) {
          end(report.end ?? undefined);
        } else if ("progress" in report) {
          this.progress = report.progress;
          onProgress?.(report.progress);
        } else if ("missing" in report) {
          this.known.set(report.id, { missing: report.missing });
        } else {
          this.known.set(report.id, { tokens: report.tokens });
          writing = writing.then(() => this.cache.write(byId.get(report.id)!, report.tokens));
        }
      });
      worker.send(request, (error) => error && stopped());
    });
    await writing;
    return failure;
  }
}

export interface TokenOptions extends CheckpointOptions {
  /** How many transcripts, from the top, get token scores before they are opened. 0 never runs the model. */
  readonly colour?: number;
}

const DEFAULT_AHEAD = 200;

/** Opens one queue for each store. A checkpoint in the options is the first store's. */
export function openTokenQueues(
  { stores, scorer, data }: Review,
  options: TokenOptions,
  batch: number,
): TokenQueue[] {
  const { colour, onProgress, ...checkpoint } = options;
  const named = namesCheckpoint(checkpoint) ? checkpoint : undefined;
  return stores.map((store, index) => {
    const isScored = data.stores[index]!.rows.some(({ score }) => score !== null);
    const forbidden = !isScored
      ? `The probe is another checkpoint's. Add ${option("transfer")}.`
      : colour === 0
        ? `They were turned off with ${option("colour", 0)}.`
        : undefined;
    return new TokenQueue(store, scorer, {
      checkpoint: index === 0 ? named : undefined,
      forbidden,
      batch,
      onProgress,
    });
  });
}

/**
 * What to score before it is opened, by store: the first store's top transcripts, those that are shown beside them, and
 * those that set the scale.
 */
export function firstToScore(
  { stores, data }: Review,
  { colour = DEFAULT_AHEAD }: TokenOptions,
): Transcript[][] {
  const ranked = data.stores[0]!.rows.map(({ score }, row) => ({ score, row }))
    .sort(byScore)
    .map(({ row }) => stores[0]!.transcripts[row]!);
  const requests = [...new Set(ranked.slice(0, colour).map(requestKeyOf))];
  return stores.map(({ transcripts }, store) => {
    const groups = groupBy(transcripts, requestKeyOf);
    const top = requests.flatMap((request) => groups.get(request) ?? []);
    return store === 0 && colour > 0 ? [...new Set([...scaleSetters(ranked), ...top])] : top;
  });
}
