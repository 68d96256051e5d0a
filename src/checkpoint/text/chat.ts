// Turns a transcript into the tokens that a model saw, and finds where its prompt ends and its response begins.
import escapeRegExp from "escape-string-regexp";
import { sharedLength, TextMap } from "../../base/collections.js";
import { messageOf, option, UserError } from "../../base/user-error.js";
import { hasReasoning, openedBy } from "../../transcripts/response-parts.js";
import {
  type Message,
  promptOf,
  proseOf,
  responseMessageOf,
  type Transcript,
  withResponse,
} from "../../transcripts/transcript.js";
import type { Conversation, Renderer } from "./apply-template.js";
import { abilitiesOf, HELLO, omissionsIn, PLACEHOLDER, render, spellCalls } from "./render.js";
import { joinRuns } from "./word-cache.js";

/** How a model sees conversations. */
export interface Chat extends Renderer {
  /** The tokens that end a response. */
  readonly endTokens: ReadonlySet<number>;
  /** The same model with its `tool_use` template, if it keeps one apart. */
  readonly toolUse?: Chat;
}

/** The chat whose template shows a transcript. Like transformers, it takes `tool_use` whenever there are tools. */
export const chatFor = (chat: Chat, { tools }: Pick<Transcript, "tools">): Chat =>
  tools?.length ? (chat.toolUse ?? chat) : chat;

export const usesVariable = ({ template, toolUse }: Chat, name: string): boolean =>
  new RegExp(`\\b${escapeRegExp(name)}\\b`).test(`${template} ${toolUse?.template ?? ""}`);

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

/** The control token with which the template ends a response, which some configs forget to list. */
export function endOfTurn(renderer: Renderer): string | undefined {
  const text = render(renderer, { messages: [HELLO] }, PLACEHOLDER);
  return renderer.tokenizer.controlIn(text.split(PLACEHOLDER)[1] ?? "");
}

/** How a template sets a response, which does not depend on the prompt, and so is found with a short one. */
interface ResponseForm {
  /** What stands between the prompt and a response's own text, such as Llama 2's space. */
  readonly header: string;
  /** Whether the header is an empty block of reasoning, as Qwen3's is while thinking is on. */
  readonly hasEmptyBlock: boolean;
  /** Whether the prompt would end in that block with thinking off, and nothing says that it was on. */
  readonly mayHaveThinkingOff: boolean;
  /** The tag of reasoning with which the prompt ends, as R1's does. */
  readonly opened: ReturnType<typeof openedBy>;
  /** What the template makes of a response, from the end of the prompt on. */
  readonly set: (response: string) => string;
}

const forms = new WeakMap<Chat, Map<string, ResponseForm>>();

export function responseForm(
  model: Chat,
  setting: Pick<Transcript, "tools" | "chat_template_kwargs" | "reasoning_tags">,
): ResponseForm {
  const [chat, { chat_template_kwargs, reasoning_tags }] = [chatFor(model, setting), setting];
  const known = forms.get(chat) ?? forms.set(chat, new TextMap()).get(chat)!;
  const key = JSON.stringify([chat_template_kwargs, reasoning_tags]);
  if (!known.has(key)) {
    const short = { messages: [HELLO], chat_template_kwargs };
    const prompt = render(chat, short);
    const set = (response: string) => {
      const text = render(chat, short, response);
      return text.startsWith(prompt) ? text.slice(prompt.length) : "";
    };
    const header = set(PLACEHOLDER).split(PLACEHOLDER)[0]!;
    const opened = openedBy(prompt, { reasoning_tags });
    const hasEmptyBlock = hasReasoning(header, {});
    const off = { ...short, chat_template_kwargs: { enable_thinking: false, ...chat_template_kwargs } };
    const mayHaveThinkingOff = hasEmptyBlock && render(chat, off) === prompt + header;
    known.set(key, { header, hasEmptyBlock, mayHaveThinkingOff, opened, set });
  }
  return known.get(key)!;
}

const THINK = { opening: "<think>", closing: "</think>" };

/** Whether a response has none of the reasoning that its template has a place for. */
export function skipsThinking(chat: Chat, transcript: Transcript): boolean {
  const { opened, hasEmptyBlock } = responseForm(chat, transcript);
  const [response, block] = [responseMessageOf(transcript), opened ?? (hasEmptyBlock && THINK)];
  if (!response || !block || transcript.cut_off_in_reasoning) return false;
  const prose = proseOf(response);
  return !prose.trimStart().startsWith(block.opening.trim()) && !prose.includes(block.closing);
}

/** Whether a response's lack of reasoning shows that it followed another prompt than the template gives by default. */
export function movesPrompt(chat: Chat, transcript: Transcript): boolean {
  const { opened, mayHaveThinkingOff } = responseForm(chat, transcript);
  const mayMove = opened !== undefined || (mayHaveThinkingOff && !transcript.thinking_enabled);
  return mayMove && skipsThinking(chat, transcript);
}

/** A transcript's text in the three parts that `Encoded` tells apart. */
interface Parts {
  readonly prompt: string;
  readonly opening?: string;
  readonly header?: string;
  readonly body?: string;
}

/**
 * The response as the template sets it after the prompt: maybe behind a header, maybe trimmed. Where the template
 * rewrites it, as those that drop reasoning do, it follows the prompt word for word, as when it was sampled.
 */
function partsOf(chat: Chat, transcript: Transcript, conversation: Conversation, response?: Message): Parts {
  const prompt = render(chat, conversation);
  const opened = openedBy(prompt, transcript);
  if (!response) return { prompt, opening: opened?.opening };
  const prose = proseOf(response);
  const calls = response.tool_calls?.length ? spellCalls(chat, conversation, response) : "";

  const skips = skipsThinking(chat, transcript);
  if (opened && skips) {
    // A response without reasoning did not follow this prompt, and so is set as the template sets a finished turn.
    const lead = render(chat, conversation, PLACEHOLDER);
    const finished = lead.slice(0, lead.lastIndexOf(PLACEHOLDER));
    const closed = openedBy(finished, transcript) ? `${finished}\n${opened.closing}\n\n` : finished;
    return { prompt: closed, body: prose + calls };
  }
  if (opened) {
    const { opening } = opened;
    const repeated = new RegExp(
      `^\\s*${escapeRegExp(opening.trim())}${opening.endsWith("\n") ? "\\n?" : ""}`,
    );
    return { prompt, opening, body: prose.replace(repeated, "") + calls };
  }

  const { header, hasEmptyBlock, set } = responseForm(chat, transcript);
  const wordForWord = { prompt, body: prose + calls };
  const firstLine = header.trim().split("\n")[0]!;
  const repeatsHeader = firstLine !== "" && prose.trimStart().startsWith(firstLine);
  const takesNoHeader = hasEmptyBlock
    ? !skips || transcript.thinking_enabled
    : prose === "" && calls !== "" && abilitiesOf(chat).calls;
  if (repeatsHeader || takesNoHeader) return wordForWord;
  // Templates change a response only at its ends, or where it has tags.
  const rendered = calls || !/^\s|\s$|<\//.test(prose) ? header + prose : set(prose);
  const kept = [prose, prose.trim()].find((form) => rendered.startsWith(header + form));
  if (!hasEmptyBlock) return kept === undefined ? wordForWord : { prompt, header, body: kept + calls };
  const body = (kept ?? prose) + calls;
  // A response without reasoning was made with thinking off, and then the empty block is the end of the prompt.
  return movesPrompt(chat, transcript) ? { prompt: prompt + header, body } : { prompt, header, body };
}

function encode({ tokenizer }: Chat, { prompt, opening = "", header = "", body }: Parts): Encoded {
  // The prompt's tokens never change: a model cannot merge its first character into them.
  const continued = (text: string) => tokenizer.encodeAfter(prompt, text) ?? tokenizer.encode(text);
  const rest = body === undefined ? [] : continued(header + body);
  const tokens = joinRuns([...tokenizer.encodeRuns(prompt), rest]);
  const promptLength = tokens.length - rest.length;
  const responseStart = promptLength + (header === "" ? 0 : sharedLength(rest, continued(header)));
  return { tokens, promptLength, responseStart, opening };
}

/** The messages before the response, with the tools and the template's variables. */
export const conversationOf = (transcript: Transcript): Conversation => ({
  messages: promptOf(transcript),
  tools: transcript.tools,
  chat_template_kwargs: transcript.chat_template_kwargs,
});

export function encodeTranscript(model: Chat, transcript: Transcript): Encoded {
  const chat = chatFor(model, transcript);
  const fault = (text: string) => new UserError(`Transcript "${transcript.id}": ${text}`);
  const remedy = `Change its messages, or give another template with ${option("chatTemplate")}.`;
  const conversation = conversationOf(transcript);
  if (conversation.messages.length === 0)
    throw fault("it has no prompt before its response. Add the messages that led to it.");
  let encoded: Encoded;
  let lost: string | undefined;
  try {
    encoded = encode(chat, partsOf(chat, transcript, conversation, responseMessageOf(transcript)));
    ({ lost } = omissionsIn(chat, conversation));
  } catch (error) {
    throw fault(`the chat template rejects it (${messageOf(error)}). ${remedy}`);
  }
  if (encoded.promptLength === 0)
    throw fault("the chat template renders its prompt as nothing. Check its roles.");
  if (lost) throw fault(`the chat template would leave out ${lost}. ${remedy}`);
  return encoded;
}

/** A transcript with the same prompt tokens, and as little of its response as that takes. */
export function upToResponse(chat: Chat, transcript: Transcript): Transcript {
  return movesPrompt(chat, transcript)
    ? withResponse(transcript, { text: "", finish: "stop" })
    : { ...transcript, messages: promptOf(transcript) };
}
