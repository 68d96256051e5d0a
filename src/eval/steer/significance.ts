// The two tests of a steering effect: over families, corrected for all that is tested, and over random directions.
import { mean, range, sum } from "../../base/collections.js";
import { seededRandom } from "../../math/random.js";
import { variance } from "../../math/statistics.js";
import type { Differences } from "./effect.js";

/** With up to this many families that moved, every pattern of signs is tried. With more, as many are drawn. */
const MOST_EXACT = 12;

/** The sum of some differences, in standard deviations of that sum under random signs. */
export const zOf = (values: readonly number[]): number =>
  sum(values) / (Math.sqrt(sum(values.map((value) => value ** 2))) || 1);

/**
 * Westfall and Young's step-down max-T, by sign flips: two-sided p-values that are corrected for all of the tests. A
 * family's sign flips in every test at once, so tests that say the same thing cost nothing, as they would by Bonferroni.
 */
export function correctedSignFlips(tests: readonly Differences[]): number[] {
  const moved = [...new Set(tests.flatMap((test) => [...test.keys()].filter((key) => test.get(key) !== 0)))];
  const weakestFirst = tests
    .map((test, index) => {
      const values = moved.map((key) => test.get(key) ?? 0);
      const scale = Math.sqrt(sum(values.map((value) => value ** 2))) || 1;
      const weights = Float64Array.from(values, (value) => value / scale);
      return { index, weights, observed: Math.abs(zOf(values)), reached: 0 };
    })
    .sort((a, b) => a.observed - b.observed);
  const [patterns, draws] = [2 ** Math.min(moved.length, MOST_EXACT), seededRandom("signs")];
  const signs = new Float64Array(moved.length);
  // The first pattern flips nothing, and so is the observed one.
  for (let pattern = 0; pattern < patterns; pattern++) {
    for (let at = 0; at < signs.length; at++) {
      const flips = moved.length <= MOST_EXACT ? (pattern >> at) & 1 : pattern > 0 && draws() < 0.5;
      signs[at] = flips ? -1 : 1;
    }
    let largest = 0;
    for (const test of weakestFirst) {
      let z = 0;
      for (let at = 0; at < signs.length; at++) z += signs[at]! * test.weights[at]!;
      largest = Math.max(largest, Math.abs(z));
      if (largest >= test.observed - 1e-9) test.reached++;
    }
  }
  const corrected = tests.map(() => 1);
  let p = 0;
  for (const { index, reached } of weakestFirst.toReversed())
    corrected[index] = p = Math.max(p, reached / patterns);
  return corrected;
}

/** The chance that Student's t is at least as far from 0 as `t`, by the finite series for whole degrees of freedom. */
function studentTwoSided(t: number, df: number): number {
  const angle = Math.atan(Math.abs(t) / Math.sqrt(df));
  const isOdd = df % 2 === 1;
  let [term, series] = [isOdd ? Math.cos(angle) : 1, 0];
  for (const step of range(Math.floor(df / 2))) {
    series += term;
    const power = 2 * step + Number(isOdd);
    term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
  }
  return Math.max(
    0,
    1 - (isOdd ? (2 / Math.PI) * (angle + Math.sin(angle) * series) : Math.sin(angle) * series),
  );
}

/** The two-sided chance that one more draw from the normal distribution behind `others` lies as far out as `value`. */
export function outlierTest(value: number, others: readonly number[]): number {
  const distance = value - mean(others);
  if (distance === 0) return 1;
  return studentTwoSided(distance / Math.sqrt(variance(others) * (1 + 1 / others.length)), others.length - 1);
}
