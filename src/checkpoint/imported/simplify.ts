import { create } from "@bufbuild/protobuf";
import { type GraphProto, type NodeProto, NodeProtoSchema } from "onnx-buf";
import { producersOf, prune } from "../../onnx/edit-graph.js";

/** A merged decoder is one `If`, switched by an input, that holds a decoder with a cache and one without. */
export const cacheSwitch = (graph: GraphProto): NodeProto | undefined =>
  graph.node.find(
    ({ opType, input }) => opType === "If" && graph.input.some(({ name }) => name === input[0]),
  );

/** Replaces a merged decoder's `If` with one of its branches. */
function inlineBranch(graph: GraphProto, node: NodeProto, cached: boolean): void {
  const branch = node.attribute.find(({ name }) => name === (cached ? "then_branch" : "else_branch"))!.g!;
  // A branch's outputs often have the outer ones' names already.
  const links = branch.output
    .map(({ name }, index) => ({ opType: "Identity", input: [name], output: [node.output[index]!] }))
    .filter(({ input, output }) => input[0] !== output[0]);
  graph.node = [
    ...graph.node.filter((other) => other !== node),
    ...branch.node,
    ...links.map((link) => create(NodeProtoSchema, link)),
  ];
  graph.initializer = [...graph.initializer, ...branch.initializer];
}

/** A fused skip-norm hides the sum that it norms, which is the residual stream. This spells it out. */
function unfuseSkipNorm(node: NodeProto): NodeProto[] {
  const isSimplified = node.opType === "SkipSimplifiedLayerNormalization";
  if (!isSimplified && node.opType !== "SkipLayerNormalization") return [node];
  const [x = "", skip = "", ...rest] = node.input;
  const [weights, bias] = isSimplified ? [rest.slice(0, 1), rest[1]] : [rest.slice(0, 2), rest[2]];
  const [normed = "", , , sum] = node.output;
  const [total, update] = [sum || `${normed}/sum`, bias ? `${normed}/biased` : skip];
  return [
    ...(bias ? [{ opType: "Add", input: [skip, bias], output: [update] }] : []),
    { opType: "Add", input: [x, update], output: [total] },
    {
      opType: isSimplified ? "SimplifiedLayerNormalization" : "LayerNormalization",
      input: [total, ...weights],
      output: [normed],
      attribute: node.attribute.filter(({ name }) => name === "epsilon"),
    },
  ].map((fields) => create(NodeProtoSchema, fields));
}

/**
 * PyTorch turns a NaN among the attention weights into 0, for tokens that see nothing. No token of ours is such, so the
 * guard could only hide an overflow, and it takes a fifth of the time.
 */
function dropNanGuards(graph: GraphProto): void {
  const producers = producersOf(graph);
  for (const node of graph.node) {
    const [condition = "", , weights = ""] = node.input;
    const test = producers.get(condition);
    if (node.opType !== "Where" || test?.opType !== "IsNaN" || test.input[0] !== weights) continue;
    if (producers.get(weights)?.opType === "Softmax") [node.opType, node.input] = ["Identity", [weights]];
  }
}

/** Brings every exporter's graph to one form: flat, in running order, with each residual sum an `Add`. */
export function simplify(graph: GraphProto, cached: boolean): void {
  const merged = cacheSwitch(graph);
  if (merged) inlineBranch(graph, merged, cached);
  graph.node = graph.node.flatMap(unfuseSkipNorm);
  dropNanGuards(graph);
  // Old exporters list weights among the inputs, and recorded shapes would not survive our edits.
  const weights = new Set(graph.initializer.map(({ name }) => name));
  graph.input = graph.input.filter(({ name }) => !weights.has(name));
  graph.valueInfo = [];
  prune(graph);
}
