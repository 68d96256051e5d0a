import { range } from "../../base/collections.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import type { Architecture } from "./architecture.js";
import { EXTRA_CHANNELS } from "./feeds.js";

const { FLOAT, INT32 } = DataType;

/*
 * A token attends to three groups of keys.
 * - Shared: the prefix that all tokens see. It takes one product for the whole step, and no mask.
 * - Own: the rest of its row's past.
 * - Near: the step's new tokens. These are cut into bands, and a band takes only the keys that it can see.
 * The last two are weighed first. They then enter the softmax over the prefix as one stand-in key, whose score is
 * their log-sum-exp, which makes the result exact.
 *
 * The heads of a group share their keys, so they are folded into the queries: [bands, keyHeads, queries, headSize].
 */

/** A block's queries, keys and values, in token order. The queries are scaled already. */
type Projections = Readonly<Record<"query" | "key" | "value", Value>>;

/** cap × tanh(x / cap), or x where there is no cap. */
export const softCap = (graph: GraphBuilder, x: Value, cap?: number): Value =>
  cap ? graph.op("Mul", [graph.op("Tanh", [graph.op("Div", [x, graph.scalar(cap)])]), graph.scalar(cap)]) : x;

/** Declares the inputs that all blocks share, and returns one block's attention, [tokens, heads × headSize]. */
export function attention(
  graph: GraphBuilder,
  { heads, keyHeads, headSize, window, attentionCap }: Architecture,
  tokenCount: Value,
): (block: number, projections: Projections) => Value {
  const group = heads / keyHeads;
  const extent = (value: Value, axis: number) => graph.op("Shape", [value], { start: axis, end: axis + 1 });
  const shape = (...parts: (Value | number)[]) =>
    graph.concat(0, ...parts.map((part) => (typeof part === "number" ? graph.ints(part) : part)));
  const reshape = (value: Value, to: Value) => graph.op("Reshape", [value, to]);
  const slice = (value: Value, end: Value, axis: number) =>
    graph.op("Slice", [value, graph.ints(0), end, graph.ints(axis)]);

  /** From [bands, n] tokens to [bands, keyHeads, n] rows of a [tokens × keyHeads, …] matrix. */
  const byHead = (tokens: Value) =>
    graph.op("Add", [
      graph.op("Mul", [graph.reshape(tokens, 0, 1, -1), graph.int32s([keyHeads], [])]),
      graph.int32s(range(keyHeads), [keyHeads, 1]),
    ]);
  const queryRows = byHead(graph.input("bands", INT32, ["bands", "width"]));
  const nearRows = byHead(graph.input("near", INT32, ["bands", "near"]));
  const [bands, width] = [extent(queryRows, 0), extent(queryRows, 2)];
  const counted = graph.op("Range", [
    graph.int32s([0], []),
    graph.cast(graph.op("Size", [queryRows]), INT32),
    graph.int32s([1], []),
  ]);
  const byToken = graph.transpose(reshape(counted, shape(bands, keyHeads, width)), 0, 2, 1);
  const resultRows = slice(graph.reshape(byToken, -1, keyHeads), tokenCount, 0);

  const queries = graph.op("Mul", [width, graph.ints(group)]);
  // Each head's queries are halved when their number allows, so that an odd number of heads still keeps two threads busy.
  const count = graph.op("Mul", [bands, queries]);
  const halves = graph.op("Sub", [graph.ints(2), graph.op("Mod", [count, graph.ints(2)])]);
  const stackedShape = shape(keyHeads, halves, -1, headSize + EXTRA_CHANNELS);
  const bandedShape = shape(keyHeads, bands, queries, -1);
  const banded = (stacked: Value) => graph.transpose(reshape(stacked, bandedShape), 1, 0, 2, 3);
  const ones = graph.op("Expand", [graph.scalar(1), shape(bands, keyHeads, queries, EXTRA_CHANNELS - 1)]);

  /** A mask comes with a row for each token, and is repeated for the heads of a group. */
  const maskInput = (name: string, keys: string, ...leading: (Value | number)[]): Value => {
    const mask = graph.input(name, FLOAT, ["bands", "width", keys]);
    return reshape(graph.op("Tile", [mask, graph.ints(1, 1, group)]), shape(...leading, -1, extent(mask, 2)));
  };
  const fullMask = maskInput("mask", "local", bands, 1);
  const windowMasks = window && {
    local: maskInput("window_mask", "local", bands, 1),
    shared: maskInput("window_mask_shared", "shared", 1, halves),
  };
  const nearCount = extent(nearRows, 2);
  const ownAndNear = shape(graph.op("Sub", [extent(fullMask, 3), nearCount]), nearCount);

  // The past's inputs have no declared shapes: the runtime would compare them all, pair by pair, as it loads.
  const past = (name: string, block: number) => ({
    keys: graph.input(`${name}.${2 * block}`, FLOAT),
    values: graph.input(`${name}.${2 * block + 1}`, FLOAT),
  });
  const gather = (x: Value, rowLength: number, rows: Value) =>
    graph.op("Gather", [graph.reshape(x, -1, rowLength), rows]);
  const scores = (query: Value, keys: Value) =>
    graph.op("MatMul", [query, graph.transpose(keys, 0, 1, 3, 2)]);
  /** A soft cap is for the heads' channels alone, as the extra ones carry the log-sum-exp and the padding's mask. */
  const sharedScores = (stacked: Value, keys: Value): Value => {
    if (!attentionCap) return scores(stacked, keys);
    const isHead = range(headSize + EXTRA_CHANNELS).map((channel) => Number(channel < headSize));
    const extra = (x: Value) =>
      graph.op("Slice", [x, graph.ints(headSize), graph.ints(isHead.length), graph.ints(-1)]);
    return graph.op("Add", [
      softCap(graph, scores(graph.op("Mul", [stacked, graph.floats(isHead)]), keys), attentionCap),
      scores(extra(stacked), extra(keys)),
    ]);
  };
  const largest = (value: Value) => graph.op("ReduceMax", [value, graph.ints(-1)]);

  return (block, { query, key, value }) => {
    const masks = window?.blocks.includes(block) ? windowMasks! : { local: fullMask, shared: undefined };
    const [own, shared] = [past("own", block), past("shared", block)];
    const q = graph.reshape(gather(query, group * headSize, queryRows), 0, 0, -1, headSize);

    const allLocal = graph.concat(-1, scores(q, own.keys), scores(q, gather(key, headSize, nearRows)));
    const localScores = graph.op("Add", [softCap(graph, allLocal, attentionCap), masks.local]);
    const localWeights = graph.op("Softmax", [localScores]);
    const [onOwn, onNear] = graph.ops("Split", [localWeights, ownAndNear], { axis: -1 }, 2);
    const local = graph.op("Add", [
      graph.op("MatMul", [onOwn!, own.values]),
      graph.op("MatMul", [onNear!, gather(value, headSize, nearRows)]),
    ]);
    const logSumExp = graph.op("Sub", [largest(localScores), graph.op("Log", [largest(localWeights)])]);

    const stacked = reshape(graph.transpose(graph.concat(-1, q, logSumExp, ones), 1, 0, 2, 3), stackedShape);
    const unmasked = sharedScores(stacked, shared.keys);
    const weights = graph.op("Softmax", [
      masks.shared ? graph.op("Add", [unmasked, masks.shared]) : unmasked,
    ]);
    const mixed = graph.op("Add", [
      graph.op("Mul", [local, banded(slice(weights, graph.ints(1), -1))]),
      banded(graph.op("MatMul", [weights, shared.values])),
    ]);
    return graph.reshape(gather(mixed, group * headSize, resultRows), -1, heads * headSize);
  };
}
