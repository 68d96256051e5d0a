// The model families that our own graph can run. A family is one entry: its defaults, and where it differs from Llama.

import { z } from "zod";
import { type RopeConfig, ropeFields } from "./rope.js";

const size = z.int().positive();
const positive = z.number().positive();
const off = z.boolean().default(false);

/** The keys of config.json that some family computes with. */
export const configSchema = z.object({
  num_hidden_layers: size,
  hidden_size: size,
  intermediate_size: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  hidden_act: z.string().default("silu"),
  hidden_activation: z.string().nullish(),
  rms_norm_eps: positive.default(1e-6),
  tie_word_embeddings: off,
  attention_bias: off,
  mlp_bias: off,
  query_pre_attn_scalar: positive.optional(),
  attn_logit_softcapping: positive.nullish(),
  final_logit_softcapping: positive.nullish(),
  sliding_window: size.nullish(),
  sliding_window_pattern: size.default(6),
  use_sliding_window: off,
  max_window_layers: z.int().default(28),
  layer_types: z.array(z.enum(["full_attention", "sliding_attention"])).nullish(),
  rope_local_base_freq: positive.default(10_000),
  ...ropeFields,
});

type Config = z.infer<typeof configSchema>;

/** The modules that norm a sublayer's input, and its output before that joins the residual stream. */
interface Norms {
  readonly before?: string;
  readonly after?: string;
}

/** What a model computes, apart from its sizes. */
export interface Equations {
  readonly norms: { readonly attention: Norms; readonly mlp: Norms };
  /** Every norm's stored weight is its gain minus one. */
  readonly centredNorms?: boolean;
  /** Queries and keys are normed, each head alone or all heads as one vector. */
  readonly queryKeyNorm?: "head" | "all";
  readonly biases: { readonly qkv?: boolean; readonly output?: boolean; readonly mlp?: boolean };
  /** The MLP's activation, as transformers names it. */
  readonly activation: string;
  readonly embeddingScale?: number;
  /** Multiplies the attention scores. By default it is one over the root of the head size. */
  readonly attentionScale?: number;
  /** Soft caps, cap × tanh(x / cap), on the attention scores and on the logits. */
  readonly attentionCap?: number;
  readonly logitCap?: number;
}

interface Family {
  /** What transformers assumes for a key that config.json leaves out. */
  readonly defaults: object;
  equations(config: Config): Equations;
  /** Which blocks slide their window where config.json has no "layer_types". Absent or undefined, none ever does. */
  slides?(config: Config): ((block: number) => boolean) | undefined;
  /** The rope settings of each kind of block, where the two differ. */
  ropes?(config: Config): { readonly full: RopeConfig; readonly sliding: RopeConfig };
}

const plain = ({ hidden_act }: Config): Equations => ({
  norms: { attention: { before: "input_layernorm" }, mlp: { before: "post_attention_layernorm" } },
  biases: {},
  activation: hidden_act,
});

const attentionBiases = ({ attention_bias }: Config) => ({ qkv: attention_bias, output: attention_bias });

const qwen = {
  defaults: { max_position_embeddings: 32_768, num_key_value_heads: 32, sliding_window: 4096 },
  slides: (config: Config) =>
    config.use_sliding_window ? (block: number) => block >= config.max_window_layers : undefined,
};

const gemma = {
  defaults: {
    num_hidden_layers: 26,
    hidden_size: 2304,
    intermediate_size: 9216,
    num_attention_heads: 8,
    num_key_value_heads: 4,
    head_dim: 256,
    query_pre_attn_scalar: 256,
    sliding_window: 4096,
    tie_word_embeddings: true,
  },
  equations: (config: Config): Equations => ({
    norms: {
      attention: { before: "input_layernorm", after: "post_attention_layernorm" },
      mlp: { before: "pre_feedforward_layernorm", after: "post_feedforward_layernorm" },
    },
    centredNorms: true,
    biases: attentionBiases(config),
    activation: config.hidden_activation ?? "gelu_pytorch_tanh",
    embeddingScale: Math.sqrt(config.hidden_size),
    attentionScale: config.query_pre_attn_scalar! ** -0.5,
    logitCap: config.final_logit_softcapping ?? undefined,
  }),
};

/** By the "model_type" of config.json. */
export const FAMILIES: ReadonlyMap<string, Family> = new Map(
  Object.entries<Family>({
    llama: {
      defaults: { max_position_embeddings: 2048 },
      equations: (config) => ({
        ...plain(config),
        biases: { ...attentionBiases(config), mlp: config.mlp_bias },
      }),
    },
    mistral: {
      defaults: { max_position_embeddings: 131_072, num_key_value_heads: 8, sliding_window: 4096 },
      equations: plain,
      slides: () => () => true,
    },
    qwen2: { ...qwen, equations: (config) => ({ ...plain(config), biases: { qkv: true } }) },
    qwen3: {
      ...qwen,
      defaults: { ...qwen.defaults, head_dim: 128 },
      equations: (config) => ({ ...plain(config), biases: attentionBiases(config), queryKeyNorm: "head" }),
    },
    gemma2: {
      defaults: {
        ...gemma.defaults,
        max_position_embeddings: 8192,
        attn_logit_softcapping: 50,
        final_logit_softcapping: 30,
      },
      equations: (config) => ({
        ...gemma.equations(config),
        attentionCap: config.attn_logit_softcapping ?? undefined,
      }),
      slides: () => (block) => block % 2 === 0,
    },
    gemma3_text: {
      defaults: { ...gemma.defaults, max_position_embeddings: 131_072, rope_theta: 1_000_000 },
      equations: (config) => ({ ...gemma.equations(config), queryKeyNorm: "head" }),
      slides: (config) => (block) => (block + 1) % config.sliding_window_pattern !== 0,
      ropes({ rope_scaling, rope_parameters, ...config }) {
        const { full_attention, sliding_attention } = rope_parameters ?? {};
        return {
          full: { ...config, rope_parameters: { ...full_attention, ...rope_scaling } },
          sliding: { ...config, rope_parameters: sliding_attention, rope_theta: config.rope_local_base_freq },
        };
      },
    },
    olmo2: {
      defaults: { max_position_embeddings: 2048, rms_norm_eps: 1e-5 },
      equations: (config) => ({
        ...plain(config),
        norms: {
          attention: { after: "post_attention_layernorm" },
          mlp: { after: "post_feedforward_layernorm" },
        },
        biases: attentionBiases(config),
        queryKeyNorm: "all",
      }),
    },
  }),
);

/** The family of the text tower in a multimodal checkpoint, whose settings lie under "text_config". */
export const TEXT_TOWERS: ReadonlyMap<string, string> = new Map([["gemma3", "gemma3_text"]]);
