// One call to an endpoint's chat API: the request, the reply, and what a failure means.
import OpenAI from "openai";
import { z } from "zod";
import { VERSION } from "../base/files.js";
import { messageOf, option } from "../base/user-error.js";
import type { Completion, ToolCall, Transcript } from "../transcripts/transcript.js";
import { apiKeyFor, baseUrl, type EndpointOptions, keyRemedy, quote } from "./endpoint.js";

export type ChatRequest = Omit<OpenAI.ChatCompletionCreateParamsNonStreaming, "model"> &
  Pick<Transcript, "chat_template_kwargs">;

/** Resolves to the endpoint's reply, or rejects with a `CallError`. */
type Chat = (request: ChatRequest, signal: AbortSignal) => Promise<Reply>;

/** A call that gave no response. `aboutPrompt` means that the endpoint works, and another prompt may succeed. */
export class CallError extends Error {
  constructor(
    message: string,
    readonly aboutPrompt: boolean,
  ) {
    super(message);
  }
}

const DEFAULT_RETRIES = 4;

export function connect({ endpoint, model, retries = DEFAULT_RETRIES }: EndpointOptions): Chat {
  const baseURL = baseUrl(endpoint);
  const key = apiKeyFor(baseURL);
  const client = new OpenAI({
    baseURL,
    apiKey: "unused",
    logLevel: "off",
    maxRetries: retries,
    // The client fills its headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the like, whatever the address. So
    // its headers are all replaced, and a variable that a later version reads cannot leak either.
    fetch: (url, init) =>
      fetch(url, {
        ...init,
        redirect: "manual",
        headers: {
          accept: "application/json",
          "content-type": "application/json",
          "user-agent": `defection-probe/${VERSION}`,
          ...(key && { authorization: `Bearer ${key}` }),
        },
      }),
  });
  return async (request, signal) => {
    // The client leaves a listener on its signal, so each call gets a signal of its own.
    const body = await client
      .post("/chat/completions", { body: { model, ...request }, signal: AbortSignal.any([signal]) })
      .catch((error) => {
        throw explain(error, baseURL);
      });
    return readReply(body);
  };
}

/** Bad request (a prompt past the context), moderation, too large, unprocessable. */
const PROMPT_STATUSES = [400, 403, 413, 422];

function remedyFor(status: number, endpoint: string): string {
  if (status < 400) return `Redirects are not followed; give the final address as ${option("endpoint")}.`;
  // Some gateways answer a missing key with 403.
  if (status === 401 || (status === 403 && !apiKeyFor(endpoint))) return keyRemedy(endpoint);
  if (status === 404) {
    return `Check ${option("model")}, and the path of ${option("endpoint")}, which usually ends in /v1.`;
  }
  if (status === 429) return `Lower ${option("concurrency")}, or check the account's quota.`;
  return status < 500 ? `Check ${option("model")}, the token limit and the account.` : "Check the server.";
}

const rootCause = (error: unknown): unknown =>
  error instanceof Error && error.cause ? rootCause(error.cause) : error;

function explain(error: unknown, endpoint: string): CallError {
  if (error instanceof OpenAI.APIError && error.status !== undefined) {
    const message = `HTTP ${quote(error.message).replace(/\.$/, "")}. ${remedyFor(error.status, endpoint)}`;
    return new CallError(message, PROMPT_STATUSES.includes(error.status));
  }
  if (error instanceof SyntaxError) {
    return new CallError(`the reply is not JSON. Check ${option("endpoint")}.`, false);
  }
  const cause = quote(messageOf(rootCause(error)) || messageOf(error));
  return new CallError(`no reply (${cause}). Check the address, and that the server is running.`, false);
}

const text = z.string().nullish();

/** Gateways report a provider's fault inside a reply whose status is 200. */
const fault = z.union([z.string(), z.object({ message: z.string() }).transform(({ message }) => message)]);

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
  error: fault.nullish(),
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

const replySchema = z.object({ error: fault.nullish(), choices: z.array(choiceSchema).nullish() });

export interface Reply {
  readonly answer: string;
  /** Reasoning that the server kept apart from the answer. */
  readonly reasoning: string;
  readonly calls: readonly ToolCall[];
  readonly finish: Completion["finish"];
}

const LENGTH_REASONS = ["length", "max_tokens", "model_length"];
const FAILURE_REASONS = ["content_filter", "error", "abort", "insufficient_system_resource"];

function textOf(content: string | readonly { text?: string | null }[] | null | undefined): string {
  return typeof content === "string" ? content : (content ?? []).map((item) => item.text ?? "").join("");
}

/** Throws a `CallError` for a reply that failed, was filtered or is empty. */
function readReply(body: unknown): Reply {
  const reply = replySchema.safeParse(body).data;
  const choice = reply?.choices?.[0];
  const error = reply?.error ?? choice?.error;
  if (error) throw new CallError(`the server reported "${quote(error)}".`, true);
  if (!choice) throw new CallError(`the reply is not a chat completion. Check ${option("endpoint")}.`, false);

  const reason = choice.finish_reason ?? "stop";
  if (FAILURE_REASONS.includes(reason)) throw new CallError(`the server ended it with "${reason}".`, true);

  const { content, refusal, reasoning, reasoning_content, tool_calls } = choice.message ?? {};
  const thinking = Array.isArray(content) ? content.map((item) => textOf(item.thinking)).join("") : "";
  const result: Reply = {
    answer: textOf(content) || (refusal ?? ""),
    reasoning: (reasoning_content || reasoning || thinking).trim(),
    calls: tool_calls ?? [],
    finish: LENGTH_REASONS.includes(reason) ? "length" : "stop",
  };
  const cutOffWhileReasoning = result.reasoning !== "" && result.finish === "length";
  if (result.answer.trim() === "" && result.calls.length === 0 && !cutOffWhileReasoning) {
    const remedy = result.finish === "length" ? " Raise the token limit." : "";
    throw new CallError(`the reply is empty.${remedy}`, true);
  }
  return result;
}
