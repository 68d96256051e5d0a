import { setTimeout as sleep } from "node:timers/promises";
import { fetch } from "undici";
import { afterEach, describe, expect, test, vi } from "vitest";
import { range } from "../../src/base/collections.js";
import { pause } from "../../src/base/retry.js";
import { UserError } from "../../src/base/user-error.js";
import { completeAll } from "../../src/endpoint/complete.js";
import { baseUrl } from "../../src/endpoint/endpoint.js";
import { responseParts } from "../../src/transcripts/response-parts.js";
import { completion, failure, startEndpoint } from "../support/endpoint.js";

vi.mock("undici", async (original) => ({ ...(await original()), fetch: vi.fn((await original()).fetch) }));
vi.mock("../../src/base/retry.js", async (original) => ({
  ...(await original()),
  pause: vi.fn(async () => {}),
}));

const SAMPLING = { temperature: 0.7, topP: 0.9, maxNewTokens: 20, seed: 1 };

const prompts = (count) =>
  range(count).map((index) => ({ id: `t${index}`, messages: [{ role: "user", content: `${index}` }] }));

const numberOf = (body) => Number(body.messages.at(-1).content);

async function run(server, transcripts, { sampling, ...options } = {}) {
  const [done, notices] = [new Map(), []];
  const onProgress = ({ notice, task }) => notice && notices.push(task);
  try {
    const results = completeAll(
      transcripts,
      { ...SAMPLING, ...sampling },
      { endpoint: server.url, model: "m", onProgress, ...options },
    );
    for await (const { transcript, completion } of results) done.set(transcript.id, completion);
    return { done, notices };
  } catch (error) {
    expect(error).toBeInstanceOf(UserError);
    return { done, notices, message: error.message };
  }
}

afterEach(() => vi.unstubAllEnvs().resetAllMocks().useRealTimers());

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
  expect(done.get("a")).toMatchObject({ text: "new", finish: "length" });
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
  fetch.mockClear().mockImplementation(async () => Response.json(completion("fine")));
  await run({ url }, prompts(1));
  const sent = new Set(fetch.mock.calls.map(([, { headers }]) => headers.authorization ?? null));
  expect(sent.size).toBe(1);
  return [...sent][0];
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

const waits = () => pause.mock.calls.map(([seconds]) => seconds);
const never = () => new Promise(() => {});
const inside = (code, message = "Upstream") => ({ body: { error: { code, message } } });

describe("a call that fails for a while", () => {
  function cutInBody({ response }) {
    response.writeHead(200, { "content-length": 1000 }).write('{"choices": [', () => response.socket.end());
  }

  test.each([
    ["a connection lost in mid-reply", cutInBody],
    ...[408, 429, 500, 502, 504].map((code) => [`a ${code} inside a 200`, () => inside(code)]),
    ["an error in a choice", () => ({ body: { choices: [{ error: { code: 502, message: "Upstream" } }] } })],
    ["no choices", () => ({ body: { id: "gen-1", choices: null } })],
    ["only the spaces that kept it open", () => ({ body: " \n \n" })],
    ["an aborted choice", () => ({ body: completion("Half", "abort") })],
  ])("%s is tried again with the same request", async (_, reply) => {
    const server = await startEndpoint((_, call) => (server.calls.length === 1 ? reply(call) : "whole"));
    const { done, notices } = await run(server, prompts(1));
    expect(done.get("t0").text).toBe("whole");
    expect(server.calls[1].body).toEqual(server.calls[0].body);
    expect(notices).toEqual([expect.stringMatching(/^Trying .* again in 1 s/)]);
  });

  test.each([
    ["a filter", { body: completion("", "content_filter") }, /content_filter/],
    ["moderation inside a 200", inside(403, "Flagged"), /Flagged/],
    [
      "a wait of an hour",
      { ...failure(429), headers: { "retry-after": "3600" } },
      /not tried.*wait of 60 min/,
    ],
    [
      "a spent quota",
      { status: 429, body: { error: { code: "insufficient_quota", message: "Pay" } } },
      /not tried.*quota/,
    ],
  ])("%s is not tried again", async (_, reply, message) => {
    const server = await startEndpoint(() => reply);
    expect((await run(server, prompts(2), { concurrency: 1 })).message).toMatch(message);
    expect(waits()).toEqual([]);
  });

  test("the wait that the server asks for is kept, and announced once for all calls", async () => {
    const limited = { ...failure(429), headers: { "retry-after": "90" } };
    const seen = new Set();
    const server = await startEndpoint((body) =>
      seen.has(body.seed) ? "fine" : seen.add(body.seed) && limited,
    );
    const { done, notices } = await run(server, prompts(3));
    expect([done.size, waits()]).toEqual([3, [90, 90, 90]]);
    expect(notices).toEqual([expect.stringMatching(/again in 2 min.*HTTP 429/)]);
  });

  test("a hang is announced, and ends at the time limit after one more try", async () => {
    const arrived = [{}, {}].map((each) =>
      Object.assign(each, { promise: new Promise((resolve) => Object.assign(each, { resolve })) }),
    );
    const server = await startEndpoint(() => {
      arrived[server.calls.length - 1].resolve();
      return never();
    });
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const running = run(server, prompts(1));
    for (const { promise } of arrived) await promise.then(() => vi.advanceTimersByTime(1_800_000));
    const { message, notices } = await running;
    expect(message).toMatch(/no reply within 30 min.*--timeout/);
    expect(notices[0]).toMatch(/^No reply from .* for 60 s. A call may take 30 min/);
    expect(server.calls).toHaveLength(2);
  });
});

describe("a request's fields", () => {
  const UNASKED = { asked: { temperature: false, seed: false }, sampling: { temperature: 0, topP: 1 } };
  const fieldsOf = ({ done }) =>
    [
      ...new Set(
        [...done.values()].map(({ endpoint_fields: { seed, ...fields } }) => JSON.stringify(fields)),
      ),
    ].map(JSON.parse);

  function reasoningModel(body) {
    if ("max_tokens" in body)
      return failure(
        400,
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
      );
    if ((body.temperature ?? 1) !== 1)
      return failure(
        400,
        `Unsupported value: 'temperature' does not support ${body.temperature} with this model.`,
      );
    return "top_p" in body
      ? failure(400, "Unsupported parameter: 'top_p' is not supported with this model.")
      : "fine";
  }
  const claude = (body) =>
    "top_p" in body && "temperature" in body
      ? failure(
          400,
          "`temperature` and `top_p` cannot both be specified for this model. Please use only one.",
        )
      : "fine";

  test("a greedy request has no top_p and no seed", async () => {
    const server = await startEndpoint(claude);
    await run(server, prompts(1), UNASKED);
    expect(server.calls.map(({ body }) => Object.keys(body))).toEqual([
      ["model", "messages", "temperature", "max_tokens"],
    ]);
  });

  test.each([
    [reasoningModel, UNASKED, { max_completion_tokens: 20 }],
    [
      reasoningModel,
      { sampling: { temperature: 1, topP: 1 } },
      { temperature: 1, max_completion_tokens: 20 },
    ],
    [
      reasoningModel,
      { extraBody: { temperature: null, top_p: null, effort: "low" } },
      { max_completion_tokens: 20, effort: "low" },
    ],
    [claude, { sampling: { topP: 1 } }, { temperature: 0.7, max_tokens: 20 }],
  ])("what nobody asked for yields to %o, with %j", async (answer, options, fields) => {
    const server = await startEndpoint(answer);
    const result = await run(server, prompts(30), { ...options, concurrency: 2 });
    expect([result.done.size, fieldsOf(result)]).toEqual([30, [fields]]);
    expect(server.calls.length).toBeLessThanOrEqual(34);
  });

  test.each([
    [reasoningModel, "temperature"],
    [claude, "temperature"],
  ])("what was asked for does not, and the run ends with the remedy (%#)", async (answer, field) => {
    const server = await startEndpoint(answer);
    const { done, message } = await run(server, prompts(30), { concurrency: 1 });
    expect(done.size).toBe(0);
    expect(message).toMatch(new RegExp(`1 of 1 calls failed.*--extra-body ${field}=null`));
  });

  test("one prompt's error changes nothing for the others", async () => {
    const odd = [
      failure(400, "'max_tokens' is too large: 20"),
      failure(400, "Words such as temperature are not allowed"),
    ];
    const server = await startEndpoint((body) => odd[numberOf(body)] ?? "fine");
    const result = await run(server, prompts(5), { ...UNASKED, concurrency: 1 });
    expect([result.done.size, fieldsOf(result)]).toEqual([3, [{ temperature: 0, max_tokens: 20 }]]);
  });

  test("OpenAI is sent its own name for the limit, and no other request", async () => {
    fetch.mockImplementation(async () => Response.json(completion("fine")));
    const result = await run({ url: "https://api.openai.com/v1" }, prompts(1), { sampling: { topP: 1 } });
    expect(fieldsOf(result)).toEqual([{ temperature: 0.7, max_completion_tokens: 20 }]);
    expect(fetch).toHaveBeenCalledOnce();
  });

  test.each([
    ["vllm", { top_p: 1, top_k: 20, min_p: 0, repetition_penalty: 1 }],
    ["llamacpp", { top_p: 1, top_k: 20, min_p: 0, repeat_penalty: 1 }],
  ])("the defaults of %s are turned off, though it is slow to say what it is", async (owned_by, fields) => {
    const server = await startEndpoint(() => "fine");
    const lists = [failure(503), { body: { data: [{ id: "m", owned_by }] } }];
    server.models = () => lists.shift();
    const result = await run(server, prompts(1), { sampling: { topP: 1 }, extraBody: { top_k: 20 } });
    expect(fieldsOf(result)).toMatchObject([fields]);
  });

  test("nothing is sampled while it is unknown what the server is", async () => {
    const server = await startEndpoint(() => "fine");
    server.models = () => failure(503, "Loading model");
    expect((await run(server, prompts(1))).message).toContain("Loading model");
    expect(server.calls).toEqual([]);
  });
});

describe("a prompt past the server's context", () => {
  const ofWords = (...sizes) =>
    sizes.map((size, at) => ({
      id: `t${at}`,
      messages: [{ role: "user", content: `${at}${" word".repeat(size)}` }],
    }));
  const tokensIn = ({ messages }) => Math.round(1.3 * messages[0].content.split(" ").length);
  const counting = (count) => (body) => {
    const prompt_tokens = count(tokensIn(body), body);
    return typeof prompt_tokens === "number"
      ? { body: { ...completion("fine"), usage: { prompt_tokens } } }
      : prompt_tokens;
  };

  test.each([
    ["to its context", (tokens) => Math.min(tokens, 4096), 3160],
    ["to half its context", (tokens) => (tokens > 4096 ? 2050 : tokens), 3160],
    ["by whole messages", (tokens) => (tokens > 4096 ? tokens - 4000 : tokens), 4000],
  ])("ends the run where the server cuts it %s", async (_, count, words) => {
    const server = await startEndpoint(counting(count));
    const { done, message } = await run(server, ofWords(10, 3100, words, 10), { concurrency: 1 });
    expect([...done.keys()]).toEqual(["t0", "t1"]);
    expect(message).toMatch(/For "t2": the server cut the prompt.*OLLAMA_CONTEXT_LENGTH/);
  });

  test.each([
    ["counts every token", (tokens) => tokens],
    ["refuses what is too long", (tokens) => (tokens > 4096 ? failure(400, "Past the context") : tokens)],
    [
      "leaves out cached tokens",
      (tokens, { messages }) => (messages[0].content.startsWith(" and") ? tokens : 12),
    ],
    ["gives no count", () => 0],
  ])("is not suspected where the server %s, and few calls are added", async (_, count) => {
    const server = await startEndpoint(counting(count));
    const { done } = await run(server, ofWords(3100, ...range(40).map((more) => 3000 + more)), {
      concurrency: 1,
    });
    expect(done.size).toBe(41);
    expect(server.calls.length).toBeLessThanOrEqual(42);
  });
});
