// Llama and the families that share its block, as an ONNX graph of our own over the safetensors files.

import { sum } from "../../base/collections.js";
import { DataType, emptyModel, GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import type { Network } from "../network.js";
import { type Repository, requireFile } from "../repository.js";
import type { Decoder } from "../run/decoder.js";
import { ADAPTER_CONFIG, type Adapter } from "./adapter.js";
import { type Architecture, readArchitecture } from "./architecture.js";
import { attention, softCap } from "./attention.js";
import { llamaFeeder } from "./feeds.js";
import { Parameters } from "./parameters.js";
import { type Arithmetic, EXACT, Products } from "./products.js";
import type { Rope } from "./rope.js";
import { readWeights, type Weights } from "./weights.js";

const { FLOAT, INT32 } = DataType;

const ACTIVATIONS: Record<Architecture["activation"], (graph: GraphBuilder, x: Value) => Value> = {
  silu: (graph, x) => graph.op("Mul", [x, graph.op("Sigmoid", [x])]),
  gelu_pytorch_tanh: (graph, x) => graph.op("Gelu", [x], { approximate: "tanh" }),
};

/** The whole model as an ONNX graph. All rows' tokens lie flat: [rows × tokens, width]. */
function buildLlama(
  architecture: Architecture,
  weights: Weights,
  adapter: Adapter | undefined,
  arithmetic: Arithmetic,
): Decoder {
  const { hidden, intermediate, heads, keyHeads, headSize, biases, norms, queryKeyNorm, window } =
    architecture;
  const model = emptyModel();
  const graph = new GraphBuilder(model.graph!);
  const parameters = new Parameters(graph, weights, adapter);
  const products = new Products(graph, arithmetic);

  const tokens = graph.input("tokens", INT32, ["rows", "tokens"]);
  const positions = graph.cast(graph.input("positions", INT32, ["rows", "tokens"]), FLOAT);
  /** The cosines and sines of each token. Attention's scale rides on the queries', which saves a pass over them. */
  function rotations({ frequencies, amplitude }: Rope) {
    const angles = graph.op("Mul", [graph.reshape(positions, 1, -1, 1), graph.floats(frequencies)]);
    const waves = (scale: number) =>
      ["Cos", "Sin"].map((wave) =>
        graph.op("Mul", [graph.op(wave, [angles]), graph.scalar(scale * amplitude)]),
      );
    return { queries: waves(architecture.attentionScale ?? headSize ** -0.5), keys: waves(1) };
  }
  const fullWaves = rotations(architecture.rope);
  const slidingWaves = window?.rope ? rotations(window.rope) : fullWaves;
  const flatTokens = graph.reshape(tokens, -1);
  const attend = attention(graph, architecture, graph.op("Shape", [flatTokens]));
  const cacheShape = graph.concat(0, graph.op("Shape", [tokens]), graph.ints(keyHeads, headSize));

  function norm(x: Value, module: string, width = hidden): Value {
    const weight = parameters.vector(`${module}.weight`, width);
    const gain = architecture.centredNorms ? graph.op("Add", [weight, graph.scalar(1)]) : weight;
    return graph.op("RMSNormalization", [x, gain], { epsilon: { float: architecture.epsilon } });
  }

  function linear(x: Value, module: string, inputs: number, outputs: number, hasBias = false): Value {
    const bias = parameters.bias(module, outputs, hasBias);
    const product = products.of(x, {
      module,
      weight: parameters.matrix(module, outputs, inputs),
      outputs,
      inputs,
    });
    return bias ? graph.op("Add", [product, bias]) : product;
  }

  const newKeys: Value[] = [];

  function mixTokens(x: Value, block: number): Value {
    const module = `layers.${block}.self_attn`;
    const project = (name: string, count: number) =>
      linear(x, `${module}.${name}_proj`, hidden, count * headSize, biases.qkv);
    const rotated = (name: string, count: number, by: readonly Value[]) => {
      const projected = project(name, count);
      const width = queryKeyNorm === "head" ? headSize : count * headSize;
      const normed = queryKeyNorm
        ? norm(graph.reshape(projected, -1, width), `${module}.${name}_norm`, width)
        : projected;
      return graph.op("RotaryEmbedding", [graph.reshape(normed, 1, -1, count * headSize), ...by], {
        num_heads: count,
      });
    };
    const waves = window?.blocks.includes(block) ? slidingWaves : fullWaves;
    const [query, key, value] = [
      rotated("q", heads, waves.queries),
      rotated("k", keyHeads, waves.keys),
      project("v", keyHeads),
    ];
    newKeys.push(
      ...[key, value].map((each) => graph.transpose(graph.op("Reshape", [each, cacheShape]), 0, 2, 1, 3)),
    );
    return attend(block, { query, key, value });
  }

  function mlp(x: Value, block: number): Value {
    const module = `layers.${block}.mlp`;
    const gate = linear(x, `${module}.gate_proj`, hidden, intermediate, biases.mlp);
    const up = linear(x, `${module}.up_proj`, hidden, intermediate, biases.mlp);
    const gated = graph.op("Mul", [ACTIVATIONS[architecture.activation](graph, gate), up]);
    return linear(gated, `${module}.down_proj`, intermediate, hidden, biases.mlp);
  }

  let x = parameters.embed(flatTokens, hidden);
  if (architecture.embeddingScale) x = graph.op("Mul", [x, graph.scalar(architecture.embeddingScale)]);
  const residuals = [x];
  const afterAttention: Value[][] = [];
  for (let block = 0; block < architecture.blocks; block++) {
    const normed = (value: Value, module?: string) =>
      module ? norm(value, `layers.${block}.${module}`) : value;
    const mixed = mixTokens(normed(x, norms.attention.before), block);
    const skipped = graph.op("Identity", [x]);
    afterAttention.push([skipped, mixed]);
    const attended = linear(
      mixed,
      `layers.${block}.self_attn.o_proj`,
      heads * headSize,
      hidden,
      biases.output,
    );
    x = graph.op("Add", [skipped, normed(attended, norms.attention.after)]);
    x = graph.op("Add", [x, normed(mlp(normed(x, norms.mlp.before), block), norms.mlp.after)]);
    residuals.push(x);
  }

  const chosen = graph.op("Gather", [x, graph.input("logits_at", INT32, ["chosen"])]);
  const head = { module: "lm_head", weight: parameters.head(hidden, architecture.tied) };
  const logits = products.of(norm(chosen, "norm"), {
    ...head,
    outputs: parameters.vocabulary,
    inputs: hidden,
  });
  parameters.refuseUnused();

  return {
    model,
    residuals,
    residualTypes: residuals.map(() => FLOAT),
    afterAttention,
    logits: softCap(graph, logits, architecture.logitCap),
    newKeys,
    keysPerBlock: 2,
    keyShape: { heads: keyHeads, headSize },
    hidden,
    sharing: "tree",
    batches: true,
    linears: products.linears,
    quantised: products.quantised,
    feeder: (firstKey) => llamaFeeder(firstKey, window?.size),
  };
}

/** A checkpoint in safetensors, as a graph of our own. */
export async function openLlama(repository: Repository, adapter?: Adapter): Promise<Network> {
  const config = await requireFile(
    repository,
    "config.json",
    "Give the folder that save_pretrained() wrote.",
  );
  const architecture = await readArchitecture(config);
  const weights = await readWeights(repository, "model");
  const files = new Map([["config.json", config], ...weights.files, ...(adapter?.weights.files ?? [])]);
  if (adapter) files.set(ADAPTER_CONFIG, await adapter.repository.fetch(ADAPTER_CONFIG));
  const rebuild = (arithmetic: Arithmetic) => buildLlama(architecture, weights, adapter, arithmetic);
  const bytesOf = (part: RegExp) =>
    sum(
      [...weights.tensors].map(([name, { shape }]) =>
        part.test(name) ? shape.reduce((bytes, n) => bytes * n, 4) : 0,
      ),
    );
  return {
    kind: "own",
    repository,
    adapter: adapter?.repository,
    decoders: [rebuild(EXACT)],
    rebuild,
    mustMerge: !!adapter?.dora,
    context: architecture.context,
    files,
    weightBytes: { block: bytesOf(/(?<!encoder\.)layers\.0\./), head: bytesOf(/embed_tokens/) },
  };
}
