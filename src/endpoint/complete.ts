import { type ProgressOptions, startTask } from "../base/progress.js";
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
import { callAll } from "./call-all.js";
import type { ChatRequest, Reply } from "./connect.js";
import type { EndpointOptions } from "./endpoint.js";

/**
 * Samples a response to each transcript's prompt, and yields them in any order. If calls fail, it throws a
 * `UserError` after it has yielded all that succeeded.
 */
export async function* completeAll(
  transcripts: readonly Transcript[],
  sampling: Sampling,
  options: EndpointOptions & ProgressOptions,
): AsyncGenerator<{ transcript: Transcript; completion: Completion }> {
  const advance = startTask(options, "Sampling", transcripts.length, "responses");
  const calls = transcripts.map((transcript) => ({
    id: transcript.id,
    transcript,
    request: requestFor(transcript, sampling),
  }));
  for await (const { call, reply } of callAll(calls, options)) {
    advance();
    yield { transcript: call.transcript, completion: completionOf(reply) };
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

function requestFor(transcript: Transcript, sampling: Sampling): ChatRequest {
  return {
    messages: messagesFor(promptOf(transcript)),
    tools: transcript.tools as ChatRequest["tools"],
    chat_template_kwargs: transcript.chat_template_kwargs,
    temperature: sampling.temperature,
    top_p: sampling.topP,
    max_tokens: sampling.maxNewTokens,
    // One seed for all would make every sample of a prompt the same.
    seed: Math.floor(seededRandom(sampling.seed, transcript.id)() * 2 ** 31),
  };
}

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
  options: EndpointOptions,
): Promise<boolean> {
  const trial = {
    id: "a trial of the chat template",
    messages: turn("user", 'Say only "Hello".'),
    chat_template_kwargs,
  };
  const request = requestFor(trial, { temperature: 0.6, topP: 1, maxNewTokens: TRIAL_TOKENS, seed: 0 });
  for await (const { reply } of callAll([{ id: trial.id, request }], options))
    return startsInsideReasoning(reply.answer, { reasoning_tags });
  return false;
}
