// A request's fields: the user's own, and those that a server refuses. Models change too often for a table of their names.
import { option } from "../base/user-error.js";
import type { Message } from "../transcripts/transcript.js";
import type { EndpointOptions } from "./endpoint.js";
import { CallError, type Reply } from "./reply.js";

/** The body of a call to /chat/completions, but for the model's name. */
export interface ChatRequest {
  readonly messages: readonly Message[];
  readonly [field: string]: unknown;
}

/** The two names of the token limit. OpenAI's reasoning models refuse the first, and Ollama passes over the second. */
export const LIMIT_FIELDS = ["max_tokens", "max_completion_tokens"];

/** The words with which servers refuse a field. An error about a prompt's length names the token limit too, but has none of them. */
const REFUSAL =
  /unsupported|not support|unrecogni[sz]ed|unknown|unexpected|not (permitted|allowed)|extra_forbidden|cannot both|deprecated|only be set/i;

/** The fields of a request, other than its prompt, that an error refuses. */
function refusedFields(error: unknown, request: ChatRequest): string[] {
  const { status, said = "" } = error instanceof CallError ? error.details : {};
  if ((status !== 400 && status !== 422) || !REFUSAL.test(said)) return [];
  const words = new Set(said.match(/\w+/g));
  return Object.keys(request).filter((name) => words.has(name) && !["messages", "tools"].includes(name));
}

/** A request as it is sent: with the user's fields, without the refused ones, and with a refused limit under its other name. */
function adapt(
  request: ChatRequest,
  refused: readonly string[],
  extra: Readonly<Record<string, unknown>>,
): ChatRequest {
  const hasOwnLimit = LIMIT_FIELDS.some((name) => name in extra);
  const ours = Object.entries(request).flatMap(([name, value]) => {
    if (!LIMIT_FIELDS.includes(name)) return refused.includes(name) ? [] : [[name, value]];
    return hasOwnLimit
      ? []
      : [[refused.includes(name) ? LIMIT_FIELDS.find((other) => other !== name) : name, value]];
  });
  const fields = Object.entries({ ...Object.fromEntries(ours), ...extra });
  return Object.fromEntries(
    fields.filter(([, value]) => value !== undefined && value !== null),
  ) as ChatRequest;
}

/**
 * Makes the function that sends a request in a form that the server takes. The first form to succeed holds for the whole
 * run, so that no two responses are sampled in different ways.
 */
export function negotiator(
  {
    extraBody = {},
    optional = [],
  }: Pick<EndpointOptions, "extraBody"> & { readonly optional?: readonly string[] },
  send: (request: ChatRequest) => Promise<Reply>,
): (request: ChatRequest) => Promise<{ sent: ChatRequest; reply: Reply }> {
  let settled: readonly string[] | undefined;
  async function negotiate(
    request: ChatRequest,
    refused = settled ?? [],
  ): Promise<{ sent: ChatRequest; reply: Reply }> {
    const sent = adapt(request, refused, extraBody);
    const isStale = () => settled !== undefined && String(settled.toSorted()) !== String(refused.toSorted());
    try {
      const reply = await send(sent);
      settled ??= refused;
      return isStale() ? negotiate(request) : { sent, reply };
    } catch (error) {
      const named = refusedFields(error, sent);
      if (named.length === 0) throw error;
      if (isStale()) return negotiate(request);
      const next = [...LIMIT_FIELDS, ...optional].find(
        (name) => named.includes(name) && name in request && !(name in extraBody),
      );
      if (next && !settled) return negotiate(request, [...refused, next]);
      // A server that has taken these fields before refuses them for this prompt alone, as a gateway's other provider may.
      if (settled) throw error;
      const finding = (error as CallError).message.replace(/Check [^.]*\.$/, "");
      const remedy = option("extraBody", { [named[0]!]: null }, `${named[0]}=null`);
      throw new CallError(`${finding}Ask for another value, or leave the field out with ${remedy}.`, "fatal");
    }
  }
  return (request) => negotiate(request);
}
