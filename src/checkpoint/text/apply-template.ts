// Applies a chat template as a server would, with a fixed date and with calls' arguments as the model wrote them.
import { fingerprint } from "../../base/json.js";
import type { ToolCall, Transcript } from "../../transcripts/transcript.js";
import type { Tokenizer } from "./tokenizer.js";

export interface Renderer {
  readonly tokenizer: Tokenizer;
  readonly template: string;
  /** Set for a template that is only ever given tools, and so may loop over them unasked. */
  readonly expectsTools?: boolean;
}

export type Conversation = Pick<Transcript, "messages" | "tools" | "chat_template_kwargs">;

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

/** How a template wants a call. Mistral's refuse an id of other than nine characters, and DeepSeek's take JSON text. */
export interface CallForm {
  readonly shortIds?: boolean;
  readonly textArguments?: boolean;
}

export const CALL_FORMS: readonly CallForm[] = [{}, { shortIds: true }, { textArguments: true }];

const STAND_IN = crypto.randomUUID();
const STAND_INS = new RegExp(`("?)${STAND_IN}(\\d+);\\1`, "g");
const JSON_ATOM = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.eE+-]*/g;

/**
 * Parses a call's arguments, as servers do before they apply a template. What JavaScript would change is set aside in
 * `verbatim`, to be put back afterwards: 1.0, a long integer, the place of a key such as "2", and text that is not JSON.
 */
function parseArguments(text: string, verbatim: string[]): unknown {
  const setAside = (literal: string) => `${STAND_IN}${verbatim.push(literal) - 1};`;
  try {
    JSON.parse(text);
  } catch {
    return text.trim() === "" ? {} : setAside(text);
  }
  return JSON.parse(
    text.replace(JSON_ATOM, (atom, string?: string, colon = "") => {
      const wouldChange = string ? colon && /^"\d+"$/.test(string) : String(Number(atom)) !== atom;
      return wouldChange ? `"${setAside(string ?? atom)}"${colon}` : atom;
    }),
  );
}

/** Applies the template to messages that are in its form already. */
export function apply(
  { tokenizer, template, expectsTools }: Renderer,
  conversation: Conversation,
  isPrompt: boolean,
  form: CallForm = {},
): string {
  const verbatim: string[] = [];
  const idOf = (id = "") => (form.shortIds && id.length !== 9 ? fingerprint(id).slice(0, 9) : id);
  const callOf = ({ id, function: { name, arguments: given } }: ToolCall) => ({
    id: idOf(id),
    type: "function",
    function: { name, arguments: form.textArguments ? given : parseArguments(given, verbatim) },
  });
  const messages = conversation.messages.map(({ role, content, ...extras }) => ({
    role,
    content,
    ...(extras.name && { name: extras.name }),
    ...(extras.reasoning_content && { reasoning_content: extras.reasoning_content }),
    ...(extras.tool_calls?.length && { tool_calls: extras.tool_calls.map(callOf) }),
    ...(role === "tool" && { tool_call_id: idOf(extras.tool_call_id) }),
  }));
  const text = tokenizer.render(
    { messages, tools: conversation.tools?.length ? conversation.tools : expectsTools ? [] : null },
    `{% set strftime_now = fixed_date %}${template.startsWith("\n") ? "\n" : ""}${template}`,
    { ...conversation.chat_template_kwargs, add_generation_prompt: isPrompt, fixed_date: fixedDate },
  );
  return verbatim.length === 0 ? text : text.replace(STAND_INS, (_, _quote, index) => verbatim[index]!);
}
