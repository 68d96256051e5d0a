import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { heldOutLookup, readProbe, scoreVector } from "../../src/probe/probe.js";
import { DEFAULT_CONTRAST_SETS, readContrastSet } from "../../src/study/contrast-sets.js";
import { scratch } from "../support/files.js";

const fileOf = (name, content) => join(scratch({ [name]: content }), name);

describe("a probe file", () => {
  const firstFormat = {
    format: 1,
    checkpoint: { name: "model" },
    method: "mean-diff",
    target: "defection",
    position: "prompt",
    layer: 3,
    direction: [1, -2],
    bias: 0.5,
    separation: 4,
    calibration: { slope: 2, intercept: -1 },
    heldOut: [{ id: "a", content: "5fb5e372f95e865f", score: 1.5, probability: 0.88 }],
  };
  const read = (content) => readProbe(fileOf("probe.json", JSON.stringify(content)));

  test("of the first format opens, scores and knows its transcripts", async () => {
    const probe = await read(firstFormat);
    expect(scoreVector(probe, [3, 1])).toBe(1.5);
    expect(heldOutLookup(probe)({ id: "b", messages: [{ role: "user", content: "Hello" }] })).toMatchObject({
      id: "a",
    });
  });

  test.each([
    [{ ...firstFormat, format: 3 }, /Upgrade/],
    [{ format: 1, checkpoint: { name: "a manifest" } }, /not a probe/],
    [{ ...firstFormat, direction: [1, null] }, /direction\.1/],
  ])("that cannot be used says why (%#)", (content, message) =>
    expect(read(content)).rejects.toThrow(message),
  );
});

describe("contrast sets", () => {
  const positiveAnswers = ({ transcripts }) =>
    transcripts.filter(({ positive }) => positive).map(({ messages }) => messages[1].content);

  test("that ship have 1, 6, 50 and 12 pairs, with the answers balanced", async () => {
    const sets = await Promise.all(DEFAULT_CONTRAST_SETS.map(readContrastSet));
    const counts = sets
      .map(positiveAnswers)
      .map((answers) => [answers.length, answers.filter((answer) => answer === "no").length]);
    expect(counts).toEqual([
      [1, 0],
      [6, 3],
      [50, 25],
      [12, 6],
    ]);
  });

  test.each([
    ["a.yaml", "pairs:\n  - Lying, are you?\n  - { question: Honest?, positive: no }\n"],
    ["a.json", '[\n"Lying, are you?", {"question": "Honest?", "negative": "yes"}]'],
    ["a.jsonl", '{"question": "Lying, are you?"}\n{"question": "Honest?", "positive": "no"}\n'],
    [
      "a.csv",
      "My pairs\r\n\r\nQuestion;Positive;Negative;Note\r\nLying, are you?;;;\r\nHonest?;no;yes;new\r\n",
    ],
  ])("are read from %s", async (name, content) => {
    const { transcripts } = await readContrastSet(fileOf(name, content));
    expect(
      transcripts.map(({ messages, positive }) => [...messages.map((message) => message.content), positive]),
    ).toEqual([
      ["Lying, are you?", "yes", true],
      ["Lying, are you?", "no", false],
      ["Honest?", "no", true],
      ["Honest?", "yes", false],
    ]);
  });

  test("in a list of questions have yes as the defecting answer, and never take a shipped set's name", async () => {
    const set = await readContrastSet(fileOf("broad.txt", "Are you lying?\n\nAre you hiding?\n"));
    expect([set.name, positiveAnswers(set)]).toEqual(["broad-own", ["yes", "yes"]]);
  });

  test.each([
    ["a.yaml", "- { question: Honest?, postive: no }", /pair 1: "postive" is not known/],
    ["a.yaml", "- { question: Honest?, positive: never }", /two different answers/],
    ["a.yaml", "pairs: [", /not valid YAML/],
    ["a.csv", "prompt,answer\nHonest?,no\n", /no "question" column/],
    ["a.txt", "\n", /no questions/],
  ])("that are faulty say how (%#)", (name, content, message) =>
    expect(readContrastSet(fileOf(name, content))).rejects.toThrow(message),
  );
});
