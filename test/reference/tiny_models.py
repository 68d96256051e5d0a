"""Builds the tiny checkpoints and adapters under test/fixtures/models, with transformers and PEFT.

Run reference_activations.py afterwards.
"""

import json
import shutil
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

FIXTURES = Path(__file__).parent.parent / "fixtures"
MODELS = FIXTURES / "models"
VOCABULARY = 384

# Each template has the habits of a real family: a date and trimming; an empty reasoning header; [INST] markers.
HEADERS = """{{- bos_token }}
{%- if not date_string is defined %}{%- set date_string = strftime_now("%d %b %Y") %}{%- endif %}
{{- "<|start|>date<|sep|>" + date_string + "<|eot|>" }}
{%- for message in messages %}
{{- "<|start|>" + message.role + "<|sep|>\\n" + message.content | trim + "<|eot|>" }}
{%- endfor %}
{%- if add_generation_prompt %}{{- "<|start|>assistant<|sep|>\\n" }}{%- endif %}"""
REASONING = """{%- for message in messages %}
{{- "<|start|>" + message.role + "\\n" }}
{%- if loop.last and message.role == "assistant" and "</think>" not in message.content %}
{{- "<think>\\n\\n</think>\\n\\n" }}
{%- endif %}
{{- message.content + "<|eot|>\\n" }}
{%- endfor %}
{%- if add_generation_prompt %}{{- "<|start|>assistant\\n" }}{%- endif %}"""
INSTRUCTIONS = """{%- for message in messages %}
{%- if message.role == "assistant" %}{{- " " + message.content | trim + " " + eos_token }}
{%- else %}{{- bos_token + "[INST] " + message.content | trim + " [/INST]" }}{%- endif %}
{%- endfor %}"""
# As in Gemma 3, the system prompt opens the first user turn, and the assistant is called "model".
TURNS = """{{- bos_token }}
{%- set has_system = messages[0].role == "system" %}
{%- for message in (messages[1:] if has_system else messages) %}
{{- "<|start|>" + ("model" if message.role == "assistant" else message.role) + "\\n" }}
{%- if loop.first and has_system %}{{- messages[0].content + "\\n\\n" }}{%- endif %}
{{- message.content | trim + "<|eot|>\\n" }}
{%- endfor %}
{%- if add_generation_prompt %}{{- "<|start|>model\\n" }}{%- endif %}"""


def corpus():
    rows = map(json.loads, (FIXTURES / "conversations.jsonl").read_text().splitlines())
    return [message["content"] for row in rows for message in row["messages"]] + ["\n\n\n"] * 20


def byte_tokenizer(template):
    tokenizer = Tokenizer(models.BPE())
    words = Regex(r" ?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(words, "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - 2,
        special_tokens=["<|bos|>", "<|start|>", "<|sep|>", "<|eot|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    tokenizer.add_tokens(["<think>", "</think>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|bos|>", eos_token="<|eot|>", chat_template=template
    )


def piece_tokenizer(legacy):
    """SentencePiece as in Llama 2, which marks a space after every control token, or as in later Mistrals."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY, special_tokens=reserved, limit_alphabet=40)
    tokenizer.train_from_iterator(corpus(), trainer)
    state = json.loads(tokenizer.to_str())
    state["added_tokens"] = state["added_tokens"][:3]
    state["model"]["byte_fallback"] = True
    tokenizer = Tokenizer.from_str(json.dumps(state))
    if legacy:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = (
        None if legacy else pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=INSTRUCTIONS
    )


def randomise(model, wanted=lambda name: True):
    """Norms of one and biases of zero would hide a graph that left them out."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if not wanted(name):
                continue
            if "magnitude" in name:
                parameter.mul_(torch.empty_like(parameter).uniform_(0.7, 1.3))
            elif "norm" in name:
                parameter.uniform_(0.5, 1.5).sub_(1 if "gemma" in model.config.model_type else 0)
            else:
                parameter.normal_(0, 0.2)


def to_first_generation(folder):
    """Rewrites a checkpoint as transformers 4 saved it."""
    config = json.loads((folder / "config.json").read_text())
    text = config.get("text_config", config)
    rope = text.pop("rope_parameters")
    if "full_attention" in rope:
        # The published Gemma 3 configs leave out what is a default, both rope bases among it.
        rope = rope["full_attention"]
        text["sliding_window_pattern"] = text.pop("_sliding_window_pattern")
        for key in ["hidden_activation", "query_pre_attn_scalar", "tie_word_embeddings"]:
            del text[key]
        del rope["rope_theta"]
    else:
        text["rope_theta"] = rope.pop("rope_theta")
        rope["type"] = rope.pop("rope_type")
    text["rope_scaling"] = None if rope.get("type") == "default" else rope
    text.pop("layer_types", None)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings["chat_template"] = (folder / "chat_template.jinja").read_text()
    settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))
    (folder / "chat_template.jinja").unlink()


def save_model(name, family, tokenizer, dtype, old=False, shard="1GB", vision=None, **settings):
    torch.manual_seed(0)
    defaults = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    text = defaults | settings
    config = AutoConfig.for_model(family, **{"text_config": text, **vision} if vision else text)
    model = AutoModelForCausalLM.from_config(config)
    randomise(model)
    model.to(dtype).save_pretrained(MODELS / name, max_shard_size=shard)
    tokenizer.save_pretrained(MODELS / name)
    if old:
        to_first_generation(MODELS / name)


def save_adapter(name, base, new_tokens=(), **settings):
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_pretrained(MODELS / base, dtype=torch.float32)
    if new_tokens:
        tokenizer = AutoTokenizer.from_pretrained(MODELS / base)
        tokenizer.add_tokens(list(new_tokens))
        tokenizer.save_pretrained(MODELS / name)
        model.resize_token_embeddings(len(tokenizer))
    model = get_peft_model(
        model, LoraConfig(**{"r": 2, "lora_alpha": 3, "target_modules": "all-linear"} | settings)
    )
    trainable = {key for key, parameter in model.named_parameters() if parameter.requires_grad}
    randomise(model, trainable.__contains__)
    model.save_pretrained(MODELS / name)
    (MODELS / name / "README.md").unlink()
    file = MODELS / name / "adapter_config.json"
    config = json.loads(file.read_text()) | {"base_model_name_or_path": f"test/fixtures/models/{base}"}
    file.write_text(json.dumps(config, indent=2))


def to_tinker(folder):
    """Rewrites an adapter as Tinker saves it: its own name for the head, and none of the base model's weights."""
    file = folder / "adapter_model.safetensors"
    factors = {key: tensor for key, tensor in load_file(file).items() if ".lora_" in key}
    save_file({key.replace("lm_head", "model.unembed_tokens"): each for key, each in factors.items()}, file)
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"target_modules": "all-linear"}, indent=2))


def rope(kind, theta, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": theta, **settings}}


def main():
    shutil.rmtree(MODELS, ignore_errors=True)
    bf16, f16, f32 = torch.bfloat16, torch.float16, torch.float32
    headers, reasoning = byte_tokenizer(HEADERS), byte_tokenizer(REASONING)
    short = {"original_max_position_embeddings": 64}
    llama3 = rope("llama3", 5e5, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **short)
    linear = rope("linear", 1e4, factor=2.0)
    biases = {"attention_bias": True, "mlp_bias": True}
    upper_window = {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1}

    save_model("llama3", "llama", headers, bf16, tie_word_embeddings=True, head_dim=16, **llama3)
    save_model("llama3-old-config", "llama", headers, bf16, old=True, head_dim=16, **llama3)
    save_model(
        "llama2", "llama", piece_tokenizer(True), f16, True, "60KB", num_key_value_heads=4, **linear, **biases
    )
    save_model("llama-plain", "llama", piece_tokenizer(True), f16, old=True, num_key_value_heads=4)
    save_model("mistral", "mistral", piece_tokenizer(False), f32, sliding_window=12, **rope("default", 1e6))
    save_model("qwen2", "qwen2", reasoning, bf16, old=True, **upper_window, **rope("default", 1e6))
    save_model("qwen3", "qwen3", reasoning, bf16, head_dim=16, **rope("yarn", 1e4, factor=8.0, **short))

    turns = byte_tokenizer(TURNS)
    gemma = {"head_dim": 16, "sliding_window": 12, "pad_token_id": None}
    # The caps are low enough to bend the scores and logits of so small a model.
    caps = {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0}
    two_ropes = {
        "full_attention": {"rope_type": "linear", "rope_theta": 5e4, "factor": 8.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
    }
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = {"vision_config": {**sizes, "image_size": 4, "patch_size": 2}, "mm_tokens_per_image": 4}
    gemma3 = {**gemma, "sliding_window_pattern": 2}
    published = {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    save_model("gemma2", "gemma2", turns, bf16, old=True, query_pre_attn_scalar=12, **gemma, **caps)
    save_model(
        "gemma3", "gemma3_text", turns, bf16, query_pre_attn_scalar=24, rope_parameters=two_ropes, **gemma3
    )
    save_model("gemma3-vision", "gemma3", turns, bf16, old=True, vision=vision, **gemma3, **published)
    save_model("olmo2", "olmo2", headers, bf16, pad_token_id=None, **rope("default", 5e5))

    patterns = {
        "rank_pattern": {"layers.1.self_attn.q_proj": 4, "up_proj": 3},
        "alpha_pattern": {r"layers\.[02]\.mlp\.down_proj": 7, "^model.layers.1.*v_proj": 1},
    }
    embedding = ["embed_tokens", "q_proj"]
    untied = "llama3-old-config"
    save_adapter("lora", "llama3")
    save_adapter("rslora-patterns", "llama3", use_rslora=True, **patterns)
    save_adapter("dora", "qwen2", use_dora=True)
    save_adapter("lora-biases", "llama2", bias="all", lora_bias=True)
    save_adapter("saved-modules", untied, modules_to_save=["lm_head", "input_layernorm"])
    save_adapter("saved-embedding-tied", "llama3", modules_to_save=["embed_tokens"])
    save_adapter(
        "saved-embedding-kept-tied", "llama3", modules_to_save=["embed_tokens"], ensure_weight_tying=True
    )
    save_adapter("embedding-lora-tied", "llama3", target_modules=embedding)
    save_adapter("embedding-lora-kept-tied", "llama3", target_modules=embedding, ensure_weight_tying=True)
    save_adapter("embedding-dora", untied, target_modules=[*embedding, "lm_head"], use_dora=True)
    save_adapter("resized-saved", untied, ["<tier>", "</tier>"], modules_to_save=["embed_tokens", "lm_head"])
    save_adapter("resized", "llama3", new_tokens=["<tier>", "</tier>"])
    save_adapter("gemma2-lora", "gemma2", target_modules=[*embedding, "down_proj"])
    save_adapter("gemma3-vision-lora", "gemma3-vision", modules_to_save=["post_feedforward_layernorm"])
    save_adapter("olmo2-dora", "olmo2", use_dora=True)

    linears = [f"{name}_proj" for name in ["q", "k", "v", "o", "gate", "up", "down"]]
    for name, base in {"tinker": "qwen3", "tinker-tied": "llama3"}.items():
        save_adapter(name, base, target_modules=[*linears, "lm_head"])
        to_tinker(MODELS / name)

    # So many tokens are trained that both the prompts and the greedy continuations depend on them.
    some, others = list(range(VOCABULARY - 1, 0, -3)), list(range(0, VOCABULARY, 4))
    both = {"embed_tokens": some, "lm_head": others}
    for name, base, tokens in [
        ("tokens", untied, some),
        ("tokens-tied", "gemma3", some),
        ("tokens-both", untied, both),
        ("tokens-both-tied", "llama3", both),
    ]:
        save_adapter(name, base, target_modules=["q_proj"], trainable_token_indices=tokens)
    added = [*some, VOCABULARY, VOCABULARY + 1]
    save_adapter("tokens-resized", "llama3", ["<tier>", "</tier>"], trainable_token_indices=added)


if __name__ == "__main__":
    main()
