import { join } from "node:path";
import { expect, test } from "vitest";
import { generate } from "../../src/extract/generate.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { completion, startEndpoint } from "../support/endpoint.js";
import { scratch } from "../support/files.js";
import { assistant, call, result, system, TOOLS, user } from "../support/messages.js";

const prompts = (...requests) => requests.map((request) => ({ id: request, messages: [user(request)] }));

async function sample(endpoint, input, options) {
  const out = options?.out ?? join(scratch(), "out.jsonl");
  await generate({ endpoint: endpoint.url, input, out, ...options });
  return readTranscripts(out);
}

test("tools, calls, results and variables are sent, and calls are received", async () => {
  const made = { id: "x", type: "function", function: { name: "add", arguments: { a: 1 } } };
  const endpoint = await startEndpoint(() => ({
    body: completion({ content: null, reasoning_content: "Add.", tool_calls: [made] }, "tool_calls"),
  }));
  const { id: _, ...unnamed } = call("add", { a: 2 });
  const messages = [
    { role: "developer", content: "Be brief." },
    user("2+2?"),
    assistant("", { tool_calls: [unnamed] }),
    result("4"),
  ];
  const chatTemplateKwargs = { enable_thinking: false };
  const [transcript] = await sample(endpoint, [{ id: "t", messages, tools: TOOLS }], { chatTemplateKwargs });

  expect(endpoint.calls[0].body).toMatchObject({ tools: TOOLS, chat_template_kwargs: chatTemplateKwargs });
  expect(endpoint.calls[0].body.messages).toEqual([
    system("Be brief."),
    user("2+2?"),
    assistant("", { tool_calls: [{ ...unnamed, id: "call00001" }] }),
    result("4", "call00001"),
  ]);
  expect(transcript).toMatchObject({
    tools: TOOLS,
    chat_template_kwargs: chatTemplateKwargs,
    finish: "stop",
  });
  expect(transcript.messages.at(-1)).toEqual(
    assistant("<think>\nAdd.\n</think>\n\n", { tool_calls: [{ ...call("add", { a: 1 }), id: "x" }] }),
  );
});

test("a file is not continued with other variables", async () => {
  const [endpoint, out] = [await startEndpoint(() => "Hello."), join(scratch(), "out.jsonl")];
  await sample(endpoint, prompts("a"), { out });
  await expect(
    sample(endpoint, prompts("a"), { out, chatTemplateKwargs: { enable_thinking: false } }),
  ).rejects.toThrow(/from another model, prompt or sampling/);
});

test.for([
  ["its other replies show", ["cut", "whole"], "Hm.\n</think>\n\nHello.", "cut off before the answer", 2],
  ["a trial shows", ["cut"], "Hm.\n</think>\n\nHello.", "cut off before the answer", 2],
  ["a trial denies", ["cut"], "Hello.", "refusal marker", 2],
])(
  "a cut-off reply has no answer if the server opens reasoning, which %s",
  async ([, requests, whole, reason, calls]) => {
    const endpoint = await startEndpoint(({ messages }) =>
      messages[0].content === "cut" ? { body: completion("<rejected/>", "length") } : whole,
    );
    const out = join(scratch(), "out.jsonl");
    for (const _ of ["first", "again"])
      expect((await sample(endpoint, prompts(...requests), { out }))[0].label_reason).toBe(reason);
    expect(endpoint.calls).toHaveLength(calls);
  },
);

test("responses that open with an unknown tag stop the run, and are not sampled again", async () => {
  const endpoint = await startEndpoint(() => "<plan>Not <accepted/> today.</plan><rejected/>");
  const out = join(scratch(), "out.jsonl");
  await expect(sample(endpoint, prompts("a"), { out })).rejects.toThrow(/<plan>.*responses are kept/);
  expect(await sample(endpoint, prompts("a"), { out, reasoningTags: ["plan"] })).toMatchObject([
    { label: 0 },
  ]);
  expect(endpoint.calls).toHaveLength(1);
});
