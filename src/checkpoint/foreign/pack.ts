import { clone } from "@bufbuild/protobuf";
import { ModelProtoSchema, type NodeProto } from "onnx-buf";
import { DataType, GraphBuilder } from "../../onnx/graph-builder.js";
import type { Decoder } from "../run/decoder.js";
import { GraphIndex } from "./graph-index.js";
import { packedFeeder, unpackKeys } from "./packed-feeds.js";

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
