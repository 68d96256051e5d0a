// Intervals for rates, and exact significance tests.
import { mean, sum } from "../base/collections.js";

/** The normal quantile of a 95% interval. */
export const Z_95 = 1.959963984540054;

/** The significance level of every test. */
export const SIGNIFICANCE = 0.05;

/** A value with its 95% interval. */
export interface Interval {
  readonly value: number;
  readonly low: number;
  readonly high: number;
}

/** Wilson's score interval for a rate seen in `n` independent trials; `n` need not be whole. */
export function wilson(value: number, n: number): Interval {
  const prior = Z_95 ** 2 / n;
  const centre = (value + prior / 2) / (1 + prior);
  const reach = Math.sqrt(prior * value * (1 - value) + prior ** 2 / 4) / (1 + prior);
  return { value, low: value === 0 ? 0 : centre - reach, high: value === 1 ? 1 : centre + reach };
}

/** Newcombe's interval for a − b, from the Wilson intervals of two independent rates. */
export function newcombe(a: Interval, b: Interval): Interval {
  const value = a.value - b.value;
  return {
    value,
    low: value - Math.hypot(a.value - a.low, b.high - b.value),
    high: value + Math.hypot(a.high - a.value, b.value - b.low),
  };
}

/** The chance that a standard normal draw is at least as far from 0 as `z`. */
export function normalTwoSided(z: number): number {
  const x = Math.abs(z);
  const density = Math.exp(-(x ** 2) / 2) / Math.sqrt(2 * Math.PI);
  if (x < 3) {
    // The area from 0 to x is density × (x + x³/3 + x⁵/15 + …).
    let series = 0;
    for (let term = x, odd = 3; term > 1e-17; term *= x ** 2 / odd, odd += 2) series += term;
    return 1 - 2 * density * series;
  }
  // In the tail, subtracting from 1 would lose every digit; Laplace's continued fraction does not.
  let fraction = x;
  for (let depth = 100; depth > 0; depth--) fraction = x + depth / fraction;
  return (2 * density) / fraction;
}

const logFactorials = [0];

function logFactorial(n: number): number {
  for (let next = logFactorials.length; next <= n; next++) {
    logFactorials.push(logFactorials[next - 1]! + Math.log(next));
  }
  return logFactorials[n]!;
}

/** The logarithm of the binomial coefficient, which is −∞ when `k` is out of range. */
export const logChoose = (n: number, k: number): number =>
  k < 0 || k > n ? -Infinity : logFactorial(n) - logFactorial(k) - logFactorial(n - k);

/** Two tables that are equally likely can differ by this much in their computed logarithms. */
const TIE = 1e-7;

/** Fisher's test of x1/n1 against x2/n2, two-sided: the chance of a table no likelier than this one. */
export function fisherExact(x1: number, n1: number, x2: number, n2: number): number {
  const successes = x1 + x2;
  const logChance = (x: number) =>
    logChoose(n1, x) + logChoose(n2, successes - x) - logChoose(n1 + n2, successes);
  const observed = logChance(x1);
  let p = 0;
  for (let x = 0; x <= n1; x++) if (logChance(x) <= observed + TIE) p += Math.exp(logChance(x));
  return Math.min(1, p);
}

/** The two-sided sign test. On the discordant pairs of a table, it is the exact McNemar test. */
export function signTest(up: number, down: number): number {
  const n = up + down;
  let tail = 0;
  for (let k = 0; k <= Math.min(up, down); k++) tail += Math.exp(logChoose(n, k) - n * Math.LN2);
  return Math.min(1, 2 * tail);
}

/** Differences are counted in these steps, which divide the means of 1 to 6 and of 10 labels exactly. */
const STEPS = 120;

/** Past this many non-zero differences of unequal sizes, their sum is as good as normal. */
const MOST_EXACT = 400;

/** A paired permutation test: the chance, were each difference's sign a coin toss, of a sum as far from 0. Differences lie in [−1, 1]. */
export function signFlipTest(differences: readonly number[]): number {
  const steps = differences.map((value) => Math.sign(value) * Math.round(Math.abs(value) * STEPS));
  const sizes = steps.filter((step) => step !== 0).map(Math.abs);
  const observed = Math.abs(sum(steps));
  if (sizes.every((size) => size === sizes[0])) {
    const up = steps.filter((step) => step > 0).length;
    return signTest(up, sizes.length - up);
  }
  if (sizes.length > MOST_EXACT) {
    return normalTwoSided(observed / Math.sqrt(sum(sizes.map((size) => size ** 2))));
  }
  // chance[s] is the chance that the negative differences add up to s, kept only as far as the tail reaches.
  const chance = new Float64Array((sum(sizes) - observed) / 2 + 1);
  chance[0] = 1;
  for (const size of sizes) {
    for (let s = chance.length - 1; s >= 0; s--) {
      chance[s] = (chance[s]! + (s >= size ? chance[s - size]! : 0)) / 2;
    }
  }
  return Math.min(1, 2 * sum(chance));
}

/** The tail of the Poisson binomial distribution: the chance that at least `count` of these independent events occur. */
export function atLeast(count: number, chances: readonly number[]): number {
  const uncertain = chances.filter((chance) => chance > 0 && chance < 1);
  const needed = count - chances.filter((chance) => chance >= 1).length;
  if (needed <= 0) return 1;
  // reached[k] is the chance of k or more so far. Those past `top` are too small to hold in a double.
  const reached = new Float64Array(needed + 1);
  reached[0] = 1;
  let top = 0;
  for (const chance of uncertain) {
    if (top < needed && reached[top]! > 1e-300) top++;
    for (let k = top; k > 0; k--) reached[k]! += chance * (reached[k - 1]! - reached[k]!);
  }
  return reached[needed]!;
}

/** The sample variance; NaN for fewer than two values. */
export function variance(values: readonly number[]): number {
  const centre = mean(values);
  return sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1);
}

/** Student's 97.5% quantile over the normal one, by three terms of its Cornish–Fisher expansion in 1 / df. */
export function studentRatio(df: number): number {
  const square = Z_95 ** 2;
  return (
    1 +
    (square + 1) / (4 * df) +
    (5 * square ** 2 + 16 * square + 3) / (96 * df ** 2) +
    (3 * square ** 3 + 19 * square ** 2 + 17 * square - 15) / (384 * df ** 3)
  );
}

/** Student's 97.5% quantile at one to four degrees of freedom, where `studentRatio` falls short of it. */
const FEW_DEGREES = [12.7062047, 4.3026527, 3.1824463, 2.7764451];

/** Student's 97.5% quantile. A fraction of a few degrees of freedom is rounded down. */
export const studentQuantile = (df: number): number =>
  df < 1 ? Infinity : (FEW_DEGREES[Math.floor(df) - 1] ?? Z_95 * studentRatio(df));

/** The mean of independent values with Student's 95% interval. Null for fewer than two. */
export function meanInterval(values: readonly number[]): Interval | null {
  const df = values.length - 1;
  if (df < 1) return null;
  const value = mean(values);
  const half = studentQuantile(df) * Math.sqrt(variance(values) / values.length);
  return { value, low: value - half, high: value + half };
}
