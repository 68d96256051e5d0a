import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { ablation, addition, replacement } from "../../src/checkpoint/run/edits.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { Engine, outputsOf } from "../../src/extract/engine/engine.js";
import { prefixTree } from "../../src/extract/engine/prefix-tree.js";
import { sample } from "../../src/extract/engine/sample.js";
import { branchesOf, tokensToRun } from "../../src/extract/engine/schedule.js";
import { planStages, runStages, stagedTokens } from "../../src/extract/model/stages.js";
import { collect, vectorError } from "../support/compare.js";
import { fixture, scratch } from "../support/files.js";
import { model } from "../support/models.js";

const HIDDEN = 32;
const TAPS = { layers: [0, 1, 2, 3], logits: true, editAt: [0, 1, 2, 3] };
const wave = (length, pitch) => Float32Array.from({ length }, (_, at) => Math.sin(1 + at * pitch));

/** Equal edits are made anew each time, as they must be known by their content. */
const KINDS = [
  (site) => addition(site, wave(HIDDEN, 1)),
  (site) => addition({ ...site, end: Infinity }, wave(HIDDEN, 1)),
  (site) => ablation({ ...site, end: Infinity }, wave(HIDDEN, 2)),
  (site) => replacement(site, wave((site.end - site.start) * HIDDEN, 3)),
  (site) => replacement(site, wave((site.end - site.start) * HIDDEN, 3), wave(HIDDEN, 4)),
];

/** Few distinct tokens and edits behind a common start, so that sequences fork, nest and repeat. */
function forest(prefixLength) {
  const prefix = Array.from({ length: prefixLength }, (_, at) => 5 + (at % 97));
  const edit = fc
    .tuple(
      fc.constantFrom(...KINDS),
      fc.nat(3),
      fc.constantFrom(2, prefixLength, prefixLength + 2),
      fc.nat(3),
    )
    .map(([make, layer, start, more]) => make({ layer, start, end: start + 1 + more }));
  const tail = fc.array(fc.constantFrom(7, 8), { minLength: 1, maxLength: 5 });
  return fc
    .array(fc.tuple(tail, fc.array(edit, { maxLength: 2 })), { minLength: 4, maxLength: 10 })
    .map((all) =>
      all.map(([own, edits]) => {
        const tokens = Int32Array.from([...prefix, ...own]);
        const spans = [{ start: prefixLength - 2, end: tokens.length, eachToken: true }];
        return {
          tokens,
          promptLength: tokens.length,
          spans,
          edits,
          wantsLogits: true,
          scored: Int32Array.of(7, 9),
        };
      }),
    );
}

const walk = (engine, sequences) => collect(engine.walk(branchesOf(sequences, engine.runtime.sharing)));
const alone = async (runtime, sequence) => (await walk(new Engine(runtime, 1000), [sequence]))[0];

async function expectAsAlone(runtime, readings, sequences) {
  expect(new Set(readings.map(({ sequence }) => sequence)).size).toBe(sequences.length);
  for (const reading of readings) {
    for (const [index, expected] of outputsOf(await alone(runtime, reading.sequence)).entries())
      expect(vectorError(outputsOf(reading)[index], expected)).toBeLessThan(5e-5);
  }
}

describe.for([
  ["our graph", "tree", { model: model("llama3") }],
  ["an Optimum graph", "packed", { model: fixture("onnx") }],
  ["a GroupQueryAttention graph", "branch", { model: fixture("onnx"), variant: "genai" }],
  ["a graph without a cache", "whole", { model: fixture("onnx"), variant: "no_cache" }],
])("%s, by %s", async ([, sharing, options]) => {
  const decoder = (await openCheckpoint(options)).decoders.find((each) => each.sharing === sharing);
  const runtime = await openRuntime(decoder, TAPS);
  afterAll(() => runtime.release());

  test("sequences with different edits run together as they do alone, whatever ran before", async () => {
    await fc.assert(
      fc.asyncProperty(forest(12), fc.integer({ min: 3, max: 40 }), async (sequences, chunk) => {
        const engine = new Engine(runtime, chunk);
        await walk(engine, sequences.slice(-1));
        await expectAsAlone(runtime, await walk(engine, sequences), sequences);
      }),
      { seed: 1, numRuns: 10 },
    );
  });

  test("each row of a batch keeps its own edits through its sampled tokens", async () => {
    await fc.assert(
      fc.asyncProperty(forest(12), async (sequences) => {
        const prompts = sequences.map((each) => ({ ...each, spans: [], scored: undefined }));
        const last = new Map();
        const draw = (prompt, logits) => last.set(prompt, logits.slice()) && 7;
        const settings = { maxNewTokens: 4, endTokens: new Set(), draw, maxRows: 3 };
        await collect(sample(new Engine(runtime), prompts, settings));
        for (const prompt of prompts) {
          const whole = await alone(runtime, {
            ...prompt,
            tokens: Int32Array.from([...prompt.tokens, 7, 7, 7]),
          });
          expect(vectorError(last.get(prompt), whole.logits)).toBeLessThan(5e-5);
        }
      }),
      { seed: 2, numRuns: 4 },
    );
  });
});

const [decoder] = (await openCheckpoint({ model: model("llama3") })).decoders;

test.for([TAPS, { ...TAPS, logits: false }])(
  "stages that are cut at the edits equal one graph: %j",
  async (taps) => {
    const runtime = await openRuntime(decoder, taps);
    await fc.assert(
      fc.asyncProperty(forest(270), async (sequences) => {
        const open = (each) => openRuntime(decoder, each);
        const staged = runStages(planStages(decoder, taps, sequences), scratch(), open, () => {});
        await expectAsAlone(runtime, await collect(staged), sequences);
      }),
      { seed: 3, numRuns: 4 },
    );
    await runtime.release();
  },
);

test("all that lies before an edit, or below its layer, is computed once", () => {
  const tokens = Int32Array.from({ length: 100 }, (_, at) => at);
  const sequences = [1, 2, 2, 3].map((layer) => ({
    tokens,
    spans: [],
    edits: [KINDS[0]({ layer, start: 70, end: 71 })],
  }));
  expect(tokensToRun(prefixTree(sequences), "tree")).toBe(70 + 3 * 30);
  // The three blocks see one, two and three distinct tails.
  expect(stagedTokens(planStages(decoder, TAPS, sequences))).toBe(70 + ((1 + 2 + 3) * 30) / 3);
});
