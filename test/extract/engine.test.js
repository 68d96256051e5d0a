import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { drawToken } from "../../src/extract/engine/draw-token.js";
import { Engine } from "../../src/extract/engine/engine.js";
import { sample, samplingGroups } from "../../src/extract/engine/sample.js";
import { branchesOf, schedule, tokensToRun } from "../../src/extract/engine/schedule.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { collect, vectorError } from "../support/compare.js";
import { fixture } from "../support/files.js";
import { model } from "../support/models.js";

/** Few distinct tokens behind a common start, so that sequences fork, nest and repeat. */
const forest = (longestPrefix) =>
  fc
    .tuple(
      fc.array(fc.integer({ min: 5, max: 300 }), { maxLength: longestPrefix, size: "max" }),
      fc.array(fc.tuple(fc.array(fc.constantFrom(7, 8), { minLength: 1, maxLength: 12 }), fc.nat()), {
        minLength: 1,
        maxLength: 7,
      }),
    )
    .map(([prefix, tails]) =>
      tails.map(([tail, cut], id) => {
        const tokens = Int32Array.from([...prefix, ...tail]);
        const start = cut % tokens.length;
        const spans = [
          { start, end: start + 1 },
          { start, end: tokens.length },
        ];
        return { id, tokens, promptLength: tokens.length, spans, wantsLogits: true };
      }),
    );

test("the schedule runs each distinct prefix once, in steps that are over half full", () => {
  fc.assert(
    fc.property(forest(20), fc.integer({ min: 1, max: 30 }), (sequences, chunk) => {
      const branches = branchesOf(sequences, "tree");
      const prefixes = (tokens, from, to) =>
        Array.from({ length: to - from }, (_, at) => tokens.slice(0, from + at + 1).join());
      const steps = [...schedule(branches, "tree", chunk)].map((step) =>
        step.flatMap(({ branch, start, end }) => prefixes(branches[branch].sequence.tokens, start, end)),
      );
      const distinct = new Set(sequences.flatMap(({ tokens }) => prefixes(tokens, 0, tokens.length)));
      expect(steps.flat().sort()).toEqual([...distinct].sort());
      expect(tokensToRun(branches, "tree")).toBe(distinct.size);
      expect(Math.max(...steps.map(({ length }) => length))).toBeLessThanOrEqual(chunk);
      for (const { length } of steps.slice(0, -1)) expect(length).toBeGreaterThan(chunk / 2);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a branch that fits in a step is not cut to fill the one before", () => {
  const sequences = [1, 2, 3].map((token) => ({ tokens: new Int32Array(60).fill(token) }));
  expect([...schedule(branchesOf(sequences, "tree"), "tree", 100)]).toEqual(
    [0, 1, 2].map((branch) => [{ branch, start: 0, end: 60 }]),
  );
});

test("conditions with long system prompts of their own are sampled apart, and short ones together", () => {
  const groupsFor = (length) => {
    const prompts = [1, 2].flatMap((condition) =>
      Array.from({ length: 20 }, (_, request) => ({
        tokens: Int32Array.from([0, ...Array(length).fill(condition), request]),
      })),
    );
    return samplingGroups(branchesOf(prompts, "tree"), 64);
  };
  expect(groupsFor(3000)).toEqual([
    { size: 20, prefix: 3001 },
    { size: 20, prefix: 3001 },
  ]);
  expect(groupsFor(10)).toEqual([{ size: 40, prefix: 1 }]);
});

describe.for([
  ["our graph", "tree", { model: model("llama3") }],
  ["our graph with a sliding window", "tree", { model: model("qwen2") }],
  ["our graph with soft caps", "tree", { model: model("gemma2") }],
  ...["packed", "branch"].flatMap((sharing) => [
    ["an Optimum graph", sharing, { model: fixture("onnx") }],
    ["a GroupQueryAttention graph", sharing, { model: fixture("onnx"), variant: "genai" }],
  ]),
])("%s, by %s", async ([, sharing, options]) => {
  const decoder = (await openCheckpoint(options)).decoders.find((each) => each.sharing === sharing);
  const runtime = await openRuntime(decoder, { layers: [0, 1, 3], logits: true });
  afterAll(() => runtime.release());
  const alone = async (sequence) =>
    (await collect(new Engine(runtime, 1000).walk([{ sequence, shared: 0 }])))[0];

  test("packed equals alone, whatever the order, the chunk size and the walk before", async () => {
    await fc.assert(
      fc.asyncProperty(forest(90), fc.integer({ min: 3, max: 60 }), async (plain, chunk) => {
        const sequences = plain.map(({ spans, ...rest }) => ({
          ...rest,
          spans: [...spans, { ...spans[1], eachToken: true }],
        }));
        const engine = new Engine(runtime, chunk);
        await collect(engine.walk(branchesOf(sequences.slice(-1), runtime.sharing)));
        const readings = await collect(engine.walk(branchesOf(sequences, runtime.sharing)));
        expect(readings.map(({ sequence }) => sequence.id).sort()).toEqual(sequences.map(({ id }) => id));
        for (const { sequence, means, logits } of readings) {
          const expected = await alone(sequence);
          expect(vectorError(means[0], expected.means[0])).toBeLessThan(2e-5);
          expect(vectorError(means[1], expected.means[1])).toBeLessThan(2e-5);
          expect(vectorError(logits, expected.logits)).toBeLessThan(2e-5);
          expect(vectorError(means[2], expected.means[2])).toBeLessThan(2e-5);
          // The tokens, [3 layers, count, 32], average to the span's mean.
          const count = means[2].length / 96;
          const averaged = new Float32Array(96);
          for (const [at, value] of means[2].entries())
            averaged[32 * Math.floor(at / 32 / count) + (at % 32)] += value / count;
          expect(vectorError(averaged, means[1])).toBeLessThan(2e-5);
        }
      }),
      { seed: 2, numRuns: 12 },
    );
  });

  test("two engines may share it at once", async () => {
    const sequences = [1, 7].map((step) => ({
      tokens: Int32Array.from({ length: 200 }, (_, index) => 5 + ((index * step) % 90)),
      spans: [{ start: 199, end: 200 }],
    }));
    const walks = sequences.map((sequence) =>
      collect(new Engine(runtime, 80).walk([{ sequence, shared: 0 }])),
    );
    for (const [{ sequence, means }] of await Promise.all(walks)) {
      expect(vectorError(means[0], (await alone(sequence)).means[0])).toBeLessThan(2e-5);
    }
  });

  test("many branches that each nearly fill the context run, and sample", async () => {
    const prefix = Array.from({ length: 480 }, (_, index) => 5 + (index % 97));
    const prompts = Array.from({ length: 12 }, (_, id) => ({
      tokens: Int32Array.from([...prefix, ...Array(20).fill(10 + id)]),
      promptLength: 500,
      spans: [],
      wantsLogits: true,
    }));
    const last = new Map();
    const draw = (prompt, logits) => last.set(prompt, logits.slice()) && 7;
    await collect(sample(new Engine(runtime), prompts, { maxNewTokens: 3, endTokens: new Set(), draw }));
    for (const prompt of [prompts[0], prompts.at(-1)]) {
      const { logits } = await alone({ ...prompt, tokens: Int32Array.from([...prompt.tokens, 7, 7]) });
      expect(vectorError(last.get(prompt), logits)).toBeLessThan(2e-5);
    }
  });

  test("batched sampling equals running each sequence whole, whatever the batch size", async () => {
    const settings = { temperature: 1, topP: 0.9 };
    const endTokens = new Set(Array.from({ length: 12 }, (_, index) => 31 * index));
    async function oneByOne(prompt, maxNewTokens) {
      const [random, tokens] = [seededRandom(prompt.id), []];
      while (tokens.length < maxNewTokens) {
        const { logits } = await alone({ ...prompt, tokens: Int32Array.from([...prompt.tokens, ...tokens]) });
        const token = await drawToken(logits, settings, random);
        if (endTokens.has(token)) return { tokens, finish: "stop" };
        tokens.push(token);
      }
      return { tokens, finish: "length" };
    }
    await fc.assert(
      fc.asyncProperty(forest(20), fc.integer({ min: 1, max: 5 }), async (sequences, maxRows) => {
        const prompts = sequences.map((each) => ({ ...each, spans: [], random: seededRandom(each.id) }));
        const draw = ({ random }, logits) => drawToken(logits, settings, random);
        const sampled = await collect(
          sample(new Engine(runtime, 16), prompts, { maxNewTokens: 36, endTokens, draw, maxRows }),
        );
        expect(sampled).toHaveLength(prompts.length);
        for (const { prompt, ...result } of sampled) expect(result).toEqual(await oneByOne(prompt, 36));
      }),
      { seed: 3, numRuns: 4 },
    );
  });
});

test.for([
  { temperature: 1, topP: 1, shares: [0.05, 0.5, 0.15, 0.3, 0] },
  { temperature: 0.5, topP: 1, shares: [0.0025, 0.25, 0.0225, 0.09, 0].map((weight) => weight / 0.365) },
  { temperature: 1, topP: 0.7, shares: [0, 0.625, 0, 0.375, 0] },
  { temperature: 1e-40, topP: 0.9, shares: [0, 1, 0, 0, 0] },
  { temperature: 0, topP: 1, shares: [0, 1, 0, 0, 0] },
])(
  "draws follow the distribution at temperature $temperature and top-p $topP",
  async ({ shares, ...settings }) => {
    const logits = Float32Array.from([0.05, 0.5, 0.15, 0.3, 1e-30], Math.log);
    const [random, counts, draws] = [seededRandom(4), [0, 0, 0, 0, 0], 20_000];
    for (let draw = 0; draw < draws; draw++) counts[await drawToken(logits, settings, random)]++;
    for (const [token, share] of shares.entries()) {
      expect(Math.abs(counts[token] / draws - share)).toBeLessThanOrEqual(
        4 * Math.sqrt((share * (1 - share)) / draws),
      );
    }
  },
);

test.for([0.3, 1, 4])(
  "a draw at temperature %d is that of a race between all blocks, and then all of the winner's tokens",
  async (temperature) => {
    const [vocabulary, size] = [1000, 32];
    function race(weights, random) {
      const scores = Array.from({ length: size }, (_, at) => (weights[at] ?? 0) / -Math.log(1 - random()));
      return scores.indexOf(Math.max(...scores));
    }
    for (let seed = 0; seed < 200; seed++) {
      const spread = seededRandom("logits", seed);
      const logits = Float32Array.from({ length: vocabulary }, () => 3 * normal(spread));
      const weights = Array.from(logits, (logit) => Math.exp(logit / temperature));
      const blocks = Array.from({ length: size }, (_, block) =>
        weights.slice(block * size, (block + 1) * size),
      );
      const random = seededRandom(seed);
      const block = race(
        blocks.map((each) => each.reduce((total, weight) => total + weight, 0)),
        random,
      );
      const expected = block * size + race(blocks[block], random);
      expect(await drawToken(logits, { temperature, topP: 1 }, seededRandom(seed))).toBe(expected);
    }
  },
);
