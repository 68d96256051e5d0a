// Checkpoints with a real model's shape and random weights. Time and memory depend on the shape alone.
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { range } from "../../dist/base/collections.js";
import { writeWhole } from "../../dist/base/files.js";
import { writeJson } from "../../dist/base/json.js";
import { openRepository } from "../../dist/checkpoint/open-network.js";
import { normal, seededRandom } from "../../dist/math/random.js";

export const SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

const llama3 = (hidden, intermediate, heads, blocks, tied = false) => ({
  model_type: "llama",
  hidden_size: hidden,
  intermediate_size: intermediate,
  num_attention_heads: heads,
  num_key_value_heads: 8,
  num_hidden_layers: blocks,
  tie_word_embeddings: tied,
  vocab_size: 128_256,
  max_position_embeddings: 131_072,
  rope_theta: 500_000,
});

export const SHAPES = {
  "1B": llama3(2048, 8192, 32, 16, true),
  "8B": llama3(4096, 14_336, 32, 32),
  "70B": llama3(8192, 28_672, 64, 80),
};

/** Each linear layer's name and [outputs, inputs]. */
export function linearLayers({ hidden_size: hidden, intermediate_size: wide, ...config }) {
  const keys = (hidden / config.num_attention_heads) * config.num_key_value_heads;
  const shapes = {
    "self_attn.q_proj": [hidden, hidden],
    "self_attn.k_proj": [keys, hidden],
    "self_attn.v_proj": [keys, hidden],
    "self_attn.o_proj": [hidden, hidden],
    "mlp.gate_proj": [wide, hidden],
    "mlp.up_proj": [wide, hidden],
    "mlp.down_proj": [hidden, wide],
  };
  return range(config.num_hidden_layers).flatMap((block) =>
    Object.entries(shapes).map(([name, shape]) => [`model.layers.${block}.${name}`, shape]),
  );
}

function bf16(length, draw) {
  const floats = Float32Array.from({ length }, draw);
  return new Uint8Array(Uint16Array.from(new Uint32Array(floats.buffer), (bits) => bits >>> 16).buffer);
}

/** Each matrix repeats a stretch of noise of its own length, as ONNX Runtime would keep equal matrices once. Norms are ones. */
function* safetensors(tensors) {
  const random = seededRandom("weights");
  const noise = bf16(1_000_003, () => 0.02 * normal(random));
  const sizes = tensors.map(([, shape]) => shape.reduce((bytes, extent) => bytes * extent, 2));
  let end = 0;
  const entries = tensors.map(([name, shape], index) => {
    end += sizes[index];
    return [name, { dtype: "BF16", shape, data_offsets: [end - sizes[index], end] }];
  });
  const json = JSON.stringify(Object.fromEntries(entries));
  const header = Buffer.from(json.padEnd(Math.ceil(json.length / 8) * 8));
  yield* [new Uint8Array(BigUint64Array.of(BigInt(header.length)).buffer), header];
  for (const [index, [, shape]] of tensors.entries()) {
    const source = shape.length === 1 ? bf16(shape[0], () => 1) : noise.subarray(4 * index);
    for (let left = sizes[index]; left > 0; left -= source.length) yield source.subarray(0, left);
  }
}

/** With the small model's tokenizer, which uses only part of the vocabulary. */
export async function writeShape(folder, config) {
  const { hidden_size: hidden, vocab_size: vocabulary } = config;
  const norms = range(config.num_hidden_layers).flatMap((block) =>
    ["input", "post_attention"].map((name) => `model.layers.${block}.${name}_layernorm`),
  );
  const tensors = [
    ...["model.embed_tokens", ...(config.tie_word_embeddings ? [] : ["lm_head"])].map((name) => [
      name,
      [vocabulary, hidden],
    ]),
    ...[...norms, "model.norm"].map((name) => [name, [hidden]]),
    ...linearLayers(config),
  ];
  await writeWhole(
    join(folder, "model.safetensors"),
    safetensors(tensors.map(([name, shape]) => [`${name}.weight`, shape])),
  );
  await writeJson(join(folder, "config.json"), config);
  const small = await openRepository(SMALL_MODEL, {});
  for (const name of ["tokenizer.json", "tokenizer_config.json"])
    await copyFile(await small.fetch(name), join(folder, name));
  return folder;
}

/** A LoRA on all seven projections. */
export async function writeAdapter(folder, config, rank) {
  const tensors = linearLayers(config).flatMap(([name, [outputs, inputs]]) => [
    [`base_model.model.${name}.lora_A.weight`, [rank, inputs]],
    [`base_model.model.${name}.lora_B.weight`, [outputs, rank]],
  ]);
  await writeWhole(join(folder, "adapter_model.safetensors"), safetensors(tensors));
  await writeJson(join(folder, "adapter_config.json"), { peft_type: "LORA", r: rank, lora_alpha: rank });
  return folder;
}
