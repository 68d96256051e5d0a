import type { ModelProto } from "onnx-buf";
import { z } from "zod";
import { UserError } from "../../base/user-error.js";
import { allGraphs } from "../../onnx/edit-graph.js";
import { DataType } from "../../onnx/graph-builder.js";
import { isFamily, readArchitecture } from "../graph/architecture.js";
import type { Network } from "../network.js";
import { optionalJson, type Repository } from "../repository.js";
import type { Decoder } from "../run/decoder.js";
import { adaptGraph } from "./adapt-graph.js";
import { besideGraph, readGraph } from "./graph-files.js";
import { NotUnderstood } from "./graph-index.js";
import { packed } from "./pack.js";

/** Two runs of the same tokens may differ by this much, relative to a vector's length. A wrong mask gives far more. */
const TOLERANCE = { fp32: 1e-3, reduced: 0.1 };

/**
 * Dynamic quantisation takes one scale for a whole tensor, so that a token's result depends on all that runs with
 * it.
 */
const DYNAMIC_QUANTISATION = /^DynamicQuantize/;

const size = z.int().positive().nullish().catch(undefined);
const configSchema = z.object({
  max_position_embeddings: size,
  hidden_size: size,
  num_attention_heads: size,
  num_key_value_heads: size,
  head_dim: size,
});
const genaiSchema = z.object({
  model: z.object({
    type: z.string().optional(),
    context_length: size,
    decoder: z.object({ head_size: size, num_key_value_heads: size }),
  }),
});

/** Whether attention is known to go by position ids alone. The genai builder writes any window into the graph. */
async function goesByPositions(repository: Repository, genaiType?: string): Promise<boolean> {
  if (!repository.files.includes("config.json")) return isFamily(genaiType ?? "");
  return readArchitecture(await repository.fetch("config.json")).then(
    ({ window }) => !window,
    () => false,
  );
}

async function readConfig(repository: Repository) {
  const genai = (await optionalJson(repository, "genai_config.json", genaiSchema))?.model;
  const config = (await optionalJson(repository, "config.json", configSchema)) ?? {};
  const { hidden_size: hidden, num_attention_heads: heads } = config;
  return {
    mayPack: await goesByPositions(repository, genai?.type),
    context: genai?.context_length ?? config.max_position_embeddings ?? Number.POSITIVE_INFINITY,
    heads: genai?.decoder.num_key_value_heads ?? config.num_key_value_heads ?? heads ?? undefined,
    headSize: genai?.decoder.head_size ?? config.head_dim ?? (hidden && heads ? hidden / heads : undefined),
  };
}

/** The ways to run a graph, fastest first. The first that agrees with itself is used. */
function decodersOf(
  model: ModelProto,
  config: Awaited<ReturnType<typeof readConfig>>,
): [Decoder, ...Decoder[]] {
  const graphs = allGraphs(model.graph!);
  const uses = (pattern: RegExp) =>
    graphs.some(({ node }) => node.some(({ opType }) => pattern.test(opType)));
  const { plain, cached } = adaptGraph(model, config);

  if (uses(DYNAMIC_QUANTISATION)) {
    // No two runs agree closely enough for the self-check to compare them.
    return [{ ...(cached ?? plain), sharing: "apart", tolerance: Number.POSITIVE_INFINITY }];
  }
  const has16Bit = graphs.some(({ initializer }) =>
    initializer.some(({ dataType }) => dataType === DataType.FLOAT16),
  );
  const tolerance = has16Bit || uses(/NBits|Quantize/) ? TOLERANCE.reduced : TOLERANCE.fp32;
  const last = { ...plain, tolerance };
  if (!cached) return [last];
  if (cached.opening) return [{ ...cached, tolerance, batches: true }, { ...cached, tolerance }, last];
  const unpacked: [Decoder, ...Decoder[]] = [
    { ...cached, tolerance, sharing: "branch", batches: true },
    { ...cached, tolerance, sharing: "branch" },
    { ...cached, tolerance },
    last,
  ];
  const fastest =
    config.mayPack && Number.isFinite(config.context) && packed({ ...cached, tolerance }, config.context);
  return fastest ? [fastest, ...unpacked] : unpacked;
}

/** Opens an ONNX export that another tool made. Its files are only ever read. */
export async function openImported(source: Repository, graphFile: string): Promise<Network> {
  const repository = besideGraph(source, graphFile);
  const config = await readConfig(repository);
  const { model, files, bytes } = await readGraph(source, graphFile);
  try {
    const decoders = decodersOf(model, config);
    const weightBytes = { block: bytes / (decoders[0].residuals.length - 1), head: 0 };
    return { kind: "imported", repository, graphFile, decoders, context: config.context, files, weightBytes };
  } catch (error) {
    if (!(error instanceof NotUnderstood)) throw error;
    throw new UserError(
      `${files.get(graphFile)}: not a decoder that probe understands: ${error.message}. Give the safetensors checkpoint, or another export.`,
    );
  }
}
