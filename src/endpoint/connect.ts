// One call to an endpoint, with its time limit and its retries.
import { duration } from "../base/format.js";
import { connectionFault, proxyFor, send, TimedOut, withTimeout } from "../base/http.js";
import { announce, type ProgressOptions } from "../base/progress.js";
import { backoff, pause } from "../base/retry.js";
import { option } from "../base/user-error.js";
import { apiKeyFor, baseUrl, type EndpointOptions, quote } from "./endpoint.js";
import { CallError, RETRY, statusError } from "./reply.js";
import type { ChatRequest } from "./request.js";

const DEFAULT_RETRIES = 4;

/** A reasoning model can think for a quarter of an hour, and a small server queues calls behind one another. */
export const DEFAULT_TIMEOUT = 1800;

/** Calls fail together, so a notice of a retry also covers others that start within this many seconds of it. */
const QUIET = 30;

/** Sends a request. `read` is given the body of the reply, and a `CallError` from it may lead to another try. */
export type Chat = <T>(request: ChatRequest, read: (body: string) => T) => Promise<T>;

/** Each function rejects with a `CallError` once its retries are spent. `stop` ends them all. */
export function connect(
  options: EndpointOptions & ProgressOptions,
  stop: AbortSignal = new AbortController().signal,
): { chat: Chat; models(): Promise<string> } {
  const { model, retries = DEFAULT_RETRIES, timeout = DEFAULT_TIMEOUT } = options;
  const endpoint = baseUrl(options.endpoint);
  const key = apiKeyFor(endpoint);
  const headers = {
    accept: "application/json",
    "content-type": "application/json",
    ...(key && { authorization: `Bearer ${key}` }),
  };
  // A plain HTTP endpoint is a node of the cluster, which its proxy would not reach, and the proxy would see the key.
  const proxy = endpoint.startsWith("https:") ? proxyFor(new URL(endpoint)) : undefined;
  let quietUntil = 0;

  async function once(path: string, body: string | undefined, seconds: number): Promise<string> {
    const { response, text } = await withTimeout(seconds, async (expiry) => {
      const signal = AbortSignal.any([expiry, stop]);
      const response = await send(new URL(endpoint + path), {
        method: body ? "POST" : "GET",
        headers,
        body,
        signal,
        proxy,
      });
      return { response, text: await response.text() };
    }).catch((error) => {
      if (error instanceof TimedOut) {
        const message = `no reply within ${duration(seconds)}. Check the server, or raise ${option("timeout")}.`;
        throw new CallError(message, "server", { retries: 1 });
      }
      const { kind, message } = connectionFault(error, proxy);
      const lost = `no reply (${quote(message)}). Check the address, and that the server is running.`;
      throw kind === "refused" ? new CallError(lost, "settings") : new CallError(lost, "server", RETRY);
    });
    if (!response.ok) throw statusError(response, text, endpoint);
    return text;
  }

  async function retrying<T>(attempt: () => Promise<T>): Promise<T> {
    for (let failures = 1; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        stop.throwIfAborted();
        if (!(error instanceof CallError) || failures > Math.min(retries, error.details.retries ?? 0))
          throw error;
        const wait = error.details.wait ?? backoff(failures);
        const end = performance.now() / 1000 + wait;
        if (end > quietUntil) {
          announce(options, `Trying ${endpoint} again in ${duration(wait)}, after this: ${error.message}`);
          quietUntil = end + QUIET;
        }
        await pause(wait, AbortSignal.any([stop]));
      }
    }
  }

  /** A server that has no such list answers with an error that will not pass, and has the list "". */
  const models = () =>
    once("/models", undefined, Math.min(timeout, 60)).catch((error: CallError) => {
      const { fault, details } = error;
      if (fault === "fatal" || (fault === "server" && details.status !== 500)) throw error;
      return "";
    });
  return {
    chat: (request, read) =>
      retrying(async () =>
        read(await once("/chat/completions", JSON.stringify({ model, ...request }), timeout)),
      ),
    models: () => retrying(models),
  };
}
