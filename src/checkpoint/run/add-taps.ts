// Edits a decoder's graph so that it pools and edits the residual stream and scores tokens, and computes nothing else.
import { clone } from "@bufbuild/protobuf";
import { type ModelProto, ModelProtoSchema } from "onnx-buf";
import { range } from "../../base/collections.js";
import { prune, redirect } from "../../onnx/edit-graph.js";
import { DataType, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { intTensor, type Tensor } from "../../onnx/session.js";
import type { Decoder } from "./decoder.js";
import { editStream } from "./edits.js";
import type { Step, Taps } from "./runtime.js";

const { FLOAT } = DataType;

/** The deepest layer that the taps need. */
export const depthOf = ({ residuals }: Decoder, { layers = [], logits }: Taps): number =>
  // At least one block is kept, as an imported graph may take the past's length from its first.
  logits ? residuals.length - 1 : Math.max(1, ...layers);

/** Which of the decoder's key tensors the taps need. */
export function keyRange(decoder: Decoder, taps: Taps): { first: number; count: number } {
  if (decoder.keysPerBlock === 0) return { first: 0, count: decoder.newKeys.length };
  const { from, to } = taps.stage ?? { from: 0, to: depthOf(decoder, taps) };
  return { first: decoder.keysPerBlock * from, count: decoder.keysPerBlock * (to - from) };
}

/** A copy of the decoder's graph that computes what the taps ask for, and nothing else. */
export function addTaps(decoder: Decoder, taps: Taps): ModelProto {
  const model = clone(ModelProtoSchema, decoder.model);
  const graph = new GraphBuilder(model.graph!);
  /** [rows × tokens, hidden], in fp32. */
  const flat = (layer: number): Value =>
    graph.reshape(graph.cast(decoder.residuals[layer]!, FLOAT), -1, decoder.hidden);

  if (taps.layers?.length) {
    const pool = graph.input("pool", FLOAT, ["vectors", "all_tokens"]);
    graph.output(
      "pooled",
      graph.concat(0, ...taps.layers.map((layer) => graph.op("MatMul", [pool, flat(layer)]))),
    );
  }
  if (taps.logits) addHeadOutputs(graph, decoder.logits!);
  const { first, count } = keyRange(decoder, taps);
  for (const [index, keys] of decoder.newKeys.slice(first, first + count).entries()) {
    graph.output(`new.${index}`, keys);
  }
  const { editAt = [], stage } = taps;
  if (stage && !taps.logits) graph.output("carried", flat(stage.to));
  for (const layer of editAt) {
    redirect(graph.graph, decoder.residuals[layer]!, (residual) => {
      const edited = editStream(graph, flat(layer), layer, decoder.hidden);
      const shaped = graph.op("Reshape", [edited, graph.op("Shape", [residual])]);
      return graph.cast(shaped, decoder.residualTypes[layer]!);
    });
  }
  if (stage?.from) {
    redirect(graph.graph, decoder.residuals[stage.from]!, () =>
      graph.input("carry", FLOAT, ["all_tokens", decoder.hidden]),
    );
  }
  if (decoder.afterAttention && (!stage || stage.isLast)) {
    const depth = stage?.to ?? depthOf(decoder, taps);
    skipUnread(graph, decoder.afterAttention[depth - 1]!, decoder.residuals[depth]!);
  }
  prune(graph.graph);
  return model;
}

/** The logits, and the log-probabilities of some tokens, for which only the rows that are scored are normalised. */
function addHeadOutputs(graph: GraphBuilder, logits: Value): void {
  const [rows, places] = ["scored_rows", "scored_places"].map((name) => graph.input(name, DataType.INT32));
  graph.output("chosen_logits", logits);
  const scored = graph.op("Gather", [graph.op("Flatten", [logits], { axis: -1 }), rows!]);
  const logProbs = graph.op("LogSoftmax", [scored], { axis: 1 });
  graph.output("log_probs", graph.op("GatherND", [logProbs, graph.cast(places!, DataType.INT64)]));
}

/** The step as the graph runs it, with the scored tokens after those whose logits are wanted, and the inputs that score them. */
export function withScores(step: Step): { step: Step; feeds: Record<string, Tensor> } {
  const { scores = [] } = step;
  const scored = [...new Set(scores.map(({ at }) => at))];
  const logitsAt = [...new Set([...step.logitsAt, ...scored])];
  const rows = Int32Array.from(scored, (at) => logitsAt.indexOf(at));
  const places = Int32Array.from(scores.flatMap(({ at, token }) => [scored.indexOf(at), token]));
  return {
    step: { ...step, logitsAt },
    feeds: {
      scored_rows: intTensor(rows, [rows.length]),
      scored_places: intTensor(places, [scores.length, 2]),
    },
  };
}

/**
 * Past the last block's attention, a token matters only if it is read. This drops the others from `inputs`, and gives
 * `output` its rows back, so that all that reads it is unchanged. An unread token's row then holds another's.
 */
function skipUnread(graph: GraphBuilder, inputs: readonly Value[], output: Value): void {
  const [read, places] = ["read", "read_places"].map((name) => graph.input(name, DataType.INT32, [name]));
  for (const input of inputs) redirect(graph.graph, input, (all) => graph.op("Gather", [all, read!]));
  redirect(graph.graph, output, (few) => graph.op("Gather", [few, places!]));
}

/** The inputs of `skipUnread`: the tokens that are read, and each token's place among them. */
export function readFeeds({ tokens: { length }, pool, logitsAt }: Step): Record<string, Tensor> {
  const isRead = new Uint8Array(length);
  for (let index = 0; index < pool.length; index++) if (pool[index] !== 0) isRead[index % length] = 1;
  // The graph must run on at least one token.
  for (const token of [length - 1, ...logitsAt]) isRead[token] = 1;
  const read = Int32Array.from(range(length).filter((token) => isRead[token]));
  const places = new Int32Array(length);
  for (const [place, token] of read.entries()) places[token] = place;
  return { read: intTensor(read, [read.length]), read_places: intTensor(places, [length]) };
}
