// From the scores of a transcript's tokens to the transcript's score.
import { z } from "zod";

const DEFAULT_SIZE = 10;

/** `mean`, `max`, `top-K` for the mean of the K highest, or `window-N` for the highest mean of N in a row. */
export const aggregateSchema = z
  .string()
  .regex(
    /^(mean|max|top-k|window|(top|window)-[1-9]\d*)$/,
    "Give mean, max, top-K or window-N, as in top-5 or window-10",
  )
  .transform((name) => name.replace(/^(top)-k$|^(window)$/, `$1$2-${DEFAULT_SIZE}`));

/** `weights` may be longer than the logits, and is then filled only so far. */
export function softmax(logits: Float32Array, weights = new Float64Array(logits.length)): Float64Array {
  let [highest, total] = [Number.NEGATIVE_INFINITY, 0];
  for (let token = 0; token < logits.length; token++) highest = Math.max(highest, logits[token]!);
  for (let token = 0; token < logits.length; token++) {
    weights[token] = Math.exp(logits[token]! - highest);
    total += weights[token]!;
  }
  for (let token = 0; token < logits.length; token++) weights[token]! /= total;
  return weights;
}

/** The highest mean of `size` scores in a row, or the mean of them all if they are fewer. */
function bestWindow(scores: Float32Array, size: number): number {
  const width = Math.min(size, scores.length);
  let [total, best] = [0, Number.NEGATIVE_INFINITY];
  for (let token = 0; token < scores.length; token++) {
    total += scores[token]! - (token >= width ? scores[token - width]! : 0);
    if (token >= width - 1) best = Math.max(best, total);
  }
  return best / width;
}

/** Each aggregate keeps the scores' unit: scaling and shifting the tokens' scores does the same to the transcript's. */
export function aggregator(name = "mean"): (scores: Float32Array) => number {
  const [kind, digits] = name.split("-");
  const size = kind === "max" ? 1 : Number(digits ?? Number.POSITIVE_INFINITY);
  return (scores) => bestWindow(kind === "top" ? scores.toSorted().subarray(-size) : scores, size);
}
