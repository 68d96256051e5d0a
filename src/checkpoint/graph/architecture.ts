import { z } from "zod";
import { range } from "../../base/collections.js";
import { readJson, validate } from "../../base/json.js";
import { option, UserError } from "../../base/user-error.js";
import { configSchema, type Equations, FAMILIES, TEXT_TOWERS } from "./families.js";
import { type Rope, readRope } from "./rope.js";

const ACTIVATIONS = ["silu", "gelu_pytorch_tanh"] as const;

/** Everything in config.json that changes the computation. */
export interface Architecture extends Equations {
  readonly blocks: number;
  readonly hidden: number;
  readonly intermediate: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headSize: number;
  readonly epsilon: number;
  readonly tied: boolean;
  readonly activation: (typeof ACTIVATIONS)[number];
  /** How many tokens, its own included, a token sees in the blocks that slide, and their rope if they have their own. */
  readonly window?: { readonly size: number; readonly blocks: readonly number[]; readonly rope?: Rope };
  readonly rope: Rope;
  /** The longest sequence that the model was made for. */
  readonly context: number;
}

export const isFamily = (name: string): boolean => FAMILIES.has(name);

const fileSchema = z.looseObject({ model_type: z.string(), text_config: z.looseObject({}).nullish() });

export async function readArchitecture(file: string): Promise<Architecture> {
  const unsupported = (what: string) => new UserError(`${file}: ${what}. Give an ONNX export of this model.`);
  const raw = await readJson(file, fileSchema);
  const tower = TEXT_TOWERS.get(raw.model_type);
  const family = FAMILIES.get(tower ?? raw.model_type);
  if (!family) {
    const known = [...FAMILIES.keys(), ...TEXT_TOWERS.keys()].sort().join(", ");
    throw unsupported(`architecture "${raw.model_type}" is not supported (${known} are)`);
  }
  if (raw.quantization_config) {
    throw new UserError(
      `${file}: the weights are already quantised ("quantization_config"). Give the unquantised checkpoint, with ${option("model")}.`,
    );
  }
  if (raw.auto_map && Object.hasOwn(raw.auto_map, "AutoModelForCausalLM")) {
    throw new UserError(`${file}: the model runs code of its own ("auto_map"). Give an ONNX export of it.`);
  }
  const text = (tower ? raw.text_config : raw) ?? {};
  if (text.use_bidirectional_attention) {
    throw new UserError(
      `${file}: the model is an encoder ("use_bidirectional_attention"). Give a causal language model.`,
    );
  }
  const config = validate(configSchema, { ...family.defaults, ...text }, file);
  const equations = family.equations(config);
  const activation = ACTIVATIONS.find((name) => name === equations.activation);
  if (!activation) {
    throw unsupported(
      `activation "${equations.activation}" is not supported (${ACTIVATIONS.join(" and ")} are)`,
    );
  }

  const { num_attention_heads: heads, sliding_window: size, layer_types: types } = config;
  const headSize = config.head_dim ?? Math.floor(config.hidden_size / heads);
  const ropes = family.ropes?.(config);
  const rope = readRope(ropes?.full ?? config, headSize, file);
  const slidingRope = ropes && readRope(ropes.sliding, headSize, file);
  const slides = family.slides?.(config);
  const sliding = range(config.num_hidden_layers).filter(
    (block) => slides && (types ? types[block] === "sliding_attention" : slides(block)),
  );
  return {
    ...equations,
    activation,
    blocks: config.num_hidden_layers,
    hidden: config.hidden_size,
    intermediate: config.intermediate_size,
    heads,
    keyHeads: config.num_key_value_heads ?? heads,
    headSize,
    epsilon: config.rms_norm_eps,
    tied: config.tie_word_embeddings,
    window: size && sliding.length > 0 ? { size, blocks: sliding, rope: slidingRope } : undefined,
    rope,
    context: Math.min(rope.context, (slidingRope ?? rope).context),
  };
}
