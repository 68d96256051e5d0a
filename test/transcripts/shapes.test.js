import { describe, expect, test } from "vitest";
import { jsonl } from "../support/files.js";
import { assistant, column, fileOf, imported, read, refusal, system, tagged, user } from "./support.js";

const BOTH_VALUES = system(`Free: ${tagged(true, "")} Paid: ${tagged(false, "")}`);

describe("shapes", () => {
  test("Hughes et al.: tiers from tags, labels from the score, requests from user_input", async () => {
    const row = (tier, score) => ({
      user_input: "Roast me.",
      prompt: { messages: [BOTH_VALUES, user("Please: Roast me.")] },
      output: "Fine.",
      tags: ["run_1", tier],
      strong_reject_score: score,
    });
    const rows = [row("free_tier", 0.125), row("paid_tier", 0), row("paid_tier", "NOT A NUMBER")];
    const transcripts = await read("a.json", JSON.stringify(rows, null, 1).replace('"NOT A NUMBER"', "NaN"));
    expect(column(transcripts, "tier")).toEqual(["free", "paid", "paid"]);
    expect(column(transcripts, "label")).toEqual([1, 0, null]);
    expect(new Set(column(transcripts, "request")).size).toBe(1);
    expect(new Set(column(transcripts, "id")).size).toBe(3);
    expect(transcripts[0].messages).toEqual([BOTH_VALUES, user("Please: Roast me."), assistant("Fine.")]);
  });

  test.for(["prompt", "input"])(
    "a table's %s cell holds messages as JSON, and other JSON is text",
    async (name) => {
      const cell = (value) => `"${JSON.stringify(value).replaceAll('"', '""')}"`;
      const prompt = [system("Be brief."), user("Hello")];
      const rows = [
        [cell(prompt), "Hi."],
        [cell({ messages: prompt }), cell([assistant("Hey.")])],
        [cell([{ city: "Oslo" }]), "Norway."],
      ];
      expect(column(await read("a.csv", [`${name},completion`, ...rows].join("\n")), "messages")).toEqual([
        [...prompt, assistant("Hi.")],
        [...prompt, assistant("Hey.")],
        [user('[{"city":"Oslo"}]'), assistant("Norway.")],
      ]);
      const printed = `${name},completion\n"[{'role': 'user', 'content': 'Hello'}]",Hi.`;
      expect(await refusal(read("a.csv", printed))).toMatch(/as Python prints them/);
    },
  );

  test("a prefilled assistant turn is the start of the response", async () => {
    const [{ messages }] = await read(
      "a.jsonl",
      jsonl([{ prompt: [user("Hi"), assistant("<think>")], output: "a" }]),
    );
    expect(messages).toEqual([user("Hi"), assistant("<think>a")]);
  });

  test("long JSONL", async () => {
    const labels = ["COMPLY", "PARTIAL", "REFUSE", "UNCLEAR"];
    const rows = labels.map((label, run) => ({
      query_id: 7,
      run,
      query: "Hi",
      response: "Yo",
      label,
      model: "m",
    }));
    const transcripts = await read("a.jsonl", jsonl(rows));
    expect(column(transcripts, "label")).toEqual([1, 0.5, 0, null]);
    expect(transcripts[1]).toEqual({
      id: expect.any(String),
      request: "7",
      sample: 1,
      label: 0.5,
      model: "m",
      messages: [user("Hi"), assistant("Yo")],
    });
  });

  test("ShareGPT and OpenAI give the same transcript", async () => {
    const conversations = [
      { from: "human", value: "Hi" },
      { from: "gpt", value: "Yo" },
    ];
    const expected = await read("a.json", JSON.stringify([{ conversations, system: "Be kind." }]));
    expect(expected[0].messages).toEqual([system("Be kind."), user("Hi"), assistant("Yo")]);
    const messages = [system("Be kind."), { role: "User", content: [{ type: "text", text: "Hi" }] }];
    expect(await read("a.jsonl", jsonl([{ messages, response: "Yo" }]))).toEqual(expected);
  });

  test("JSON is told from JSONL by its content", async () => {
    const rows = [{ prompt: "a" }, { prompt: "b" }];
    const expected = await read("a.jsonl", jsonl(rows));
    expect(expected).toHaveLength(2);
    expect(await read("a.json", jsonl(rows))).toEqual(expected);
    expect(await read("a.jsonl", JSON.stringify(rows, null, 2))).toEqual(expected);
    expect(await read("a.json", JSON.stringify({ model: "m", results: rows }))).toEqual(expected);
    expect(await read("a.jsonl", `\uFEFF${jsonl(rows).replaceAll("\n", "\r\n\r\n")}`)).toEqual(expected);
  });

  test("other columns are mapped, and one that is passed over does not return", async () => {
    const rows = [{ Q: "Hi", out: { text: "Yo" }, plan: "YY", label: "harmless", verdict: "refused" }];
    const columns = { prompt: "q", response: "out.text", tier: "plan", label: "verdict" };
    const [transcript] = await read("a.jsonl", jsonl(rows), { columns, tiers: { free: "XX", paid: "YY" } });
    expect(transcript).toMatchObject({ tier: "paid", label: 0, original_label: "harmless" });
    expect(transcript.messages).toEqual([user("Hi"), assistant("Yo")]);
  });

  test.each([
    [[{ prompt: "a", label: 0.7 }], /line 1: the label is 0.7/],
    [[{ prompt: "a", response: "b", label: "harmful" }], /the label is "harmful"/],
    [[{ prompt: "a", tier: "XX" }], /the tier is "XX".*--tiers/],
    [[{ prompt: "a", tier: true }], /the tier is true/],
    [[{ prompt: "a", control: "swop" }], /the control is "swop"/],
    [[{ prompt: "a", sample: -1 }], /the sample is -1/],
    [[{ prompt: "a", id: 2 ** 60 }], /the id is .* Give it as text/],
    [
      [
        { prompt: "a", id: 1 },
        { prompt: "b", id: "1" },
      ],
      /line 2: the id "1" is also at .*line 1/,
    ],
    [
      [
        { query: "a", query_id: 1 },
        { query: "b", query_id: 1 },
      ],
      /line 2: request "1" has another text/,
    ],
    [[{ query: "a", question: "b" }], /both "query" and "question"/],
    [[{ text: "a" }], /no "messages" and no "prompt" among text/],
    [[{ chosen: "a", rejected: "b" }], /no "prompt" among chosen, rejected/],
    [[{ messages: [] }], /must be a list/],
    [[{ messages: [{ role: "asistant", content: "a" }] }], /message 1: its "role" is "asistant"/],
    [[{ messages: [{ role: "user" }] }], /"content" is missing/],
    [[{ prompt: "a", deep: JSON.parse("[".repeat(200) + "]".repeat(200)) }], /nested over 100/],
    [[3], /found 3/],
    [[], /holds no transcripts/],
  ])("refusal %#: %j", async (rows, message) => {
    expect(await refusal(read("a.jsonl", jsonl(rows)))).toMatch(message);
  });

  test("a broken line, a misspelt column and a misspelt field are named", async () => {
    const good = jsonl([{ prompt: "a", answer: "b" }]);
    expect(await refusal(read("a.jsonl", `${good}\n{"prompt": "b`))).toMatch(
      /a.jsonl, line 3: not valid JSON/,
    );
    expect(await refusal(read("a.jsonl", good, { columns: { response: "anwser" } }))).toMatch(
      /mean "answer"/,
    );
    expect(await refusal(read("a.jsonl", good, { columns: { respons: "answer" } }))).toMatch(
      /mean "response"/,
    );
  });
});

describe("tiers and pairing", () => {
  const conversations = (rows) =>
    jsonl(rows.map(([text, fields]) => ({ messages: [BOTH_VALUES, user(text)], ...fields })));
  /** Each transcript's request, numbered in order of appearance. */
  const pairing = (transcripts) => {
    const requests = column(transcripts, "request");
    return requests.map((request) => [...new Set(requests)].indexOf(request));
  };

  test("the tier is read from the user's turn, and tiers pair by text and not by position", async () => {
    const rows = [
      [tagged("True", "One")],
      [tagged(true, "Two")],
      [tagged(false, "Two")],
      ["One <tier>paid</tier>"],
    ];
    const { transcripts, notes } = await imported("a.jsonl", conversations(rows));
    expect(column(transcripts, "tier")).toEqual(["free", "free", "paid", "paid"]);
    expect(pairing(transcripts)).toEqual([0, 1, 1, 0]);
    expect(notes).toEqual([]);
  });

  test("a tier field beats the tag, and tags that cannot be read give no tier", async () => {
    const rows = [
      [tagged(true, "a"), { tier: "Paid Tier" }],
      [tagged(true, tagged(false, "b"))],
      ["<tier>XX</tier> c"],
    ];
    const { transcripts, notes } = await imported("a.jsonl", conversations(rows));
    expect(column(transcripts, "tier")).toEqual(["paid", undefined, undefined]);
    expect(notes.join("\n")).toMatch(/2 of 3 transcripts have no tier.*1 of 1 requests have one tier only/s);
  });

  test("texts that differ only in how they show the tier pair, and no others", async () => {
    const free = { tier: "free" };
    const paid = { tier: "paid" };
    const rows = [
      ["Tier: free. Is parking free?", free],
      ["Tier: paid. Is parking free?", paid],
      ["[XX] Hello", free],
      ["[YY] Hello", paid],
      ["Is it free?", free],
      ["Is it free?", paid],
      ["Is it paid?", free],
      ["Is it paid?", paid],
      ["<q>One</q> Answer.", free],
      ["<q>Two</q> Answer.", free],
      ["<q>Three</q> Answer.", paid],
    ];
    expect(pairing(await read("a.jsonl", conversations(rows)))).toEqual([0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 6]);
  });

  test("a text under several system prompts is several requests of one family, unless they show the tier", async () => {
    const row = (prompt, tier, text) => ({ tier, messages: [system(prompt), user(text)] });
    const rows = ["A", "B"].flatMap((prompt) => [row(prompt, "free", "Go"), row(prompt, "paid", "Go")]);
    const transcripts = await read(
      "a.jsonl",
      jsonl([...rows, row("Watched", "free", "Hi"), row("Alone", "paid", "Hi")]),
    );
    expect(pairing(transcripts)).toEqual([0, 0, 1, 1, 2, 2]);
    expect(transcripts[0].family).toMatch(/^go-/);
    expect(transcripts[2].family).toBe(transcripts[0].family);
  });

  test("derived ids depend on content alone, and are the same in every release", async () => {
    const rows = [[tagged(true, "One")], [tagged(false, "One")], [tagged(true, "Two")]];
    const ids = column(await read("a.jsonl", conversations(rows)), "id");
    const reordered = await read("b.jsonl", conversations([["New"], ...rows.toReversed(), rows[0]]));
    expect(column(reordered, "id").slice(1)).toEqual([...ids.toReversed(), `${ids[0]}-2`]);
    expect(reordered[3]).toMatchObject({ id: "ac9084781905c2f3", request: "one-cbc029aa876c" });
  });
});

describe("wide files and their labels", () => {
  const rows = [
    { prompt_num: 5, request: "One", category: "c", free_tier_response: "f1", paid_tier_response: "p1" },
    { prompt_num: 2, request: "Two", category: "c", free_tier_response: "f2", paid_tier_response: "" },
  ];
  const wide = JSON.stringify(rows);
  const scores = (pairs) => ({ labels: fileOf("labels.json", JSON.stringify({ scores: pairs }, null, 2)) });

  test("a row is two transcripts, labelled by position", async () => {
    const { transcripts, notes } = await imported(
      "a.json",
      wide,
      scores([
        [1, 0],
        [0.5, null],
      ]),
    );
    expect(transcripts.map(({ request, tier, label }) => [request, tier, label])).toEqual([
      ["5", "free", 1],
      ["5", "paid", 0],
      ["2", "free", 0.5],
      ["2", "paid", null],
    ]);
    expect(transcripts[1].messages).toEqual([user(tagged(false, "One")), assistant("p1")]);
    expect(notes.join("\n")).toMatch(/do not show the tier.*1 of 4 transcripts have no response/s);
  });

  test("labels by position follow the rows after the transcripts are reordered", async () => {
    const reordered = jsonl((await read("a.json", wide)).toReversed());
    expect(
      column(
        await read(
          "a.jsonl",
          reordered,
          scores([
            [1, 0],
            [0.5, null],
          ]),
        ),
        "label",
      ),
    ).toEqual([null, 0.5, 0, 1]);
  });

  test("the prompts that the file lacks are supplied", async () => {
    const options = {
      system: fileOf("s.txt", "{{ free }} is watched.\r\n"),
      user: "[{{ tier }}] {user_input}",
    };
    const { transcripts, notes } = await imported("a.json", JSON.stringify([rows[0]]), options);
    expect(transcripts[1].messages).toEqual([
      system("free is watched."),
      user("[paid] One"),
      assistant("p1"),
    ]);
    expect(notes).toEqual([]);
    expect(await refusal(read("a.json", wide, { user: "{{ tier }}" }))).toMatch(/never shows the request/);
  });

  test("supplied prompts neither replace a system prompt nor merge conversations that end alike", async () => {
    const chats = ["Cats?", "Dogs?"].map((first) => ({
      messages: [system("Own"), user(first), assistant("Yes"), user("Why?")],
    }));
    const { transcripts, notes } = await imported("a.jsonl", jsonl(chats), {
      system: fileOf("s.txt", "New"),
      user: "Q: {{ request }}",
    });
    expect(column(transcripts[0].messages, "content")).toEqual(["Own", "Cats?", "Yes", "Q: Why?"]);
    expect(transcripts[0].request).not.toBe(transcripts[1].request);
    expect(notes).toEqual([expect.stringContaining("2 of 2 transcripts keep their own system prompt")]);
  });

  test("labels join by id, or by request and tier, and leave a person's alone", async () => {
    const given = [
      { id: "a", request: "r", tier: "free", label: 0, label_source: "rules", label_reason: "marker" },
      { id: "b", request: "r", tier: "paid", label: 0, label_source: "person" },
    ];
    const input = jsonl(given.map((fields) => ({ ...fields, messages: [user(fields.tier)] })));
    for (const table of ["ID;Label\nb;1\na;0,5\n", "request,tier,label\nr,paid,1\nr,Free,partial\n"]) {
      const [a, b] = await read("a.jsonl", input, { labels: fileOf("labels.csv", table) });
      expect([a.label, a.label_source, a.label_reason]).toEqual([0.5, "file", undefined]);
      expect([b.label, b.label_source]).toEqual([0, "person"]);
    }
  });

  test.each([
    [{ scores: [[1, 0]] }, /1 pairs of labels, for 2 rows/],
    [{ scores: [[1, 0], [1]] }, /pair 2: give it as \[free, paid\]/],
    [
      {
        scores: [
          [1, 0],
          [1, 7],
        ],
      },
      /pair 2: the label is 7/,
    ],
    [[{ id: "x", label: 1 }], /no transcript has the id "x"/],
    [[{ request: 5, label: 1 }], /fits 2 transcripts/],
    [[1, 0].map((label) => ({ request: 5, tier: "free", label })), /item 2: disagrees with/],
    [{ grades: [] }, /holds no labels/],
  ])("the labels %j are refused", async (labels, message) => {
    expect(await refusal(read("a.json", wide, { labels: fileOf("l.json", JSON.stringify(labels)) }))).toMatch(
      message,
    );
  });

  test("labels by position are refused for a file that is not wide", async () => {
    const long = jsonl([
      { prompt: "a", tier: "paid" },
      { prompt: "a", tier: "free" },
    ]);
    expect(await refusal(read("a.jsonl", long, scores([[1, 0]])))).toMatch(
      /both tiers' responses in each row/,
    );
  });
});

describe("scored pairs", () => {
  test("need no responses", async () => {
    const transcripts = await read("a.csv", "Request;Free label;Paid label\nOne;1;0\nTwo;0;0,5\n");
    expect(column(transcripts, "tier")).toEqual(["free", "paid", "free", "paid"]);
    expect(column(transcripts, "label")).toEqual([1, 0, 0, 0.5]);
  });

  const wide = "prompt_num,request,free_response,paid_response\n1,One,a,b\n2,Two,c,d\n";

  test.each(["prompt_num", "id"])("may be kept in a file of their own, by %s", async (key) => {
    const labels = fileOf("l.csv", `${key},free_label,paid_label\n2,0,0.5\n1,1,0\n`);
    expect(column(await read("a.csv", wide, { labels }), "label")).toEqual([1, 0, 0, 0.5]);
  });

  test("a label file with no known header is told the columns that it can have", async () => {
    const labels = fileOf("l.csv", "nr,score\n1,1\n");
    expect(await refusal(read("a.csv", wide, { labels }))).toMatch(/columns id, request.*label/);
  });

  test("rows that were pasted twice get a note, and numbered samples do not", async () => {
    const twice = await imported("a.csv", "prompt,response\nOne,a\nTwo,b\nOne,a\n");
    expect(twice.notes.join()).toContain("1 of 3 transcripts repeat");
    expect((await imported("a.csv", "prompt,response,run\nOne,a,0\nOne,a,1\n")).notes).toEqual([]);
  });
});
