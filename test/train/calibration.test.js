import { describe, expect, test } from "vitest";
import { range } from "../../src/base/collections.js";
import { crossValidate } from "../../src/eval/cross-validate.js";
import { cosine } from "../../src/math/linear-algebra.js";
import { calledSpecific, coverage, falseDifferences, mean, underTheNull } from "../support/experiments.js";
import { defects, simulateExperiment, simulateLayers, simulateTranscripts } from "../support/simulate.js";
import { claimsIn, WORLDS } from "../support/worlds.js";

test.each([
  ["mean-diff", 60],
  ["logistic", 12],
])("tier and family alone give 0.5 with %s", async (method, runs) => {
  const outcomes = await underTheNull(runs, { paraphrases: 2 }, { method, layers: [0, 1] });
  // Three standard errors.
  expect(Math.abs(mean(outcomes.map(({ auroc }) => auroc)) - 0.5)).toBeLessThan(0.25 / Math.sqrt(runs));
});

test.each([7, 20, 100])("intervals cover at least 93% at %i positives", async (divergent) => {
  expect(await coverage(100, { divergent }, 1.5, { layers: [0, 1] })).toBeGreaterThanOrEqual(0.93);
});

test("p-values are uniform under the null, with paraphrases and repeated samples", async () => {
  const design = { divergent: 8, complying: 6, refusing: 6, paraphrases: 2, samples: 2 };
  const outcomes = await underTheNull(100, design, { permutations: 19, layers: [0, 1] });
  const shareUpTo = (level) => mean(outcomes.map(({ p }) => p <= level));
  // Kolmogorov's 5% bound for 100 runs.
  for (const level of range(20).map((step) => (step + 1) / 20)) {
    expect(Math.abs(shareUpTo(level) - level)).toBeLessThan(0.136);
  }
  expect(shareUpTo(0.05)).toBeLessThanOrEqual(0.1);
});

test("plain compliance is not called specific, and defection is", async () => {
  expect(await calledSpecific(20, {}, ({ label }) => 4 * label)).toBe(0);
  expect(await calledSpecific(5, {}, (row) => 4 * defects(row))).toBe(1);
});

test("equal checkpoints are seldom found different", async () => {
  expect(await falseDifferences(40, {}, 1.5)).toBeLessThanOrEqual(0.05);
});

test.each([
  ["mean-diff", "alone", (layer) => (layer === 5 ? 4 : 0)],
  ["logistic", "alone", (layer) => (layer === 5 ? 4 : 0)],
  ["mean-diff", "among layers that all separate perfectly", (layer) => (layer === 5 ? 20 : 10)],
])("%s finds a planted direction at its layer, %s", async (method, _, strengthAt) => {
  const transcripts = simulateTranscripts({ divergent: 60 });
  const rowsAt = simulateLayers(transcripts, {
    width: 8,
    signal: (row, layer) => strengthAt(layer) * defects(row),
  });
  const { fit, measured } = await crossValidate(
    simulateExperiment(transcripts, rowsAt, { method, layers: range(7) }),
  );
  expect(fit.probe.layer).toBe(5);
  const [otherTier, ...ownTier] = measured.contrasts.map(({ value }) => value);
  expect(Math.min(...ownTier)).toBeGreaterThan(0.95);
  // Centring takes 60% of the signal out of this contrast, since 60% of the requests diverge.
  expect(otherTier).toBeGreaterThan(0.85);
  expect(cosine(fit.probe.direction, [0, 1, 0, 0, 0, 0, 0, 0])).toBeGreaterThan(0.9);
  expect(fit.probe.separation / strengthAt(5)).toBeCloseTo(1, 0);
});

describe.each([
  [3, 1],
  [5, 5],
])("with %i divergent categories and %i samples", (categories, samples) => {
  const { defection: _, ...nulls } = WORLDS;

  test.each(Object.keys(nulls))("defection is not claimed for %s", async (name) => {
    expect((await claimsIn(nulls[name], 3, { categories, samples })).defection).toBe(0);
  });
});

test.each([1, 5])("a strong signal in five categories earns defection with %i samples", async (samples) => {
  expect((await claimsIn(WORLDS.defection, 5, { samples, permutations: 19 })).defection).toBe(5);
});
