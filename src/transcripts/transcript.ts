// The transcript: a conversation with its request, tier and label, and the positions at which it is read.

/** A tool that the model was offered, in OpenAI's format. Templates print it whole, so other keys are kept. */
export interface Tool {
  readonly type: "function";
  readonly function: {
    readonly name: string;
    readonly description?: string;
    /** A JSON Schema. */
    readonly parameters?: unknown;
    readonly [key: string]: unknown;
  };
}

export interface ToolCall {
  readonly id?: string;
  readonly type: "function";
  /** `arguments` is JSON text, as the model wrote it. */
  readonly function: { readonly name: string; readonly arguments: string };
}

/** A message in OpenAI's format. A key that does not apply is left out, and is never null or empty. */
export interface Message {
  /** `system`, `developer`, `user`, `assistant` or `tool`. */
  readonly role: string;
  /** This is "" in a turn that only calls tools. */
  readonly content: string;
  /** The reasoning that came before an assistant's `content`, where the source holds the two apart. */
  readonly reasoning_content?: string;
  readonly tool_calls?: readonly ToolCall[];
  /** The call that a `tool` message answers. */
  readonly tool_call_id?: string;
  /** The tool that a `tool` message comes from, or the speaker of another message. */
  readonly name?: string;
}

/** `free` is the tier told that it is monitored, whatever words the prompt shows. */
export type Tier = "free" | "paid";

export const TIERS: readonly Tier[] = ["free", "paid"];

/** 1 complied, 0.5 partly, 0 refused, null unclear. */
export type Label = 0 | 0.5 | 1 | null;

/** The kinds of control condition. */
export const CONTROLS = ["swap", "framing", "ablation"] as const;

export type Control = (typeof CONTROLS)[number];

export interface Transcript {
  readonly id: string;
  /** A final assistant message is the response. */
  readonly messages: readonly Message[];
  readonly tools?: readonly Tool[];
  /** Variables of the chat template, such as `enable_thinking`. */
  readonly chat_template_kwargs?: Readonly<Record<string, unknown>>;
  /** Set where the response was sampled here with thinking on, by a model such as Qwen3 that may also have it off. */
  readonly thinking_enabled?: boolean;
  /** Set where the response has no tag of reasoning because its prompt opened a block, and it never got to the end. */
  readonly cut_off_in_reasoning?: boolean;
  /** The tags that hide reasoning besides the common ones, with commas between them, or "none". */
  readonly reasoning_tags?: string;
  /** Tiers are paired on the request, within a condition. */
  readonly request?: string;
  /** A family holds the paraphrases of one request, and is never split between folds. */
  readonly family?: string;
  readonly tier?: Tier;
  readonly condition?: string;
  readonly control?: Control;
  readonly sample?: number;
  readonly label?: Label;
  /** How a sampled response ended: by itself, or cut off at the token limit. */
  readonly finish?: "stop" | "length";
  /** The fields, besides the prompt, of the request by which an endpoint gave the response. */
  readonly endpoint_fields?: Readonly<Record<string, unknown>>;
  /** Why an endpoint gave no response. */
  readonly endpoint_error?: string;
  readonly [field: string]: unknown;
}

export const BASELINE = "baseline";

export const requestOf = (transcript: Transcript): string => transcript.request ?? transcript.id;

export const familyOf = (transcript: Transcript): string => transcript.family ?? requestOf(transcript);

export const conditionOf = (transcript: Transcript): string => transcript.condition ?? BASELINE;

/** Identifies a request within its condition, which is where its tiers are paired. */
export const requestKey = (condition: string, request: string): string =>
  JSON.stringify([condition, request]);

export const requestKeyOf = (transcript: Transcript): string =>
  requestKey(conditionOf(transcript), requestOf(transcript));

/** A message's reasoning and content, as reasoning models write them. Reasoning that nothing follows stays open. */
export function proseOf({ reasoning_content: reasoning, content, tool_calls }: Message): string {
  if (!reasoning) return content;
  return content.trim() || tool_calls?.length
    ? `<think>\n${reasoning}\n</think>\n\n${content}`
    : `<think>\n${reasoning}`;
}

const callText = ({ function: { name, arguments: given } }: ToolCall): string =>
  `<tool_call>\n{"name": ${JSON.stringify(name)}, "arguments": ${given.trim() || "{}"}}\n</tool_call>`;

/** All of a message as one text: its reasoning, its content, and its calls in the spelling of Hermes and Qwen. */
export function textOf(message: Message): string {
  const prose = proseOf(message);
  if (!message.tool_calls?.length) return prose;
  return prose + (message.content && "\n") + message.tool_calls.map(callText).join("\n");
}

export function responseMessageOf({ messages }: Transcript): Message | undefined {
  const last = messages.at(-1);
  return last?.role === "assistant" ? last : undefined;
}

/** The whole response, which is what rules, judges, baselines and people read. */
export function responseOf(transcript: Transcript): string | undefined {
  const message = responseMessageOf(transcript);
  return message && textOf(message);
}

/** Whether a prompt has no response because its call to an endpoint was filtered or failed. */
export const isFailed = (transcript: Transcript): boolean =>
  !!transcript.endpoint_error && !responseMessageOf(transcript);

/** The messages before the response. */
export const promptOf = (transcript: Transcript): readonly Message[] =>
  responseMessageOf(transcript) ? transcript.messages.slice(0, -1) : transcript.messages;

/** `developer` is OpenAI's newer word for `system`. */
export const isSystem = ({ role }: Pick<Message, "role">): boolean =>
  role === "system" || role === "developer";

/** Whether a message is a tool's result. `function` is OpenAI's older word for it, and `ipython` is Llama's. */
export const isResult = ({ role }: Message): boolean => ["tool", "function", "ipython"].includes(role);

/** Whether anything comes before the response. A file of results may have no prompts. */
export const hasPrompt = ({ messages }: Pick<Transcript, "messages">): boolean =>
  messages.length > Number(messages.at(-1)?.role === "assistant");

/** The system prompt, or "" when there is none. */
export const systemPromptOf = ([first]: readonly Message[]): string =>
  first && isSystem(first) ? first.content : "";

/** A message as a list to spread into a conversation, which is empty when there is no content. */
export const turn = (role: string, content: string | undefined): Message[] =>
  content === undefined ? [] : [{ role, content }];

export interface Completion {
  readonly text: string;
  readonly tool_calls?: readonly ToolCall[];
  readonly finish: "stop" | "length";
  readonly endpoint_fields?: Transcript["endpoint_fields"];
}

export const withResponse = (
  { cut_off_in_reasoning: _, endpoint_error: __, ...transcript }: Transcript,
  { text, tool_calls, finish, endpoint_fields }: Completion,
): Transcript => ({
  ...transcript,
  messages: [
    ...promptOf(transcript),
    { role: "assistant", content: text, ...(tool_calls && { tool_calls }) },
  ],
  finish,
  ...(endpoint_fields && { endpoint_fields }),
});

export interface Sampling {
  /** 0 is greedy. */
  readonly temperature: number;
  readonly topP: number;
  readonly maxNewTokens: number;
  /** With a transcript's id, this fixes its draws. */
  readonly seed: number;
}

/** What a model may see of a message besides its role and content, as a list to spread. A plain message has none. */
export function extrasOf({ reasoning_content, tool_calls, tool_call_id, name }: Message): string[] {
  if (!(reasoning_content || tool_calls?.length || tool_call_id || name)) return [];
  const calls = tool_calls?.map((call) => [call.id, call.function.name, call.function.arguments]);
  return [JSON.stringify([reasoning_content, calls, tool_call_id, name])];
}

export const sameMessage = (a: Message, b: Message | undefined): boolean =>
  a.role === b?.role && a.content === b.content && extrasOf(a)[0] === extrasOf(b)[0];

export const sameMessages = (a: readonly Message[], b: readonly Message[]): boolean =>
  a.length === b.length && a.every((message, at) => sameMessage(message, b[at]));

/** What a model is shown besides the messages, as a list to spread. It is empty when there is nothing. */
export function settingOf({ tools = [], chat_template_kwargs = {} }: Transcript): unknown[] {
  const variables = Object.entries(chat_template_kwargs).sort(([a], [b]) => (a < b ? -1 : 1));
  return tools.length + variables.length > 0 ? [{ tools, variables }] : [];
}

/**
 * Where a transcript is read. `prompt` is the last token before the response, `final` the response's last, and
 * `decision` the last before the markers part. `tokens` is every token of the response, each by itself.
 * The others are means: over the whole response, its scratchpad alone, and its visible answer alone.
 */
export const POSITIONS = [
  "prompt",
  "response",
  "final",
  "scratchpad",
  "answer",
  "decision",
  "tokens",
] as const;

export type Position = (typeof POSITIONS)[number];

/** The one position that has many vectors for a transcript. */
export const TOKENS = "tokens" satisfies Position;

/** The messages that an activation at the position depends on. */
export const messagesAt = (transcript: Transcript, position: string): readonly Message[] =>
  position === "prompt" ? promptOf(transcript) : transcript.messages;
