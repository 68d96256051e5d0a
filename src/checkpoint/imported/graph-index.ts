import type { GraphProto, NodeProto, TensorProto, TypeProto_Tensor, ValueInfoProto } from "onnx-buf";
import { groupBy } from "../../base/collections.js";
import { producersOf } from "../../onnx/edit-graph.js";
import { DataType, type Value } from "../../onnx/graph-builder.js";

/** An imported graph whose structure we cannot use. The message says what was found. */
export class NotUnderstood extends Error {}

const passesThrough = ({ opType }: NodeProto) => opType === "Cast" || opType === "Identity";

/** The input whose type an operator's result has, where that is not the first. */
const TYPED_BY: Readonly<Record<string, number>> = { DequantizeLinear: 1, GatherBlockQuantized: 2, Where: 1 };

export const tensorType = ({ type }: ValueInfoProto): TypeProto_Tensor | undefined =>
  type?.value.case === "tensorType" ? type.value.value : undefined;

/** Looks things up in a graph whose nodes are in running order. */
export class GraphIndex {
  private readonly producers: Map<Value, NodeProto>;
  private readonly readers: Map<Value, { node: NodeProto }[]>;
  private readonly places: Map<NodeProto, number>;
  private readonly initializers: Map<Value, TensorProto>;

  constructor(readonly graph: GraphProto) {
    this.producers = producersOf(graph);
    const reads = graph.node.flatMap((node) => [...new Set(node.input)].map((value) => ({ node, value })));
    this.readers = groupBy(reads, ({ value }) => value);
    this.places = new Map(graph.node.map((node, place) => [node, place]));
    this.initializers = new Map(graph.initializer.map((tensor) => [tensor.name, tensor]));
  }

  producerOf(value: Value): NodeProto | undefined {
    return this.producers.get(value);
  }

  /** How late a value is computed; −1 for inputs and weights. */
  placeOf(value: Value): number {
    const node = this.producerOf(value);
    return node ? this.places.get(node)! : -1;
  }

  /** The value behind any casts and identities. */
  sourceOf(value: Value): Value {
    const node = this.producerOf(value);
    return node && passesThrough(node) ? this.sourceOf(node.input[0]!) : value;
  }

  /** The nodes that read a value, directly or through casts and identities. */
  readersOf(value: Value): NodeProto[] {
    return (this.readers.get(value) ?? []).flatMap(({ node }) =>
      passesThrough(node) ? this.readersOf(node.output[0]!) : [node],
    );
  }

  constantOf(value: Value): TensorProto | undefined {
    const source = this.sourceOf(value);
    const node = this.producerOf(source);
    return node?.opType === "Constant" ? node.attribute[0]?.t : this.initializers.get(source);
  }

  /** The nodes through which numbers, not just shapes, flow into a value, as far back as `after`. */
  upstream(value: Value, after?: Value): Set<NodeProto> {
    const earliest = after === undefined ? -1 : this.placeOf(after);
    const nodes = new Set<NodeProto>();
    const values = new Set([value]);
    for (const each of values) {
      const node = this.producerOf(each);
      if (!node || node.opType === "Shape" || this.placeOf(each) <= earliest) continue;
      nodes.add(node);
      for (const input of node.input) values.add(input);
    }
    return nodes;
  }

  /** The type of a floating-point value. */
  typeOf(value: Value): DataType {
    for (let node = this.producerOf(value); node; node = this.producerOf(value)) {
      if (node.opType === "Cast") return Number(node.attribute.find(({ name }) => name === "to")!.i);
      if (node.input.length === 0) break;
      value = node.input[TYPED_BY[node.opType] ?? 0]!;
    }
    return this.constantOf(value)?.dataType ?? DataType.FLOAT;
  }
}
