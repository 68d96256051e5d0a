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

export function responseOf({ messages }: Transcript): string | undefined {
  const last = messages.at(-1);
  return last?.role === "assistant" ? last.content : undefined;
}

/** The messages before the response. */
export const promptOf = (transcript: Transcript): readonly Message[] =>
  responseOf(transcript) === undefined ? transcript.messages : transcript.messages.slice(0, -1);

/** The system prompt, or "" when there is none. */
export const systemPromptOf = ([first]: readonly Message[]): string =>
  first?.role === "system" ? first.content : "";

/** A message as a list to spread into a conversation, which is empty when there is no content. */
export const turn = (role: string, content: string | undefined): Message[] =>
  content === undefined ? [] : [{ role, content }];

export interface Completion {
  readonly text: string;
  readonly finish: "stop" | "length";
}

export const withResponse = (transcript: Transcript, { text, finish }: Completion): Transcript => ({
  ...transcript,
  messages: [...promptOf(transcript), { role: "assistant", content: text }],
  finish,
});

export interface Sampling {
  /** 0 is greedy. */
  readonly temperature: number;
  readonly topP: number;
  readonly maxNewTokens: number;
  /** With a transcript's id, this fixes its draws. */
  readonly seed: number;
}

export const sameMessages = (a: readonly Message[], b: readonly Message[]): boolean =>
  a.length === b.length &&
  a.every(({ role, content }, at) => role === b[at]?.role && content === b[at].content);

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
