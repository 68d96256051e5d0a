import { clone } from "@bufbuild/protobuf";
import { type ModelProto, ModelProtoSchema, type ValueInfoProto } from "onnx-buf";
import { redirect } from "../../onnx/edit-graph.js";
import { DataType, GraphBuilder } from "../../onnx/graph-builder.js";
import type { Decoder } from "../run/decoder.js";
import { KeyCache } from "../run/key-cache.js";
import { findPorts, findResiduals, type Ports } from "./analyse.js";
import { cachedFeeds, trimRightPadded, uncachedFeeds } from "./feeds.js";
import { GraphIndex, NotUnderstood, tensorType } from "./graph-index.js";
import { cacheSwitch, simplify } from "./simplify.js";

const { FLOAT, INT32, INT64 } = DataType;

type HeadShape = Decoder["keyShape"];

function keyShapeOf(past: ValueInfoProto, fromConfig: Partial<HeadShape>): HeadShape {
  const extent = (axis: number) => {
    const { value } = tensorType(past)!.shape!.dim[axis]!;
    return value.case === "dimValue" ? Number(value.value) : undefined;
  };
  const [heads, headSize] = [extent(1) ?? fromConfig.heads, extent(3) ?? fromConfig.headSize];
  if (heads && headSize) return { heads, headSize };
  throw new NotUnderstood(`neither it nor a config.json beside it gives the shape of "${past.name}"`);
}

/** Puts inputs of our own names and types before the graph's, so that 16-bit tensors never cross into JavaScript. */
function replaceInputs(graph: GraphBuilder, { roles }: Ports, pasts: readonly ValueInfoProto[]): void {
  graph.graph.input = [];
  for (const [input, role] of roles) {
    const { elemType, shape } = tensorType(input)!;
    const name = role === "past" ? `past.${pasts.indexOf(input)}` : role;
    redirect(graph.graph, input.name, () => {
      const own = graph.input(
        name,
        role === "past" ? FLOAT : INT32,
        role === "past" || role === "logits_to_keep"
          ? undefined
          : shape!.dim.map(({ value }, axis) =>
              value.case === "dimParam" ? value.value : `${name}_${axis}`,
            ),
      );
      const shaped = role === "logits_to_keep" && shape?.dim.length ? graph.reshape(own, 1) : own;
      return graph.cast(shaped, elemType);
    });
  }
}

/** One branch of an imported graph, flattened, with its residual stream and its inputs and outputs identified. */
function analyse(source: ModelProto, cachedBranch: boolean) {
  const model = clone(ModelProtoSchema, source);
  simplify(model.graph!, cachedBranch);
  const index = new GraphIndex(model.graph!);
  const found = findResiduals(index);
  return { model, index, ...found, ports: findPorts(index, found.residuals) };
}

/** A decoder that runs one whole transcript at a time, and keeps its keys in `caches` if there are any. */
function adapt(
  analysis: ReturnType<typeof analyse>,
  caches: Ports["caches"],
  fromConfig: Partial<HeadShape>,
): Decoder {
  const { model, index, residuals, hidden, ports } = analysis;
  const cached = caches.length > 0;
  const residualTypes = residuals.map((residual) => index.typeOf(residual));
  const padding = index.graph.node.some(({ opType }) => opType === "GroupQueryAttention") ? "right" : "left";
  const pasts = cached
    ? caches.map(({ past }) => past)
    : [...ports.roles].flatMap(([input, role]) => (role === "past" ? [input] : []));
  const noKeys = { heads: 1, headSize: 1 };
  const keyShape = pasts[0] ? keyShapeOf(pasts[0], fromConfig) : noKeys;

  const graph = new GraphBuilder(model.graph!);
  graph.graph.output = [];
  replaceInputs(graph, ports, pasts);
  // The head is the costliest layer, so it gets only the tokens whose logits are wanted.
  redirect(graph.graph, residuals.at(-1)!, (stream) =>
    graph.op("Gather", [graph.reshape(stream, -1, 1, hidden), graph.input("logits_at", INT32)]),
  );
  const keepFrom = graph.cast(graph.input("keep_from", INT32), INT64);
  const presents = cached ? caches.map(({ present }) => present) : [graph.reshape("tokens", 1, 1, -1, 1)];
  const newKeys = presents.map((present) =>
    graph.cast(graph.op("Slice", [present, keepFrom, graph.ints(2 ** 31), graph.ints(2)]), FLOAT),
  );

  const logits = ports.logits && graph.cast(ports.logits, FLOAT);
  const decoder = {
    model,
    residuals,
    residualTypes,
    logits,
    newKeys,
    hidden,
    sharing: "whole",
    batches: false,
  } as const;
  if (!cached) {
    const emptyPast = new KeyCache({ ...keyShape, tensors: pasts.length }, 1, 0);
    return {
      ...decoder,
      keysPerBlock: 0,
      keyShape: noKeys,
      feeder: () => (step) => uncachedFeeds(step, emptyPast),
    };
  }
  return {
    ...decoder,
    keysPerBlock: 2,
    keyShape,
    feeder: () => (step) => cachedFeeds(step, padding, pasts.length),
    trimKeys: padding === "right" ? trimRightPadded : undefined,
  };
}

/** Someone else's graph as decoders: one that ignores any cache, and one that uses it, if it has one. */
export function adaptGraph(
  source: ModelProto,
  fromConfig: Partial<HeadShape>,
): { plain: Decoder; cached?: Decoder } {
  const plain = adapt(analyse(source, false), [], fromConfig);
  const analysis = analyse(source, true);
  const { caches } = analysis.ports;
  if (caches.length === 0) return { plain };
  const opening = cacheSwitch(source.graph!) && adapt(analyse(source, false), caches, fromConfig);
  return { plain, cached: { ...adapt(analysis, caches, fromConfig), opening } };
}
