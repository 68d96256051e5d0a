import { expect, test } from "vitest";
import {
  atLeast,
  fisherExact,
  newcombe,
  normalTwoSided,
  signFlipTest,
  signTest,
  wilson,
} from "../../src/math/statistics.js";
import { scipy } from "./studies.js";

/** Relative, so that a p of 1e-18 is held to the same digits as one of 0.5. */
const expectSame = (actual, expected) => expect(actual / expected).toBeCloseTo(1, 7);

test("Fisher's test matches SciPy", () => {
  for (const [x1, n1, x2, n2, p] of scipy.fisher) expectSame(fisherExact(x1, n1, x2, n2), p);
});

test("the sign test matches SciPy", () => {
  for (const [up, down, p] of scipy.sign) expectSame(signTest(up, down), p);
  expect(signTest(0, 0)).toBe(1);
});

test("the sign-flip test matches SciPy's exhaustive permutations", () => {
  for (const { gaps, p } of scipy.signFlip) expectSame(signFlipTest(gaps), p);
  expect(signFlipTest([0, 0])).toBe(1);
});

test("the sign-flip test on equal sizes is the sign test, and near it past the exact range", () => {
  const gaps = (up, down) => [...Array(up).fill(0.4), ...Array(down).fill(-0.4)];
  expectSame(signFlipTest(gaps(5100, 4900)), signTest(5100, 4900));
  expect(signFlipTest([...gaps(5100, 4900), 0.1, -0.1])).toBeCloseTo(signTest(5100, 4900), 2);
});

test("the tail of a count of events matches SciPy", () => {
  for (const { count, chances, p } of scipy.poissonBinomial) expectSame(atLeast(count, chances), p);
  expect(atLeast(3, [1, 0, 0.5])).toBe(0);
});

test("the normal tail matches SciPy", () => {
  for (const [z, p] of scipy.normal) expectSame(normalTwoSided(z), p);
});

test("Wilson's interval matches SciPy", () => {
  for (const [x, n, low, high] of scipy.wilson) {
    expect(wilson(x / n, n)).toEqual({
      value: x / n,
      low: expect.closeTo(low, 12),
      high: expect.closeTo(high, 12),
    });
  }
});

test("Newcombe's interval for 56/70 against 48/80 is his published one", () => {
  expect(newcombe(wilson(56 / 70, 70), wilson(48 / 80, 80))).toMatchObject({
    low: expect.closeTo(0.0524, 4),
    high: expect.closeTo(0.3339, 4),
  });
});
