// Finds int8's channel scales, from the weights and from one fixed conversation that runs in fp32. The user's
// transcripts play no part, so none of them can change the result for another.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { clone } from "@bufbuild/protobuf";
import { ModelProtoSchema } from "onnx-buf";
import { groupBy, mean, range, sum } from "../../base/collections.js";
import { writeWhole } from "../../base/files.js";
import { type ProgressOptions, startTask } from "../../base/progress.js";
import type { Linear } from "../../checkpoint/graph/products.js";
import type { Checkpoint } from "../../checkpoint/open-checkpoint.js";
import type { ChannelScales } from "../../checkpoint/quantise/int8.js";
import { derive, hasSize, piecesOf } from "../../checkpoint/quantise/quantised.js";
import type { Decoder } from "../../checkpoint/run/decoder.js";
import { openRuntime } from "../../checkpoint/run/open-runtime.js";
import { encodeTranscript } from "../../checkpoint/text/chat.js";
import { redirect } from "../../onnx/edit-graph.js";
import { DataType, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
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

/** ONNX Runtime's ReduceSumSquare takes six times as long over rows. */
const columnEnergies = (graph: GraphBuilder, rows: Value): Value =>
  graph.op("ReduceSum", [graph.op("Mul", [rows, rows]), graph.ints(0)]);

/** The energies of the weights that read each input. */
async function weightEnergies({ model }: Decoder, inputs: readonly Readers[]): Promise<Float32Array[]> {
  const totals = inputs.map(([first]) => new Float32Array(first.inputs));
  const matrices = inputs.flatMap((readers, index) =>
    readers.map((linear) => ({
      ...linear,
      total: totals[index]!,
      layouts: [{ type: DataType.FLOAT, shape: [linear.inputs] }] as const,
      compute: (graph: GraphBuilder) => [
        graph.op(
          "Sum",
          piecesOf(graph, linear).map((piece) => columnEnergies(graph, piece)),
        ),
      ],
    })),
  );
  for await (const [{ total }, [energies]] of derive(model.graph!, matrices)) {
    for (const [channel, energy] of (energies!.data as Float32Array).entries()) total[channel]! += energy;
  }
  return totals;
}

/** Runs the conversation through the first `depth` blocks, and measures each input. */
async function activationEnergies(
  { decoders: [decoder], chat, context, checkUnchanged }: Checkpoint,
  depth: number,
  inputs: readonly Readers[],
): Promise<Omit<Energies, "weights">[]> {
  const encoded = encodeTranscript(chat, { id: "int8 calibration", messages: [...CONVERSATION] });
  const tokens = encoded.tokens.subarray(0, context);
  const model = clone(ModelProtoSchema, decoder.model);
  const graph = new GraphBuilder(model.graph!);
  // Every token goes through every product, and the energies leave the graph in the place of the logits.
  redirect(graph.graph, "logits_at", () => graph.int32s(range(tokens.length), [tokens.length]));
  const energies = inputs.flatMap(([{ x }]) =>
    [x, graph.op("LpNormalization", [x])].map((rows) => columnEnergies(graph, rows)),
  );
  const measuring: Decoder = {
    ...decoder,
    model,
    residuals: decoder.residuals.slice(0, depth + 1),
    afterAttention: undefined,
    logits: graph.concat(1, ...energies),
  };
  const runtime = await openRuntime(
    measuring,
    { logits: true },
    { residency: "streamed", check: checkUnchanged },
  );
  const sequence = { tokens, promptLength: tokens.length, spans: [], wantsLogits: true };
  const walk = new Engine(runtime, tokens.length).walk([{ sequence, shared: 0 }]);
  let rest: Float32Array = (await walk.next().finally(() => runtime.release())).value.logits;
  return inputs.map(([{ inputs: width }]) => {
    const own = { raw: rest.subarray(0, width), typical: rest.subarray(width, 2 * width) };
    rest = rest.subarray(2 * width);
    return own;
  });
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

/**
 * The channel scales of the `linears` that are rounded, by module. None lies past the first `depth` blocks but the head.
 * They are computed once, and kept in `folder`.
 */
export async function calibration(
  checkpoint: Checkpoint,
  depth: number,
  linears: readonly Linear[],
  folder: string,
  progress: ProgressOptions,
): Promise<Map<string, ChannelScales>> {
  const rounded = linears.filter(({ module }) => module !== KEPT_EXACT);
  const inputs = [...groupBy(rounded, ({ x }) => x).values()].map(
    ([first, ...others]): Readers => [first!, ...others],
  );
  const fileOf = ([{ module }]: Readers) => join(folder, `${module}.scales`);
  const missing = inputs.filter((readers) => !hasSize(fileOf(readers), 4 * readers[0].inputs));
  if (missing.length > 0) {
    const advance = startTask(progress, "Calibrating int8", 2, "steps");
    const ofWeights = await weightEnergies(checkpoint.decoders[0], missing);
    advance(1);
    const ofActivations = await activationEnergies(checkpoint, depth, missing);
    for (const [index, readers] of missing.entries()) {
      const scales = channelScales({ ...ofActivations[index]!, weights: ofWeights[index]! });
      await writeWhole(fileOf(readers), [new Uint8Array(scales.buffer)]);
    }
    advance(1);
  }
  return new Map(
    inputs.flatMap((readers) => {
      const scales = new Float32Array(new Uint8Array(readFileSync(fileOf(readers))).buffer);
      return readers.map(({ module }) => [module, scales] as const);
    }),
  );
}
