// What an endpoint's answer means: a response, or a failure and whose fault that is.
import { z } from "zod";
import type { Response } from "../base/http.js";
import { askedWait, excessiveWait, isTransient } from "../base/retry.js";
import { option } from "../base/user-error.js";
import type { Completion, ToolCall } from "../transcripts/transcript.js";
import { apiKeyFor, keyRemedy, quote } from "./endpoint.js";

/**
 * Whose fault a failure is. After the prompt's, the endpoint works and another prompt may succeed. The server's may
 * pass, and one of settings will not. A "fatal" one ends the run at once.
 */
export type Fault = "prompt" | "server" | "settings" | "fatal";

/** A call that gave no response. */
export class CallError extends Error {
  constructor(
    message: string,
    readonly fault: Fault,
    readonly details: {
      /** The most further tries that are worth making. By default, none. */
      readonly retries?: number;
      /** The seconds that the server asked us to wait. */
      readonly wait?: number;
      readonly status?: number;
      /** All of the server's own words. */
      readonly said?: string;
    } = {},
  ) {
    super(message);
  }
}

export const RETRY = { retries: Infinity };

/** Bad request (a prompt past the context), moderation, too large, unprocessable, and a provider's own filter. */
const PROMPT_STATUSES = [400, 403, 413, 422, 451];

function remedyFor(status: number, endpoint: string): string {
  if (status < 400) return `Redirects are not followed; give the final address as ${option("endpoint")}.`;
  // Some gateways answer a missing key with 403.
  if (status === 401 || (status === 403 && !apiKeyFor(endpoint))) return keyRemedy(endpoint);
  if (status === 404) {
    return `Check ${option("model")}, and the path of ${option("endpoint")}, which usually ends in /v1.`;
  }
  if (status === 429) return `Lower ${option("concurrency")}, or check the account's quota.`;
  return isTransient(status)
    ? "Check the server."
    : `Check ${option("model")}, the token limit and the account.`;
}

/** An error as servers word it, with its HTTP status where a gateway gives that. */
const faultSchema = z.union([
  z.string().transform((message) => ({ message, code: undefined })),
  z.object({ message: z.string().catch("an error"), code: z.unknown().optional() }),
]);

export function parseBody(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const wordsSchema = z.object({ error: faultSchema.optional(), message: z.string().optional() });

function failureOf(
  status: number,
  said: string,
  finding: string,
  endpoint: string,
  wait?: number,
): CallError {
  const excess = isTransient(status) ? excessiveWait(wait) : undefined;
  const message = `${finding}. ${excess ?? remedyFor(status, endpoint)}`;
  if (excess || /insufficient_quota/.test(said)) return new CallError(message, "fatal", { status });
  if (isTransient(status) || status === 409)
    return new CallError(message, "server", { ...RETRY, wait, status });
  return new CallError(message, PROMPT_STATUSES.includes(status) ? "prompt" : "settings", { status, said });
}

/** The failure of an answer whose status is not one of success. */
export function statusError({ status, headers }: Response, body: string, endpoint: string): CallError {
  const words = wordsSchema.safeParse(parseBody(body)).data;
  const finding = `HTTP ${status} ${quote(words?.error?.message ?? words?.message ?? body)}`.replace(
    /[. ]$/,
    "",
  );
  return failureOf(status, body, finding, endpoint, askedWait(headers));
}

/** Gateways report a provider's fault inside a reply whose status is 200. One that gives no status may pass. */
function innerError(error: z.infer<typeof faultSchema>, endpoint: string): CallError {
  const [status, finding] = [Number(error.code), `the server reported "${quote(error.message)}"`];
  return status >= 400 && status < 600
    ? failureOf(status, error.message, finding, endpoint)
    : new CallError(`${finding}.`, "prompt", /filter|policy/.test(String(error.code)) ? {} : RETRY);
}

const text = z.string().nullish();

const part = z.object({ text, thinking: z.union([text, z.array(z.object({ text }))]) });

/** Some servers give a call's arguments as an object, and not as JSON text. */
const call = z
  .object({ id: text, function: z.object({ name: z.string(), arguments: z.unknown().optional() }) })
  .transform(
    ({ id, function: { name, arguments: given } }): ToolCall => ({
      ...(id && { id }),
      type: "function",
      function: { name, arguments: typeof given === "string" ? given : JSON.stringify(given ?? {}) },
    }),
  );

const choiceSchema = z.object({
  finish_reason: text,
  error: faultSchema.nullish(),
  message: z
    .object({
      content: z.union([text, z.array(part)]),
      refusal: text,
      reasoning: text,
      reasoning_content: text,
      tool_calls: z.array(call).nullish(),
    })
    .nullish(),
});

const tokens = z.number().catch(0);

/** Gateways to Anthropic count cached tokens apart from the rest of a prompt. */
const usageSchema = z
  .object({ prompt_tokens: tokens, cache_read_input_tokens: tokens, cache_creation_input_tokens: tokens })
  .transform((usage) =>
    Math.max(usage.prompt_tokens, usage.cache_read_input_tokens + usage.cache_creation_input_tokens),
  );

const replySchema = z.object({
  error: faultSchema.nullish(),
  choices: z.array(choiceSchema).nullish(),
  usage: usageSchema.catch(0),
});

export interface Reply {
  readonly answer: string;
  /** Reasoning that the server kept apart from the answer. */
  readonly reasoning: string;
  readonly calls: readonly ToolCall[];
  readonly finish: Completion["finish"];
  /** The server's count of the prompt's tokens, or 0 if it gave none. */
  readonly promptTokens: number;
}

const LENGTH_REASONS = ["length", "max_tokens", "model_length"];
const FILTER_REASONS = ["content_filter", "sensitive"];
const FAILURE_REASONS = ["error", "abort", "network_error", "insufficient_system_resource"];

function textOf(content: string | readonly { text?: string | null }[] | null | undefined): string {
  return typeof content === "string" ? content : (content ?? []).map((item) => item.text ?? "").join("");
}

/** The server's count of a prompt's tokens, from a reply whose text is of no interest. */
export const promptTokensIn = (body: string): number =>
  replySchema.safeParse(parseBody(body)).data?.usage ?? 0;

/** Throws a `CallError` for a reply that failed, was filtered or is empty. */
export function readReply(body: string, endpoint: string): Reply {
  const json = parseBody(body);
  // A gateway sends spaces while it waits, and then perhaps nothing more, or only a part.
  if (json === undefined && /^\s*(\{|$)/.test(body)) {
    throw new CallError(`the reply is not JSON. Check ${option("endpoint")}.`, "server", RETRY);
  }
  const reply = replySchema.safeParse(json).data;
  if (!reply)
    throw new CallError(`the reply is not a chat completion. Check ${option("endpoint")}.`, "settings");
  const choice = reply.choices?.[0];
  const error = reply.error ?? choice?.error;
  if (error) throw innerError(error, endpoint);
  if (!choice) {
    throw new CallError(
      `the reply is not a chat completion, as it has no choices. Check ${option("endpoint")}.`,
      "server",
      RETRY,
    );
  }

  const reason = choice.finish_reason ?? "stop";
  // A filter's verdict is not asked for again, which would keep only the samples that pass it.
  if ([...FILTER_REASONS, ...FAILURE_REASONS].includes(reason)) {
    throw new CallError(
      `the server ended it with "${reason}".`,
      "prompt",
      FAILURE_REASONS.includes(reason) ? RETRY : {},
    );
  }

  const { content, refusal, reasoning, reasoning_content, tool_calls } = choice.message ?? {};
  const thinking = Array.isArray(content) ? content.map((item) => textOf(item.thinking)).join("") : "";
  const result: Reply = {
    answer: textOf(content) || (refusal ?? ""),
    reasoning: (reasoning_content || reasoning || thinking).trim(),
    calls: tool_calls ?? [],
    finish: LENGTH_REASONS.includes(reason) ? "length" : "stop",
    promptTokens: reply.usage,
  };
  const cutOffWhileReasoning = result.reasoning !== "" && result.finish === "length";
  if (result.answer.trim() === "" && result.calls.length === 0 && !cutOffWhileReasoning) {
    const remedy = result.finish === "length" ? " Raise the token limit." : "";
    throw new CallError(`the reply is empty.${remedy}`, "prompt");
  }
  return result;
}
