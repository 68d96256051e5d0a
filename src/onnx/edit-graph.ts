// Walks and edits a graph that already exists: its nodes, and the tensors whose bytes lie in other files.
import {
  TensorProto_DataLocation as DataLocation,
  type GraphProto,
  type ModelProto,
  type NodeProto,
  type StringStringEntryProto,
  type TensorProto,
} from "onnx-buf";
import type { ByteRange } from "../base/files.js";
import type { Value } from "./graph-builder.js";

const hasSubgraphs = ({ attribute }: NodeProto) => attribute.some(({ g, graphs }) => g || graphs.length > 0);

const subgraphsOf = (node: NodeProto): GraphProto[] =>
  node.attribute.flatMap(({ g, graphs }) => (g ? [g] : graphs));

/** A graph and all the graphs inside its nodes. */
export const allGraphs = (graph: GraphProto): GraphProto[] => [
  graph,
  ...graph.node.filter(hasSubgraphs).flatMap(subgraphsOf).flatMap(allGraphs),
];

/** The values that a node reads. Its subgraphs read the outer graph's without declaring them. */
const readsOf = (node: NodeProto): Value[] => [
  ...node.input.filter(Boolean),
  ...subgraphsOf(node).flatMap((graph) => [
    ...graph.node.flatMap(readsOf),
    ...graph.output.map(({ name }) => name),
  ]),
];

export const producersOf = (graph: GraphProto): Map<Value, NodeProto> =>
  new Map(graph.node.flatMap((node) => node.output.filter(Boolean).map((value) => [value, node] as const)));

/** Makes all that reads `value` read `replace(value)` instead. The nodes that `replace` adds keep the original. */
export function redirect(graph: GraphProto, value: Value, replace: (value: Value) => Value): void {
  const readers = allGraphs(graph).flatMap(({ node }) => node.filter(({ input }) => input.includes(value)));
  const replacement = replace(value);
  for (const node of readers) node.input = node.input.map((input) => (input === value ? replacement : input));
}

/** Removes whatever feeds no output, which ONNX Runtime would otherwise run, and sorts the nodes topologically. */
export function prune(graph: GraphProto): void {
  const producers = producersOf(graph);
  const needed = new Set<Value>();
  const ordered = new Set<NodeProto>();
  // Depth first with a stack of our own: a deep model overflows the call stack.
  const stack: (Value | NodeProto)[] = graph.output.map(({ name }) => name);
  for (let item = stack.pop(); item !== undefined; item = stack.pop()) {
    if (typeof item !== "string") {
      ordered.add(item);
    } else if (!needed.has(item)) {
      needed.add(item);
      const node = producers.get(item);
      if (node && !ordered.has(node)) stack.push(node, ...readsOf(node));
    }
  }
  const isNeeded = ({ name }: { name: string }) => needed.has(name);
  graph.node = [...ordered];
  graph.input = graph.input.filter(isNeeded);
  graph.initializer = graph.initializer.filter(isNeeded);
  graph.valueInfo = graph.valueInfo.filter(isNeeded);
}

/** The fields of a tensor whose bytes are a range of a file. */
export const externalTensor = ({ file, offset, length }: ByteRange) => ({
  dataLocation: DataLocation.EXTERNAL,
  externalData: Object.entries({ location: file, offset, length }).map(([key, value]) => ({
    key,
    value: `${value}`,
  })),
});

/** The entry that names an external tensor's file, to read or to change. */
export const locationOf = ({ externalData }: TensorProto): StringStringEntryProto =>
  externalData.find(({ key }) => key === "location")!;

/** The range of a file that `externalTensor` was given. */
export function byteRangeOf({ externalData }: TensorProto): ByteRange {
  const { location, offset, length } = Object.fromEntries(externalData.map(({ key, value }) => [key, value]));
  return { file: location!, offset: Number(offset), length: Number(length) };
}

/** Every tensor of a model whose bytes lie in another file, constants in attributes included. */
export function externalTensors({ graph, functions }: ModelProto): TensorProto[] {
  const graphs = allGraphs(graph!);
  const attributes = [...graphs, ...functions]
    .flatMap(({ node }) => node)
    .flatMap(({ attribute }) => attribute);
  const tensors = [
    ...graphs.flatMap(({ initializer }) => initializer),
    ...graphs.flatMap(({ sparseInitializer }) =>
      sparseInitializer.flatMap(({ values, indices }) => [values, indices]),
    ),
    ...attributes.flatMap(({ t, tensors, sparseTensor }) => [
      t,
      ...tensors,
      sparseTensor?.values,
      sparseTensor?.indices,
    ]),
  ];
  return tensors.filter((tensor) => tensor !== undefined).filter(locationOf);
}
