// Finds the residual stream in an imported graph by its structure, and then what each input and output is for.
import type { NodeProto, ValueInfoProto } from "onnx-buf";
import type { Value } from "../../onnx/graph-builder.js";
import { type GraphIndex, NotUnderstood, tensorType } from "./graph-index.js";

const FUSED_NORMS = ["SimplifiedLayerNormalization", "RMSNormalization", "LayerNormalization"];

/** Whether a node is a norm, or the squaring with which a spelled-out RMS norm begins. */
function opensNorm(index: GraphIndex, { opType, input, output }: NodeProto): boolean {
  if (FUSED_NORMS.includes(opType)) return true;
  const squares = opType === "Pow" || (opType === "Mul" && input[0] === input[1]);
  return squares && index.readersOf(output[0]!).some((reader) => reader.opType === "ReduceMean");
}

/** A router's softmax, which goes with a TopK, is not attention. */
function attends(nodes: ReadonlySet<NodeProto>): boolean {
  const types = [...nodes].map(({ opType }) => opType);
  return (
    types.some((type) => type.endsWith("Attention")) || (types.includes("Softmax") && !types.includes("TopK"))
  );
}

/** The one `Add` that merges a value with something computed from that value's own norm, and the nodes between. */
function nextMerge(index: GraphIndex, stream: Value): { sum: Value; nodes: Set<NodeProto> } | undefined {
  const readers = index.readersOf(stream);
  const norms = readers.filter((node) => opensNorm(index, node));
  const merges = readers
    .filter(({ opType }) => opType === "Add")
    .map(({ output }) => ({ sum: output[0]!, nodes: index.upstream(output[0]!, stream) }))
    .filter(({ nodes }) => norms.some((norm) => nodes.has(norm)));
  if (merges.length > 1)
    throw new NotUnderstood(`"${stream}" flows into ${merges.length} residual sums, not one`);
  return merges[0];
}

/** The stream's width, from the first vector of weights that it meets: its norm's. */
function widthOf(index: GraphIndex, stream: Value): number {
  const values = new Set([stream]);
  for (const value of values) {
    for (const { opType, input, output } of index.readersOf(value)) {
      if (opType === "Shape" || (opType === "Add" && value === stream)) continue;
      const scales = opType === "Mul" || FUSED_NORMS.includes(opType);
      const weight = input
        .map((name) => index.constantOf(name)?.dims)
        .find((dims) => dims?.length === 1 && dims[0]! > 1);
      if (scales && weight) return Number(weight[0]);
      values.add(output[0]!);
    }
  }
  throw new NotUnderstood("its first norm has no weights");
}

/** Follows the residual stream from the first norm's input, by the graph's structure alone. */
export function findResiduals(index: GraphIndex): { residuals: Value[]; hidden: number } {
  const { node: nodes } = index.graph;
  const firstNorm = nodes.find((node) => opensNorm(index, node));
  if (!firstNorm) {
    const types = [...new Set(nodes.map(({ opType }) => opType))];
    throw new NotUnderstood(
      `it has no RMS or layer norm among its ${nodes.length} nodes (${types.slice(0, 12).join(", ")})`,
    );
  }

  const residuals = [index.sourceOf(firstNorm.input[0]!)];
  for (let first = nextMerge(index, residuals[0]!); first; first = nextMerge(index, residuals.at(-1)!)) {
    const second = nextMerge(index, first.sum);
    if (!attends(first.nodes) || !second || attends(second.nodes)) {
      throw new NotUnderstood(
        `block ${residuals.length} does not add attention and then an MLP to the stream, each behind its own norm`,
      );
    }
    residuals.push(second.sum);
  }

  const last = residuals.at(-1)!;
  const beyond = new Set(index.graph.output.flatMap(({ name }) => [...index.upstream(name, last)]));
  if (residuals.length === 1 || attends(beyond)) {
    throw new NotUnderstood(
      `its residual stream can be followed for ${residuals.length - 1} blocks, and is lost at "${last}"`,
    );
  }
  return { residuals, hidden: widthOf(index, residuals[0]!) };
}

type Role = "tokens" | "mask" | "positions" | "logits_to_keep" | "past";

/** What a graph takes and gives. */
export interface Ports {
  readonly roles: ReadonlyMap<ValueInfoProto, Role>;
  /** Each past input with the output that extends it, in block order. Empty when there is no cache that we can use. */
  readonly caches: readonly { readonly past: ValueInfoProto; readonly present: Value }[];
  readonly logits?: Value;
}

/** For each fused attention, how far its past inputs lie from its present outputs in their lists. */
const PAST_OFFSET: Readonly<Record<string, number>> = {
  GroupQueryAttention: 2,
  MultiHeadAttention: 5,
  Attention: 3,
};

const rankOf = (port: ValueInfoProto) => tensorType(port)?.shape?.dim.length;

function roleOf(index: GraphIndex, input: ValueInfoProto, embedding: Value): Role {
  const { name } = input;
  const rank = rankOf(input);
  if (/logits_to_keep/.test(name)) return "logits_to_keep";
  if (rank === 4 && !/mask/.test(name)) return "past";
  // A wrong guess between these two would be consistent with itself, so they must be named.
  if (rank === 2 && /mask/.test(name)) return "mask";
  if (rank === 2 && /position/.test(name)) return "positions";
  if (rank === 2 && [...index.upstream(embedding)].some((node) => node.input.includes(name))) return "tokens";
  throw new NotUnderstood(
    `its input "${name}" (rank ${rank ?? "unknown"}) is not token ids, a 2-D attention_mask, position_ids or a cache`,
  );
}

/** The past input that a value is an extension of. */
function pastBehind(
  index: GraphIndex,
  value: Value,
  pasts: readonly ValueInfoProto[],
): ValueInfoProto | undefined {
  const source = index.sourceOf(value);
  const node = index.producerOf(source);
  if (!node) return pasts.find(({ name }) => name === source);
  const [slot, offset] = [node.output.indexOf(source), PAST_OFFSET[node.opType]];
  const inputs =
    offset && slot > 0 ? [node.input[slot + offset] ?? ""] : node.opType === "Concat" ? node.input : [];
  return inputs.map((input) => pastBehind(index, input, pasts)).find(Boolean);
}

export function findPorts(index: GraphIndex, residuals: readonly Value[]): Ports {
  const { input: inputs, output: outputs } = index.graph;
  const roles = new Map(inputs.map((input) => [input, roleOf(index, input, residuals[0]!)]));
  const withRole = (role: Role) => inputs.filter((input) => roles.get(input) === role);
  if (withRole("tokens").length !== 1) {
    throw new NotUnderstood(
      `it needs one input of token ids, and has: ${inputs.map(({ name }) => name).join(", ")}`,
    );
  }

  const pasts = withRole("past");
  const caches = outputs
    .flatMap(({ name: present }) => {
      const past = pastBehind(index, present, pasts);
      return past ? [{ past, present }] : [];
    })
    .sort((a, b) => index.placeOf(index.sourceOf(a.present)) - index.placeOf(index.sourceOf(b.present)));
  const isWhole = caches.length === pasts.length && caches.length === 2 * (residuals.length - 1);

  const last = residuals.at(-1)!;
  const logits = outputs.find(({ name }) => {
    const nodes = [...index.upstream(name, last)];
    const fromLast = index.readersOf(last).some((reader) => nodes.includes(reader));
    return fromLast && nodes.some(({ opType }) => /MatMul|Gemm/.test(opType));
  });
  return { roles, caches: isWhole ? caches : [], logits: logits?.name };
}
