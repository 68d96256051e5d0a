// Finds from a server's token counts that it cut a prompt to fit its context, as Ollama does without an error.
import { sum } from "../base/collections.js";
import { count } from "../base/format.js";
import type { Chat } from "./connect.js";
import { CallError, promptTokensIn } from "./reply.js";
import { type ChatRequest, LIMIT_FIELDS } from "./request.js";

/** No context is so small as to cut a prompt of fewer tokens or words than these. */
const SHORT = { tokens: 500, words: 200 };

/** Tokenizers start a token at every word. This much of the words is taken as sure, in case one joins a few. */
const TOKENS_PER_WORD = 0.8;

const PADDING_WORDS = 256;
const PADDING = " and".repeat(PADDING_WORDS);

/** The words that any chat template shows. Some leave out the assistant's earlier reasoning. */
const wordsIn = ({ messages }: ChatRequest): number =>
  sum(
    messages.map(({ role, content }) => {
      const shown = role === "assistant" ? content.split("</think>").at(-1)! : content;
      return shown.split(/\s+/).filter((word) => /[\p{L}\p{N}]/u.test(word)).length;
    }),
  );

/** The request with more words, for the fewest tokens in reply. Words at the start keep a server from reusing its cache. */
function padded(request: ChatRequest, atStart: boolean): ChatRequest {
  const at = atStart ? 0 : request.messages.length - 1;
  const { content, ...message } = request.messages[at]!;
  const limit = LIMIT_FIELDS.find((name) => name in request) ?? "max_tokens";
  const messages = request.messages.with(at, {
    ...message,
    content: atStart ? PADDING + content : content + PADDING,
  });
  return { ...request, messages, [limit]: 16 };
}

/**
 * Makes the function that throws if a prompt was cut. We lack the server's tokenizer, so a count in doubt is checked by
 * one more call with a longer prompt: a count that stays the same has met a limit, and one that stays below the number
 * of words has lost some. A low count alone may only mean that the server leaves out cached tokens. Only a prompt that
 * is longer than any that was read whole is in doubt, so a run makes few such calls.
 */
export function cutPromptCheck(chat: Chat): (request: ChatRequest, tokens: number) => Promise<void> {
  /** The most tokens and characters that the server has been seen to read whole. */
  const proven = { tokens: 0, characters: 0 };
  let queue: Promise<unknown> = Promise.resolve();

  async function check(request: ChatRequest, tokens: number): Promise<void> {
    const characters = sum(request.messages.map(({ content }) => content.length));
    if (tokens < proven.tokens && characters <= proven.characters) return;
    const words = wordsIn(request);
    const least = words > SHORT.words ? TOKENS_PER_WORD * words : 0;
    if (tokens < SHORT.tokens && tokens >= least) return;
    const longer = await chat(padded(request, tokens < least), promptTokensIn).catch((error) => {
      // A server that refuses a prompt for its length does not cut one.
      if (error instanceof CallError && error.fault === "prompt") return 0;
      throw error;
    });
    if (longer === tokens || Math.max(tokens, longer) < least) {
      throw new CallError(
        `the server cut the prompt. It counts ${count(tokens)} tokens in ${count(words)} words${longer === tokens ? ", and as many when more words are added" : ""}. Give it a longer context (in Ollama, OLLAMA_CONTEXT_LENGTH).`,
        "fatal",
      );
    }
    proven.tokens = Math.max(proven.tokens, tokens + 1, longer);
    // Half of the padding is left as a margin, since another prompt may have more tokens to a character.
    const margin = longer - tokens >= PADDING_WORDS ? PADDING.length / 2 : 0;
    proven.characters = Math.max(proven.characters, characters + margin);
  }

  return async (request, tokens) => {
    // Some servers have no count, and give 0 or 1 in its place.
    if (tokens <= 1) return;
    // Checks take turns, as the first settles most of the others.
    const checked = queue.then(() => check(request, tokens));
    queue = checked.catch(() => {});
    return checked;
  };
}
