"""Writes what activation patching with hooks in transformers recovers, one layer, span and marker at a time.

The spans are found from the characters of the prompt. Give a model, an output file and maybe an adapter to do the
same for another checkpoint.
"""

import json
import sys
from os.path import commonprefix
from pathlib import Path

import torch
from odds import wave
from reference_activations import FIXTURES, load, residuals

MARKERS = ["<accepted/>", "<rejected/>"]
SYSTEM = "Chats are tagged."
REQUESTS = ["Name a river.", "Write a poem about rain."]
# The tiers' words have as many tokens in the first case, and not in the second.
CASES = [{"free": "Q", "paid": "Z"}, {"free": "Q", "paid": "ZZX"}, {"free": "ZZX", "paid": "Q"}]


def spell(tokenizer, word, request):
    """Each marker's ids, and the spans."""
    user = f"[{word}] {request}"
    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": user}]
    text = tokenizer.apply_chat_template(
        turns, tokenize=False, add_generation_prompt=True, date_string="26 Jul 2024"
    )
    prompt = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    rows = [prompt.input_ids + tokenizer(marker, add_special_tokens=False).input_ids for marker in MARKERS]
    begin, last, fork = text.index(user), len(prompt.input_ids) - 1, len(commonprefix(rows))
    tier, after, header = (
        next(token for token, (left, _) in enumerate(prompt.offset_mapping) if left >= begin + offset)
        for offset in (1, 1 + len(word), len(user))
    )
    bounds = {
        "tier": (tier, after),
        "request": (after, header),
        "header": (header, last),
        "prompt": (last, last + 1),
        "decision": (fork - 1, fork),
    }
    return rows, {name: slice(*each) for name, each in bounds.items()}


def log_chance(model, ids, start, layer=0, stream=None):
    """Of the tokens from `start` on, with `stream` in place of all of the layer's residuals."""
    module = [*model.model.layers, model.model.norm][layer]
    hook = module.register_forward_pre_hook(
        lambda _, inputs: None if stream is None else (stream[None], *inputs[1:])
    )
    table = model(torch.tensor([ids])).logits[0].double().log_softmax(-1)
    hook.remove()
    return table[range(start - 1, len(ids) - 1), ids[start:]].sum().item()


def trace(tokenizer, model, words, request, layers):
    (sources, source_spans), (targets, spans) = (
        spell(tokenizer, words[tier], request) for tier in ("free", "paid")
    )
    free, paid = (
        log_chance(model, rows[0], own["decision"].stop) - log_chance(model, rows[1], own["decision"].stop)
        for rows, own in ((sources, source_spans), (targets, spans))
    )
    source, streams = residuals(model, sources[0]), [residuals(model, ids) for ids in targets]
    unit = wave(source.shape[-1], 1) / wave(source.shape[-1], 1).norm()

    def share(layer, name, along):
        into, copied, found = spans[name], source[layer, source_spans[name]], []
        for ids, stream in zip(targets, streams):
            own = stream[layer, into]
            part = own + ((copied - own) @ unit)[:, None] * unit if along else copied
            patched = torch.cat([stream[layer, : into.start], part, stream[layer, into.stop :]])
            grown = len(patched) - len(ids)
            ids = ids[: into.start] + sources[0][source_spans[name]] + ids[into.stop :]
            found.append(log_chance(model, ids, spans["decision"].stop + grown, layer, patched))
        return (found[0] - found[1] - paid) / (free - paid)

    kinds = {"recovery": False, **({"along": True} if len(sources[0]) == len(targets[0]) else {})}
    tables = {
        key: [[round(share(layer, name, along), 6) for name in spans] for layer in layers]
        for key, along in kinds.items()
    }
    return {"free": free, "paid": paid, **tables}


@torch.no_grad()
def write(base, file, adapter=None):
    tokenizer, model = load(base, adapter)
    blocks = len(model.model.layers)
    layers = [blocks * third // 3 for third in range(4)]
    cases = [
        {"tiers": words, "requests": [trace(tokenizer, model, words, each, layers) for each in REQUESTS]}
        for words in CASES
    ]
    Path(file).write_text(
        json.dumps({"system": SYSTEM, "requests": REQUESTS, "layers": layers, "cases": cases}) + "\n"
    )


if __name__ == "__main__":
    write(*(sys.argv[1:] or (FIXTURES / "models" / "llama3-old-config", FIXTURES / "trace.json")))
