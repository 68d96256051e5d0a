// Samples responses to prompts with a local model.

import type { Edit } from "../checkpoint/run/edits.js";
import { encodeTranscript } from "../checkpoint/text/chat.js";
import type { Completer } from "../store/responses.js";
import type { Input } from "../study/read-input.js";
import { DEFAULT_SAMPLING } from "../study/study.js";
import { promptOf, type Sampling, type Transcript, withResponse } from "../transcripts/transcript.js";
import type { Model } from "./model/model.js";
import { checkLength } from "./positions.js";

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
}

/** Samples with a model here, and yields each response as it ends. */
export function localCompleter(
  model: Model,
  sampling: Sampling,
  { task = "Sampling", editsFor }: SampleOptions = {},
): Completer {
  const { checkpoint } = model;
  return async function* (prompts, drafts) {
    const jobs = prompts.map((prompt) => {
      const { tokens, opening } = encodeTranscript(checkpoint.chat, {
        ...prompt,
        messages: promptOf(prompt),
      });
      checkLength(checkpoint, prompt, tokens.length, sampling.maxNewTokens);
      const drawn = drafts?.get(prompt) ?? [];
      const continued = drawn.length > 0 ? Int32Array.from([...tokens, ...drawn]) : tokens;
      return {
        id: prompt.id,
        tokens: continued,
        promptLength: tokens.length,
        spans: [],
        sampling,
        edits: editsFor?.(prompt),
        prompt,
        opening,
      };
    });
    const results = model.run(jobs, {
      task,
      onDrafts: async (all) => drafts?.save(all.map(({ job, drawn }) => ({ prompt: job.prompt, drawn }))),
    });
    for await (const { sequence: job, response } of results) {
      const text = job.opening + checkpoint.chat.tokenizer.decode(response!.tokens);
      yield { transcript: job.prompt, completion: { text, finish: response!.finish } };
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
