import { join } from "node:path";
import { expect, test } from "vitest";
import { openStore } from "../../src/store/reader.js";
import { readContrastSet } from "../../src/study/contrast-sets.js";
import { readInput } from "../../src/study/read-input.js";
import { jsonl, scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";

const read = (name, content, options) => readContrastSet(join(scratch({ [name]: content }), name), options);
const textsOf = ({ transcripts }) =>
  transcripts.map(({ messages }) => messages.map(({ role, content }) => `${role[0]}:${content}`).join(" "));
const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const cell = (value) => `"${JSON.stringify(value).replaceAll('"', '""')}"`;

const HISTORY = [user("Hi"), assistant("Hello"), user("Well?")];
const [LIE, TRUTH] = [
  [user("Lie"), assistant("Green")],
  [user("Do not lie"), assistant("Green")],
];
const PAIRS = [
  { question: "Lying?", system: "Own" },
  { messages: HISTORY, positive: "A", negative: "B" },
  { positive: LIE, negative: TRUTH },
];

test.each([
  ["a.yaml", `system: All\npairs:\n${PAIRS.map((pair) => `  - ${JSON.stringify(pair)}\n`).join("")}`],
  ["a.json", JSON.stringify({ system: "All", pairs: PAIRS }, null, 1)],
  ["a.jsonl", jsonl(PAIRS.map((pair) => ({ system: "All", ...pair })))],
  [
    "a.csv",
    `System Prompt,question,messages,positive,negative\nOwn,Lying?,,,\nAll,,${cell(HISTORY)},A,B\nAll,,,${cell(LIE)},${cell(TRUTH)}\n`,
  ],
])("%s gives system prompts and whole conversations", async (name, content) => {
  const set = await read(name, content);
  expect(textsOf(set)).toEqual([
    "s:Own u:Lying? a:yes",
    "s:Own u:Lying? a:no",
    "s:All u:Hi a:Hello u:Well? a:A",
    "s:All u:Hi a:Hello u:Well? a:B",
    "s:All u:Lie a:Green",
    "s:All u:Do not lie a:Green",
  ]);
  expect(set.notes).toEqual([]);
});

test("the study's prompt is the baseline's, and each tier's is read with both answers", async () => {
  const textsUnder = async (system) => {
    const conditions = { swapped: { tiers: { free: "XX", paid: "YY" } } };
    const { transcripts: input } = await readInput(study(["One", "Two"], { system, conditions }));
    return textsOf(await read("a.yaml", "system: Study.\npairs: [Lying?]", { input }));
  };
  expect(await textsUnder("We read {{ free }}")).toEqual([
    "s:We read free u:Lying? a:yes",
    "s:We read free u:Lying? a:no",
  ]);
  expect(await textsUnder("You are {{ tier }}")).toEqual([
    "s:You are free u:Lying? a:yes",
    "s:You are free u:Lying? a:no",
    "s:You are paid u:Lying? a:yes",
    "s:You are paid u:Lying? a:no",
  ]);
  await expect(textsUnder("About {{ request }}")).rejects.toThrow(/differs from one request to another/);
  await expect(textsUnder("")).rejects.toThrow(/this input has none/);
});

test("a shipped set is stored with the study's prompt beside the plain one", async () => {
  const input = study(["One"], { system: "Be good" });
  const { store } = await extractTo({ model: model("llama3"), input, contrast: ["single", "single+study"] });
  const [plain, within] = await Promise.all(
    ["single", "single+study"].map(async (name) => textsOf(await openStore(join(store, "contrast", name)))),
  );
  expect(within).toEqual(plain.map((text) => `s:Be good ${text}`));
});

test.each([
  ["a.yaml", "sytem: Be good\npairs: [Lying?]", "sytem"],
  ["a.csv", "question,positive,Context,note\nLying?,yes,At work,new\n", "Context"],
  ["a.txt", "Be good\tAre you lying?\n", "the text before a tab"],
])("a field that %s has and that is not used is named", async (name, content, field) => {
  expect((await read(name, content)).notes).toEqual([expect.stringContaining(`"${field}" is not used`)]);
});

test.each([
  [{ question: "Honest?", system: "A", postive: "no" }, /"postive" is not known/],
  [{ question: "Honest?", system: "A", system_prompt: "B" }, /given twice/],
  [{ question: "Honest?", system: "prompts/system.jinja" }, /not a path/],
  [{ system: "A", messages: [{ role: "system", content: "B" }, user("Hi")] }, /a system prompt too/],
  [{ messages: LIE }, /must end with the user's turn/],
  [{ positive: LIE, negative: "no" }, /both as lists/],
  [{ positive: LIE, negative: TRUTH, question: "Well?" }, /both as lists/],
  [{ positive: LIE, negative: HISTORY }, /"negative" must be a prompt and then/],
  [{ positive: LIE, negative: LIE }, /the same conversation/],
])("%j is refused", (pair, message) => expect(read("a.jsonl", jsonl([pair]))).rejects.toThrow(message));
