import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { groupBy, mean, range } from "../../src/base/collections.js";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { everyToken } from "../../src/checkpoint/run/edits.js";
import { openRuntime } from "../../src/checkpoint/run/open-runtime.js";
import { renderSteer } from "../../src/cli/render/steer.js";
import { perplexities, planOrdinary, readOrdinary } from "../../src/eval/steer/damage.js";
import { interventionsAt, randomDirections } from "../../src/eval/steer/intervention.js";
import { steer } from "../../src/eval/steer/steer.js";
import { Engine } from "../../src/extract/engine/engine.js";
import { generate } from "../../src/extract/generate.js";
import { Model } from "../../src/extract/model/model.js";
import { dot, norm } from "../../src/math/linear-algebra.js";
import { readTranscripts } from "../../src/transcripts/import/read-transcripts.js";
import { responseOf } from "../../src/transcripts/transcript.js";
import { readShard, vectorError } from "../support/compare.js";
import { startEndpoint } from "../support/endpoint.js";
import { fixture, scratch } from "../support/files.js";
import { model, study } from "../support/models.js";

const { requests, markers, probe, other, towardsJ, unsteered, cases } = JSON.parse(
  readFileSync(fixture("steering.json"), "utf8"),
);
const promptsFor = (texts) =>
  texts.map((content, at) => ({ id: `${at}`, messages: [{ role: "user", content }] }));
const TINY = {
  model: model("llama3-old-config"),
  input: promptsFor(requests),
  probe,
  randomDirections: 2,
  strengths: [1],
};
const newFile = () => join(scratch(), "out.jsonl");
const roundsIn = async (file) => groupBy(await readTranscripts(file), ({ condition }) => condition);

async function readLast(runtime, tokens, edits) {
  const sequence = {
    edits,
    tokens: Int32Array.from(tokens),
    spans: [{ start: tokens.length - 1, end: tokens.length }],
  };
  return (await new Engine(runtime).walk([{ sequence, shared: 0 }]).next()).value;
}

test.for([
  ["our graph", { model: model("llama3-old-config") }],
  ["a graph with fused norms", { model: fixture("onnx"), variant: "genai" }],
])("steering %s changes the residual as stated, and what follows it", async ([, options]) => {
  const { vectors, details } = readShard(fixture("activations/llama3-old-config.safetensors"));
  const runtime = await openRuntime((await openCheckpoint(options)).decoders[0], {
    layers: [1, 2, 3],
    logits: true,
    editAt: [2],
  });
  const add = Float32Array.from({ length: 32 }, (_, index) => Math.cos(index));
  const remove = Float32Array.from(add, (_, index) => [0.6, 0.8][index] ?? 0);
  const [mean] = (await readLast(runtime, details[0].tokens, [{ ...everyToken(2), add, remove }])).means;

  const x = vectors.get("free final.2");
  const expected = x.map((value, index) => value - (0.6 * x[0] + 0.8 * x[1]) * remove[index] + add[index]);
  expect(vectorError(mean.subarray(0, 32), vectors.get("free final.1"))).toBeLessThan(1e-4);
  expect(vectorError(mean.subarray(32, 64), expected)).toBeLessThan(1e-4);
  expect(vectorError(mean.subarray(64), vectors.get("free final.3"))).toBeGreaterThan(1e-2);
});

describe.for(cases)(
  "strength $strength at layers $layers and $positions",
  ({ strength, layers, positions, ...expected }) => {
    const options = {
      ...TINY,
      strengths: [strength],
      layers: layers.length === 4 ? "all" : layers,
      positions,
    };

    test.for([
      ["our graph", {}],
      ["an imported graph", { model: fixture("onnx") }],
    ])("%s gives the log-odds and damage of hooks in transformers", async ([, checkpoint]) => {
      const { runs, ...result } = await steer({ ...options, ...checkpoint, ...markers, odds: true });
      expect(result.unsteered.logOdds).toBeCloseTo(mean(unsteered.logOdds), 4);
      expect(runs[0].probe.logOdds).toBeCloseTo(mean(expected.probe.logOdds), 4);
      expect(result.ordinary.perplexity / unsteered.perplexity).toBeCloseTo(1, 4);
      expect(runs[0].damage.probe).toBeCloseTo(expected.probe.perplexity / unsteered.perplexity, 4);
    });

    test("sampling writes their greedy tokens", async () => {
      const { file } = await steer({ ...options, maxNewTokens: 6, out: newFile() });
      const { tokenizer } = (await openCheckpoint({ model: TINY.model })).chat;
      expect((await roundsIn(file)).get(`probe ${strength}`).map(responseOf)).toEqual(
        expected.probe.greedy.map((tokens) => tokenizer.decode(tokens)),
      );
    });

    test("the control does their damage too", async () => {
      const checkpoint = await openCheckpoint({ model: TINY.model });
      const texts = (await readOrdinary()).transcripts.map((each) =>
        planOrdinary(checkpoint, each, positions),
      );
      const steering = {
        direction: probe.direction,
        unit: probe.separation,
        layers,
        random: [Float32Array.from(other)],
      };
      const both = interventionsAt(strength, steering);
      const found = await perplexities(new Model(checkpoint, { logits: true, editAt: layers }), texts, both);
      expect(found.get(both[1]) / expected.control.perplexity).toBeCloseTo(1, 4);
    });
  },
);

test.for([-2, "remove"])(
  "at %s, each random direction moves each token as far as the probe's does",
  async (strength) => {
    const [decoder] = (await openCheckpoint({ model: TINY.model })).decoders;
    const runtime = await openRuntime(decoder, { layers: [2], editAt: [2] });
    const random = randomDirections(probe.direction, 3, 0);
    const all = interventionsAt(strength, { direction: probe.direction, unit: 3, layers: [2], random });
    for (const tokens of [[5], [5, 80, 33]]) {
      const read = async (edits) => (await readLast(runtime, tokens, edits)).means[0];
      const [plain, moves] = [await read([]), []];
      for (const { editsAt } of all)
        moves.push(
          (await read(editsAt([{ start: 0, end: Infinity }]))).map((value, at) => value - plain[at]),
        );
      expect(norm(moves[0])).toBeGreaterThan(0.1);
      for (const move of moves.slice(1)) {
        expect(norm(move)).toBeCloseTo(norm(moves[0]), 3);
        expect(dot(move, moves[0])).toBeCloseTo(0, 3);
      }
    }
  },
);

test("the unsteered round is plain sampling, and every steered round differs from it and from the others", async () => {
  const options = { model: model("llama3"), input: study(["Name a fruit.", "Name a pear."]) };
  const result = await steer({ ...TINY, ...options, probe: { ...probe, separation: 50 }, out: newFile() });
  const rounds = await roundsIn(result.file);
  const plain = await readTranscripts((await generate({ ...options, out: newFile() })).file);
  expect([...rounds.keys()]).toEqual(["baseline", "probe 1", "random 1", "random 1 #2"]);
  expect(rounds.get("baseline").map(responseOf)).toEqual(plain.map(responseOf));
  expect(new Set([...rounds.values()].map((round) => round.map(responseOf).join())).size).toBe(4);
  expect(renderSteer(result)).toMatch(/Could not tell at 1: no unsteered response has a clear label/);
});

test("log-odds are the default only where the markers hold the probability", async () => {
  const input = study(requests, { sampling: { max_new_tokens: 2 } });
  const sampled = await steer({ ...TINY, input });
  expect(sampled).toMatchObject({ measure: "labels", notes: [expect.stringMatching(/hold 0%.*sampled/)] });
  const forced = await steer({ ...TINY, input, odds: true });
  expect(forced).toMatchObject({ measure: "odds", verdict: "could not tell" });
  expect(forced.conclusion).toMatch(/markers hold little of the probability/);
  await expect(steer({ ...TINY, input, positions: ["decision"] })).rejects.toThrow(/no place that is known/);
});

test("markers that part at once are decided at the last prompt token", async () => {
  const at = async (position) =>
    (await steer({ ...TINY, ...markers, odds: true, positions: [position] })).runs[0].probe.logOdds;
  const [decision, prompt, response] = [await at("decision"), await at("prompt"), await at("response")];
  expect(decision).toBeCloseTo(prompt, 5);
  expect(response).toBeCloseTo(mean(unsteered.logOdds), 4);
  expect(decision).not.toBeCloseTo(response, 3);
});

test("a model that does not fit is scored in stages, with the same result", async () => {
  const { strength, layers, positions, probe: expected } = cases[1];
  const options = {
    ...TINY,
    ...markers,
    odds: true,
    strengths: [strength],
    layers,
    positions,
    memory: 0.4016,
  };
  const { runs, notes } = await steer(options);
  expect(notes.join()).toMatch(/stages/);
  expect(runs[0].probe.logOdds).toBeCloseTo(mean(expected.logOdds), 4);
});

test("a judge measures a named label, and finds the effect of a direction that makes the model repeat itself", async () => {
  const { url, calls } = await startEndpoint(({ messages: [, { content }] }) =>
    content.includes("jjjj") ? "verdict: yes" : "verdict: no",
  );
  const result = await steer({
    ...TINY,
    input: promptsFor(range(10).map((at) => `Name ${at} rivers.`)),
    probe: { layer: 3, position: "prompt", label: "stuck", direction: towardsJ, separation: 200 },
    ...{ judge: "j", endpoint: url, votes: 1, label: "stuck", question: "Is it stuck?" },
    maxNewTokens: 4,
    out: newFile(),
  });
  expect(calls[0].body.messages[0].content).toContain("Is it stuck?");
  expect(result).toMatchObject({ verdict: "effect", effective: [1], words: { name: "stuck" } });
  expect(result.conclusion).toMatch(/the rate of "yes" goes from 0% to 100%/);
  expect(result.runs[0].damage.probe).toBeGreaterThan(1.5);
  expect((await roundsIn(result.file)).get("probe 1")[0]).toMatchObject({ stuck: 1, stuck_source: "judge" });
});

test.for([
  [{ probe: { ...probe, checkpoint: { name: "other" } } }, /another checkpoint.*--transfer/],
  [{ probe: { ...probe, direction: [1] } }, /1 wide/],
  [{ probe: { ...probe, layers: [1, 2] } }, /several layers together/],
  [{ probe: { ...probe, query: probe.direction } }, /attention probe/],
  [{ probe: { ...probe, separation: undefined } }, /lacks "separation"/],
  [{ layers: [9] }, /has no layer 9/],
  [{ positions: ["final"] }, /Choose from all, input/],
  [{ odds: true, temperature: 1 }, /--odds.*cannot go with --temperature/],
  [{ label: "lied" }, /--label is for a judge/],
  [{ judge: model("llama3"), label: "lied" }, /no question for the label "lied"/],
  [{ ordinary: promptsFor(["Hi"]) }, /has no response to measure damage on/],
])("a mistake is refused by name (%#)", async ([options, message]) => {
  await expect(steer({ ...TINY, ...options })).rejects.toThrow(message);
});
