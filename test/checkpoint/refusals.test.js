import { readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/open-checkpoint.js";
import { copyOf, model } from "../support/models.js";

const refusal = (message) => ({ name: "UserError", message: expect.stringMatching(message) });

test.for([
  [{ model_type: "phi3" }, /architecture "phi3" is not supported/],
  [{ model_type: "gemma3_text", use_bidirectional_attention: true }, /is an encoder/],
  [{ rope_parameters: { rope_type: "longrope" } }, /rope type "longrope"/],
  [{ rope_parameters: { rope_type: "llama3", factor: 8 } }, /rope settings: correct "low_freq_factor"/],
  [{ partial_rotary_factor: 0.5 }, /partial_rotary_factor/],
  [{ quantization_config: { quant_method: "gptq" } }, /already quantised/],
  [{ hidden_act: "gelu" }, /activation "gelu"/],
  [{ num_hidden_layers: 2 }, /tensor "model.layers.2.* has no place/],
  [{ num_hidden_layers: 4 }, /has no tensor "layers.3/],
  [{ head_dim: 8 }, /q_proj.weight" has shape \[64, 32\], and \[32, 32\] is needed/],
  [{ tie_word_embeddings: false }, /has no tensor "lm_head.weight"/],
])("a config with %j is refused", async ([changes, message]) => {
  const folder = copyOf(model("llama3"), { "config.json": changes });
  await expect(openCheckpoint({ model: folder })).rejects.toMatchObject(refusal(message));
});

test.for([
  ["truncated", (file) => truncateSync(file, 9000), /model.safetensors: truncated at 9000 bytes/],
  ["empty", (file) => truncateSync(file, 0), /not a safetensors file/],
  [
    "an LFS pointer",
    (file) => writeFileSync(file, "version https://git-lfs.github.com/spec/v1\n"),
    /git lfs pull/,
  ],
  [
    "pickled",
    (file) => renameSync(file, join(file, "../pytorch_model.bin")),
    /pytorch_model.bin is a pickle/,
  ],
  [
    "integers",
    (file) => writeFileSync(file, readFileSync(file, "latin1").replace('"BF16"', '"I16" '), "latin1"),
    /is I16, so it is quantised/,
  ],
])("weights that are %s are refused", async ([, damage, message]) => {
  const folder = copyOf(model("llama3"));
  damage(join(folder, "model.safetensors"));
  await expect(openCheckpoint({ model: folder })).rejects.toMatchObject(refusal(message));
});

test("a missing shard is named", async () => {
  const folder = copyOf(model("llama2"));
  rmSync(join(folder, "model-00002-of-00002.safetensors"));
  await expect(openCheckpoint({ model: folder })).rejects.toMatchObject(
    refusal(/has no model-00002-of-00002/),
  );
});

test.for([
  ["lora", { peft_type: "IA3" }, /"IA3" adapters are not supported/],
  ["lora", { init_lora_weights: "pissa_niter_4" }, /"pissa_niter_4" changed the base model's weights/],
  ["lora", { alora_invocation_tokens: [1, 2] }, /"alora_invocation_tokens" is not supported/],
  ["lora", { use_something_new: true }, /"use_something_new" is not supported/],
  ["lora", { use_dora: true }, /but not its lora_magnitude_vector/],
  ["lora", { r: 4 }, /lora_B.weight" has shape \[64, 2\], and \[64, 4\] is needed/],
  ["lora", { base_model_name_or_path: "/nowhere/base" }, /base model cannot be opened.*--model/],
  ["lora", { trainable_token_indices: [1] }, /"trainable_token_indices" for embed_tokens, but not the rows/],
  ["tokens", { trainable_token_indices: [384] }, /trains token 384, and the model has 384 tokens/],
  ["tokens", { trainable_token_indices: null }, /trainable_tokens_delta" has no place/],
  ["dora", { use_dora: false }, /tensor ".*lora_magnitude_vector" has no place/],
])("adapter %s with %j is refused", async ([name, changes, message]) => {
  const adapter = copyOf(model(name), { "adapter_config.json": changes });
  await expect(openCheckpoint({ adapter })).rejects.toMatchObject(refusal(message));
});

test("--model overrides the adapter's base, and an adapter given as --model is applied", async () => {
  const fingerprintOf = async (options) => (await openCheckpoint(options)).provenance.fingerprint;
  const moved = copyOf(model("lora"), {
    "adapter_config.json": { base_model_name_or_path: "/nowhere/base" },
  });
  const { provenance } = await openCheckpoint({ model: model("llama3"), adapter: moved });
  expect(provenance.source).toMatchObject({ model: model("llama3"), adapter: moved });
  expect(await fingerprintOf({ model: model("lora") })).toBe(await fingerprintOf({ adapter: model("lora") }));
  expect(await fingerprintOf({ model: model("lora") })).not.toBe(
    await fingerprintOf({ model: model("llama3") }),
  );
});

test("an adapter for another model is refused", async () => {
  await expect(openCheckpoint({ model: model("qwen2"), adapter: model("lora") })).rejects.toMatchObject(
    refusal(/belong together/),
  );
});
