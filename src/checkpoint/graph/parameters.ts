import { UserError } from "../../base/user-error.js";
import { externalTensor } from "../../onnx/edit-graph.js";
import { DataType, type GraphBuilder, type Value } from "../../onnx/graph-builder.js";
import type { TensorRange } from "../../safetensors.js";
import type { Adapter } from "./adapter.js";
import type { Weights } from "./weights.js";

const DATA_TYPES: Readonly<Record<string, DataType>> = {
  F32: DataType.FLOAT,
  F16: DataType.FLOAT16,
  BF16: DataType.BFLOAT16,
};

const EMBEDDING = "embed_tokens";

/**
 * Tensors that are saved but never computed with: frequencies that the config gives, the module that a saved copy
 * replaces, and the parts of a multimodal model that only images pass through.
 */
const SPARE = /rotary_emb\.inv_freq$|\.original_module\.|^(vision_tower|multi_modal_projector)\./;

interface NamedTensor extends TensorRange {
  /** The name in its file. */
  readonly key: string;
}

/** A name without its wrappers: "layers.0.mlp.up_proj.weight" in a checkpoint and an adapter alike. */
const shortName = (key: string): string =>
  key
    .replace(/^(base_model\.model\.)?(model\.)?(language_model\.(model\.)?)?/, "")
    .replace(/\.(base_layer|modules_to_save|token_adapter)(?=\.)/g, "")
    // Tinker has its own name for the head.
    .replace(/^unembed_tokens\./, "lm_head.");

const byShortName = (weights?: Weights): Map<string, NamedTensor> =>
  new Map([...(weights?.tensors ?? [])].map(([key, tensor]) => [shortName(key), { ...tensor, key }]));

/**
 * Puts a checkpoint's parameters into a graph as fp32 values, with the adapter merged in. They are byte ranges of
 * the safetensors files, and the runtime folds the casts and merges once, as it loads.
 */
export class Parameters {
  private readonly base: Map<string, NamedTensor>;
  private readonly adapted: Map<string, NamedTensor>;
  private readonly used = new Set<NamedTensor>();

  constructor(
    private readonly builder: GraphBuilder,
    private readonly weights: Weights,
    private readonly adapter?: Adapter,
  ) {
    this.base = byShortName(weights);
    this.adapted = byShortName(adapter?.weights);
  }

  /** The rows of the embedding, which an adapter may have resized. */
  get vocabulary(): number {
    return this.find(`${EMBEDDING}.weight`).shape[0]!;
  }

  vector(name: string, length: number): Value {
    return this.load(this.find(name), [length]);
  }

  /** A linear layer's weight, [outputs, inputs]. */
  matrix(module: string, outputs: number, inputs: number, tensor = this.find(`${module}.weight`)): Value {
    const weight = this.load(tensor, [outputs, inputs]);
    return this.merged(weight, module, ["lora_A.weight", "lora_B.weight"], outputs, inputs) ?? weight;
  }

  /** A linear layer's bias, if the architecture or the adapter gives it one. */
  bias(module: string, outputs: number, hasBias: boolean): Value | undefined {
    const { builder } = this;
    const own = hasBias ? this.vector(`${module}.bias`, outputs) : undefined;
    const extra = this.adapted.get(`${module}.lora_B.bias`);
    if (!extra) return own;
    const scaled = builder.op("Mul", [this.load(extra, [outputs]), builder.scalar(this.loraOf(extra).scale)]);
    return own ? builder.op("Add", [own, scaled]) : scaled;
  }

  /** The embeddings of `tokens`. The table stays in its stored type unless an adapter changes it. */
  embed(tokens: Value, hidden: number): Value {
    const { builder, vocabulary } = this;
    const stored = this.stored(this.find(`${EMBEDDING}.weight`), [vocabulary, hidden]);
    const table = this.withTrainedTokens(stored, hidden, EMBEDDING);
    const columns = builder.transpose(builder.cast(table, DataType.FLOAT), 1, 0);
    const merged = this.merged(
      columns,
      EMBEDDING,
      ["lora_embedding_A", "lora_embedding_B"],
      hidden,
      vocabulary,
    );
    const rows = builder.op("Gather", [merged ? builder.transpose(merged, 1, 0) : table, tokens]);
    return builder.cast(rows, DataType.FLOAT);
  }

  /** The head's weight. A tied head is the embedding with its trained tokens but before any LoRA, as in PEFT. */
  head(hidden: number, tied: boolean): Value {
    const embedding = `${EMBEDDING}.weight`;
    const own = !tied || this.base.has("lm_head.weight") || this.adapted.has("lm_head.weight");
    const original = this.adapter?.copies(EMBEDDING) ? this.base.get(embedding) : undefined;
    const tensor = own ? this.find("lm_head.weight") : (original ?? this.find(embedding));
    const weight = this.matrix("lm_head", this.vocabulary, hidden, tensor);
    return this.withTrainedTokens(weight, hidden, "lm_head", tied ? EMBEDDING : undefined);
  }

  /** Refuses any tensor that the graph did not use, as the graph would then not be the model. */
  refuseUnused(): void {
    const unused = (tensors: Map<string, NamedTensor>) =>
      [...tensors].find(([name, tensor]) => !this.used.has(tensor) && !SPARE.test(name))?.[1];
    const [inAdapter, inBase] = [unused(this.adapted), unused(this.base)];
    if (inAdapter) {
      throw new UserError(
        `${inAdapter.file}: tensor "${inAdapter.key}" has no place in ${this.weights.location}. Check that this is the adapter's base model, or merge the two with PEFT's merge_and_unload().`,
      );
    }
    if (inBase) {
      throw new UserError(
        `${inBase.file}: tensor "${inBase.key}" has no place in the model that config.json describes. Check that the two belong together.`,
      );
    }
  }

  /**
   * A module's table, [vocabulary, hidden], with the rows that the adapter trained for it, or else for the module
   * that it is tied to. PEFT calls those rows a delta, but they replace the table's.
   */
  private withTrainedTokens(table: Value, hidden: number, module: string, tiedTo = module): Value {
    const { builder, adapter, vocabulary } = this;
    const tokens = adapter?.trainedTokens(module) ?? adapter?.trainedTokens(tiedTo);
    if (!adapter || !tokens?.length) return table;
    const { location } = adapter.repository;
    const rowsOf = (name: string) => this.adapted.get(`${name}.trainable_tokens_delta`);
    const rows = rowsOf(module) ?? rowsOf(tiedTo);
    if (!rows) {
      throw new UserError(
        `${location}: has "trainable_token_indices" for ${module}, but not the rows that were trained. Save the adapter again.`,
      );
    }
    const unknown = tokens.find((token) => token >= vocabulary);
    if (unknown !== undefined) {
      throw new UserError(
        `${location}: trains token ${unknown}, and the model has ${vocabulary} tokens. Give the base model with the resized vocabulary, or save the adapter with save_embedding_layers=True.`,
      );
    }
    const places = builder.cast(builder.int32s(tokens, [tokens.length, 1]), DataType.INT64);
    const trained = this.load(rows, [tokens.length, hidden]);
    return builder.op("ScatterND", [builder.cast(table, DataType.FLOAT), places, trained]);
  }

  /** A weight with its LoRA merged in, W + s·B·A, and for DoRA each row rescaled to its learned length. */
  private merged(
    weight: Value,
    module: string,
    [nameA, nameB]: [string, string],
    outputs: number,
    inputs: number,
  ): Value | undefined {
    const { builder } = this;
    const a = this.adapted.get(`${module}.${nameA}`);
    if (!a) return undefined;
    const partner = (...names: string[]): NamedTensor => {
      const tensor = names.map((name) => this.adapted.get(`${module}.${name}`)).find(Boolean);
      if (tensor) return tensor;
      throw new UserError(`${a.file}: has "${a.key}" but not its ${names[0]}. Save the adapter again.`);
    };
    const { rank, scale } = this.loraOf(a);
    const factors = [this.load(partner(nameB), [outputs, rank]), this.load(a, [rank, inputs])];
    const sum = builder.op("Gemm", [...factors, weight], { alpha: { float: scale } });
    if (!this.adapter?.dora) return sum;

    const lengths = this.load(partner("lora_magnitude_vector", "lora_magnitude_vector.weight"), [outputs]);
    const norms = builder.op("ReduceL2", [sum, builder.ints(1)]);
    return builder.op("Mul", [sum, builder.op("Div", [builder.reshape(lengths, -1, 1), norms])]);
  }

  private loraOf({ key }: NamedTensor) {
    return this.adapter!.lora(key.replace(/^base_model\.model\./, "").replace(/\.lora_.*/, ""));
  }

  /** A tensor by its short name. A whole tensor that the adapter brings replaces the base model's. */
  private find(name: string): NamedTensor {
    const base = this.base.get(name);
    if (base) this.used.add(base);
    const tensor = this.adapted.get(name) ?? base;
    if (tensor) return tensor;
    throw new UserError(
      `${this.weights.location}: has no tensor "${name}", which config.json calls for. Check that the checkpoint is a whole causal language model.`,
    );
  }

  private stored(tensor: NamedTensor, shape: readonly number[]): Value {
    const { file, key, dtype } = tensor;
    const dataType = DATA_TYPES[dtype];
    if (!dataType) {
      throw new UserError(
        `${file}: "${key}" is ${dtype}, so it is quantised. Give F32, F16 or BF16 weights.`,
      );
    }
    if (tensor.shape.join() !== shape.join()) {
      throw new UserError(
        `${file}: "${key}" has shape [${tensor.shape.join(", ")}], and [${shape.join(", ")}] is needed. Check that the weights, their config and the base model belong together.`,
      );
    }
    this.used.add(tensor);
    return this.builder.initializer({ dataType, dims: shape.map(BigInt), ...externalTensor(tensor) });
  }

  private load(tensor: NamedTensor, shape: readonly number[]): Value {
    return this.builder.cast(this.stored(tensor, shape), DataType.FLOAT);
  }
}
