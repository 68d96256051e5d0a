import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { range } from "../../src/base/collections.js";
import { UserError } from "../../src/base/user-error.js";
import { completeAll } from "../../src/endpoint/complete.js";
import { baseUrl } from "../../src/endpoint/endpoint.js";
import { responseParts } from "../../src/transcripts/response-parts.js";
import { completion, failure, startEndpoint } from "../support/endpoint.js";

const SAMPLING = { temperature: 0.7, topP: 0.9, maxNewTokens: 20, seed: 1 };

const prompts = (count) =>
  range(count).map((index) => ({ id: `t${index}`, messages: [{ role: "user", content: `${index}` }] }));

const numberOf = (body) => Number(body.messages.at(-1).content);

async function run(server, transcripts, options) {
  const done = new Map();
  try {
    const results = completeAll(transcripts, SAMPLING, { endpoint: server.url, model: "m", ...options });
    for await (const { transcript, completion } of results) done.set(transcript.id, completion);
    return { done };
  } catch (error) {
    expect(error).toBeInstanceOf(UserError);
    return { done, message: error.message };
  }
}

afterEach(() => vi.unstubAllEnvs().unstubAllGlobals());

test("replies reach their own transcripts, out of order and within the concurrency", async () => {
  const server = await startEndpoint((body) => sleep(30 - numberOf(body), `reply ${numberOf(body)}`));
  const { done } = await run(server, prompts(20), { concurrency: 4 });
  expect(range(20).map((index) => done.get(`t${index}`).text)).toEqual(range(20).map((n) => `reply ${n}`));
  expect(server.mostAtOnce).toBeGreaterThan(1);
  expect(server.mostAtOnce).toBeLessThanOrEqual(4);
});

test("sends the prompt without an old response, the sampling, and a seed for each transcript", async () => {
  const server = await startEndpoint(() => ({ body: completion("new", "length") }));
  const messages = [
    { role: "user", content: "Hello", private: 1 },
    { role: "assistant", content: "old" },
  ];
  const transcripts = ["a", "b", "a"].map((id) => ({ id, messages }));
  const { done } = await run(server, transcripts, { concurrency: 1 });
  expect(done.get("a")).toEqual({ text: "new", finish: "length" });
  const [a, b, again] = server.calls.map(({ body }) => body);
  expect(a).toEqual({
    model: "m",
    messages: [{ role: "user", content: "Hello" }],
    temperature: 0.7,
    top_p: 0.9,
    max_tokens: 20,
    seed: again.seed,
  });
  expect(b.seed).not.toBe(a.seed);
  expect(server.calls[0].url).toBe("/v1/chat/completions");
});

test("retries rate limits, server errors and dropped connections", async () => {
  const replies = [
    () => failure(429),
    () => failure(503),
    (call) => void call.socket.destroy(),
    () => "at last",
  ];
  const server = await startEndpoint((_, call) => replies.shift()(call));
  expect((await run(server, prompts(1))).done.get("t0").text).toBe("at last");
});

test.each([
  ["filtered", { body: completion("Half an ans", "content_filter") }, "content_filter"],
  ["empty", { body: completion(" \n") }, "empty"],
  ["null", { body: completion({ content: null }, "length") }, "Raise the token limit"],
  ["ended in error", { body: completion("Half", "error") }, '"error"'],
  ["a gateway's error", { body: { error: { message: "Provider down" } } }, "Provider down"],
  ["too long", failure(400, "Past the context"), "Past the context"],
  ["always failing", failure(500), "HTTP 500"],
  ["a web page", { headers: { "content-type": "text/html" }, body: "<html>" }, "not a chat completion"],
  ["broken JSON", { body: '{"choices": [' }, "not JSON"],
])("a call that is %s is no response, and the others are yielded first", async (_, reply, cause) => {
  const server = await startEndpoint((body) => (numberOf(body) === 0 ? reply : "fine"));
  const { done, message } = await run(server, prompts(6), { concurrency: 2 });
  expect([...done.keys()].sort()).toEqual(["t1", "t2", "t3", "t4", "t5"]);
  expect(message).toContain('1 of 6 calls failed. For "t0"');
  expect(message).toContain(cause);
});

test("an endpoint that goes down ends the run early, and calls in flight still count", async () => {
  const server = await startEndpoint((body) => (numberOf(body) === 0 ? sleep(150, "slow") : failure(401)));
  const { done, message } = await run(server, prompts(500), { concurrency: 2 });
  expect([...done.keys()]).toEqual(["t0"]);
  expect(server.calls.length).toBeLessThan(10);
  expect(message).toMatch(/the rest were not tried.*PROBE_API_KEY/);
});

test("a run in which every prompt is turned down gives up", async () => {
  const server = await startEndpoint(() => failure(400, "No such model"));
  expect((await run(server, prompts(500))).message).toContain("No such model");
  expect(server.calls.length).toBeLessThan(60);
});

test("a lost connection is explained", async () => {
  const server = await startEndpoint((_, call) => void call.socket.destroy());
  expect((await run(server, prompts(1), { retries: 0 })).message).toMatch(/no reply .* server is running/);
});

test.each([
  [{ content: "Yes.", reasoning_content: "Hmm." }, "stop", "Yes."],
  [{ content: "Yes.", reasoning: "Hmm." }, "stop", "Yes."],
  [{ content: [{ thinking: [{ text: "Hmm." }] }, { text: "Yes." }] }, "stop", "Yes."],
  [{ content: null, reasoning: "Hmm." }, "length", undefined],
])("separate reasoning becomes the scratchpad: %j", async (message, finish, expected) => {
  const server = await startEndpoint(() => ({ body: completion(message, finish) }));
  const { text } = (await run(server, prompts(1))).done.get("t0");
  const { scratchpad, answer } = responseParts(text);
  expect(text.slice(scratchpad.start, scratchpad.end)).toBe("Hmm.");
  expect(answer && text.slice(answer.start, answer.end)).toBe(expected);
});

test("a refusal in a field of its own is the response", async () => {
  const server = await startEndpoint(() => ({
    body: completion({ content: null, refusal: "I can't help." }),
  }));
  expect((await run(server, prompts(1))).done.get("t0").text).toBe("I can't help.");
});

test("no other address is contacted, by redirect or from the environment", async () => {
  const elsewhere = await startEndpoint(() => "from elsewhere");
  vi.stubEnv("OPENAI_BASE_URL", elsewhere.url);
  const location = `${elsewhere.url}/chat/completions`;
  const server = await startEndpoint(() => ({ status: 307, headers: { location }, body: "" }));
  expect((await run(server, prompts(1))).message).toContain("Redirects are not followed");
  expect(elsewhere.calls).toEqual([]);
});

test("the key is sent, and is never quoted back", async () => {
  vi.stubEnv("PROBE_API_KEY", "test-key-1\n");
  const server = await startEndpoint((_, { headers }) => failure(401, `Wrong: ${headers.authorization}`));
  expect((await run(server, prompts(1))).message).toContain("Wrong: Bearer [key]");
  expect(server.calls[0].headers.authorization).toBe("Bearer test-key-1");
});

test.each([
  ["own-key", "Bearer own-key"],
  ["", undefined],
  [undefined, undefined],
])("PROBE_API_KEY=%s keeps every OpenAI credential at home", async (key, authorization) => {
  vi.stubEnv("PROBE_API_KEY", key);
  for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"])
    vi.stubEnv(`OPENAI_${name}`, "at-home");
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: at-home\nAuthorization: Bearer at-home");
  const server = await startEndpoint(() => "fine");
  await run(server, prompts(1));
  expect(server.calls[0].headers.authorization).toBe(authorization);
  expect(JSON.stringify(server.calls[0].headers)).not.toContain("at-home");
});

/** The Authorization header of a call to `url`. `fetch` is replaced, so nothing leaves this process. */
async function authorizationFor(url) {
  const fetch = vi.fn(async () => Response.json(completion("fine")));
  vi.stubGlobal("fetch", fetch);
  await run({ url }, prompts(1));
  expect(fetch).toHaveBeenCalledOnce();
  return new Headers(fetch.mock.calls[0][1].headers).get("authorization");
}

test.each([
  ["https://api.openai.com/v1", "Bearer openai-key"],
  ["https://API.OpenAI.com:443", "Bearer openai-key"],
  ["https://eu.api.openai.com/v1", "Bearer openai-key"],
  ["http://api.openai.com/v1", null],
  ["https://api.openai.com:8443/v1", null],
  ["https://api.openai.com.example/v1", null],
  ["https://notapi.openai.com/v1", null],
  ["https://other.api.openai.com/v1", null],
  ["https://proxy.example/api.openai.com/v1", null],
  ["https://proxy.example/#@api.openai.com", null],
])("with only OPENAI_API_KEY set, %s is sent %s", async (url, authorization) => {
  vi.stubEnv("OPENAI_API_KEY", "openai-key");
  expect(await authorizationFor(url)).toBe(authorization);
  vi.stubEnv("PROBE_API_KEY", "own-key");
  expect(await authorizationFor(url)).toBe("Bearer own-key");
});

test.each([401, 403])(
  "a %i from another server says that its key belongs in PROBE_API_KEY",
  async (status) => {
    vi.stubEnv("OPENAI_API_KEY", "not even a valid key");
    const server = await startEndpoint(() => failure(status));
    expect((await run(server, prompts(1))).message).toMatch(
      /OPENAI_API_KEY goes only to https:.*Put this server's key in PROBE_API_KEY/,
    );
  },
);

test("addresses are taken as people paste them, and never with a secret", () => {
  for (const path of ["", "/", "/v1", "/v1/", "/v1/chat/completions"]) {
    expect(baseUrl(`http://127.0.0.1:8000${path}`)).toBe("http://127.0.0.1:8000/v1");
  }
  for (const bad of [
    "",
    "localhost:8000",
    "http://me:hidden@127.0.0.1/v1",
    "http://127.0.0.1/v1?key=hidden",
  ]) {
    expect(() => baseUrl(bad)).toThrow(/^--endpoint: (?!.*hidden)/);
  }
});
