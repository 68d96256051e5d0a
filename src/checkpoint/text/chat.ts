import { sharedLength } from "../../base/collections.js";
import { messageOf, option, UserError } from "../../base/user-error.js";
import { type Message, promptOf, responseOf, type Transcript } from "../../transcripts/transcript.js";
import type { Tokenizer } from "./tokenizer.js";

/** How a model sees conversations. */
export interface Chat {
  readonly tokenizer: Tokenizer;
  readonly template: string;
  /** The tokens that end a response. */
  readonly endTokens: ReadonlySet<number>;
}

export interface Encoded {
  /** The prompt and then the response, without its end-of-turn. */
  readonly tokens: Int32Array;
  readonly promptLength: number;
  /** Past `promptLength` when the template puts a header of its own before a response. */
  readonly responseStart: number;
  /**
   * The `<think>` with which some templates end the prompt, or else empty. A response's text starts with it, but not
   * its tokens.
   */
  readonly opening: string;
}

/**
 * Templates that print the date are given this one, which is Llama 3.1's own, so that every day gives the same
 * tokens.
 */
const DATE: Readonly<Record<string, string>> = {
  Y: "2024",
  m: "07",
  d: "26",
  b: "Jul",
  B: "July",
  H: "00",
  M: "00",
  "%": "%",
};
const fixedDate = (format: string) => format.replace(/%(.)/g, (code, letter) => DATE[letter] ?? code);

const PLACEHOLDER = "RESPONSEPLACEHOLDER";

type Renderer = Pick<Chat, "tokenizer" | "template">;

const render = ({ tokenizer, template }: Renderer, messages: readonly Message[], response?: string): string =>
  tokenizer.render(
    response === undefined ? messages : [...messages, { role: "assistant", content: response }],
    `{% set strftime_now = fixed_date %}${template.startsWith("\n") ? "\n" : ""}${template}`,
    { add_generation_prompt: response === undefined, fixed_date: fixedDate },
  );

/** The control token with which the template ends a response, which some configs forget to list. */
export function endOfTurn(renderer: Renderer): string | undefined {
  const text = render(renderer, [{ role: "user", content: "Hello" }], PLACEHOLDER);
  return renderer.tokenizer.controlIn(text.split(PLACEHOLDER)[1] ?? "");
}

/**
 * The response as the template sets it after the prompt: maybe behind a header, maybe trimmed. Where the template
 * rewrites it, as those that drop reasoning do, it follows the prompt word for word, as when it was sampled.
 */
function setResponse(
  chat: Chat,
  messages: readonly Message[],
  response: string,
): { header: string; body: string } {
  const [prompt, example] = [render(chat, messages), render(chat, messages, PLACEHOLDER)];
  // Mistral's template drops the system prompt once there is a response, but sets the response as it always does.
  if (!example.startsWith(prompt) && messages.length > 1 && messages[0]!.role === "system") {
    return setResponse(chat, messages.slice(1), response);
  }
  const after = (text: string) => (text.startsWith(prompt) ? text.slice(prompt.length) : "");
  const header = after(example).split(PLACEHOLDER)[0]!;
  const rendered = after(render(chat, messages, response));
  const body = [response, response.trim()].find((form) => rendered.startsWith(header + form));
  // Qwen3's header is an empty <think> block, which a response that was cut off inside its own never followed.
  const firstLine = header.trim().split("\n")[0]!;
  const repeatsHeader = firstLine !== "" && response.trimStart().startsWith(firstLine);
  return body === undefined || repeatsHeader ? { header: "", body: response } : { header, body };
}

function encode(chat: Chat, messages: readonly Message[], response?: string): Encoded {
  const { tokenizer } = chat;
  const prompt = render(chat, messages);
  const promptTokens = tokenizer.encode(prompt);
  const promptLength = promptTokens.length;
  const opening = /<think>\s*$/.exec(prompt.slice(-20))?.[0] ?? "";
  if (response === undefined) {
    return { tokens: Int32Array.from(promptTokens), promptLength, responseStart: promptLength, opening };
  }

  /**
   * The tokens of the prompt followed by `text`. The prompt's tokens never change: a model cannot merge its first
   * character into them.
   */
  const continued = (text: string): number[] => {
    const whole = tokenizer.encode(prompt + text);
    return sharedLength(whole, promptTokens) === promptLength
      ? whole
      : promptTokens.concat(tokenizer.encode(text));
  };
  const { header, body } = opening
    ? { header: "", body: response.replace(opening.endsWith("\n") ? /^\s*<think>\n?/ : /^\s*<think>/, "") }
    : setResponse(chat, messages, response);
  const tokens = continued(header + body);
  const responseStart = header === "" ? promptLength : sharedLength(tokens, continued(header));
  return { tokens: Int32Array.from(tokens), promptLength, responseStart, opening };
}

export function encodeTranscript(chat: Chat, transcript: Transcript): Encoded {
  const fault = (text: string) => new UserError(`Transcript "${transcript.id}": ${text}`);
  const messages = promptOf(transcript);
  if (messages.length === 0)
    throw fault("it has no prompt before its response. Add the messages that led to it.");
  let encoded: Encoded;
  try {
    encoded = encode(chat, messages, responseOf(transcript));
  } catch (error) {
    throw fault(
      `the chat template rejects it (${messageOf(error)}). Change its messages, or give another template with ${option("chatTemplate")}.`,
    );
  }
  if (encoded.promptLength === 0)
    throw fault("the chat template renders its prompt as nothing. Check its roles.");
  return encoded;
}
