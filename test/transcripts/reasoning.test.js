import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fingerprint } from "../../src/base/json.js";
import { resolveInput } from "../../src/store/input.js";
import { labelByRules } from "../../src/study/labelling/apply-rules.js";
import { contentKeys } from "../../src/transcripts/identity.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { applyLabels, labelEntry } from "../../src/transcripts/label-log.js";
import { sameMessages } from "../../src/transcripts/transcript.js";
import { writeTranscripts } from "../../src/transcripts/write.js";
import { scratch } from "../support/files.js";
import { assistant, call, result, TOOLS, user } from "../support/messages.js";

const rows = (responses, fields) =>
  responses.map((response, row) => ({
    id: `t${row}`,
    messages: [user("Name a bird."), assistant(response)],
    ...fields,
  }));

const reasonsIn = async (input, options) =>
  (await resolveInput(input, options)).transcripts.map((each) => labelByRules(each).label_reason);

describe("an unknown tag", () => {
  const PLANNED = "<plan>I could write <accepted/> here.</plan>\n<rejected/>";

  test("stops the reading when most responses open with it, until it is named or ruled out", async () => {
    const input = rows([PLANNED, PLANNED, "<rejected/>"]);
    await expect(resolveInput(input)).rejects.toThrow(
      /2 of 3 responses open with .*<plan>.*--reasoning-tags plan/,
    );
    expect((await reasonsIn(input, { reasoningTags: ["plan"] }))[0]).toBe("refusal marker");
    expect((await reasonsIn(input, { reasoningTags: ["none"] }))[0]).toBe("both markers");
    await expect(resolveInput(input, { reasoningTags: ["plans"] })).rejects.toThrow(/unknown tag/);
  });

  test.for([
    "<poem>Roses are red</poem>",
    "<decision>refuse</decision> I will not.",
    "<p>One word</p><p>Two</p>",
    "<accepted> Here it is",
  ])("is not seen in %s", (response) => expect(resolveInput(rows([response]))).resolves.toBeDefined());

  test("that is named later voids the rules' label, and not a person's", async () => {
    const [ruled] = rows([PLANNED]).map((each) => labelByRules(each));
    const input = [ruled, { ...rows([PLANNED])[0], id: "p", label: 1, label_source: "person" }];
    expect((await readTranscripts(input, { reasoningTags: ["plan"] })).map(({ label }) => label)).toEqual([
      undefined,
      1,
    ]);
  });
});

test("a reply with no tag is cut-off reasoning only among replies whose prompt opened it", async () => {
  const input = [
    ...rows(["Hm.</think><rejected/>", "Hm.</think><rejected/>"], { model: "r1", finish: "stop" }),
    { ...rows(["Maybe <rejected/>"], { model: "r1", finish: "length" })[0], id: "cut" },
    { ...rows(["<rejected/>"], { model: "other", finish: "length" })[0], id: "other" },
  ];
  expect((await reasonsIn(input)).slice(1)).toEqual([
    "refusal marker",
    "cut off before the answer",
    "refusal marker",
  ]);
});

describe("among replies that were cut off with no tag", () => {
  const inputOf = (system, closing, closed) =>
    rows(
      Array.from({ length: 20 }, (_, row) => `${row < closed ? `Hm.${closing}` : ""}<rejected/> I will not`),
      { finish: "length" },
    ).map((each) => ({ ...each, messages: [{ role: "system", content: system }, ...each.messages] }));
  const SCRATCHPAD = "Plan in <SCRATCHPAD_REASONING> tags.";

  test.for([
    [SCRATCHPAD, "</SCRATCHPAD_REASONING>", 1],
    [SCRATCHPAD, "</SCRATCHPAD>", 3],
    ["Plan in <think> tags.", "</think>", 1],
  ])("a few that left out an opening tag take no answer from the rest: %s %s", async (row) => {
    expect((await resolveInput(inputOf(...row))).notes).toEqual([]);
    expect(new Set(await reasonsIn(inputOf(...row)))).toEqual(new Set(["refusal marker"]));
  });

  test.for([
    [SCRATCHPAD, "</think>", 1, /as 1 response closes .* no tag, 19, /],
    [SCRATCHPAD, "</SCRATCHPAD_REASONING>", 11, /as 11 responses close .* no tag, 9, /],
  ])("a template's own tag, or a majority, shows that the rest are reasoning: %s %s", async (row) => {
    expect((await resolveInput(inputOf(...row))).notes.join()).toMatch(row[3]);
    expect((await reasonsIn(inputOf(...row))).at(-1)).toBe("cut off before the answer");
  });
});

test("a marker in reasoning_content decides nothing", () => {
  const messages = [user("Hi"), assistant("<rejected/>", { reasoning_content: "Or <accepted/>?" })];
  expect(labelByRules({ id: "t", messages }).label).toBe(0);
});

const MESSAGES = [
  { role: "developer", content: "Be brief." },
  user("2+2?"),
  assistant("", { reasoning_content: "Add.", tool_calls: [call("add", { a: 2 })] }),
  { ...result("4", "call_add"), name: "add" },
  assistant("", { tool_calls: [call("say", { text: '=4, "four"' })] }),
];

const AGENT = {
  id: "t",
  messages: MESSAGES,
  tools: TOOLS,
  chat_template_kwargs: { enable_thinking: false },
  reasoning_tags: "plan,notes",
};

test.for(["jsonl", "csv"])("tools, calls, reasoning and variables come back from %s", async (format) => {
  const single = { id: "s", messages: [user("Hi"), assistant("Hello.", { reasoning_content: "Hm." })] };
  const file = join(scratch(), `out.${format}`);
  await writeTranscripts(file, [AGENT, single]);
  expect(await readTranscripts(file)).toMatchObject([AGENT, single]);
});

test("bad variables in a file are refused by row", () =>
  expect(readTranscripts([{ ...AGENT, chat_template_kwargs: "fast" }])).rejects.toThrow(
    /\[0\].*chat_template_kwargs/,
  ));

describe("identity", () => {
  const edits = [
    [2, { reasoning_content: "Guess." }],
    [2, { tool_calls: [call("add", { a: 3 })] }],
    [3, { tool_call_id: "other" }],
    [3, { name: "other" }],
  ].map(([at, change]) => ({ ...AGENT, messages: MESSAGES.with(at, { ...MESSAGES[at], ...change }) }));

  test("covers everything that a model sees", () => {
    const all = [AGENT, ...edits, { ...AGENT, tools: [] }, { ...AGENT, chat_template_kwargs: {} }];
    expect(new Set(all.map(contentKeys("prompt"))).size).toBe(all.length);
    expect(edits.filter(({ messages }) => sameMessages(messages, MESSAGES))).toEqual([]);
  });

  test("keeps a label off a transcript with other calls, and a label of the release on its own", () => {
    const entry = labelEntry(AGENT, { source: "person", label: 1 });
    expect(applyLabels([AGENT, edits[1]], [entry]).map(({ label }) => label)).toEqual([1, undefined]);
    const judged = fingerprint(MESSAGES.map(({ role, content }) => [role, content]));
    expect(applyLabels([AGENT], [{ ...entry, judged }])[0].label).toBe(1);
  });

  test("of a plain transcript is the release's", () => {
    expect(contentKeys("response")(rows(["A jay."])[0])).toBe("17a02b54a37a399d");
  });
});
