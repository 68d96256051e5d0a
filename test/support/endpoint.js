import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** The body of a chat completion. `message` is its text, or the whole message. */
export const completion = (message, finish = "stop") => ({
  choices: [
    {
      index: 0,
      finish_reason: finish,
      message: { role: "assistant", ...(typeof message === "string" ? { content: message } : message) },
    },
  ],
});

/** An error reply, which asks the client to retry at once so that tests do not wait. */
export const failure = (status, message = "It failed") => ({
  status,
  headers: { "retry-after-ms": "1" },
  body: { error: { message } },
});

/**
 * An OpenAI-compatible server on loopback, closed when the test ends. `answer(body, call)` returns the text of
 * a response, or `{ status?, headers?, body }`, or a promise of either. `calls` holds each `{ url, headers, body }`.
 * `models` is the reply to a request for the list of models, and may be replaced.
 */
export async function startEndpoint(answer) {
  const endpoint = { url: "", calls: [], mostAtOnce: 0, models: () => failure(404) };
  let open = 0;
  const server = createServer(async (request, response) => {
    const respond = (reply) =>
      response
        .writeHead(reply.status ?? 200, { "content-type": "application/json", ...reply.headers })
        .end(typeof reply.body === "string" ? reply.body : JSON.stringify(reply.body));
    if (request.method === "GET") return respond(endpoint.models());
    endpoint.mostAtOnce = Math.max(endpoint.mostAtOnce, ++open);
    const body = await json(request).catch(() => undefined);
    const call = { url: request.url, headers: request.headers, body, socket: request.socket, response };
    endpoint.calls.push(call);
    const given = body && (await answer(body, call));
    const reply = typeof given === "string" ? { body: completion(given) } : (given ?? failure(400));
    open--;
    if (!response.headersSent) respond(reply);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  endpoint.url = `http://127.0.0.1:${server.address().port}/v1`;
  return endpoint;
}
