import { z } from "zod";
import { readJson, validate } from "../../base/json.js";
import { option, UserError } from "../../base/user-error.js";
import { type Repository, requireFile } from "../repository.js";
import { readWeights, type Weights } from "./weights.js";

export const ADAPTER_CONFIG = "adapter_config.json";

/** A PEFT LoRA adapter. */
export interface Adapter {
  readonly repository: Repository;
  readonly weights: Weights;
  /** The base model that it names. */
  readonly base?: string;
  readonly dora: boolean;
  /** Whether a whole matrix saved for this module is a copy, which a tied head does not follow. */
  copies(module: string): boolean;
  /** The tokens whose rows of a module it replaces, by the module's short name. */
  trainedTokens(module: string): readonly number[] | undefined;
  /** The rank and the scale of B·A for a module, by its full name. */
  lora(module: string): { readonly rank: number; readonly scale: number };
}

const patterns = z.record(z.string(), z.number()).nullish();
const tokenIds = z.array(z.int().nonnegative());
const configSchema = z.object({
  base_model_name_or_path: z.string().nullish(),
  revision: z.string().nullish(),
  r: z.int().positive(),
  lora_alpha: z.number(),
  rank_pattern: patterns,
  alpha_pattern: patterns,
  use_rslora: z.boolean().default(false),
  use_dora: z.boolean().default(false),
  modules_to_save: z.array(z.string()).nullish(),
  trainable_token_indices: z.union([tokenIds, z.record(z.string(), tokenIds)]).nullish(),
  ensure_weight_tying: z.boolean().default(false),
  init_lora_weights: z.union([z.boolean(), z.string()]).default(true),
});

const HARMLESS_INITIALISATIONS = [true, false, "gaussian", "eva", "orthogonal"];

/** PEFT's variants are switched on by keys of these shapes, so one that is new to us is refused too. */
const VARIANT_KEY = /^use_|_config$|^(alora_invocation_tokens|layer_replication|target_parameters)$/;
const HANDLED_KEYS = [
  "use_rslora",
  "use_dora",
  "eva_config",
  "corda_config",
  "loftq_config",
  "runtime_config",
];

const isSet = (value: unknown) =>
  value && typeof value === "object" ? Object.keys(value).length > 0 : !!value;

/** The value of the first pattern that matches the end of a module's name, as in PEFT. */
function matcher(table: z.infer<typeof patterns>, file: string): (module: string) => number | undefined {
  const rules = Object.entries(table ?? {}).map(([pattern, value]) => {
    try {
      return { regex: new RegExp(`^(.*\\.)?(${pattern})$`), value };
    } catch {
      throw new UserError(
        `${file}: the pattern "${pattern}" cannot be read. Write the module's name instead.`,
      );
    }
  });
  return (module) => rules.find(({ regex }) => regex.test(module))?.value;
}

export async function readAdapter(repository: Repository): Promise<Adapter> {
  const file = await requireFile(
    repository,
    ADAPTER_CONFIG,
    "Give the folder that PEFT's save_pretrained() wrote.",
  );
  const unsupported = (what: string) =>
    new UserError(
      `${file}: ${what}. Merge the adapter with PEFT's merge_and_unload(), and give that as ${option("model")}.`,
    );

  const raw = await readJson(file, z.looseObject({ peft_type: z.string() }));
  if (raw.peft_type !== "LORA") throw unsupported(`"${raw.peft_type}" adapters are not supported, only LORA`);
  const config = validate(configSchema, raw, file);
  if (!HARMLESS_INITIALISATIONS.includes(config.init_lora_weights)) {
    throw unsupported(`initialisation "${config.init_lora_weights}" changed the base model's weights`);
  }
  const variant = Object.keys(raw).find(
    (key) => VARIANT_KEY.test(key) && !HANDLED_KEYS.includes(key) && isSet(raw[key]),
  );
  if (variant) throw unsupported(`"${variant}" is not supported`);

  const [rankOf, alphaOf] = [matcher(config.rank_pattern, file), matcher(config.alpha_pattern, file)];
  const { base_model_name_or_path: base, revision, trainable_token_indices: tokens } = config;
  const tokensByModule = Object.entries(Array.isArray(tokens) ? { embed_tokens: tokens } : (tokens ?? {}));
  return {
    repository,
    weights: await readWeights(repository, "adapter_model"),
    base: base ? `${base}${revision ? `@${revision}` : ""}` : undefined,
    dora: config.use_dora,
    copies: (module) =>
      !config.ensure_weight_tying && !!config.modules_to_save?.some((name) => name.endsWith(module)),
    trainedTokens: (module) => tokensByModule.find(([name]) => name.endsWith(module))?.[1],
    lora(module) {
      const rank = rankOf(module) ?? config.r;
      const alpha = alphaOf(module) ?? config.lora_alpha;
      return { rank, scale: alpha / (config.use_rslora ? Math.sqrt(rank) : rank) };
    },
  };
}
