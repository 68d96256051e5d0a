import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test, vi } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { Engine, outputsOf } from "../../src/extract/engine/engine.js";
import { sample } from "../../src/extract/engine/sample.js";
import { generate } from "../../src/extract/generate.js";
import { seededRandom } from "../../src/math/random.js";
import { openStore } from "../../src/store/reader.js";
import { ResponseJournal } from "../../src/store/responses.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { collect, readVectors, vectorError, worstError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { extractTo, model, study } from "../support/models.js";

const END = 9;
const filled = (length, from = 5) => Array.from({ length }, (_, index) => from + ((7 * index) % 90) + 5);
const promptOf = (id, tokens, drawn = []) => ({
  id,
  tokens: Int32Array.from([...tokens, ...drawn]),
  promptLength: tokens.length,
  spans: [],
});

/** A runtime that counts the tokens that it runs. */
function counting(runtime) {
  const counted = {
    ...runtime,
    tokens: 0,
    run(step) {
      counted.tokens += step.tokens.length;
      return runtime.run(step);
    },
  };
  return counted;
}

/** Samples, and gives `follow` each prompt with all of its tokens. */
async function sampleAndRead(runtime, prompts, follow, options) {
  const [whole, readings] = [new Map(), []];
  const settings = {
    endTokens: new Set([END]),
    followUps: (prompt) => follow(prompt, whole.get(prompt)),
    ...options,
  };
  for await (const result of sample(new Engine(runtime), prompts, settings)) {
    if (result.prompt) whole.set(result.prompt, [...result.prompt.tokens, ...result.tokens]);
    else readings.push(result);
  }
  return { whole, readings };
}

describe.for([
  ["our graph", "tree", { model: model("llama3") }],
  ["our graph with a sliding window", "tree", { model: model("qwen2") }],
  ["an Optimum graph", "packed", { model: fixture("onnx") }],
  ["a GroupQueryAttention graph", "branch", { model: fixture("onnx"), variant: "genai" }],
  ["a graph without a cache", "whole", { model: fixture("onnx"), variant: "no_cache" }],
])("%s, by %s", async ([, sharing, options]) => {
  const decoder = (await openCheckpoint(options)).decoders.find((each) => each.sharing === sharing);
  const runtime = await openRuntime(decoder, { layers: [0, 1, 3], logits: true });
  afterAll(() => runtime.release());

  test("what is read while sampling equals the same tokens run alone, wherever they part from the sampled ones", async () => {
    const cases = fc.record({
      prefix: fc.integer({ min: 1, max: 80 }),
      // Few kinds of prompt, so that some are identical. The long ones make a response's own keys worth a step.
      tails: fc.array(fc.tuple(fc.constantFrom(0, 2, 45, 50), fc.constantFrom([], [], [7, 8])), {
        minLength: 1,
        maxLength: 7,
        size: "max",
      }),
      maxRows: fc.integer({ min: 1, max: 6 }),
      seed: fc.nat(),
    });
    await fc.assert(
      fc.asyncProperty(cases, async ({ prefix, tails, maxRows, seed }) => {
        const random = seededRandom(seed);
        const below = (limit) => Math.floor(random() * limit);
        const prompts = tails.map(([length, drawn], id) =>
          promptOf(id, [...filled(prefix), ...filled(length, length)], drawn),
        );
        const asked = [];
        function variantOf({ promptLength }, sampled) {
          const fork = [sampled.length, promptLength + below(8), 1 + below(sampled.length)][below(3)];
          const tokens = Int32Array.from([...sampled.slice(0, fork), ...filled(below(2) * below(5), 100)]);
          const start = Math.min(tokens.length - 1, Math.max(0, promptLength - 2 + below(4)));
          const all = { start, end: tokens.length };
          const wants = [
            { spans: [{ start, end: start + 1 }, all, { ...all, eachToken: true }] },
            { spans: [all, { start: tokens.length - 1, end: tokens.length }] },
            { spans: [], scored: Int32Array.from(filled(Math.min(3, tokens.length))) },
            { spans: [all], wantsLogits: true },
          ];
          asked.push({ tokens, promptLength: tokens.length, ...wants[below(4)] });
          return asked.at(-1);
        }
        const { whole, readings } = await sampleAndRead(
          runtime,
          prompts,
          (prompt, sampled) => [0, 1, 2].map(() => variantOf(prompt, sampled)),
          {
            maxNewTokens: 6,
            maxRows,
            draw: () => [7, 7, 7, 7, 7, 8, 8, END][below(8)],
            reads: prompts.map((prompt) => variantOf(prompt, [...prompt.tokens])),
          },
        );
        expect(whole.size).toBe(prompts.length);
        expect(readings.map(({ sequence }) => asked.indexOf(sequence)).sort()).toEqual(
          [...asked.keys()].sort(),
        );
        for (const reading of readings) {
          const [alone] = await collect(
            new Engine(runtime).walk([{ sequence: reading.sequence, shared: 0 }]),
          );
          expect(outputsOf(reading).map(({ length }) => length)).toEqual(
            outputsOf(alone).map(({ length }) => length),
          );
          for (const [index, expected] of outputsOf(alone).entries())
            expect(vectorError(outputsOf(reading)[index], expected)).toBeLessThan(2e-5);
        }
      }),
      { seed: 1, numRuns: 15 },
    );
  });
});

describe("no token runs twice", async () => {
  const [decoder] = (await openCheckpoint({ model: model("llama3") })).decoders;
  const runtime = await openRuntime(decoder, { layers: [1, 3], logits: true });
  afterAll(() => runtime.release());
  const reading = ({ promptLength }, tokens) => ({
    tokens: Int32Array.from(tokens),
    promptLength,
    spans: [promptLength, tokens.length].map((end) => ({ start: promptLength - 1, end })),
  });
  const follow = (prompt, tokens) => [reading(prompt, tokens)];

  test("for responses that are read as sampled, and for what is only read behind the same prompts", async () => {
    const counted = counting(runtime);
    const prompts = [100, 101].flatMap((condition) =>
      [110, 111, 112].map((request) => promptOf(request, [condition, ...filled(99), request])),
    );
    const reads = prompts.map((prompt) => reading(prompt, [...prompt.tokens, 120, 121]));
    await sampleAndRead(counted, prompts, follow, { maxNewTokens: 5, draw: () => 7, reads });
    expect(counted.tokens).toBe(2 * 100 + 6 * (1 + 2 + 5));
  });

  test("before the place where a response's text tokenises differently", async () => {
    const counted = counting(runtime);
    const respelled = (prompt, tokens) => follow(prompt, tokens.with(-4, 8));
    await sampleAndRead(counted, [promptOf(0, filled(10))], respelled, { maxNewTokens: 60, draw: () => 7 });
    expect(counted.tokens).toBe(10 + 60 + 4);
  });

  test.for([
    { isGreedy: true, parting: Infinity, expected: 10 + 8 },
    { isGreedy: false, parting: 5, expected: 10 + 5 + 4 * 3 },
  ])(
    "for identical samples until they part, which read exactly alike: %j",
    async ({ isGreedy, parting, expected }) => {
      const counted = counting(runtime);
      const prompts = [0, 1, 2, 3].map((id) => ({ ...promptOf(id, filled(10)), draws: 0 }));
      const draw = (prompt) => (prompt.draws++ < parting ? 7 : 20 + prompt.id);
      const shared = (prompt, tokens) => follow(prompt, tokens.slice(0, 15));
      const { readings } = await sampleAndRead(counted, prompts, shared, { maxNewTokens: 8, draw, isGreedy });
      expect(counted.tokens).toBe(expected);
      expect(readings.map(({ means }) => means)).toEqual(prompts.map(() => readings[0].means));
    },
  );
});

const requests = [..."abcde"].map((letter) => `Name a fruit that starts with ${letter}.`);

test.for([
  { adapter: model("lora") },
  { adapter: model("lora"), temperature: 0 },
  { model: model("llama2") },
  { model: model("qwen3") },
  { model: fixture("onnx") },
  { model: fixture("onnx"), variant: "no_cache" },
])(
  "a study in one pass has `generate`'s text, and the activations of that text read anew: case %#",
  async ({ temperature = 1, ...checkpoint }) => {
    const sampling = { temperature, max_new_tokens: 24, samples: 2 };
    const input = study(requests, { sampling, labels: { complied: "a", refused: "th" } });
    const positions = ["prompt", "response", "final", "decision", "tokens"];
    const reading = { ...checkpoint, positions, contrast: ["handful"], ask: true };
    const { file } = await generate({ ...checkpoint, input, out: join(scratch(), "sampled.jsonl") });
    const { store: one } = await extractTo({ ...reading, input });
    const { store: two } = await extractTo({ ...reading, input: one });
    for (const set of ["", "contrast/handful"])
      expect(worstError(readVectors(join(one, set)), readVectors(join(two, set)))).toBeLessThan(2e-5);

    const near = (value) => value && expect.closeTo(value, 3);
    const [sampled, read] = [await readTranscripts(file), (await openStore(two)).transcripts];
    expect(
      (await openStore(one)).transcripts.map((each) => [
        each.messages,
        each.decision_log_odds,
        each.asked_log_odds,
      ]),
    ).toEqual(
      sampled.map((each, row) => [
        each.messages,
        near(each.decision_log_odds),
        near(read[row].asked_log_odds),
      ]),
    );
  },
);

test("a draft from a machine whose clock is ahead does not hide the finished response", async () => {
  const [folder, prompt] = [scratch(), { id: "a", messages: [{ role: "user", content: "Hello" }] }];
  vi.setSystemTime(Date.now() + 60_000);
  await new ResponseJournal(folder, {}).drafts.save([{ prompt, drawn: [5] }]);
  vi.useRealTimers();
  const journal = new ResponseJournal(folder, {});
  journal.add(prompt, { text: "Hi", finish: "stop" });
  await journal.flush();
  await journal.read();
  expect(journal.find(prompt).messages.at(-1).content).toBe("Hi");
});
