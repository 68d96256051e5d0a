// Sequence packing for an imported graph: many branches, or a whole batch, in one row behind one copy of the prefix.
import { clone } from "@bufbuild/protobuf";
import { ModelProtoSchema, type NodeProto } from "onnx-buf";
import { range, sum } from "../../base/collections.js";
import { DataType, GraphBuilder } from "../../onnx/graph-builder.js";
import { floatTensor, intTensor } from "../../onnx/session.js";
import type { Decoder, Feeder } from "../run/decoder.js";
import { KeyCache, Scratch } from "../run/key-cache.js";
import { MASKED, pathToRoot, type Step, stepTree } from "../run/runtime.js";
import { outputFeeds, pastFeeds, pastLengths } from "./feeds.js";
import { GraphIndex } from "./graph-index.js";

/** GroupQueryAttention's optional inputs. */
const [COSINES, POSITIONS, BIAS] = [7, 9, 10];

const attributeOf = ({ attribute }: NodeProto, name: string) =>
  Number(attribute.find((each) => each.name === name)?.i ?? 0);

const isFused = ({ opType }: NodeProto) => opType === "GroupQueryAttention";

/**
 * A decoder that takes many branches in one row, or undefined if the graph does not allow it. Each attention gets a
 * second mask, which hides the other branches. Nothing in the model may go by a token's place in the row, as a sliding
 * window does: that would pass the self-check, and be wrong in long transcripts.
 */
export function packed(cached: Decoder, context: number): Decoder | undefined {
  const model = clone(ModelProtoSchema, cached.model);
  const graph = new GraphBuilder(model.graph!);
  const index = new GraphIndex(graph.graph);
  const attentions = graph.graph.node.filter((node) => node.opType === "Softmax" || isFused(node));
  const takesPositions = graph.graph.input.some(({ name }) => name === "positions");
  const allows = (node: NodeProto) =>
    (takesPositions || attributeOf(node, "do_rotary") === 1) &&
    attributeOf(node, "local_window_size") <= 0 &&
    !node.input[BIAS];
  if (attentions.length !== cached.residuals.length - 1 || !attentions.every(allows)) return undefined;

  const mask = graph.input("branch_mask", DataType.FLOAT);
  const positions = graph.cast(
    takesPositions ? "positions" : graph.input("positions", DataType.INT32),
    DataType.INT64,
  );
  for (const node of attentions) {
    const bias = graph.cast(mask, index.typeOf(node.input[0]!));
    if (isFused(node)) {
      while (node.input.length <= BIAS) node.input.push("");
      [node.input[POSITIONS], node.input[BIAS]] = [positions, bias];
    } else {
      // The graph's own mask is smaller than the scores, and so quicker to add to.
      const sum = index.producerOf(node.input[0]!);
      const [scores, own] = sum?.opType === "Add" ? sum.input : node.input;
      node.input = [graph.op("Add", [scores!, own ? graph.op("Add", [own, bias]) : bias])];
    }
  }
  // A fused attention refuses a row longer than its table of rotations, whatever the config says.
  const tables = attentions.flatMap(({ input }) => index.constantOf(input[COSINES] ?? "")?.dims[0] ?? []);
  const room = Math.min(context, ...tables.map(Number));
  const feeder = () => packedFeeder(cached.newKeys.length);
  return { ...cached, model, sharing: "packed", room, batches: true, feeder, trimKeys: unpackKeys };
}

/** Lays a step out in one row: the shared prefix, each row's own past, and then the tokens. */
function packedFeeder(pastInputs: number): Feeder {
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
    const mask = new Float32Array(tokens.length * columns).fill(MASKED);
    for (const [token, position] of positions.entries()) {
      const seen = mask.subarray(token * columns, (token + 1) * columns);
      const start = starts[Math.floor((token * step.rows) / tokens.length)]!;
      seen.fill(0, 0, shared.length).fill(0, start, start + position - tree.depths[token]! - shared.length);
      for (const other of pathToRoot(tree, token)) seen[length + other] = 0;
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

/** Splits a batch's new keys, which come back in one row, into a row for each sequence. */
function unpackKeys(keys: KeyCache, { rows }: Step): KeyCache {
  if (rows === 1) return keys;
  const unpacked = new KeyCache(keys.shape, rows, 1);
  for (const row of range(rows)) unpacked.write({ row }, keys, { start: row }, 1);
  return unpacked;
}
