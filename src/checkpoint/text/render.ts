// Renders a conversation with a chat template, in a form in which that template shows all of it.
import { TextMap } from "../../base/collections.js";
import {
  isResult,
  isSystem,
  type Message,
  proseOf,
  type Tool,
  type ToolCall,
  textOf,
} from "../../transcripts/transcript.js";
import { apply, CALL_FORMS, type CallForm, type Conversation, type Renderer } from "./apply-template.js";

/** What a template can show. It is found by trying, as templates leave out what they do not know without a word. */
interface Abilities {
  readonly tools: boolean;
  /** Absent when the template does not show calls and their results. */
  readonly calls?: CallForm;
  /** Whether a turn may hold text and several calls. Llama 3.1's takes one call and nothing else. */
  readonly fullTurns: boolean;
  /** Gemma 2's raises an error for a system message. */
  readonly rejectsSystem: boolean;
  /** R1's keeps only the last system message. */
  readonly severalSystems: boolean;
  /** Mistral's sets the system prompt before the user's last message, and forgets it if a result follows that. */
  readonly forgetsSystem: boolean;
}

export const HELLO: Message = { role: "user", content: "Hello" };

export const PLACEHOLDER = "RESPONSEPLACEHOLDER";

const marked = (name: string | number): string => `MARK${name}MARK`;
const MARKS = /MARK\w+?MARK/g;

const markedCall = (name: string): ToolCall => ({
  id: `call_${name}`,
  type: "function",
  function: { name: marked(name), arguments: JSON.stringify({ text: marked(`${name}ARGUMENT`) }) },
});

const markedTool = (name: string): Tool => ({
  type: "function",
  function: {
    name: marked(name),
    description: "A tool.",
    parameters: { type: "object", properties: { text: { type: "string", description: "A text." } } },
  },
});

/** The marks in a conversation that its rendering lacks. */
const missingMarks = (conversation: Conversation, rendered: string): string[] =>
  (JSON.stringify(conversation).match(MARKS) ?? []).filter((mark) => !rendered.includes(mark));

function findAbilities(renderer: Renderer): Abilities {
  /** Undefined where the template raises an error. */
  function lost(conversation: Conversation, form?: CallForm): string[] | undefined {
    try {
      return missingMarks(conversation, apply(renderer, conversation, true, form));
    } catch {
      return undefined;
    }
  }
  const shows = (conversation: Conversation, form?: CallForm) => lost(conversation, form)?.length === 0;
  const withCalls = (content: string, ...names: string[]): Conversation => ({
    messages: [
      HELLO,
      { role: "assistant", content, tool_calls: names.map(markedCall) },
      ...names.map((name) => ({
        role: "tool",
        content: marked(`${name}RESULT`),
        tool_call_id: `call_${name}`,
      })),
    ],
  });
  const calls = CALL_FORMS.find((form) => shows(withCalls("", "A"), form));
  const systems = ["A", "B"].map((name) => ({ role: "system", content: marked(name) }));
  return {
    tools: shows({ messages: [HELLO], tools: [markedTool("A")] }),
    calls,
    fullTurns: !!calls && shows(withCalls(marked("TEXT"), "A", "B"), calls),
    rejectsSystem: !lost({ messages: [systems[0]!, HELLO] }),
    severalSystems: shows({ messages: [...systems, HELLO] }),
    forgetsSystem:
      !!calls &&
      shows({ messages: [systems[0]!, HELLO] }) &&
      !shows({ messages: [systems[0]!, ...withCalls("", "B").messages] }, calls),
  };
}

/** What has been found out about each template, and about each shape of conversation in it. */
const known = new WeakMap<Renderer, Abilities & { readonly omissions: Map<string, Omissions> }>();

export function abilitiesOf(renderer: Renderer) {
  if (!known.has(renderer)) known.set(renderer, { ...findAbilities(renderer), omissions: new TextMap() });
  return known.get(renderer)!;
}

/**
 * A response's calls as the template spells them, to follow its reasoning and content. Where the template has no
 * spelling, they take that of Hermes and Qwen.
 */
export function spellCalls(
  renderer: Renderer,
  { chat_template_kwargs }: Conversation,
  message: Message,
): string {
  const { calls, fullTurns } = abilitiesOf(renderer);
  const { tool_calls = [] } = message;
  if (!calls) return textOf(message).slice(proseOf(message).length);
  const renderTurn = (content: string, tool_calls?: readonly ToolCall[]) => {
    const messages = [HELLO, { role: "assistant", content, tool_calls }];
    return apply(renderer, { messages, chat_template_kwargs }, false, calls);
  };
  const [lead = "", ending = ""] = renderTurn(PLACEHOLDER).split(PLACEHOLDER);
  const prompt = apply(renderer, { messages: [HELLO], chat_template_kwargs }, true);
  function spell(content: string, tool_calls: readonly ToolCall[]): string {
    const turn = renderTurn(content, tool_calls);
    const start = [lead + content, lead.trimEnd(), prompt].find((each) => turn.startsWith(each));
    if (start === undefined) throw new Error("it sets a call apart from the prompt that leads to it");
    const rest = turn.slice(start.length);
    return ending && rest.endsWith(ending)
      ? rest.slice(0, -ending.length)
      : renderer.tokenizer.beforeLastControl(rest);
  }
  const together = fullTurns && spell(message.content && PLACEHOLDER, tool_calls);
  // Llama 4's template wraps the text of a turn that calls, so the calls do not simply follow it.
  if (together && !together.includes(PLACEHOLDER)) return together;
  return (message.content && "\n") + tool_calls.map((call) => spell("", [call])).join("\n");
}

const toolsText = (tools: readonly Tool[]): string =>
  `You can call these tools:\n<tools>\n${tools.map((tool) => JSON.stringify(tool)).join("\n")}\n</tools>`;

/** Whether a template cannot take a message's calls as such, so that they go into its text. */
export function needsCallsInText(renderer: Renderer, message: Message): boolean {
  if (!message.tool_calls?.length) return false;
  const { calls, fullTurns } = abilitiesOf(renderer);
  return !calls || (!fullTurns && (message.tool_calls.length > 1 || proseOf(message) !== ""));
}

function adaptMessage(renderer: Renderer, conversation: Conversation, message: Message): Message {
  const { role, content } = message;
  const knows = (word: string) => new RegExp(`['".]${word}\\b`).test(renderer.template);
  if (role === "developer") return knows(role) ? message : { ...message, role: "system" };
  if (isResult(message)) {
    // Hermes' data sets have the tags in the text already, and the model saw them once.
    const bare = /^\s*<tool_response>\n?(.*?)\n?<\/tool_response>\s*$/s.exec(content)?.[1] ?? content;
    if (!abilitiesOf(renderer).calls)
      return { role: "user", content: `<tool_response>\n${bare}\n</tool_response>` };
    return {
      ...message,
      role: "tool",
      content: renderer.template.includes("<tool_response>") ? bare : content,
    };
  }
  if (needsCallsInText(renderer, message)) {
    const calls = spellCalls(renderer, conversation, message);
    // Only a template may write control tokens, so calls that are spelled with one stay as they are.
    if (renderer.tokenizer.readable(calls) === calls) return { role, content: proseOf(message) + calls };
  }
  if (!message.reasoning_content || knows("reasoning_content")) return message;
  return { ...message, reasoning_content: undefined, content: proseOf(message) };
}

/** Moves the system prompt, if there is one, to the start of the user's message at `index`. */
function foldSystem(messages: Message[], index: number): void {
  if (!isSystem(messages[0]!)) return;
  messages[index] = { role: "user", content: `${messages[0]!.content}\n\n${messages[index]!.content}` };
  messages.shift();
}

/** The conversation with whatever the template lacks a place for written into the text of its messages. */
function adapt(renderer: Renderer, conversation: Conversation): Conversation {
  const abilities = abilitiesOf(renderer);
  const messages: Message[] = [];
  for (const [index, given] of conversation.messages.entries()) {
    const [message, last] = [adaptMessage(renderer, conversation, given), messages.at(-1)];
    const isBesideResult = index > 0 && [given, conversation.messages[index - 1]!].some(isResult);
    const joins =
      message.role === last?.role &&
      (message.role === "user" ? isBesideResult : isSystem(message) && !abilities.severalSystems);
    if (joins) messages[messages.length - 1] = { ...last, content: `${last.content}\n\n${message.content}` };
    else messages.push(message);
  }
  const asked = messages.findLastIndex(({ role }) => role === "user");
  if (abilities.forgetsSystem && asked > 0 && isResult(messages.at(-1)!)) foldSystem(messages, asked);
  const { tools = [], chat_template_kwargs } = conversation;
  const listsTools = tools.length > 0 && !abilities.tools;
  if (listsTools) {
    const system = messages[0] && isSystem(messages[0]) ? [messages.shift()!.content] : [];
    messages.unshift({ role: "system", content: [...system, toolsText(tools)].join("\n\n") });
  }
  if (abilities.rejectsSystem && messages[1]?.role === "user") foldSystem(messages, 1);
  return { messages, tools: listsTools ? [] : tools, chat_template_kwargs };
}

/** The text of a prompt, up to where the model would write; or, given a response, of the finished exchange. */
export function render(renderer: Renderer, prompt: Conversation, response?: string): string {
  const { messages, ...setting } = adapt(renderer, prompt);
  const all = response === undefined ? messages : [...messages, { role: "assistant", content: response }];
  return apply(renderer, { ...setting, messages: all }, response === undefined, abilitiesOf(renderer).calls);
}

/** What a template leaves out of a prompt. */
interface Omissions {
  /** Names the first thing that is lost, such as "the text of message 1 (system)". */
  readonly lost?: string;
  /** Reasoning models are not shown the reasoning of their earlier turns, and their templates strip it by design. */
  readonly stripsReasoning: boolean;
}

/** A message of the same shape, with a mark in place of each text. */
function markedMessage({ role, content, reasoning_content, tool_calls }: Message, index: number): Message {
  const hasInlineReasoning = role === "assistant" && content.includes("</think>");
  const reasoning = hasInlineReasoning ? `<think>\n${marked(`${index}REASONING`)}\n</think>\n\n` : "";
  return {
    role,
    content: /\S/.test(content) ? reasoning + marked(`${index}TEXT`) : "",
    ...(reasoning_content && { reasoning_content: marked(`${index}REASONING`) }),
    ...(tool_calls && { tool_calls: tool_calls.map((_, call) => markedCall(`${index}CALL${call}`)) }),
  };
}

/** Renders a prompt of the same shape with marks for its texts, once for each shape, and looks for the marks. */
export function omissionsIn(
  renderer: Renderer,
  { messages, tools, chat_template_kwargs }: Conversation,
): Omissions {
  const shape = { messages: messages.map(markedMessage), tools: tools?.length ? [markedTool("TOOLS")] : [] };
  const [{ omissions }, key] = [abilitiesOf(renderer), JSON.stringify([shape, chat_template_kwargs])];
  if (!omissions.has(key)) {
    const missing = missingMarks(shape, render(renderer, { ...shape, chat_template_kwargs }));
    const lost = missing.find((mark) => !mark.includes("REASONING"));
    const [, index, part] = /(\d+)(TEXT|CALL)/.exec(lost ?? "") ?? [];
    const name = index
      ? `the ${part === "TEXT" ? "text" : "calls"} of message ${Number(index) + 1} (${messages[Number(index)]!.role})`
      : "its tools";
    omissions.set(key, {
      lost: lost && name,
      stripsReasoning: missing.some((mark) => mark.includes("REASONING")),
    });
  }
  return omissions.get(key)!;
}
