// Samples responses to prompts with a local model.

import type { Checkpoint } from "../checkpoint/open-checkpoint.js";
import type { Edit } from "../checkpoint/run/edits.js";
import { encodeTranscript } from "../checkpoint/text/chat.js";
import { joinRuns } from "../checkpoint/text/word-cache.js";
import type { Completer, Drafts } from "../store/responses.js";
import type { Input } from "../study/read-input.js";
import { DEFAULT_SAMPLING } from "../study/study.js";
import { promptOf, type Sampling, type Transcript, withResponse } from "../transcripts/transcript.js";
import type { Draft, Job, JobResult } from "./model/job.js";
import type { Model } from "./model/model.js";
import type { FileScoring } from "./odds-journal.js";
import { asSampled } from "./open-input.js";
import { checkLength, type ReadJob } from "./positions.js";

/** The options win over the study, and the study over the defaults. */
export function samplingFor(options: Partial<Sampling>, { study }: Input): Sampling {
  const setting = (name: keyof Sampling) => options[name] ?? (study?.sampling ?? DEFAULT_SAMPLING)[name];
  return {
    temperature: setting("temperature"),
    topP: setting("topP"),
    maxNewTokens: setting("maxNewTokens"),
    seed: setting("seed"),
  };
}

interface SampleOptions {
  /** What progress reports call the sampling. */
  readonly task?: string;
  /** The edits to the residual stream of a prompt and its response. */
  readonly editsFor?: (prompt: Transcript) => readonly Edit[];
  /** Scores each response's decision as it ends, on the keys that sampling has left. */
  readonly scoring?: FileScoring;
}

/** A job that samples a transcript's response. Its span is the prompt's, which stands in for its row in estimates. */
export interface SamplingJob extends ReadJob {
  /** What the response's text starts with, as the prompt has opened it. */
  readonly opening: string;
}

export function planSampling(
  checkpoint: Checkpoint,
  transcript: Transcript,
  sampling: Sampling,
): SamplingJob {
  const prompt = { ...transcript, messages: promptOf(transcript) };
  const { tokens, promptLength, opening } = encodeTranscript(checkpoint.chat, prompt);
  checkLength(checkpoint, transcript, promptLength, sampling.maxNewTokens);
  const spans = [{ start: promptLength - 1, end: promptLength }];
  return {
    id: transcript.id,
    transcript,
    tokens,
    promptLength,
    positions: ["prompt"],
    spans,
    sampling,
    opening,
  };
}

/** The job that continues a response from the tokens that a stopped run had drawn. */
export function continued(job: SamplingJob, drafts?: Drafts): SamplingJob {
  const drawn = drafts?.get(job.transcript) ?? [];
  return drawn.length > 0 ? { ...job, tokens: joinRuns([job.tokens, drawn]) } : job;
}

/** Makes `Model.run`'s `onDrafts`. */
export const savingTo = (drafts?: Drafts) => async (all: readonly Draft<Job>[]) =>
  drafts?.save(all.map(({ job, drawn }) => ({ prompt: (job as SamplingJob).transcript, drawn })));

/** A result's prompt and response, if its job sampled one. */
export function completionIn({ chat }: Checkpoint, { sequence, response }: JobResult<Job>) {
  if (!response) return undefined;
  const { transcript, opening } = sequence as SamplingJob;
  return {
    transcript,
    completion: { text: opening + chat.tokenizer.decode(response.tokens), finish: response.finish },
  };
}

/** Samples with a model here, and yields each response as it ends. */
export function localCompleter(
  model: Model,
  sampling: Sampling,
  { task = "Sampling", editsFor, scoring }: SampleOptions = {},
): Completer {
  const { checkpoint } = model;
  return async function* (prompts, drafts) {
    const jobs = prompts.map((prompt) =>
      continued({ ...planSampling(checkpoint, prompt, sampling), edits: editsFor?.(prompt) }, drafts),
    );
    const answered = new Map<Job, Transcript>();
    const followUps =
      scoring && ((job: Job) => scoring.jobsFor(asSampled(checkpoint.chat, answered.get(job)!)));
    for await (const result of model.run<Job>(jobs, { task, onDrafts: savingTo(drafts), followUps })) {
      scoring?.add(result);
      const sampled = completionIn(checkpoint, result);
      if (!sampled) continue;
      answered.set(result.sequence, withResponse(sampled.transcript, sampled.completion));
      yield sampled;
    }
  };
}

/** Returns each prompt with a response, in the prompts' order. */
export async function sampleResponses(
  model: Model,
  prompts: readonly Transcript[],
  sampling: Sampling,
  options?: SampleOptions,
): Promise<Transcript[]> {
  const sampled = new Map<Transcript, Transcript>();
  for await (const { transcript, completion } of localCompleter(model, sampling, options)(prompts)) {
    sampled.set(transcript, withResponse(transcript, completion));
  }
  return prompts.map((prompt) => sampled.get(prompt)!);
}
