import { z } from "zod";
import { startTask } from "../base/progress.js";
import { UserError } from "../base/user-error.js";
import { seededRandom } from "../math/random.js";
import { startsInsideReasoning } from "../transcripts/response-parts.js";
import {
  type Completion,
  isResult,
  isSystem,
  type Message,
  promptOf,
  proseOf,
  type Sampling,
  type Transcript,
  turn,
} from "../transcripts/transcript.js";
import { type CallOptions, callAll } from "./call-all.js";
import { connect } from "./connect.js";
import { baseUrl, isOpenAI } from "./endpoint.js";
import { CallError, parseBody, type Reply } from "./reply.js";
import type { ChatRequest } from "./request.js";

const VLLM = { top_k: -1, min_p: 0, repetition_penalty: 1 };

/**
 * The fields that turn off what a server would add to our sampling, from its own defaults or a checkpoint's
 * generation_config.json. They are listed by the owner that each server gives its models, as other servers refuse them.
 */
const PLAIN_SAMPLING = new Map<string, object>([
  ["vllm", VLLM],
  ["sglang", VLLM],
  [
    "llamacpp",
    {
      top_k: 0,
      min_p: 0,
      typical_p: 1,
      top_n_sigma: -1,
      repeat_penalty: 1,
      presence_penalty: 0,
      frequency_penalty: 0,
      dry_multiplier: 0,
      xtc_probability: 0,
      dynatemp_range: 0,
      mirostat: 0,
      // Its own order has the temperature last, where ours and transformers' have it before top_p.
      samplers: ["penalties", "dry", "temperature", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc"],
    },
  ],
]);

const modelsSchema = z.object({
  data: z.array(z.object({ id: z.unknown(), owned_by: z.unknown() }).partial()),
});

async function plainSampling(options: CallOptions): Promise<object> {
  const endpoint = baseUrl(options.endpoint);
  if (isOpenAI(endpoint)) return {};
  const list = await connect(options)
    .models()
    .catch((error) => {
      throw error instanceof CallError ? new UserError(`${endpoint}: ${error.message}`) : error;
    });
  const models = modelsSchema.safeParse(parseBody(list)).data?.data ?? [];
  const model = models.find(({ id }) => id === options.model) ?? models[0];
  return PLAIN_SAMPLING.get(String(model?.owned_by)) ?? {};
}

export interface CompleteOptions extends Omit<CallOptions, "optional"> {
  /** Which settings the user or the study chose. A server that refuses one of those ends the run. */
  readonly asked?: { readonly temperature: boolean; readonly seed: boolean };
}

/**
 * Samples a response to each transcript's prompt, and yields them in any order. If calls fail, it throws a
 * `CallsFailed` after it has yielded all that succeeded.
 */
export async function* completeAll(
  transcripts: readonly Transcript[],
  { temperature, topP, maxNewTokens, seed }: Sampling,
  { asked = { temperature: true, seed: true }, ...options }: CompleteOptions,
): AsyncGenerator<{ transcript: Transcript; completion: Completion }> {
  const isOfficial = isOpenAI(baseUrl(options.endpoint));
  const fields = {
    temperature,
    // A server's own top_p may be below 1, though OpenAI's is not.
    top_p: topP < 1 || (temperature > 0 && !isOfficial) ? topP : undefined,
    [isOfficial ? "max_completion_tokens" : "max_tokens"]: maxNewTokens,
    ...(await plainSampling(options)),
  };
  // A model that refuses a temperature or a top_p samples with 1, so asking for that needs no field.
  const optional = [
    ...(topP === 1 || (temperature === 0 && asked.temperature) ? ["top_p"] : []),
    ...(asked.seed ? [] : ["seed"]),
    ...(asked.temperature && temperature !== 1 ? [] : ["temperature"]),
  ];
  // One seed for all would make every sample of a prompt the same.
  const seedOf = ({ id }: Transcript) =>
    temperature > 0 || asked.seed ? Math.floor(seededRandom(seed, id)() * 2 ** 31) : undefined;
  const calls = transcripts.map((transcript) => ({
    id: transcript.id,
    transcript,
    request: { ...promptFields(transcript), ...fields, seed: seedOf(transcript) },
  }));
  const advance = startTask(options, "Sampling", transcripts.length, "responses");
  for await (const { call, reply, sent } of callAll(calls, { ...options, optional })) {
    advance();
    const { messages: _, tools: __, chat_template_kwargs: ___, ...endpoint_fields } = sent;
    yield { transcript: call.transcript, completion: { ...completionOf(reply), endpoint_fields } };
  }
}

/**
 * Messages as every server takes them. Many templates print nothing for `developer`, and OpenAI reads `system` as that.
 * Servers want an id on each call, so calls without one are numbered, and results without one answer them in turn.
 */
function messagesFor(prompt: readonly Message[]): ChatRequest["messages"] {
  let unanswered: string[] = [];
  let numbered = 0;
  const messages = prompt.map((message) => {
    const { role, content, name, reasoning_content, tool_call_id } = message;
    if (isResult(message)) {
      const id = tool_call_id ?? unanswered[0];
      unanswered = unanswered.filter((each) => each !== id);
      return { role: "tool", content, tool_call_id: id };
    }
    const tool_calls = message.tool_calls?.map(({ id, type, function: called }) => ({
      id: id ?? `call${String(++numbered).padStart(5, "0")}`,
      type,
      function: called,
    }));
    unanswered = tool_calls?.map(({ id }) => id) ?? unanswered;
    return { role: isSystem(message) ? "system" : role, content, name, reasoning_content, tool_calls };
  });
  return messages as ChatRequest["messages"];
}

const promptFields = (transcript: Transcript): ChatRequest => ({
  messages: messagesFor(promptOf(transcript)),
  tools: transcript.tools,
  chat_template_kwargs: transcript.chat_template_kwargs,
});

/** Reasoning goes back in front of the answer, as reasoning models write it, and so becomes the scratchpad. */
function completionOf({ reasoning, answer, calls, finish }: Reply): Completion {
  const text = proseOf({
    role: "assistant",
    content: answer,
    reasoning_content: reasoning,
    tool_calls: calls,
  });
  return { text, ...(calls.length > 0 && { tool_calls: calls }), finish };
}

/** Room for a reasoning model to finish its thoughts about a greeting. */
const TRIAL_TOKENS = 1024;

/** Whether the server's template opens a block of reasoning that it does not keep apart. One short exchange shows it. */
export async function opensReasoning(
  { chat_template_kwargs, reasoning_tags }: Transcript,
  options: CallOptions,
): Promise<boolean> {
  const trial = {
    id: "a trial of the chat template",
    messages: turn("user", 'Say only "Hello".'),
    chat_template_kwargs,
  };
  const request = { ...promptFields(trial), temperature: 0.6, max_tokens: TRIAL_TOKENS };
  for await (const { reply } of callAll([{ id: trial.id, request }], {
    ...options,
    optional: ["temperature"],
  }))
    return startsInsideReasoning(reply.answer, { reasoning_tags });
  return false;
}
