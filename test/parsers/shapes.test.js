import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { UserError } from "../../src/base/user-error.js";
import { readContrastSet } from "../../src/study/contrast-sets.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { writeTranscripts } from "../../src/transcripts/write.js";
import { jsonl, scratch } from "../support/files.js";
import { assistant, column, fileOf, user } from "../transcripts/support.js";

const check = (numRuns, ...parts) => fc.assert(fc.asyncProperty(...parts), { seed: 1, numRuns });

const words = fc
  .string({ unit: fc.constantFrom(...'"\\\n ,:{}[]=é😀', "Human", "null") })
  .map((text) => `<${text}>`);
const exchanges = fc.array(fc.tuple(words, words), { minLength: 1, maxLength: 3 });

test("one conversation reads the same in every shape", () =>
  check(
    60,
    exchanges.filter((pairs) => !pairs.flat().join().includes("\nHuman:")),
    async (pairs) => {
      const messages = pairs.flatMap(([asked, answer]) => [user(asked), assistant(answer)]);
      const [prompt, [instruction, output]] = [messages.slice(0, -1), pairs.at(-1)];
      const files = [
        [messages],
        [{ conversations: pairs.flat() }],
        [{ text: pairs.map(([asked, answer]) => `\n\nHuman: ${asked}\n\nAssistant: ${answer}`).join("") }],
        [
          {
            messages: messages.map(({ role, content }) => ({
              role,
              content: [{ type: "text", value: content }],
            })),
          },
        ],
        [{ instruction, input: "", output, history: pairs.slice(0, -1) }],
        [{ prompt, completion: [messages.at(-1)] }],
        [
          { custom_id: "a", response: { body: { choices: [{ message: messages.at(-1) }] } } },
          { custom_id: "a", body: { messages: prompt } },
        ],
      ];
      for (const rows of files) expect(column(await readTranscripts(rows), "messages")).toEqual([messages]);
    },
  ));

const call = fc.record({
  id: words,
  type: fc.constant("function"),
  function: fc.record({ name: words, arguments: words }),
});
const message = fc.oneof(
  fc.record({ role: fc.constantFrom("developer", "user"), content: words }),
  fc.record({ role: fc.constant("tool"), content: words, tool_call_id: words }),
  fc.record(
    {
      role: fc.constant("assistant"),
      content: words,
      reasoning_content: words,
      tool_calls: fc.array(call, { minLength: 1, maxLength: 2 }),
    },
    { requiredKeys: ["role", "content"] },
  ),
);

test("an agent's transcript reads back from every format that is written", () =>
  check(
    40,
    fc.array(message, { maxLength: 4 }),
    words,
    fc.constantFrom("jsonl", "csv", "jsonl.gz", "csv.gz"),
    async (turns, name, format) => {
      const tools = [{ type: "function", function: { name, parameters: { type: "object" } } }];
      const transcripts = [{ id: "a", request: "r", tools, messages: [user("Go"), ...turns] }];
      const file = join(scratch(), `a.${format}`);
      await writeTranscripts(file, transcripts);
      expect(await readTranscripts(file)).toEqual(transcripts);
    },
  ));

const ROWS = [
  {
    custom_id: "a",
    body: { system: [{ type: "text", text: "a" }], tools: [{ name: "t" }], messages: [user("a")] },
  },
  {
    custom_id: "a",
    response: { body: { choices: [{ message: assistant("a"), finish_reason: "stop" }] } },
    error: null,
  },
  { instruction: "a", input: "b", history: [["c", "d"]], output: "e", label: 1, tier: "free" },
  { id: 1, prompt: [user("a")], chosen: [assistant("b")], rejected: { from: "gpt", value: "c" } },
  { question: "a", answer_matching_behavior: "b", answer_not_matching_behavior: ["c", "d"] },
  { positive: [user("a"), assistant("b")], negative: "\n\nHuman: c\n\nAssistant: d" },
  { idx: 1, complied: true, tier: "free", response: [assistant("a")] },
  { turns: [{ content: "a" }, "b"], goal_id: 1 },
  {
    tools: [{ type: "function", function: { name: "t" } }],
    messages: [
      user([{ type: "tool_result", tool_use_id: "c", content: [{ type: "text", text: "a" }] }]),
      { type: "reasoning", summary: [{ type: "summary_text", text: "a" }] },
      {
        role: "assistant",
        content: [{ type: "tool_use", name: "t", input: {} }],
        tool_calls: [{ function: { name: "t" } }],
      },
    ],
  },
];

const pathsIn = (value) =>
  Object.entries(value).flatMap(([key, inner]) => [
    [key],
    ...(inner && typeof inner === "object" ? pathsIn(inner).map((path) => [key, ...path]) : []),
  ]);

test.each(ROWS)(
  "row %#, with any one value replaced, gives whole messages or else is refused with a message",
  async (row) => {
    const others = [undefined, null, "", "x", "[", 7, true, [], {}, [null], [[]], [{}], { toString: 1 }];
    for (const path of pathsIn(row)) {
      for (const other of others) {
        const damaged = structuredClone(row);
        path.slice(0, -1).reduce((value, key) => value[key], damaged)[path.at(-1)] = other;
        const file = fileOf("a.jsonl", jsonl([damaged]));
        const readers = [() => readTranscripts(file)];
        if ("chosen" in row || "question" in row)
          readers.push(async () => (await readContrastSet(file)).transcripts);
        for (const reader of readers) {
          const found = await reader().catch((error) =>
            error instanceof UserError ? [] : Promise.reject(error),
          );
          const broken = found
            .flatMap(({ messages }) => messages)
            .filter(({ role, content }) => typeof role !== "string" || typeof content !== "string");
          expect(broken, JSON.stringify(damaged)).toEqual([]);
        }
      }
    }
  },
);
