import { floatTensor, intTensor, type Tensor } from "../../onnx/runtime.js";
import type { Feeder } from "../run/decoder.js";
import { KeyCache } from "../run/key-cache.js";
import type { Step } from "../run/runtime.js";
import { HIDDEN, type StepTree, stepTree } from "../run/step-tree.js";
import { type Bands, bandsOf } from "./bands.js";
import { SharedKeys, slotsFor } from "./shared-keys.js";

/** [bands, width, columns], with each token's row as `fill` leaves it. */
function maskOf(
  { tokens }: Bands,
  columns: number,
  fill: (row: Float32Array, token: number, band: number) => void,
): Tensor {
  const width = tokens[0]!.length;
  const mask = new Float32Array(tokens.length * width * columns);
  for (const [slot, token] of tokens.flat().entries()) {
    fill(mask.subarray(slot * columns, (slot + 1) * columns), token, Math.floor(slot / width));
  }
  return floatTensor(mask, [tokens.length, width, columns]);
}

/** Over the own keys and then the near ones: each token sees its ancestors and itself, within `window`. */
function localMask({ positions, shared, own }: Step, tree: StepTree, bands: Bands, window: number): Tensor {
  const { parents, depths } = tree;
  return maskOf(bands, own.capacity + bands.near[0]!.length, (row, token, band) => {
    const first = bands.tokens[band]![0]!;
    const oldest = positions[token]! - window + 1;
    const ownColumn = (position: number) => Math.max(0, position - shared.length);
    row.fill(HIDDEN).fill(0, ownColumn(oldest), ownColumn(positions[token]! - depths[token]!));
    for (let seen = token; seen >= 0 && positions[seen]! >= oldest; seen = parents[seen]!) {
      row[own.capacity + (seen < first ? depths[seen]! : depths[first]! + seen - first)] = 0;
    }
  });
}

/** Hides the part of the prefix that has left the window. */
const sharedMask = ({ positions, shared }: Step, bands: Bands, window: number): Tensor =>
  maskOf(bands, slotsFor(shared.length), (row, token) =>
    row.fill(HIDDEN, 1, 1 + Math.max(0, positions[token]! - window + 1)),
  );

const indices = (rows: Bands["near"]): Tensor =>
  intTensor(Int32Array.from(rows.flat()), [rows.length, rows[0]!.length]);

/** The inputs of our own graph. */
export function llamaFeeder(firstKey: number, window?: number): Feeder {
  const sharedKeys = new SharedKeys();
  return (given) => {
    const { rows, tokens, positions, logitsAt } = given;
    // An empty past is fed as one key that the mask hides.
    const step = given.own.capacity > 0 ? given : { ...given, own: new KeyCache(given.own.shape, rows, 1) };
    const tree = stepTree(step);
    const bands = bandsOf(tree, rows);

    const feeds: Record<string, Tensor> = {
      tokens: intTensor(tokens, [rows, tokens.length / rows]),
      positions: intTensor(positions, [rows, tokens.length / rows]),
      logits_at: intTensor(Int32Array.from(logitsAt), [logitsAt.length]),
      bands: indices(bands.tokens),
      near: indices(bands.near),
      mask: localMask(step, tree, bands, Number.POSITIVE_INFINITY),
    };
    if (window) {
      feeds.window_mask = localMask(step, tree, bands, window);
      feeds.window_mask_shared = sharedMask(step, bands, window);
    }
    for (const [index, tensor] of sharedKeys.of(step.shared).entries()) {
      feeds[`shared.${firstKey + index}`] = tensor;
      feeds[`own.${firstKey + index}`] = step.own.tensor(index, rows);
    }
    return feeds;
  };
}
