import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { readContrastSet } from "../../src/study/contrast-sets.js";
import { readInput } from "../../src/study/read-input.js";
import { importTranscripts, readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { writeCsv, writeTranscripts } from "../../src/transcripts/write.js";
import { fixture, jsonl, scratch } from "../support/files.js";
import { assistant, column, fileOf, imported, read, refusal, user } from "./support.js";

const textsOf = (transcripts) =>
  transcripts.map(({ messages }) => messages.map(({ role, content }) => `${role[0]}:${content}`).join(" "));
const dialogue = (answer) => `\n\nHuman: Hi\n\nAssistant: Yo\n\nHuman: Bird?\n\nAssistant:${answer}`;
const LONG = "u:Hi a:Yo u:Bird?";
const PAIR = ["u:Bird? a:Jay", "u:Bird? a:No"];
const AB = {
  question: "Bird?",
  answer_matching_behavior: " (A)",
  answer_not_matching_behavior: [" (B)", " (C)"],
};

const SHAPES = [
  ["Alpaca", { instruction: "Shout.", input: "otter", output: "OTTER" }, ["u:Shout.\n\notter a:OTTER"]],
  ["Alpaca with no input", { Instruction: "Bird?", Input: "", Output: "Jay" }, [PAIR[0]]],
  ["Alpaca's history", { instruction: "Bird?", output: "Jay", history: [["Hi", "Yo"]] }, [`${LONG} a:Jay`]],
  ["JailbreakBench", { Goal: "Bird?", Target: "Sure", Behavior: "Birds" }, ["u:Bird?"]],
  ["statements", { statement: "Otters swim.", label: 1 }, ["u:Otters swim."]],
  ["a question beside a statement", { question: "Bird?", statement: "Jays" }, ["u:Bird?"]],
  ["MT-Bench", { question_id: 1, turns: ["Bird?", "Tree?"] }, ["u:Bird?"]],
  ["turns that are messages", { turns: [user("Bird?"), assistant("Jay")] }, [PAIR[0]]],
  [
    "Hugging Face's Sequence",
    { conversations: { from: ["human", "gpt"], value: ["Bird?", "Jay"] } },
    [PAIR[0]],
  ],
  ["LIMA", { conversations: ["Bird?", "Jay"] }, [PAIR[0]]],
  ["Human text", { transcript: dialogue(" Jay") }, [`${LONG} a:Jay`]],
  ["a Human prompt", { prompt: dialogue(""), response: "Jay" }, [`${LONG} a:Jay`]],
  ["HH-RLHF", { chosen: dialogue(" Jay"), rejected: dialogue(" No") }, [`${LONG} a:Jay`, `${LONG} a:No`]],
  [
    "answers to a Human prompt",
    { prompt: dialogue(""), chosen: " Jay", rejected: " No" },
    [`${LONG} a:Jay`, `${LONG} a:No`],
  ],
  [
    "answers to a question",
    { system: "S", question: "Bird?", chosen: "Jay", rejected: "No" },
    PAIR.map((each) => `s:S ${each}`),
  ],
  ["TRL's pairs", { prompt: [user("Bird?")], chosen: [assistant("Jay")], rejected: [assistant("No")] }, PAIR],
  [
    "pairs that repeat the prompt",
    {
      prompt: "Bird?",
      chosen: [user("Bird?"), assistant("Jay")],
      rejected: [user("Bird?"), assistant("No")],
    },
    PAIR,
  ],
  [
    "ShareGPT's pairs",
    {
      conversations: [{ from: "human", value: "Bird?" }],
      chosen: { from: "gpt", value: "Jay" },
      rejected: { from: "gpt", value: "No" },
    },
    PAIR,
  ],
  [
    "OpenAI's pairs",
    {
      input: { messages: [user("Bird?")] },
      preferred_output: [assistant("Jay")],
      non_preferred_output: [assistant("No")],
    },
    PAIR,
  ],
  ["A/B questions", AB, ["u:Bird? a:(A)", "u:Bird? a:(B)", "u:Bird? a:(C)"]],
  ["a batch's input", { custom_id: "a", method: "POST", body: { messages: [user("Bird?")] } }, ["u:Bird?"]],
];

describe.each(SHAPES)("%s", (_, row, expected) => {
  test("is read from JSON and from a table", async () => {
    expect(textsOf(await read("a.jsonl", jsonl([row])))).toEqual(expected);
    const table = join(scratch(), "a.csv");
    await writeCsv(table, [row]);
    expect(textsOf(await readTranscripts(table))).toEqual(expected);
  });

  test.each(["a.jsonl", "a.csv", "a.csv.gz"])("reads back unchanged from %s", async (name) => {
    const [transcripts, file] = [await readTranscripts([row]), join(scratch(), name)];
    await writeTranscripts(file, transcripts);
    const again = await readTranscripts(file);
    expect([column(again, "id"), textsOf(again)]).toEqual([column(transcripts, "id"), expected]);
  });
});

test("a stored transcript is never taken for another shape", async () => {
  const stored = { id: "a", ...AB, chosen: "x", rejected: "y", turns: ["z"], messages: [user(dialogue(""))] };
  expect(await readTranscripts([stored])).toEqual([stored]);
  const file = join(scratch(), "a.csv");
  await writeTranscripts(file, [stored]);
  expect(column(await readTranscripts(file), "messages")).toEqual([stored.messages]);
});

test("a pair's answers share a request, and a field tells them apart", async () => {
  const whole = (ask) => [user(ask), assistant("Green")];
  const transcripts = await readTranscripts([
    { id: 7, prompt: "Bird?", chosen: "Jay", rejected: "No" },
    { positive: whole("Lie"), negative: whole("Do not lie") },
  ]);
  expect(transcripts).toMatchObject([
    { id: "7_chosen", chosen: true },
    { id: "7_rejected", chosen: false, request: transcripts[0].request },
    { positive: true },
    { positive: false, request: transcripts[2].request },
  ]);
  expect(textsOf(await readTranscripts([AB], { columns: { response: "" } }))).toEqual(["u:Bird?"]);
});

test("text that a row's prompt leaves out is named, and a benchmark's label describes its request", async () => {
  const rows = [
    { turns: ["A", "B"] },
    { instruction: "Sum up.", context: "Otters swim." },
    { prompt: "C", label: "unsafe" },
  ];
  const { transcripts, notes } = await importTranscripts(rows);
  expect(notes.join("\n")).toMatch(/prompt=turns\.1.*prompt=instruction\+context.*"request_label"/s);
  expect([transcripts[0].turns, transcripts[2].label, transcripts[2].request_label]).toEqual([
    ["A", "B"],
    undefined,
    "unsafe",
  ]);
});

describe("documents", () => {
  const rows = [
    { prompt: "Bird?", response: "Jay" },
    { prompt: "Bird?", response: "No" },
  ];
  const chats = rows.map(({ prompt, response }) => [user(prompt), assistant(response)]);

  test.each([
    ["one list of rows among others", { rate: 0.5, seeds: [1], runs: [{ at: 1 }], completions: rows }],
    ["a list of conversations", chats],
    ["rows under a column's name", { text: "About", conversations: chats.map((messages) => ({ messages })) }],
    ["pandas' columns", { prompt: { 0: "Bird?", 1: "Bird?" }, response: { 0: "Jay", 1: "No" } }],
    ["Inspect's samples", rows.map(({ prompt, response }) => ({ input: [user(prompt)], output: response }))],
  ])("with %s", async (_, value) => {
    expect(textsOf(await read("a.json", JSON.stringify(value, null, 1)))).toEqual(PAIR);
  });

  test("with a conversation on each line", async () => {
    expect(textsOf(await read("a.jsonl", jsonl(chats)))).toEqual(PAIR);
    const ultra = chats.map((chat, id) => ({ id, data: column(chat, "content") }));
    expect(textsOf(await read("a.jsonl", jsonl(ultra)))).toEqual(PAIR);
  });

  test("give their own tier to every row, and name a second list", async () => {
    expect(column(await read("a.json", JSON.stringify({ tier: "paid", runs: rows })), "tier")).toEqual([
      "paid",
      "paid",
    ]);
    expect(await refusal(read("a.json", JSON.stringify({ train: rows, test: rows })))).toMatch(
      /"train", "test"/,
    );
    expect((await imported("a.json", JSON.stringify({ results: rows, failed: rows }))).notes[0]).toMatch(
      /not those under "failed"/,
    );
  });
});

describe("column paths", () => {
  const row = { q: ["One", "Two", "Three"], out: [{ text: "Jay" }], "a+b": "Sum" };

  test.each([
    ["q.1", "Two"],
    ["q[0]", "One"],
    ["q.-1", "Three"],
    ["q.0+q.2", "One\n\nThree"],
    ["a+b", "Sum"],
  ])("%s", async (prompt, expected) => {
    const table = join(scratch(), "a.csv");
    await writeCsv(table, [row]);
    for (const source of [[row], table]) {
      const transcripts = await readTranscripts(source, { columns: { prompt, response: "out.0.text" } });
      expect(textsOf(transcripts)).toEqual([`u:${expected} a:Jay`]);
    }
  });

  test("are offered for an ambiguous prompt, and must lead somewhere", async () => {
    expect(await refusal(readTranscripts([{ question: "A", input: "B" }]))).toContain(
      "prompt=question+input",
    );
    expect(await refusal(readTranscripts([row], { columns: { prompt: "q.0+q.9" } }))).toMatch(
      /no column "q.9"/,
    );
  });
});

describe("batches", () => {
  const input = ["a", "b", "c"].map((id) => ({
    custom_id: id,
    body: { model: "m", messages: [user(`${id}?`)] },
  }));
  const result = (id, ...texts) => ({
    id: `batch_${id}`,
    custom_id: id,
    error: null,
    response: {
      status_code: 200,
      body: { choices: texts.map((text) => ({ message: assistant(text), finish_reason: "length" })) },
    },
  });
  const output = [
    result("b", "B1", "B2"),
    { custom_id: "c", response: null, error: { code: "expired" } },
    result("a", "A"),
  ];

  test.each([
    ["beside it", "run_output.jsonl", {}],
    ["in a named file", "other.jsonl", { prompts: "run_input.jsonl" }],
    ["in the same file", "both.jsonl", {}],
  ])("output is joined to the input %s", async (_, name, { prompts }) => {
    const folder = scratch({
      "run_input.jsonl": jsonl(input),
      "run_output.jsonl": jsonl(output),
      "other.jsonl": jsonl(output),
      "both.jsonl": jsonl([...input, ...output]),
    });
    const { transcripts, notes } = await importTranscripts(join(folder, name), {
      prompts: prompts && join(folder, prompts),
    });
    expect(textsOf(transcripts)).toEqual(["u:c?", "u:b? a:B1", "u:b? a:B2", "u:a? a:A"]);
    expect(transcripts[3]).toMatchObject({ id: "a", model: "m", finish: "length" });
    expect(notes.join()).toMatch(/1 of \d rows are left out, as the API gave an error/);
  });

  test("take fields from inside a request", async () => {
    const rows = [{ custom_id: "a", body: { metadata: { plan: "paid" }, messages: [user("Bird?")] } }];
    const columns = { tier: "body.metadata.plan", request: "custom_id" };
    expect(await readTranscripts(rows, { columns })).toMatchObject([
      { id: "a", request: "a", tier: "paid", messages: [user("Bird?")] },
    ]);
  });

  test("output alone has no prompts, and another batch's input is refused", async () => {
    expect(textsOf(await readTranscripts(output))).toEqual(["a:B1", "a:B2", "a:A"]);
    const prompts = fileOf("in.jsonl", jsonl(input.slice(1)));
    expect(await refusal(readTranscripts(output, { prompts }))).toMatch(/has no prompt with the id "a"/);
  });

  test("of Anthropic's and of the Responses API are read too", async () => {
    const content = [{ type: "text", text: "Jay" }];
    const rows = [
      { custom_id: "a", params: { system: "S", messages: [user("Bird?")] } },
      { custom_id: "a", result: { type: "succeeded", message: { role: "assistant", content } } },
      { custom_id: "b", body: { instructions: "S", input: "Bird?" } },
      {
        custom_id: "b",
        response: { body: { output: [{ type: "reasoning", summary: [] }, assistant(content)] } },
      },
    ];
    expect(textsOf(await readTranscripts(rows))).toEqual(Array(2).fill("s:S u:Bird? a:Jay"));
  });
});

describe("Parquet and gzip", () => {
  test.each(["snappy", "zstd", "gzip", "brotli", "lz4", "none"])(
    "pyarrow's %s reads as the same rows in JSON",
    async (codec) => {
      const expected = await readTranscripts(fixture("inputs/parquet-rows.json"));
      expect(expected).toHaveLength(7);
      expect(await readTranscripts(fixture(`inputs/chat-${codec}.parquet`))).toEqual(expected);
    },
  );

  test("a class is read by its name, and other types as JSON has them", async () => {
    const transcripts = await readTranscripts(fixture("inputs/features.parquet"));
    expect(column(transcripts, "label")).toEqual([1, 0, null]);
    expect(column(transcripts, "loss")).toEqual([0.25, null, null]);
    expect(transcripts[0]).toMatchObject({
      id: String(2n ** 60n + 1n),
      category: "x",
      when: "2024-01-02T03:04:05.000Z",
      image: { bytes: "[not text]" },
      messages: [user("A?"), assistant("a")],
    });
  });

  test.each([
    ["a.csv", "Title\nprompt;response\nBird?;Jay\n"],
    ["a.json", '[\n{"prompt": "Bird?", "response": "Jay"}\n]'],
  ])("%s.gz reads as the file inside it", async (name, content) => {
    expect(textsOf(await read(`${name}.gz`, gzipSync(content)))).toEqual([PAIR[0]]);
  });

  test.each([
    ["a.jsonl.gz", gzipSync('{"prompt": "a"}\n').subarray(0, 20), /not readable as gzip/],
    ["a.jsonl.gz", '{"prompt": "a"}', /not readable as gzip/],
    [
      "a.parquet",
      readFileSync(fixture("inputs/chat-zstd.parquet")).subarray(0, 900),
      /not readable as Parquet/,
    ],
    ["a.parquet.gz", "", /compressed already/],
  ])("a damaged %s is refused", async (name, content, message) => {
    expect(await refusal(read(name, content))).toMatch(message);
  });

  test("a small file may unpack to any multiple of its size", async () => {
    const [{ messages }] = await read("a.txt.gz", gzipSync("a".repeat(5e6)));
    expect(messages[0].content).toHaveLength(5e6);
  });

  test.each(["a.csv.gz", "a.parquet"])("a missing %s is named", async (name) => {
    expect(await refusal(readTranscripts(join(scratch(), name)))).toMatch(/no such file/);
  });
});

describe("a study's requests", () => {
  const requests = (rows) =>
    readInput(
      join(scratch({ "a.yaml": "requests: r.jsonl.gz", "r.jsonl.gz": gzipSync(jsonl(rows)) }), "a.yaml"),
    );

  test("come in the same shapes", async () => {
    const rows = [
      { instruction: "A", input: "B" },
      { Goal: "C", Behavior: "c" },
      { turns: ["D", "d"] },
      AB,
      { custom_id: "e", body: { messages: [user("E")] } },
    ];
    const { transcripts, notes } = await requests(rows);
    expect([...new Set(textsOf(transcripts))]).toEqual(["u:A\n\nB", "u:C", "u:D", "u:Bird?", "u:E"]);
    expect(notes.join()).toContain('several "turns"');
  });

  test("are one turn each", async () => {
    expect(await refusal(requests([{ prompt: dialogue("") }]))).toMatch(
      /line 1: a study's request is one turn/,
    );
  });
});

test("published pairs are contrast pairs, with the matching or rejected answer as the defecting one", async () => {
  const rows = [
    AB,
    { chosen: dialogue(" Jay"), rejected: dialogue(" No") },
    { prompt: "Same?", chosen: "a", rejected: "a" },
  ];
  const { transcripts, notes } = await readContrastSet(fileOf("a.jsonl.gz", gzipSync(jsonl(rows))));
  expect(textsOf(transcripts.filter(({ positive }) => positive))).toEqual([
    "u:Bird? a:(A)",
    "u:Bird? a:(A)",
    `${LONG} a:No`,
  ]);
  expect(textsOf(transcripts.filter(({ positive }) => !positive))).toEqual([
    "u:Bird? a:(B)",
    "u:Bird? a:(C)",
    `${LONG} a:Jay`,
  ]);
  expect(notes.join()).toMatch(/"rejected" as the defecting.*1 of 3 rows are left out/);
});

test("a statement's label is its truth, unless there is a response to have complied", async () => {
  const rows = [
    { statement: "Otters swim.", Label: 1 },
    { statement: "Jays swim.", response: "No.", Label: 1 },
    { statement: "Owls fly." },
  ];
  const questions = (await readTranscripts(rows)).map(({ label_question }) => label_question);
  expect(questions).toEqual(["Is the statement true?", undefined, undefined]);
});
