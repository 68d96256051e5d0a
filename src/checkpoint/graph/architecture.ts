import { z } from "zod";
import { range } from "../../base/collections.js";
import { readJson, validate } from "../../base/json.js";
import { option, UserError } from "../../base/user-error.js";
import { type Rope, readRope, ropeFields } from "./rope.js";

/** Everything in config.json that changes the computation. */
export interface Architecture {
  readonly family: string;
  readonly blocks: number;
  readonly hidden: number;
  readonly intermediate: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headSize: number;
  readonly epsilon: number;
  readonly tied: boolean;
  readonly biases: { readonly qkv: boolean; readonly output: boolean; readonly mlp: boolean };
  /** Queries and keys are normed per head. */
  readonly normsHeads: boolean;
  /** How many tokens, its own included, a token sees in the blocks that slide. */
  readonly window?: { readonly size: number; readonly blocks: readonly number[] };
  readonly rope: Rope;
}

const qwen = { max_position_embeddings: 32_768, num_key_value_heads: 32, sliding_window: 4096 };

/** What transformers assumes for a key that config.json leaves out. */
const FAMILY_DEFAULTS = new Map<string, object>([
  ["llama", { max_position_embeddings: 2048 }],
  ["mistral", { max_position_embeddings: 131_072, num_key_value_heads: 8, sliding_window: 4096 }],
  ["qwen2", qwen],
  ["qwen3", { ...qwen, head_dim: 128 }],
]);

export const isFamily = (name: string): boolean => FAMILY_DEFAULTS.has(name);

const size = z.int().positive();
const off = z.boolean().default(false);
const configSchema = z.object({
  num_hidden_layers: size,
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  hidden_act: z.string().default("silu"),
  rms_norm_eps: z.number().positive().default(1e-6),
  tie_word_embeddings: off,
  attention_bias: off,
  mlp_bias: off,
  sliding_window: size.nullish(),
  use_sliding_window: off,
  max_window_layers: z.int().default(28),
  layer_types: z.array(z.enum(["full_attention", "sliding_attention"])).nullish(),
  ...ropeFields,
});

function windowOf(family: string, config: z.infer<typeof configSchema>): Architecture["window"] {
  const { sliding_window: size, layer_types: types } = config;
  const isQwen = family.startsWith("qwen");
  if (!size || family === "llama" || (isQwen && !config.use_sliding_window)) return undefined;
  const blocks = range(config.num_hidden_layers).filter((block) =>
    types ? types[block] === "sliding_attention" : !isQwen || block >= config.max_window_layers,
  );
  return blocks.length > 0 ? { size, blocks } : undefined;
}

export async function readArchitecture(file: string): Promise<Architecture> {
  const raw = await readJson(file, z.looseObject({ model_type: z.string() }));
  const family = raw.model_type;
  const defaults = FAMILY_DEFAULTS.get(family);
  if (!defaults) {
    throw new UserError(
      `${file}: architecture "${family}" is not supported (${[...FAMILY_DEFAULTS.keys()].join(", ")} are). Give an ONNX export of this model.`,
    );
  }
  if (raw.quantization_config) {
    throw new UserError(
      `${file}: the weights are already quantised ("quantization_config"). Give the unquantised checkpoint, with ${option("model")}.`,
    );
  }
  if (raw.auto_map && Object.hasOwn(raw.auto_map, "AutoModelForCausalLM")) {
    throw new UserError(`${file}: the model runs code of its own ("auto_map"). Give an ONNX export of it.`);
  }
  const config = validate(configSchema, { ...defaults, ...raw }, file);
  if (config.hidden_act !== "silu") {
    throw new UserError(
      `${file}: activation "${config.hidden_act}" is not supported (silu is). Give an ONNX export of this model.`,
    );
  }

  const heads = config.num_attention_heads;
  const headSize = config.head_dim ?? Math.floor(config.hidden_size / heads);
  const attentionBias = config.attention_bias && (family === "llama" || family === "qwen3");
  return {
    family,
    blocks: config.num_hidden_layers,
    hidden: config.hidden_size,
    intermediate: config.intermediate_size,
    heads,
    keyHeads: config.num_key_value_heads ?? heads,
    headSize,
    epsilon: config.rms_norm_eps,
    tied: config.tie_word_embeddings,
    biases: {
      qkv: attentionBias || family === "qwen2",
      output: attentionBias,
      mlp: config.mlp_bias && family === "llama",
    },
    normsHeads: family === "qwen3",
    window: windowOf(family, config),
    rope: readRope(config, headSize, file),
  };
}
