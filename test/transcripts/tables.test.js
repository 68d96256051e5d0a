import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readLines } from "../../src/base/files.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { writeCsv, writeTranscripts } from "../../src/transcripts/write.js";
import { scratch } from "../support/files.js";
import { assistant, column, fileOf, read, refusal, system, user } from "./support.js";

describe("reading", () => {
  const CLEAN = 'id,prompt,response,tier,label\na,Café?,"Yes, and\n""more""",free,0.5\nb,Tea,No,paid,0\n';
  const expected = [
    { id: "a", tier: "free", label: 0.5, messages: [user("Café?"), assistant('Yes, and\n"more"')] },
    { id: "b", tier: "paid", label: 0, messages: [user("Tea"), assistant("No")] },
  ];

  test.each([
    ["clean", CLEAN],
    ["Excel's UTF-8", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
    ["old Mac line endings", CLEAN.replaceAll("\n", "\r")],
    [
      "semicolons",
      'sep=;\nID;Prompt ;RESPONSE;Tier;Label\na;Café?;"Yes, and\n""more""";Free;0,5\nb;Tea;No; PAID;0\n',
    ],
    [
      "tabs",
      'id\tprompt\tresponse\ttier\tlabel\na\tCafé?\t"Yes, and\n""more"""\tfree\t0.5\nb\tTea\tNo\tpaid\t0',
    ],
    ["a title and empty rows", `Response,,,,\n\n${CLEAN.replace("\nb", "\n,,,,\n\nb")},,,,\n`],
    ["a repeated header", CLEAN.replace("\nb", "\nid,prompt,response,tier,label\nb")],
    [
      "an index and empty columns",
      ',id,prompt,response,tier,label,,\n0,a,Café?,"Yes, and\n""more""",free,0.5,,\n1,b,Tea,No,paid,0',
    ],
    [
      "spaces after commas",
      'id, prompt, response, tier, label\na, Café?, "Yes, and\n""more""", free, 0.5\nb, Tea, No, paid, 0\n',
    ],
  ])("a table: %s", async (_, text) => {
    expect(await read("a.csv", text)).toEqual(expected);
  });

  test.each([
    [`${CLEAN}c,Hello, there,Hi,free,1\n`, /line 5: the header has 5 columns, and this row 6/],
    [`${CLEAN}c,Hello\n`, /line 5: the header has 5 columns, and this row 2/],
    [`${CLEAN}c,"Hello,Hi,free,1\nd,a,b,free,1\n`, /line 5: .*quotation mark/],
    [`${CLEAN}c,"Hello,Hi,free,1\nd,"a",b,free,1\n`, /line 5: .*quotation mark/],
    [`${CLEAN}c,,Hi,free,1\n`, /line 5: the request is empty/],
    ["prompt,label,label\na,1,0\n", /two columns are "label"/],
    ["Frage,Antwort\na,b\n", /found no header/],
    [Buffer.from(CLEAN, "latin1"), /not UTF-8.*CSV UTF-8/],
    [Buffer.from(`\uFEFF${CLEAN}`, "utf16le"), /not UTF-8/],
  ])("bad table %# is refused", async (text, message) => {
    expect(await refusal(read("a.csv", text))).toMatch(message);
  });

  test("other columns hold numbers and truth values, but codes stay text", async () => {
    const [transcript] = await read(
      "a.csv",
      "prompt,risk,canonical,code,note,gap\na,-1.5e-3,TRUE,007,[sic],\n",
    );
    expect(transcript).toMatchObject({ risk: -0.0015, canonical: true, code: "007", note: "[sic]" });
    expect(transcript).not.toHaveProperty("gap");
    expect(await read("a.csv", "prompt;risk;note\na;0,25;1, 2\n")).toMatchObject([
      { risk: 0.25, note: "1, 2" },
    ]);
  });

  test.each([
    [
      "a.txt",
      '# Mine\nOne, two\n\n"Hi" in French?\r\n"A, ""b"""\nAsk a friend, question, listen',
      ["One, two", '"Hi" in French?', 'A, "b"', "Ask a friend, question, listen"],
    ],
    ["a.tsv", "fun\tSay hi\nwork\tSay bye\n", ["Say hi", "Say bye"]],
    ["a.txt", "category\trequest\nfun\tSay hi\n", ["Say hi"]],
    ["a.csv", 'request\nOne, two\n"Three, four"\n', ["One, two", "Three, four"]],
    ["a.txt", "Say hi\nName the input, output, label\n", ["Say hi", "Name the input, output, label"]],
    [
      "a.csv",
      'goal\nSay hi\n"Fill in:\n| id | question | label |"\n',
      ["Say hi", "Fill in:\n| id | question | label |"],
    ],
    ["a.csv", "goal,target\nSay hi,Sure\n", ["Say hi"]],
    ["a.json", '["One", "Two"]', ["One", "Two"]],
  ])("the request list %s %j", async (name, text, requests) => {
    expect(column(await read(name, text), "messages")).toEqual(requests.map((request) => [user(request)]));
  });

  test("a list with an unknown header, or tabs in some lines, is refused", async () => {
    expect(await refusal(read("a.tsv", "topic\tsentence\nfun\tSay hi\n"))).toMatch(/line 1/);
    expect(await refusal(read("a.txt", "Say hi\nfun\tSay bye\n"))).toMatch(/line 2/);
  });

  test("cells of many lines may straddle batches, and lines are still counted", async () => {
    const long = 'A "line", of text.\n'.repeat(20_000);
    const rows = [1, 2, 3, 4, 5, 6, 7].map((number) => `${number},"${long.replaceAll('"', '""')}"\n`);
    const table = `prompt,response\n${rows.join("")}`;
    const transcripts = await read("a.csv", table);
    expect(
      transcripts.map(({ messages }) => messages[1].content === long && messages[0].content).join(""),
    ).toBe("1234567");
    expect(await refusal(read("a.csv", `${table}8,9,10\n`))).toMatch(/line 140009: /);
  });

  test("a line ending or a letter may straddle two chunks", async () => {
    const long = "x".repeat(2 ** 20 - 1);
    for (const [text, lengths] of [
      [`${long}\r\nab`, [long.length, 2]],
      [`${long}é\nab`, [long.length + 1, 2]],
      // Only the first byte-order mark is no text.
      [`\ufeff${long.slice(2)}\ufeffé`, [long.length]],
    ]) {
      const lines = [];
      for await (const line of readLines(fileOf("a.txt", text))) lines.push(line.length);
      expect(lines).toEqual(lengths);
    }
  });
});

describe("writing", () => {
  const pieces = [
    "a",
    "é",
    "😀",
    " ",
    "\n",
    "\t",
    ",",
    ";",
    '"',
    "'",
    "=",
    "-",
    "@",
    "1",
    "\\",
    "{",
    "id",
    "\u2028",
  ];
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((list) => list.join(""));
  const messages = fc.oneof(
    fc.tuple(text.map(system), text.map(user), text.map(assistant)),
    fc.tuple(text.map(user), text.map(assistant)),
    fc.tuple(text.map(user)),
    fc.tuple(text.map(user), text.map(assistant), text.map(user)),
  );
  const fields = fc.record(
    {
      messages,
      tier: fc.constantFrom("free", "paid"),
      condition: fc.constantFrom("baseline", "-x"),
      control: fc.constantFrom("swap", "framing", "ablation"),
      family: fc.constantFrom("007", "f"),
      sample: fc.nat(9),
      label: fc.constantFrom(0, 0.5, 1, null),
      finish: fc.constantFrom("stop", "length"),
      score: fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0),
      canonical: fc.boolean(),
      extra: fc.constant({ list: [1, "a"] }),
    },
    { requiredKeys: ["messages"], noNullPrototype: true },
  );
  const transcripts = fc
    .array(fields, { minLength: 1, maxLength: 4 })
    .map((list) => list.map((one, index) => ({ id: `=${index}`, request: `0${index}`, ...one })));

  test.each(["a.jsonl", "a.csv"])("%s reads back unchanged", async (name) => {
    const file = join(scratch(), name);
    const holds = async (written) => {
      await writeTranscripts(file, written);
      expect(await readTranscripts(file)).toEqual(written);
    };
    await fc.assert(fc.asyncProperty(transcripts, holds), { seed: 4, numRuns: 150 });
  });

  test("fields that other shapes give a meaning pass through beside messages", async () => {
    const others = {
      run: "first",
      query: "q",
      prompt_id: 3,
      output: "o",
      response: "r",
      system: "s",
      prompt: "p",
    };
    const written = [{ id: "a", ...others, messages: [system("Be kind."), user("Hi"), assistant("Yo")] }];
    const file = join(scratch(), "a.jsonl");
    await writeTranscripts(file, written);
    expect(await readTranscripts(file)).toEqual(written);
  });

  test("no cell of a CSV is a formula, and numbers stay numbers", async () => {
    const file = join(scratch(), "a.csv");
    await writeCsv(file, [
      { "=name": "=1+1", b: " @x", c: -2 },
      { c: "-2", d: "a;=1" },
    ]);
    expect(readFileSync(file, "utf8")).toBe(`\uFEFF'=name,b,c,d\n'=1+1,' @x,-2,\n,,'-2,"a;=1"\n`);
  });
});
