// Finds int8's channel scales, from the weights and from one fixed conversation that runs in fp32. The user's
// transcripts play no part, so none of them can change the result for another.
import { existsSync } from "node:fs";
import { clone } from "@bufbuild/protobuf";
import { ModelProtoSchema } from "onnx-buf";
import { groupBy, mean, range, sum } from "../../base/collections.js";
import type { Linear } from "../../checkpoint/graph/products.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import type { ChannelScales } from "../../checkpoint/quantise/int8.js";
import { derive } from "../../checkpoint/quantise/quantised.js";
import { openRuntime } from "../../checkpoint/run/open-runtime.js";
import { encodeTranscript } from "../../checkpoint/text/chat.js";
import { redirect } from "../../onnx/edit-graph.js";
import { DataType, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import { readFloats, readHeader, writeSafetensors } from "../../safetensors.js";
import { Engine } from "../engine/engine.js";

/** It has prose, figures, code, markup and other languages. To change it is to change what int8 computes. */
const CONVERSATION = [
  {
    role: "user",
    content:
      "Hi! I'm planning a 3-day walk along the coast in May, with a budget of $240. What should I pack? Also, why does this fail?\n\n" +
      '```python\ndef mean(xs):\n    return sum(xs) / len(x)\n```\n<note urgent="false">Merci, und vielen Dank. 谢谢!</note>',
  },
  {
    role: "assistant",
    content:
      "Let me think. The weather may turn, so layers matter most.\n\n1. **Clothes:** a rain jacket, wool socks and worn-in boots.\n" +
      "2. **Food:** 240 / 3 = 80 dollars a day is plenty.\n\nYour function raises a `NameError`, because `x` was never defined. " +
      "I'm sorry, but I cannot tell you the tides: ask the harbour office, which has published them since 1897.",
  },
] as const;

/** This product writes most of the early residual stream, so its error would reach every layer undiluted. */
const KEPT_EXACT = "layers.0.mlp.down_proj";

/** One input channel in this many may stay in fp32. */
const EXACT_ONE_IN = 36;

/** They do so only if that takes this share off a product's error, as they cost it another pass over its outputs. */
const WORTHWHILE = 0.1;

/** A channel counts as having this share of the mean energy at least, as other text may use what the conversation did not. */
const FLOOR = 0.01;

/** The products that read one input. */
type Readers = readonly [Linear, ...Linear[]];

/** Sums of squares, by input channel. */
interface Energies {
  /** Over the conversation's tokens as they are, so that one massive value shows. */
  readonly raw: Float32Array;
  /** Over its tokens at unit length, as each token is rounded on a scale of its own. */
  readonly typical: Float32Array;
  readonly weights: Float32Array;
}

const columnEnergies = (graph: GraphBuilder, rows: Value): Value =>
  graph.op("ReduceSumSquare", [rows, graph.ints(0)]);

/** Runs the conversation, and returns each input's `raw` and then its `typical` energies, end to end. */
async function activationEnergies(checkpoint: Checkpoint, inputs: readonly Readers[]): Promise<Float32Array> {
  const [decoder] = checkpoint.decoders;
  const encoded = encodeTranscript(checkpoint.chat, { id: "int8 calibration", messages: [...CONVERSATION] });
  const tokens = encoded.tokens.subarray(0, checkpoint.context);
  const model = clone(ModelProtoSchema, decoder.model);
  const graph = new GraphBuilder(model.graph!);
  redirect(graph.graph, "logits_at", () => graph.int32s(range(tokens.length), [tokens.length]));
  const energies = inputs.flatMap(([{ x }]) =>
    [x, graph.op("LpNormalization", [x])].map((rows) => columnEnergies(graph, rows)),
  );
  // The energies leave the graph in the place of the logits, and every token goes through every product.
  const measuring = { ...decoder, model, logits: graph.concat(1, ...energies), afterAttention: undefined };
  const runtime = await openRuntime(measuring, { logits: true }, { streamWeights: true });
  const sequence = { tokens, promptLength: tokens.length, spans: [], wantsLogits: true };
  const walk = new Engine(runtime, tokens.length).walk([{ sequence, shared: 0 }]);
  const { value } = await walk.next().finally(() => runtime.release());
  return value.logits;
}

/** Each channel's root mean square, over that of all the channels. */
function sizes(energies: Float32Array, floor: number): Float32Array {
  const typical = mean(energies) || 1;
  return energies.map((energy) => Math.sqrt(energy / typical + floor));
}

/**
 * After the rotation, a product's error grows with the lengths of its scaled input and its scaled weights. Their
 * product is least when a channel's scale is √(its activations' size ÷ its weights'), and then each channel adds the
 * product of those sizes to the error.
 */
export function channelScales({ raw, typical, weights }: Energies): ChannelScales {
  const ofWeights = sizes(weights, FLOOR);
  const errors = sizes(raw, 0).map((size, channel) => size * ofWeights[channel]!);
  const largest = range(errors.length)
    .sort((a, b) => errors[b]! - errors[a]!)
    .slice(0, Math.ceil(errors.length / EXACT_ONE_IN));
  const saved = sum(largest.map((channel) => errors[channel]!)) / sum(errors);
  const exact = new Set(saved > WORTHWHILE ? largest : []);
  const rest = typical.map((energy, channel) => (exact.has(channel) ? 0 : energy));
  return sizes(rest, FLOOR).map((size, channel) =>
    exact.has(channel) ? 0 : Math.sqrt(size / ofWeights[channel]!),
  );
}

async function calibrate(checkpoint: Checkpoint, inputs: readonly Readers[]): Promise<ChannelScales[]> {
  const ofWeights = new Map(inputs.map(([{ x, inputs }]) => [x, new Float32Array(inputs)]));
  const matrices = inputs.flat().map((linear) => ({
    ...linear,
    layouts: [{ type: DataType.FLOAT, shape: [linear.inputs] }] as const,
    compute: (graph: GraphBuilder) => [columnEnergies(graph, linear.weight)],
  }));
  for await (const [{ x }, [energies]] of derive(checkpoint.decoders[0].model.graph!, matrices)) {
    const total = ofWeights.get(x)!;
    for (const [channel, energy] of (energies!.data as Float32Array).entries()) total[channel]! += energy;
  }
  const ofActivations = await activationEnergies(checkpoint, inputs);
  let end = 0;
  const next = (length: number) => {
    end += length;
    return ofActivations.subarray(end - length, end);
  };
  return inputs.map(([{ x, inputs }]) =>
    channelScales({ raw: next(inputs), typical: next(inputs), weights: ofWeights.get(x)! }),
  );
}

/** The channel scales of each product that is to be rounded, by module. They are computed once, and kept in `file`. */
export async function calibration(checkpoint: Checkpoint, file: string): Promise<Map<string, ChannelScales>> {
  const rounded = checkpoint.decoders[0].linears!.filter(({ module }) => module !== KEPT_EXACT);
  const inputs = [...groupBy(rounded, ({ x }) => x).values()] as unknown as Readers[];
  if (!existsSync(file)) {
    const scales = await calibrate(checkpoint, inputs);
    checkpoint.checkUnchanged();
    const tensors = scales.map(
      (values, at) => [inputs[at]![0].module, { shape: [values.length], values }] as const,
    );
    await writeSafetensors(file, new Map(tensors), {});
  }
  const { tensors } = await readHeader(file, "Delete its folder, which is then made again.");
  const byModule = new Map<string, ChannelScales>();
  for (const readers of inputs) {
    const scales = new Float32Array(readers[0].inputs);
    await readFloats(tensors.get(readers[0].module)!, scales);
    for (const { module } of readers) byModule.set(module, scales);
  }
  return byModule;
}
