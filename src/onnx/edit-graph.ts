import type { GraphProto, NodeProto } from "onnx-buf";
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

/** Drops all that feeds no output, as ONNX Runtime would run it, and puts the nodes in an order that can be run. */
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
