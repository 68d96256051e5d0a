// Runs jobs that sample: draws each token, counts progress, and hands out drafts for a run that may be stopped.
import { sum } from "../../base/collections.js";
import type { ProgressOptions } from "../../base/progress.js";
import type { OpenChat } from "../../checkpoint/text/open-chat.js";
import { allFinite } from "../../math/linear-algebra.js";
import { seededRandom } from "../../math/random.js";
import type { Sampling } from "../../transcripts/transcript.js";
import { drawToken, isGreedy } from "../engine/draw-token.js";
import { type Engine, outputsOf } from "../engine/engine.js";
import { sample } from "../engine/sample.js";
import type { Draft, Job, JobResult } from "./job.js";
import { nonFiniteError } from "./non-finite.js";

interface SampleJobsOptions<J extends Job> extends ProgressOptions {
  readonly sampling: Sampling;
  readonly task: string;
  /** The most memory that a batch's keys and residual streams may take. */
  readonly batchBytes: number;
  readonly streamBytes: number;
  readonly onDrafts?: (drafts: readonly Draft<J>[]) => Promise<void>;
  /** Jobs that only read, and run in the same tree. */
  readonly reads: readonly J[];
  readonly followUps?: (job: J) => readonly J[];
}

const DRAFT_MS = 30_000;

/** After this many readings with no token drawn, progress tells of those instead. */
const LONG_READ = 32;

/** Samples jobs that all have the same settings, and yields each as its response ends. */
export async function* sampleJobs<J extends Job>(
  engine: Engine,
  { tokenizer, endTokens }: Pick<OpenChat, "tokenizer" | "endTokens">,
  jobs: readonly J[],
  { sampling, task, onDrafts, onProgress, followUps, ...options }: SampleJobsOptions<J>,
): AsyncGenerator<JobResult<J>> {
  const { maxNewTokens, seed } = sampling;
  const prompts = jobs.map((job) => {
    const { id, tokens, promptLength, edits } = job;
    const drawn = [...tokens.subarray(promptLength)];
    return { job, drawn, id, tokens, promptLength, edits, spans: [], wantsLogits: true };
  });
  type Prompt = (typeof prompts)[number];

  // Each token counts as part of a response, as whole responses end too rarely to tell the time left.
  let done = sum(prompts.map(({ drawn }) => drawn.length));
  const unread = new Set<Job>(options.reads);
  let readInARow = 0;
  const advance = (tokens: number) => {
    [done, readInARow] = [done + tokens, 0];
    onProgress?.({ task, done: done / maxNewTokens, total: prompts.length, unit: "responses" });
  };
  const unfinished = new Set<Prompt>();
  let savedAt = Date.now();

  async function draw(prompt: Prompt, logits: Float32Array): Promise<number> {
    if (!allFinite(logits)) {
      const batch = [...unfinished].map((each) => ({
        ...each,
        tokens: Int32Array.from([...each.tokens.subarray(0, each.promptLength), ...each.drawn]),
      }));
      throw await nonFiniteError([...prompts, ...options.reads], prompt, engine.runtime, batch);
    }
    if (Date.now() - savedAt > DRAFT_MS) {
      await onDrafts?.([...unfinished]);
      savedAt = Date.now();
    }
    // A draw's random numbers depend only on the seed, the id and the token's place, so batching cannot change them.
    const random = seededRandom(seed, prompt.id, prompt.drawn.length);
    // A padded vocabulary has ids with no text, which are never drawn.
    const token = await drawToken(logits.subarray(0, tokenizer.size), sampling, random);
    prompt.drawn.push(token);
    if (endTokens.has(token) || prompt.drawn.length >= maxNewTokens) unfinished.delete(prompt);
    else unfinished.add(prompt);
    advance(1);
    return token;
  }

  advance(0);
  for await (const result of sample(engine, prompts, {
    ...options,
    maxNewTokens,
    endTokens,
    draw,
    isGreedy: isGreedy(sampling),
    followUps: followUps && (({ job }) => followUps(job)),
  })) {
    if ("sequence" in result) {
      if (!outputsOf(result).every(allFinite)) {
        const all = new Set<Job>([...prompts, ...options.reads, result.sequence]);
        throw await nonFiniteError([...all], result.sequence, engine.runtime);
      }
      if (unread.delete(result.sequence) && ++readInARow >= LONG_READ) {
        const total = options.reads.length;
        onProgress?.({ task: "Extracting", done: total - unread.size, total, unit: "readings" });
      }
      yield result;
      continue;
    }
    const {
      prompt: { job, drawn },
      finish,
    } = result;
    if (drawn.length < maxNewTokens) advance(maxNewTokens - drawn.length);
    const tokens = finish === "stop" ? drawn.slice(0, -1) : drawn;
    yield { sequence: job, means: [], response: { tokens, finish } };
  }
}
