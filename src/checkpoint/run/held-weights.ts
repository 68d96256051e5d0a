// Keeps a graph's weights as fp32 arrays of our own, which its sessions are fed. ONNX Runtime would widen, merge and
// pack each matrix on one thread, into fresh memory each time, and touching that memory is most of what loading costs.
import { statSync } from "node:fs";
import type { GraphProto, NodeProto, TensorProto } from "onnx-buf";
import { range } from "../../base/collections.js";
import { byteRangeOf, locationOf, producersOf, prune, redirect } from "../../onnx/edit-graph.js";
import { DataType, emptyModel, GraphBuilder } from "../../onnx/graph-builder.js";
import { floatTensor, runOnce, type Tensor } from "../../onnx/session.js";
import { readFloats } from "../../safetensors.js";
import { reused } from "../reuse.js";
import { STEP_TOKENS } from "./runtime.js";

/**
 * Where fp32 weights on the CPU lie while a session runs.
 * - `streamed`: in their files, to be widened at every step. Nothing is loaded.
 * - `held`: widened once. A LoRA is applied beside them, so they are the same for every adapter.
 * - `packed`: merged and laid out by ONNX Runtime. This loads slowest, and computes fastest.
 */
export type Residency = "streamed" | "held" | "packed";

/** The tokens in a step on the CPU. Weights that are not packed make each call cost more. */
export const cpuStepTokens = (residency: Residency): number => STEP_TOKENS * (residency === "packed" ? 1 : 2);

/** Turns each x · (W + s·B·A)ᵀ into x · Wᵀ + s · (x · Aᵀ) · Bᵀ. */
function unmergeLoras(graph: GraphProto, products: readonly NodeProto[]): void {
  const [builder, producers] = [new GraphBuilder(graph), producersOf(graph)];
  for (const product of products) {
    const [x, merged] = product.input as [string, string];
    const merge = producers.get(merged);
    if (merge?.opType !== "Gemm") continue;
    const [b, a, weight] = merge.input as [string, string, string];
    const alpha = { float: merge.attribute.find(({ name }) => name === "alpha")!.f };
    product.input = [x, weight];
    redirect(graph, product.output[0]!, (plain) =>
      builder.op("Gemm", [builder.op("Gemm", [x, a], { transB: 1 }), b, plain], { transB: 1, alpha }),
    );
  }
}

/**
 * Makes an input of each weight that is used as it is stored, and returns the stored tensors by input. Any other, such
 * as DoRA's, is left for the session to compute as it loads.
 */
function weightsToInputs(graph: GraphProto, products: readonly NodeProto[]): Map<string, TensorProto> {
  const [builder, producers] = [new GraphBuilder(graph), producersOf(graph)];
  const tensors = new Map(graph.initializer.filter(locationOf).map((tensor) => [tensor.name, tensor]));
  const stored = new Map<string, TensorProto>();
  for (const product of products) {
    const cast = producers.get(product.input[1]!);
    const tensor = cast?.opType === "Cast" ? tensors.get(cast.input[0]!) : undefined;
    if (!tensor) continue;
    product.input[1] = builder.input(`weight.${stored.size}`, DataType.FLOAT, tensor.dims.map(Number));
    stored.set(product.input[1], tensor);
  }
  return stored;
}

/** The fp32 bits of each of a 16-bit type's values. */
async function widenings(dataType: DataType): Promise<Int32Array> {
  const model = emptyModel();
  const graph = new GraphBuilder(model.graph!);
  const rawData = new Uint8Array(Uint16Array.from(range(2 ** 16)).buffer);
  graph.output(
    "wide",
    graph.cast(graph.initializer({ dataType, dims: [2n ** 16n], rawData }), DataType.FLOAT),
  );
  const { wide } = await runOnce(model, { intraOpNumThreads: 1 });
  return new Int32Array((wide!.data as Float32Array).buffer);
}

function lookUp(table: Int32Array, narrow: Uint16Array, wide: Int32Array): void {
  for (let index = 0; index < wide.length; index++) wide[index] = table[narrow[index]!]!;
}

const tables = new Map<DataType, Promise<Int32Array>>();

/** A 16-bit tensor is read into the second half of its array, and widened from there. */
async function readWide(tensor: TensorProto): Promise<Tensor> {
  const { dataType } = tensor;
  const shape = tensor.dims.map(Number);
  const values = new Float32Array(shape[0]! * shape[1]!);
  if (dataType === DataType.FLOAT) {
    await readFloats(byteRangeOf(tensor), values);
  } else {
    if (!tables.has(dataType)) tables.set(dataType, widenings(dataType));
    const narrow = new Uint16Array(values.buffer, values.byteLength / 2);
    const [table] = await Promise.all([tables.get(dataType)!, readFloats(byteRangeOf(tensor), narrow)]);
    lookUp(table, narrow, new Int32Array(values.buffer));
  }
  return floatTensor(values, shape);
}

/** Inside `reusingReads`, these are the weights that were read last, by their place in a file. */
const keptWeights = () => reused(["weights"], async () => new Map<string, Tensor>());

/** The feeds for the inputs of `weightsToInputs`. If any must be read, the kept weights that are not among them make room. */
async function weightFeeds(stored: ReadonlyMap<string, TensorProto>): Promise<Record<string, Tensor>> {
  const wanted = [...stored].map(([input, tensor]) => {
    const { file, offset } = byteRangeOf(tensor);
    const { dev, ino, size, mtimeMs } = statSync(file);
    return { input, tensor, key: [dev, ino, size, mtimeMs, offset].join() };
  });
  const kept = await keptWeights();
  const keys = new Set(wanted.map(({ key }) => key));
  if (wanted.some(({ key }) => !kept.has(key)))
    for (const key of kept.keys()) if (!keys.has(key)) kept.delete(key);
  const feeds = wanted.map(async ({ input, tensor, key }) => {
    const weight = kept.get(key) ?? (await readWide(tensor));
    kept.set(key, weight);
    return [input, weight] as const;
  });
  return Object.fromEntries(await Promise.all(feeds));
}

/** Edits a graph for a residency, and returns the weights that each of its runs must then be fed. */
export async function placeWeights(graph: GraphProto, residency: Residency): Promise<Record<string, Tensor>> {
  if (residency === "packed") {
    (await keptWeights()).clear();
    return {};
  }
  // These are the linear layers, x · weightᵀ.
  const products = graph.node.filter(
    ({ opType, attribute }) => opType === "Gemm" && attribute.some(({ name }) => name === "transB"),
  );
  unmergeLoras(graph, products);
  const stored = residency === "held" ? weightsToInputs(graph, products) : new Map();
  prune(graph);
  return weightFeeds(stored);
}
