import { z } from "zod";
import { range } from "../../base/collections.js";
import { validate } from "../../base/json.js";
import { UserError } from "../../base/user-error.js";

/** Rotary position embeddings (RoPE), with any scaling for a longer context already applied. */
export interface Rope {
  /** Radians per position, for each of a head's pairs of dimensions. */
  readonly frequencies: readonly number[];
  /** Multiplies the cosines and sines. */
  readonly amplitude: number;
  /** The longest sequence that the model was made for. */
  readonly context: number;
}

const positive = z.number().positive();
const anyKeys = z.looseObject({}).nullish();

export const ropeFields = {
  max_position_embeddings: z.int().positive(),
  original_max_position_embeddings: positive.nullish(),
  partial_rotary_factor: z.number().nullish(),
  rope_theta: positive.nullish(),
  /** The scaling, as transformers 4 saves it. */
  rope_scaling: anyKeys,
  /** The scaling and `rope_theta`, as transformers 5 saves them: for all blocks, or for each kind. */
  rope_parameters: z.looseObject({ full_attention: anyKeys, sliding_attention: anyKeys }).nullish(),
};

export type RopeConfig = z.infer<z.ZodObject<typeof ropeFields>>;

const common = z.object({
  type: z.string().default("default"),
  rope_type: z.string().optional(),
  rope_theta: positive.optional(),
  partial_rotary_factor: z.number().nullish(),
  original_max_position_embeddings: positive.nullish(),
});
const linear = z.object({ factor: positive });
const llama3 = z.object({ factor: positive, low_freq_factor: positive, high_freq_factor: positive });
const yarn = z.object({
  factor: positive.nullish(),
  attention_factor: positive.nullish(),
  mscale: z.number().nullish(),
  mscale_all_dim: z.number().nullish(),
  beta_fast: z.number().nullish(),
  beta_slow: z.number().nullish(),
  truncate: z.boolean().default(true),
});

const clamp = (value: number, low: number, high: number) => Math.min(high, Math.max(low, value));

export function readRope(config: RopeConfig, headSize: number, file: string): Rope {
  const raw = config.rope_scaling ?? config.rope_parameters ?? {};
  const read = <T>(schema: z.ZodType<T>) => validate(schema, raw, `${file}, rope settings`);
  const settings = read(common);
  const type = settings.rope_type ?? settings.type;
  const theta = settings.rope_theta ?? config.rope_theta ?? 10_000;
  const context = config.max_position_embeddings;
  const trained =
    config.original_max_position_embeddings ?? settings.original_max_position_embeddings ?? context;
  if ((settings.partial_rotary_factor ?? config.partial_rotary_factor ?? 1) !== 1) {
    throw new UserError(
      `${file}: "partial_rotary_factor" is not supported. Give an ONNX export of this model.`,
    );
  }

  // Frequencies are rounded to fp32 at each step as PyTorch rounds: one unit in the last place is 1e-4 radians by position 2,000.
  const { fround } = Math;
  const plain = range(headSize / 2).map((pair) => fround(1 / fround(theta ** fround((2 * pair) / headSize))));
  /** Each frequency moves from its own value (share 0) to that divided by `factor` (share 1). */
  const slowed = (factor: number, share: (frequency: number, pair: number) => number) =>
    plain.map((frequency, pair) => frequency * (1 - clamp(share(frequency, pair), 0, 1) * (1 - 1 / factor)));

  switch (type) {
    case "default":
      return { frequencies: plain, amplitude: 1, context };
    case "linear": {
      const { factor } = read(linear);
      return {
        frequencies: slowed(factor, () => 1),
        amplitude: 1,
        context: Math.max(context, trained * factor),
      };
    }
    case "llama3": {
      const { factor, low_freq_factor: low, high_freq_factor: high } = read(llama3);
      const turns = (frequency: number) => (trained * frequency) / (2 * Math.PI);
      const frequencies = slowed(factor, (frequency) => (high - turns(frequency)) / (high - low));
      return { frequencies, amplitude: 1, context };
    }
    case "yarn": {
      const { attention_factor, mscale, mscale_all_dim, beta_fast, beta_slow, truncate, ...rest } =
        read(yarn);
      const factor = rest.factor ?? context / trained;
      const pairWith = (turns: number) =>
        (headSize * Math.log(trained / (turns * 2 * Math.PI))) / (2 * Math.log(theta));
      const [fast, slow] = [pairWith(beta_fast || 32), pairWith(beta_slow || 1)];
      const first = Math.max(0, truncate ? Math.floor(fast) : fast);
      const last = Math.min(headSize - 1, truncate ? Math.ceil(slow) : slow);
      const gain = (scale: number) => (factor <= 1 ? 1 : 0.1 * scale * Math.log(factor) + 1);
      return {
        frequencies: slowed(factor, (_, pair) => (pair - first) / (last - first || 0.001)),
        amplitude:
          attention_factor ?? (mscale && mscale_all_dim ? gain(mscale) / gain(mscale_all_dim) : gain(1)),
        context: Math.max(context, trained * factor),
      };
    }
    default:
      throw new UserError(
        `${file}: rope type "${type}" is not supported (default, linear, llama3 and yarn are). Give an ONNX export of this model.`,
      );
  }
}
