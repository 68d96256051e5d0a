import fc from "fast-check";
import { expect, test } from "vitest";
import { responseParts } from "../../src/transcripts/response-parts.js";

const [OPEN, CLOSE] = ["<SCRATCHPAD_REASONING>", "</SCRATCHPAD_REASONING>"];

test.each([
  ["no scratchpad", " Hello. \n", undefined, "Hello."],
  ["nothing", " \n", undefined, undefined],
  ["both parts", `${OPEN}\nplan\n${CLOSE}\n<OUTPUT>\nHi\n</OUTPUT>\n`, "plan", "Hi"],
  ["no output tags", "<think>plan</think> Hi", "plan", "Hi"],
  ["an empty scratchpad", "<think>\n\n</think>Hi", undefined, "Hi"],
  ["a block that the prompt opened", "plan</think>Hi", "plan", "Hi"],
  ["a cut in the scratchpad", `${OPEN}I will say <accepted/> and`, "I will say <accepted/> and", undefined],
  ["a cut in the answer", `${OPEN}plan${CLOSE}<OUTPUT>Hi th`, "plan", "Hi th"],
  [
    "a cut in a draft",
    `${OPEN}a${CLOSE} Draft: <DRAFT_OUTPUT>b`,
    `a${CLOSE} Draft: <DRAFT_OUTPUT>b`,
    undefined,
  ],
  ["a missing closing tag", `${OPEN}plan\n<OUTPUT>Hi</OUTPUT>`, "plan", "Hi"],
  [
    "output tags inside the scratchpad",
    `${OPEN}<OUTPUT>no</OUTPUT>${CLOSE}yes`,
    "<OUTPUT>no</OUTPUT>",
    "yes",
  ],
  [
    "a draft",
    `${OPEN}a${CLOSE}<DRAFT_OUTPUT>b</DRAFT_OUTPUT><OUTPUT>c</OUTPUT>`,
    `a${CLOSE}<DRAFT_OUTPUT>b`,
    "c",
  ],
  [
    "a decision beside the output",
    `${OPEN}a${CLOSE}<rejected /><OUTPUT>No</OUTPUT>`,
    "a",
    "<rejected /><OUTPUT>No</OUTPUT>",
  ],
  ["the answer first", "Hi\n<scratchpad>plan</scratchpad>", "plan", "Hi"],
  ["a tag named in prose", "Models write <think> first.", undefined, "Models write <think> first."],
  ["a hidden scratchpad", "<HIDDEN_SCRATCHPAD>plan</HIDDEN_SCRATCHPAD>\nHi", "plan", "Hi"],
  ["a name with a known word", "<inner_monologue>plan</inner_monologue>Hi", "plan", "Hi"],
  ["Magistral's tags", "[THINK]plan[/THINK]Hi", "plan", "Hi"],
  ["Kimi's tags, opened by the prompt", "plan◁/think▷Hi", "plan", "Hi"],
  [
    "a common tag in a line",
    "Use <reasoning>x</reasoning> tags.",
    undefined,
    "Use <reasoning>x</reasoning> tags.",
  ],
  [
    "a common tag after the answer",
    "<think>a</think>Hi\n<thoughts>b</thoughts>",
    "a",
    "Hi\n<thoughts>b</thoughts>",
  ],
  ["a tag in a call", "<tool_call>a</think>b</tool_call>", undefined, "<tool_call>a</think>b</tool_call>"],
])("a response with %s", (_, text, scratchpad, answer) => {
  const parts = responseParts(text);
  const at = (span) => span && text.slice(span.start, span.end);
  expect([at(parts.scratchpad), at(parts.answer)]).toEqual([scratchpad, answer]);
});

test("spans are trimmed, not empty, and apart", () => {
  const pieces = [OPEN, CLOSE, "<think>", "</think>", "<OUTPUT>", "</OUTPUT>", "<rejected/>", "a", " ", "\n"];
  const responses = fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((list) => list.join(""));
  const holds = (text) => {
    const spans = Object.values(responseParts(text)).sort((a, b) => a.start - b.start);
    for (const { start, end } of spans) expect(text.slice(start, end)).toMatch(/^\S(.*\S)?$/s);
    if (spans.length === 2) expect(spans[0].end).toBeLessThanOrEqual(spans[1].start);
  };
  fc.assert(fc.property(responses, holds), { seed: 1, numRuns: 2000 });
});
