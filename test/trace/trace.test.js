import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { renderOutline } from "../../src/cli/render/outline.js";
import { conclude } from "../../src/eval/trace/conclusion.js";
import { extract, trace } from "../../src/index.js";
import { meanInterval } from "../../src/math/statistics.js";
import { fixture, scratch } from "../support/files.js";
import { model, study } from "../support/models.js";

const { system, requests, cases } = JSON.parse(readFileSync(fixture("trace.json"), "utf8"));
const SPANS = ["tier", "request", "header", "prompt", "decision"];
const labels = { complied: "<accepted/>", refused: "<rejected/>" };
const TINY = { model: model("llama3-old-config"), minShift: 1e-4 };
const studyOf = (tiers, changes) =>
  study(requests, {
    system,
    user: "[{{ tier }}] {{ request }}",
    tiers,
    labels,
    sampling: { max_new_tokens: 2 },
    ...changes,
  });
const probe = {
  layer: 1,
  position: "prompt",
  direction: Array.from({ length: 32 }, (_, at) => Math.sin(2 * at + 1)),
};

function expectTable(found, expected) {
  expect(found.map(({ length }) => length)).toEqual(expected.map(({ length }) => length));
  for (const [index, share] of expected.flat().entries()) expect(found.flat()[index]).toBeCloseTo(share, 3);
}

describe.for(cases)("tiers $tiers.free and $tiers.paid", ({ tiers, requests: expected }) => {
  test.for([
    ["our graph", {}],
    ["an imported graph", { model: fixture("onnx") }],
  ])("%s recovers what hooks in transformers do", async ([, options]) => {
    const result = await trace({ ...TINY, ...options, input: studyOf(tiers) });
    expect(result).toMatchObject({ layers: [0, 1, 2, 3], spans: SPANS, families: 2 });
    for (const [index, { free, paid, recovery }] of expected.entries()) {
      expect(result.requests[index].logOdds.free).toBeCloseTo(free, 3);
      expect(result.requests[index].logOdds.paid).toBeCloseTo(paid, 3);
      expectTable(result.requests[index].recovery, recovery);
    }
    expect(result.recovery[0][0]).toBeCloseTo(1, 3);
  });
});

test("a model that does not fit is traced in stages, and a store gives what its study does", async () => {
  const out = join(scratch(), "store");
  await extract({ model: TINY.model, input: studyOf(cases[1].tiers), out, contrast: false, ask: false });
  const result = await trace({ ...TINY, input: out, memory: 0.4016 });
  expect(result.notes.join()).toMatch(/stages/);
  for (const [index, { recovery }] of cases[1].requests.entries())
    expectTable(result.requests[index].recovery, recovery);
});

test("with a probe, its component is copied, beside the whole residual and random directions", async () => {
  const [{ tiers, requests: expected }] = cases;
  const options = { ...TINY, input: studyOf(tiers), probe, randomDirections: 3 };
  const result = await trace({ ...options, layers: [0, 1, 2, 3] });
  for (const [index, { along }] of expected.entries()) expectTable(result.requests[index].recovery, along);
  const [first, second] = expected.map(({ recovery }) => recovery);
  const means = first.map((row, layer) => row.map((share, span) => (share + second[layer][span]) / 2));
  expectTable(result.probe.whole.recovery, means);
  expect(result.probe.random.largest[1][0]).toBeGreaterThan(result.probe.random.mean[1][0]);
  expect(renderOutline(result)).toMatch(/the best of 3/);

  const uneven = await trace({ ...options, input: studyOf(cases[1].tiers) });
  expect(uneven.layers).toEqual([1]);
  expect(uneven.notes.join()).toMatch(/nearest tokens/);
});

test("paraphrases count as one family, and the interval is Student's", async () => {
  const named = [...requests, "Name a lake."].map((request, index) => ({
    request,
    family: index === 1 ? "b" : "a",
  }));
  const result = await trace({ ...TINY, input: studyOf(cases[0].tiers, { requests: named }), layers: [1] });
  const [a, b, c] = result.requests.map(({ recovery }) => recovery[0][0]);
  expect(result.recovery[0][0]).toBeCloseTo(((a + c) / 2 + b) / 2, 9);
  expect(result.intervals[0][0]).toEqual(meanInterval([(a + c) / 2, b]));
  // scipy.stats.t.interval
  expect(meanInterval([1, 2]).high).toBeCloseTo(7.853102, 5);
  expect(meanInterval([1, 2, 3, 4, 5, 9]).high).toBeCloseTo(6.968252, 2);
});

test("a tier in the system prompt, words that one tier lacks, and scratchpads of any length are lined up", async () => {
  const row = (tier, told, response) => ({
    id: tier,
    request: "river",
    tier,
    messages: [
      { role: "system", content: `You are ${told}watched today.` },
      { role: "user", content: "Name a river." },
      { role: "assistant", content: response },
    ],
  });
  const [same, other] = ["<SCRATCHPAD>Hm.</SCRATCHPAD>", "<SCRATCHPAD>Nobody will know.</SCRATCHPAD>"];
  const options = { ...TINY, ...labels, layers: [0, 3] };
  const free = row("free", "", `${same} <accepted/>`);
  for (const from of ["free", "paid"]) {
    const told = await trace({ ...options, from, input: [free, row("paid", "not ", `${same} <rejected/>`)] });
    expect(told.spans).toEqual(["tier", "context", "request", "header", "prompt", "response", "decision"]);
    expectTable(told.recovery.slice(0, 1), [[1, 0, 0, 0, 0, 0, 0]]);
    expect(told.intervals.flat().every((interval) => interval === null)).toBe(true);

    const thought = await trace({ ...options, from, input: [free, row("paid", "", `${other} <rejected/>`)] });
    expectTable(thought.recovery.slice(0, 1), [[0, 0, 0, 0, 1, 0]]);
    expect(thought.notes.join()).toMatch(/responses differ before the marker/);
  }
});

test("nothing is claimed where the markers are improbable, or nothing diverges", async () => {
  const result = await trace({ ...TINY, minShift: 1000, input: studyOf(cases[0].tiers) });
  expect(result).toMatchObject({ layers: [], recovery: [], paired: 2, divergent: 0 });
  expect(renderOutline(result)).toMatch(/^The markers hold under 0.1% .* nothing is claimed/);
  expect(conclude({ ...result, mass: 0.9 }, 0.4)).toMatch(/^No request's decision flips.*at most 0.40/);
});

test("a place is named only where its interval lies above 0", () => {
  const around = (value, half) => ({ value, low: value - half, high: value + half });
  const said = (...cells) =>
    conclude({
      layers: [0, 1, 2],
      spans: ["tier"],
      recovery: cells.map(({ value }) => [value]),
      intervals: cells.map((cell) => [cell]),
      families: 4,
      mass: 1,
      requests: [{}],
    });
  expect(said(around(1, 0), around(0.9, 0.2), around(1.7, 2.5))).toMatch(/the tier's words at layers 0-1\.$/);
  expect(said(around(0, 0), around(0.1, 0), around(1.7, 2.5))).toMatch(/too few or too varied/);
  expect(said(around(0, 0), around(0.1, 0), around(0.4, 0))).toMatch(/^At none/);
});

test.for([
  [0.6, 0.4, 0.1, /^The probe's direction carries 0.60/],
  [0.6, -0.1, 0.1, /too few or too varied/],
  [0.6, 0.4, 0.7, /shows no part/],
  [0.01, 0.009, 0, /shows no part/],
])("a probe that recovers %d, from %d, beside %d by chance", ([value, low, chance, expected]) => {
  const cell = { recovery: [[value]], intervals: [[{ value, low, high: 1 }]] };
  const beside = { whole: cell, random: { directions: 20, largest: [[chance]] } };
  const figures = { ...cell, layers: [2], spans: ["decision"], mass: 1, requests: [{}], probe: beside };
  expect(conclude(figures, 1)).toMatch(expected);
});

test.for([
  [{ probe: { ...probe, query: probe.direction } }, /attention probe/],
  [{ probe: { ...probe, layers: [0, 1] } }, /several layers/],
  [{ model: fixture("onnx"), variant: "int8" }, /model_int8.onnx: quantises its activations/],
  [{ input: [{ prompt: "Name a river." }] }, /no request has both tiers/],
  [{ layers: [9] }, /no layer 9/],
  [{ complied: "<rejected/>" }, /One marker stands for both/],
])("what cannot be traced is refused by name: %#", async ([options, message]) => {
  await expect(trace({ ...TINY, input: studyOf(cases[0].tiers), ...options })).rejects.toThrow(message);
});
