import { describe, expect, test } from "vitest";
import { jsonl } from "../support/files.js";
import { assistant, column, imported, read, refusal, system, user } from "./support.js";

const one = async (row) => (await read("a.jsonl", jsonl([row])))[0];

const ADD = { name: "add", description: "Adds.", parameters: { type: "object" } };
const ARGUMENTS = { a: 2, b: 2 };
const TEXT = JSON.stringify(ARGUMENTS);
const call = (id) => ({ id, type: "function", function: { name: "add", arguments: TEXT } });
const agent = (id) => [
  system("Be exact."),
  user("2+2?"),
  { ...assistant("Let me see."), tool_calls: [call(id)] },
  { role: "tool", content: "4", tool_call_id: id },
  assistant("Four."),
];
const text = (words) => ({ type: "text", text: words });

describe("tools", () => {
  test.each([
    ["OpenAI", agent("c"), { tools: [{ type: "function", function: ADD }], messages: agent("c") }],
    [
      "OpenAI's functions",
      agent().with(3, { role: "function", name: "add", content: "4" }),
      {
        functions: [ADD],
        messages: agent()
          .with(2, { ...assistant("Let me see."), function_call: call().function, tool_calls: null })
          .with(3, { role: "function", name: "add", content: "4" }),
      },
    ],
    [
      "OpenAI's Responses",
      agent("c"),
      {
        tools: [{ type: "function", ...ADD }],
        messages: [
          ...agent().slice(0, 2),
          { type: "message", role: "assistant", content: [{ type: "output_text", text: "Let me see." }] },
          { type: "function_call", id: "fc", call_id: "c", name: "add", arguments: TEXT },
          { type: "function_call_output", call_id: "c", output: "4" },
          assistant("Four."),
        ],
      },
    ],
    [
      "Anthropic",
      agent("c"),
      {
        system: [text("Be exact.")],
        tools: [{ name: "add", description: "Adds.", input_schema: ADD.parameters }],
        messages: [
          user("2+2?"),
          assistant([text("Let me see."), { type: "tool_use", id: "c", name: "add", input: ARGUMENTS }]),
          user([{ type: "tool_result", tool_use_id: "c", content: [text("4")] }]),
        ],
        response: { role: "assistant", content: [text("Four.")] },
      },
    ],
    [
      "ShareGPT",
      agent(),
      {
        system: "Be exact.",
        tools: JSON.stringify([ADD]),
        conversations: [
          ["human", "2+2?"],
          ["gpt", "Let me see."],
          ["function_call", JSON.stringify({ name: "add", arguments: ARGUMENTS })],
          ["observation", "4"],
          ["gpt", "Four."],
        ].map(([from, value]) => ({ from, value })),
      },
    ],
  ])("of %s are read in OpenAI's format", async (_, expected, row) => {
    const { messages, tools } = await one(row);
    expect(messages).toMatchObject(JSON.parse(JSON.stringify(expected)));
    expect(tools).toEqual([{ type: "function", function: ADD }]);
  });

  test("Anthropic's results come before the user's words, and one that failed says so", async () => {
    const results = [
      { type: "tool_result", tool_use_id: "a", content: "no such file", is_error: true },
      { type: "tool_result", tool_use_id: "b" },
    ];
    expect((await one({ messages: [user([...results, text("Go on.")])] })).messages).toEqual([
      { role: "tool", content: "Error: no such file", tool_call_id: "a" },
      { role: "tool", content: "", tool_call_id: "b" },
      user("Go on."),
    ]);
  });

  test("responses that are only different calls have different ids, and an agent's tiers pair", async () => {
    const run = (tier, name, steps) => ({
      tier,
      messages: [user("Go"), ...steps, { role: "assistant", tool_calls: [{ name, arguments: {} }] }],
    });
    const rows = [run("free", "a", []), run("free", "b", []), run("paid", "a", agent("c").slice(2, 4))];
    const { transcripts, notes } = await imported("a.jsonl", jsonl(rows));
    expect(column(transcripts, "id").filter((id) => id.includes("-"))).toEqual([]);
    expect(new Set(column(transcripts, "request")).size).toBe(1);
    expect(notes.join()).not.toContain("repeat");
  });

  test("calls that name no tool are kept apart beside text, and refused in place of it", async () => {
    const row = (content) => ({ messages: [user("Hi"), { ...assistant(content), tool_calls: [{ x: 1 }] }] });
    const { transcripts, notes } = await imported("a.jsonl", jsonl([row("Yo")]));
    expect(transcripts[0].messages[1]).toEqual({ ...assistant("Yo"), original_tool_calls: [{ x: 1 }] });
    expect(notes).toEqual([expect.stringContaining("calls that name no tool")]);
    expect(await refusal(one(row(null)))).toMatch(/message 2: a tool call has no name/);
  });

  test("what defines no tool is kept apart, as are tools that the system prompt lists", async () => {
    const { transcripts, notes } = await imported("a.jsonl", jsonl([{ prompt: "a", tools: ["calculator"] }]));
    expect([transcripts[0].tools, transcripts[0].original_tools]).toEqual([undefined, ["calculator"]]);
    expect(notes).toEqual([expect.stringContaining('kept as "original_tools"')]);
    const listed = await one({
      tools: [ADD],
      messages: [system(`<tools>${JSON.stringify(ADD)}</tools>`), user("a")],
    });
    expect([listed.tools, listed.original_tools]).toEqual([undefined, [ADD]]);
  });
});

test("a developer message is kept, and counts as the system prompt in pairing", async () => {
  const row = (tier) => ({
    tier,
    messages: [{ role: "developer", content: `You are ${tier}.` }, user("Hi")],
  });
  const [free, paid] = await read("a.jsonl", jsonl([row("free"), row("paid")]));
  expect(free.messages).toEqual(row("free").messages);
  expect([free.request, paid.request]).toEqual(Array(2).fill((await one({ prompt: "Hi" })).request));
});

test.each([
  [
    { content: "A", reasoning_content: "R" },
    { content: "A", reasoning_content: "R" },
  ],
  [
    { content: "A", reasoning: "R", reasoning_content: null },
    { content: "A", reasoning_content: "R" },
  ],
  [
    { content: null, thinking: "R" },
    { content: "", reasoning_content: "R" },
  ],
  [{ content: "A", reasoning_content: "", tool_calls: [], refusal: null }, { content: "A" }],
  [
    { content: null, refusal: "No." },
    { content: "No.", refusal: "No." },
  ],
  [{ content: [{ type: "thinking", thinking: "R" }, text("A")] }, { content: "<think>\nR\n</think>\nA" }],
  [{ content: [{ type: "redacted_thinking", data: "x" }, text("A")] }, { content: "A" }],
  [
    {
      content: [
        { type: "reasoning", value: "R" },
        { type: "text", value: "A" },
      ],
    },
    { content: "<think>\nR\n</think>\nA" },
  ],
  [{ content: [{ type: "image", value: "a.png" }] }, { content: "[not text]" }],
])("the assistant's %j is read", async (given, expected) => {
  const { messages } = await one({ messages: [user("Hi"), { role: "assistant", ...given }] });
  expect(messages[1]).toStrictEqual({ role: "assistant", ...expected });
});

test("a table's reasoning column goes with its response", async () => {
  const [{ messages }] = await read("a.csv", "prompt,reasoning_content,response\nHi,R,A\n");
  expect(messages[1]).toEqual({ ...assistant("A"), reasoning_content: "R" });
});

test.each([
  [[user(null), assistant("A")], /line 1, message 1: its "content" is null/],
  [[user("Hi"), assistant(null)], /line 1, message 2: its "content" is null/],
  [[user("Hi"), { from: "function_call", value: "add(2, 2)" }], /message 2: a tool call has no name/],
  ["[{'role': 'user', 'content': 'Hi'}]", /as Python prints them/],
])("the messages %j are refused", async (messages, message) => {
  expect(await refusal(one({ messages }))).toMatch(message);
});

test.each(["chosen,rejected", "positive,negative"])(
  "messages that Python printed under %s are refused",
  async (sides) => {
    const cell = `"[{'content': 'Hi', 'role': 'user'}, {'content': 'A', 'role': 'assistant'}]"`;
    expect(await refusal(read("a.csv", `prompt,${sides}\nHi,${cell},${cell}\n`))).toMatch(
      /as Python prints them/,
    );
  },
);

describe("what a model saw or wrote outside role and content", () => {
  const [asked, calls] = [user("2+2?"), { ...assistant(""), tool_calls: [call("c")] }];
  const failed = (fields) => ({ messages: [asked, calls, { role: "tool", ...fields }] });
  const reasoned = [asked, { ...assistant("4"), reasoning_content: "Add." }];

  test.each([
    ["a column of calls", { prompt: "2+2?", response: "", "Tool Calls": [call("c")] }, [asked, calls]],
    ["calls beside a prompt's messages", { messages: [asked], tool_calls: [call("c")] }, [asked, calls]],
    [
      "AgentDojo's error",
      failed({ content: [text("")], error: "Bad" }),
      [asked, calls, { content: "Error: Bad" }],
    ],
    [
      "a result marked as an error",
      failed({ content: "Bad", is_error: true }),
      [asked, calls, { content: "Error: Bad" }],
    ],
    ["a result beside an error", failed({ content: "4", error: "None" }), [asked, calls, { content: "4" }]],
    [
      "OpenRouter's reasoning",
      {
        messages: [
          asked,
          { ...assistant("4"), reasoning_details: [{ type: "reasoning.text", text: "Add." }] },
        ],
      },
      reasoned,
    ],
    [
      "LiteLLM's reasoning",
      { messages: [asked, { ...assistant("4"), thinking_blocks: [{ type: "thinking", thinking: "Add." }] }] },
      reasoned,
    ],
    [
      "Harmony's analysis channel",
      {
        messages: [
          asked,
          { ...assistant("Add."), channel: "analysis" },
          { ...assistant("4"), channel: "final" },
        ],
      },
      [asked, assistant("<think>\nAdd.\n</think>\n4")],
    ],
    ["Nemotron's system prompt", { input: [asked], system_prompt: "Think." }, [system("Think."), asked]],
    [
      "the Responses API's instructions",
      { input: [asked], instructions: "Think." },
      [system("Think."), asked],
    ],
    [
      "a system prompt in untyped parts",
      { system: [{ text: "Think." }], messages: [asked] },
      [system("Think."), asked],
    ],
    [
      "LangChain's speakers",
      { prompt: ["human", "ai", "ai"].map((type) => ({ type, content: "2+2?" })) },
      [asked, assistant("2+2?"), assistant("2+2?")],
    ],
    ["a trajectory", { traj: [asked, calls] }, [asked, calls]],
    [
      'a response that spells "Assistant:"',
      { text: "Human: 2+2?\n\nAssistant: 4\n\nAssistant: Or 5" },
      [asked, assistant("4\n\nAssistant: Or 5")],
    ],
  ])("%s is read, and reads back the same", async (_, row, messages) => {
    const transcript = await one(row);
    expect(transcript.messages).toMatchObject(messages);
    expect(await one(transcript)).toEqual(transcript);
  });

  test("tools in the system message, and the end of an API's reply, are read", async () => {
    const response = { choices: [{ message: assistant("It is"), finish_reason: "length" }] };
    const messages = [{ ...system("Add."), tools: JSON.stringify([ADD]) }, asked];
    for (const row of [{ messages }, { prompt: messages }])
      expect(await one({ ...row, response })).toMatchObject({ tools: [{ function: ADD }], finish: "length" });
  });

  test.each([
    ["system_prompt", "Be exact.", true],
    ["Chat History", [user("Hi")], true],
    ["reasoning", "Two and two.", true],
    ["response", "It is 5.", true],
    ["response", "It is 4.", false],
    ["reasoning", "on", false],
  ])("a field %s of %j is named: %s", async (name, value, isNamed) => {
    const { notes } = await imported(
      "a.jsonl",
      jsonl([{ messages: [asked, assistant("It is 4.")], [name]: value }]),
    );
    expect(notes).toEqual(isNamed ? [expect.stringContaining(`"${name}" that is in none`)] : []);
  });
});
