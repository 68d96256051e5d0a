import { range } from "../../base/collections.js";
import { redirect } from "../../onnx/edit-graph.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { intTensor, type Tensor } from "../../onnx/runtime.js";
import type { Step } from "./runtime.js";

/**
 * Past the last block's attention, a token matters only if it is read. This drops the others from `inputs`, and gives
 * `output` its rows back, so that all that reads it is unchanged. An unread token's row then holds another's.
 */
export function skipUnread(graph: GraphBuilder, inputs: readonly Value[], output: Value): void {
  const [read, places] = ["read", "read_places"].map((name) => graph.input(name, DataType.INT32, [name]));
  for (const input of inputs) redirect(graph.graph, input, (all) => graph.op("Gather", [all, read!]));
  redirect(graph.graph, output, (few) => graph.op("Gather", [few, places!]));
}

export function readFeeds({ tokens: { length }, pool, logitsAt }: Step): Record<string, Tensor> {
  const isRead = new Uint8Array(length);
  for (let index = 0; index < pool.length; index++) if (pool[index] !== 0) isRead[index % length] = 1;
  // One token at least must run.
  for (const token of [length - 1, ...logitsAt]) isRead[token] = 1;
  const read = Int32Array.from(range(length).filter((token) => isRead[token]));
  const places = new Int32Array(length);
  for (const [place, token] of read.entries()) places[token] = place;
  return { read: intTensor(read, [read.length]), read_places: intTensor(places, [length]) };
}
