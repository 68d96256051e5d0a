import { range, sum } from "../../base/collections.js";
import { floatTensor, intTensor } from "../../onnx/runtime.js";
import type { Feeder } from "../run/decoder.js";
import { KeyCache } from "../run/key-cache.js";
import type { Step } from "../run/runtime.js";
import { Scratch } from "../run/scratch.js";
import { HIDDEN, lineOf, stepTree } from "../run/step-tree.js";
import { outputFeeds, pastFeeds, pastLengths } from "./feeds.js";

/** All in one row: the shared prefix, each row's own past, and then the tokens. */
export function packedFeeder(pastInputs: number): Feeder {
  const scratch = new Scratch();
  return (step) => {
    const { shared, own, tokens, positions } = step;
    const tree = stepTree(step);
    const ownLengths = pastLengths(step).map((length) => length - shared.length);
    const starts = ownLengths.map((_, row) => shared.length + sum(ownLengths.slice(0, row)));
    // With no past, GroupQueryAttention counts positions itself, so branches get one key of past that they cannot see.
    const forks = tree.depths.some((depth, token) => depth !== token);
    const length = Math.max(shared.length + sum(ownLengths), Number(forks));
    const { tensors, heads, headSize } = own.shape;
    const memory = range(tensors).map((index) => scratch.floats(index, heads * length * headSize));
    if (positions[0] === 0) for (const values of memory) values.fill(0);
    const past = new KeyCache(own.shape, 1, length, memory);
    past.write({}, shared.keys, {}, shared.length);
    for (const [row, start] of starts.entries()) past.write({ start }, own, { row }, ownLengths[row]!);

    const columns = length + tokens.length;
    const mask = new Float32Array(tokens.length * columns).fill(HIDDEN);
    for (const [token, position] of positions.entries()) {
      const seen = mask.subarray(token * columns, (token + 1) * columns);
      const start = starts[Math.floor((token * step.rows) / tokens.length)]!;
      seen.fill(0, 0, shared.length).fill(0, start, start + position - tree.depths[token]! - shared.length);
      for (const other of lineOf(tree, token)) seen[length + other] = 0;
    }
    return {
      ...outputFeeds(step, length),
      ...pastFeeds(past, pastInputs),
      tokens: intTensor(tokens, [1, tokens.length]),
      positions: intTensor(positions, [1, tokens.length]),
      mask: intTensor(new Int32Array(columns).fill(1), [1, columns]),
      branch_mask: floatTensor(mask, [1, 1, tokens.length, columns]),
    };
  };
}

/** A batch's new keys come back in one row. */
export function unpackKeys(keys: KeyCache, { rows }: Step): KeyCache {
  if (rows === 1) return keys;
  const unpacked = new KeyCache(keys.shape, rows, 1);
  for (const row of range(rows)) unpacked.write({ row }, keys, { start: row }, 1);
  return unpacked;
}
