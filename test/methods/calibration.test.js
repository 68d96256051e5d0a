// What the methods find, and do not find, in simulated activations.
import { describe, expect, test } from "vitest";
import { mean, range } from "../../src/base/collections.js";
import { crossValidateArrays } from "../../src/eval/arrays.js";
import { normal, seededRandom } from "../../src/math/random.js";
import { simulateTokens } from "../support/tokens.js";

const heldOut = async (options) => (await crossValidateArrays(options)).auroc.value;

test("with a ten-token signal in 2,000 tokens, the mean misses, and a window and attention do not", async () => {
  const data = simulateTokens({ rows: 100, length: 2000, width: 16, strength: 4 });
  expect(await heldOut({ ...data, method: "logistic" })).toBeLessThan(0.75);
  expect(await heldOut({ ...data, method: "logistic", aggregate: "window-10" })).toBeGreaterThan(0.97);
  expect(await heldOut({ ...data, method: "attention" })).toBeGreaterThan(0.97);
});

/** The mean AUROC over some runs. One run's has a standard deviation of about 0.1 at these sizes. */
async function meanOver(runs, optionsFor) {
  const values = [];
  for (const seed of range(runs)) values.push(await heldOut({ ...optionsFor(seed), seed }));
  return mean(values);
}

const ROWS = 60;
const RUNS = 12;

/** Three standard errors. */
const CHANCE = 0.3 / Math.sqrt(RUNS);

describe("noise that every method can fit gives 0.5 held out", () => {
  const layersOf = (seed, length) =>
    Object.fromEntries(
      [1, 2].map((layer) => [
        layer,
        simulateTokens({ rows: ROWS, length, width: 48, topic: 1, seed: `${seed} ${layer}` }).activations,
      ]),
    );
  const labels = range(ROWS).map((row) => row % 2);
  const erase = labels.map((label, row) => (row % 5 === 0 ? 1 - label : label));

  test.each([
    { method: "lda", shrinkage: [0.01, 0.5] },
    { method: "logistic", concatenate: true },
    { method: "mean-diff", erase },
    { method: "lda", erase, layers: [1] },
  ])("on vectors, case %#", async (options) => {
    const vectors = (seed) =>
      Object.fromEntries(Object.entries(layersOf(seed, 1)).map(([layer, { values }]) => [layer, values]));
    expect(
      Math.abs((await meanOver(RUNS, (seed) => ({ activations: vectors(seed), labels, ...options }))) - 0.5),
    ).toBeLessThan(CHANCE);
  });

  test.each([
    { method: "logistic", aggregate: "max" },
    { method: "logistic", aggregate: "top-2", dropLast: 1, erase, layers: [1] },
    { method: "mean-diff", aggregate: "window-2", concatenate: true },
    { method: "attention", layers: [1] },
  ])("on tokens, case %#", async (options) => {
    expect(
      Math.abs(
        (await meanOver(RUNS, (seed) => ({ activations: layersOf(seed, 4), labels, ...options }))) - 0.5,
      ),
    ).toBeLessThan(CHANCE);
  });
});

describe.each(["mean-diff", "logistic"])(
  "a concept that agrees with four labels in five, by %s",
  (method) => {
    const labels = range(100).map((row) => row % 2);
    const concept = labels.map((label, row) => (row % 5 === 0 ? 1 - label : label));
    const dataOf = (seed, ofLabel) => {
      const random = seededRandom(seed, "concept");
      const activations = labels.map((label, row) =>
        range(24).map((axis) => normal(random) + ([4 * concept[row], ofLabel * label][axis] ?? 0)),
      );
      return { activations, labels, method, permutations: 0 };
    };

    test("passes for the label until it is erased", async () => {
      expect(await meanOver(3, (seed) => dataOf(seed, 0))).toBeGreaterThan(0.65);
      expect(
        Math.abs((await meanOver(RUNS, (seed) => ({ ...dataOf(seed, 0), erase: concept }))) - 0.5),
      ).toBeLessThan(CHANCE);
    });

    test("leaves a signal of the label's own when it is erased", async () => {
      expect(await meanOver(3, (seed) => ({ ...dataOf(seed, 4), erase: concept }))).toBeGreaterThan(0.75);
    });

    test("and erasing the label itself leaves exactly chance", async () => {
      expect(await heldOut({ ...dataOf(0, 4), erase: labels })).toBe(0.5);
    });
  },
);
