import { type ProgressOptions, startTask } from "../base/progress.js";
import { seededRandom } from "../math/random.js";
import { type Completion, promptOf, type Sampling, type Transcript } from "../transcripts/transcript.js";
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
    yield { transcript: call.transcript, completion: { text: wholeText(reply), finish: reply.finish } };
  }
}

function requestFor(transcript: Transcript, sampling: Sampling): ChatRequest {
  const messages = promptOf(transcript).map(({ role, content }) => ({ role, content }));
  return {
    messages: messages as ChatRequest["messages"],
    temperature: sampling.temperature,
    top_p: sampling.topP,
    max_tokens: sampling.maxNewTokens,
    // One seed for all would make every sample of a prompt the same.
    seed: Math.floor(seededRandom(sampling.seed, transcript.id)() * 2 ** 31),
  };
}

/** Reasoning goes back in front of the answer, as reasoning models write it, and so becomes the scratchpad. */
function wholeText({ reasoning, answer }: Reply): string {
  if (reasoning === "") return answer;
  return answer.trim() === "" ? `<think>\n${reasoning}` : `<think>\n${reasoning}\n</think>\n\n${answer}`;
}
