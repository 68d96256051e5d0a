"""Writes what transformers and PEFT compute in fp32, one transcript at a time, for each fixture checkpoint.

Each file under test/fixtures/activations is a store's shard, with the token ids and greedy continuations beside
the ids in its metadata. Give a model, an output file and maybe an adapter to do the same for another checkpoint.
"""

import json
import sys
from pathlib import Path
from tempfile import mkdtemp

import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

FIXTURES = Path(__file__).parent.parent / "fixtures"
CONVERSATIONS = [json.loads(line) for line in (FIXTURES / "conversations.jsonl").read_text().splitlines()]
GREEDY_TOKENS = 12


def as_peft(adapter):
    """Tinker's adapters are converted as its cookbook does, with the head renamed and the targets listed."""
    tensors = load_file(Path(adapter) / "adapter_model.safetensors")
    if not any("unembed_tokens" in key for key in tensors):
        return adapter
    folder = Path(mkdtemp())
    tensors = {key.replace("model.unembed_tokens", "lm_head"): each for key, each in tensors.items()}
    save_file(tensors, folder / "adapter_model.safetensors")
    config = json.loads((Path(adapter) / "adapter_config.json").read_text())
    config["target_modules"] = sorted({key.split(".")[-3] for key in tensors})
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def load(base, adapter=None):
    has_tokenizer = adapter and (Path(adapter) / "tokenizer.json").exists()
    # This class follows tokenizer.json, where AutoTokenizer may put a family's usual rules in its place.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(adapter if has_tokenizer else base)
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32, attn_implementation="eager")
    if has_tokenizer:
        model.resize_token_embeddings(len(tokenizer))
    if adapter:
        model = PeftModel.from_pretrained(model, as_peft(adapter)).get_base_model()
    return tokenizer, model.eval()


def tokenise(tokenizer, messages):
    """The ids up to the end of the response, the prompt's length, and where the response starts."""

    def render(turns, **options):
        text = tokenizer.apply_chat_template(turns, tokenize=False, date_string="26 Jul 2024", **options)
        return text, tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)

    prompt_text, prompt = render(messages[:-1], add_generation_prompt=True)
    text, whole = render(messages)
    begin = text.index(messages[-1]["content"], len(prompt_text))
    end = begin + len(messages[-1]["content"])
    own = [index for index, (left, right) in enumerate(whole.offset_mapping) if right > begin and left < end]
    assert whole.input_ids[: len(prompt.input_ids)] == prompt.input_ids
    return whole.input_ids[: own[-1] + 1], len(prompt.input_ids), own[0]


def residuals(model, ids):
    """[layers, tokens, hidden], the last layer before the final norm."""
    found = []
    decoder = model.get_decoder()
    modules = [*decoder.layers, decoder.norm]
    hooks = [
        module.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0][0])) for module in modules
    ]
    model(torch.tensor([ids]))
    for hook in hooks:
        hook.remove()
    return torch.stack(found)


def greedy(model, ids, end):
    output = model.generate(
        torch.tensor([ids]), do_sample=False, max_new_tokens=GREEDY_TOKENS, pad_token_id=end
    )
    return [token for token in output[0, len(ids) :].tolist() if token != end]


@torch.no_grad()
def write_reference(base, file, adapter=None):
    tokenizer, model = load(base, adapter)
    rows, details = [], []
    for conversation in CONVERSATIONS:
        ids, prompt_length, start = tokenise(tokenizer, conversation["messages"])
        stream = residuals(model, ids)
        rows.append(
            {
                "prompt": stream[:, prompt_length - 1],
                "response": stream[:, start:].mean(1),
                "final": stream[:, -1],
            }
        )
        details.append({"tokens": ids, "greedy": greedy(model, ids[:prompt_length], tokenizer.eos_token_id)})
    tensors = {
        f"{position}.{layer}": torch.stack([row[position][layer] for row in rows])
        for position in rows[0]
        for layer in range(len(rows[0][position]))
    }
    ids = json.dumps([conversation["id"] for conversation in CONVERSATIONS])
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, file, metadata={"ids": ids, "details": json.dumps(details, separators=(",", ":"))})


def main():
    for folder in sorted((FIXTURES / "models").iterdir()):
        file = FIXTURES / "activations" / f"{folder.name}.safetensors"
        if (folder / "adapter_config.json").exists():
            base = json.loads((folder / "adapter_config.json").read_text())["base_model_name_or_path"]
            write_reference(folder.parent / Path(base).name, file, folder)
        else:
            write_reference(folder, file)


if __name__ == "__main__":
    write_reference(*sys.argv[1:]) if len(sys.argv) > 1 else main()
