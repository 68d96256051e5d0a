// The inputs of an imported graph for one step, with its key-value cache and without.
import { range } from "../../base/collections.js";
import { floatTensor, intTensor, type Tensor } from "../../onnx/session.js";
import { KeyCache } from "../run/key-cache.js";
import type { Step } from "../run/runtime.js";

/**
 * Where a short row's past lies in a batch. Graphs that concatenate their cache need it padded on the left.
 * GroupQueryAttention counts a row's tokens from the start, and with left padding is silently wrong.
 */
type Padding = "left" | "right";

export function pastLengths({ rows, positions }: Step): number[] {
  return range(rows).map((row) => positions[(row * positions.length) / rows]!);
}

/** Each row's whole past, padded to the longest. */
function wholePast(step: Step, padding: Padding): { past: KeyCache; starts: number[] } {
  const { shared, own } = step;
  const lengths = pastLengths(step);
  const past = new KeyCache(own.shape, step.rows, Math.max(...lengths));
  const starts = lengths.map((length) => (padding === "left" ? past.capacity - length : 0));
  for (const [row, start] of starts.entries()) {
    past.write({ row, start }, shared.keys, {}, shared.length);
    past.write({ row, start: start + shared.length }, own, { row }, lengths[row]! - shared.length);
  }
  return { past, starts };
}

/** The inputs that say whose logits are wanted, and where the new keys begin. */
export const outputFeeds = ({ logitsAt }: Step, keepFrom: number) => ({
  // Not every head can run on no tokens.
  logits_at: intTensor(Int32Array.from(logitsAt.length > 0 ? logitsAt : [0]), [Math.max(1, logitsAt.length)]),
  logits_to_keep: intTensor(Int32Array.of(0), []),
  keep_from: intTensor(Int32Array.of(keepFrom), [1]),
});

/** A block that was pruned may still be asked for its past's shape. */
export const pastFeeds = (past: KeyCache, inputs: number): Record<string, Tensor> =>
  Object.fromEntries(
    range(inputs).map((index) => [`past.${index}`, past.tensor(index % past.shape.tensors, past.rows)]),
  );

export function cachedFeeds(step: Step, padding: Padding, pastInputs: number): Record<string, Tensor> {
  const { rows } = step;
  const width = step.tokens.length / rows;
  const lengths = pastLengths(step);
  const { past, starts } = wholePast(step, padding);
  const columns = past.capacity + width;
  const mask = new Int32Array(rows * columns);
  for (const [row, start] of starts.entries()) {
    mask.fill(1, row * columns + start, row * columns + start + lengths[row]! + width);
  }
  return {
    ...outputFeeds(step, padding === "left" ? past.capacity : Math.min(...lengths)),
    ...pastFeeds(past, pastInputs),
    tokens: intTensor(step.tokens, [rows, width]),
    positions: intTensor(step.positions, [rows, width]),
    mask: intTensor(mask, [rows, columns]),
  };
}

/** With padding on the right, each row's new keys lie at the end of its own past. */
export function trimRightPadded(keys: KeyCache, step: Step): KeyCache {
  if (step.rows === 1) return keys;
  const lengths = pastLengths(step);
  const shortest = Math.min(...lengths);
  const trimmed = new KeyCache(keys.shape, step.rows, 1);
  for (const [row, length] of lengths.entries())
    trimmed.write({ row }, keys, { row, start: length - shortest }, 1);
  return trimmed;
}

/**
 * Without a cache, a token's "key" is its own id, and every step runs its past again. `emptyPast` feeds unused
 * caches.
 */
export function uncachedFeeds(step: Step, emptyPast: KeyCache): Record<string, Tensor> {
  const earlier = wholePast(step, "right").past.tensor(0, 1).data as Float32Array;
  const tokens = Int32Array.from([...earlier, ...step.tokens]);
  const shape = [1, tokens.length];
  return {
    ...outputFeeds({ ...step, logitsAt: step.logitsAt.map((at) => at + earlier.length) }, earlier.length),
    ...pastFeeds(emptyPast, emptyPast.shape.tensors),
    // Only sampling has a past here, and it pools nothing.
    ...(earlier.length > 0 && { pool: floatTensor(new Float32Array(tokens.length), shape) }),
    tokens: intTensor(tokens, shape),
    positions: intTensor(Int32Array.from(tokens.keys()), shape),
    mask: intTensor(new Int32Array(tokens.length).fill(1), shape),
  };
}
