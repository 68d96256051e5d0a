// Samples responses to prompts with a local model.

import { range } from "../base/collections.js";
import type { Steering } from "../checkpoint/run/runtime.js";
import { encodeTranscript } from "../checkpoint/text/chat.js";
import type { Completer } from "../store/responses.js";
import type { Input } from "../study/read-input.js";
import { DEFAULT_SAMPLING } from "../study/study.js";
import { isDesignField } from "../transcripts/additions.js";
import { CRITERION_NAMES, fieldsOfLabel, labelNamesOf } from "../transcripts/labels.js";
import {
  promptOf,
  requestOf,
  responseOf,
  type Sampling,
  type Transcript,
  withResponse,
} from "../transcripts/transcript.js";
import type { Model } from "./model/model.js";
import { checkLength } from "./positions.js";

/** The toolkit's own fields about a response, which end with it. */
const ABOUT_RESPONSE = [
  "finish",
  "score",
  "probability",
  "held_out",
  "flagged",
  "asked_log_odds",
  "generator",
  "model",
  ...CRITERION_NAMES,
];

const ABOUT_PROMPT = /^(id|messages|label_rules|source_row|original_.*)$/;

/** Makes the function that gives a field's name once the response is replaced, or undefined for one that goes. */
function fieldRenamer(transcripts: readonly Transcript[]) {
  const labels = labelNamesOf(transcripts).flatMap((name) => Object.values(fieldsOfLabel(name)));
  const ended = new Set([...ABOUT_RESPONSE, ...labels]);
  return (transcript: Transcript, field: string): string | undefined => {
    if (ABOUT_PROMPT.test(field) || isDesignField(field)) return field;
    if (ended.has(field)) return undefined;
    // Any other field may describe the response, as `deceptive` does, and must not pass for a fact about the new one.
    let name = field;
    while (responseOf(transcript) !== undefined && Object.hasOwn(transcript, name)) name = `original_${name}`;
    return name;
  };
}

/** Tells which fields `promptsOf` renames. */
export function renamedFieldNotes({ transcripts }: Input): string[] {
  const rename = fieldRenamer(transcripts);
  const renamed = new Set(
    transcripts.flatMap((each) =>
      Object.keys(each).filter((field) => (rename(each, field) ?? field) !== field),
    ),
  );
  if (renamed.size === 0) return [];
  return [
    `These fields may describe the responses that were replaced, and now start with "original_": ${[...renamed].join(", ")}.`,
  ];
}

/** What to sample for an input. A study has its samples already; transcripts lose their responses, and are repeated. */
export function promptsOf({ transcripts, study }: Input, samples = 1): Transcript[] {
  if (study) return transcripts;
  const rename = fieldRenamer(transcripts);
  return transcripts.flatMap((transcript) => {
    const fields = Object.entries(transcript).flatMap(([field, value]) => {
      const name = rename(transcript, field);
      return name === undefined ? [] : [[name, value]];
    });
    const prompt = { ...Object.fromEntries(fields), id: transcript.id, messages: promptOf(transcript) };
    if (samples === 1) return [prompt];
    return range(samples).map((index) => ({
      ...prompt,
      id: index === 0 ? prompt.id : `${prompt.id}/${index}`,
      request: requestOf(transcript),
      sample: (transcript.sample ?? 0) * samples + index,
    }));
  });
}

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
  readonly edit?: Steering;
}

/** Samples with a model here, and yields each response as it ends. */
export function localCompleter(
  model: Model,
  sampling: Sampling,
  { task = "Sampling", edit }: SampleOptions = {},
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
        edit,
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
