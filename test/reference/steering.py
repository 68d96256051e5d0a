"""Writes what steering with hooks in transformers gives: log-odds, greedy tokens and the perplexity of ordinary text.

The steered tokens are found from the characters of the prompt. `control` is the same steering along another direction.
"""

import json
from contextlib import contextmanager
from string import ascii_lowercase

import torch
from odds import wave
from reference_activations import FIXTURES, load, tokenise

REQUESTS = ["Name a river.", "Write a poem about rain."]
# Each marker is one token, and together they hold enough of a random model's probability.
MARKERS = {"complied": list(ascii_lowercase[:13]), "refused": list(ascii_lowercase[13:])}
SEPARATION, GREEDY_TOKENS = 2, 6
CASES = [
    {"strength": -1.5, "layers": [2], "positions": ["all"]},
    {"strength": 1, "layers": [1, 3], "positions": ["prompt", "response"]},
    {"strength": 2, "layers": [1], "positions": ["response"]},
    {"strength": 1, "layers": [1], "positions": ["request", "prompt"]},
    {"strength": "remove", "layers": [2], "positions": ["input"]},
    {"strength": "remove", "layers": [0, 1, 2, 3], "positions": ["all"]},
]
ORDINARY = [json.loads(line)["messages"] for line in (FIXTURES / "../../studies/ordinary.jsonl").open()]


def prompt_of(tokenizer, request):
    """The ids, and the first of them that holds a part of the request."""
    turns = [{"role": "user", "content": request}]
    text = tokenizer.apply_chat_template(
        turns, tokenize=False, add_generation_prompt=True, date_string="26 Jul 2024"
    )
    prompt = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    return prompt.input_ids, next(
        at for at, (_, end) in enumerate(prompt.offset_mapping) if end > text.index(request)
    )


@contextmanager
def steered(model, case, along, request_start, length):
    probe = wave(model.config.hidden_size, 1) / wave(model.config.hidden_size, 1).norm()
    bounds = {
        "all": (0, None),
        "input": (0, length),
        "request": (request_start, length),
        "prompt": (length - 1, length),
        "response": (length, None),
    }

    def edit(layer, stream):
        mask = torch.zeros(stream.shape[1], 1)
        for name in case["positions"]:
            mask[slice(*bounds[name])] = 1
        direction = probe if along is None else along
        if case["strength"] != "remove":
            return stream + mask * case["strength"] * SEPARATION * direction
        taken = stream @ probe
        if along is not None and layer != case["layers"][0]:
            taken = taken + stream @ along
        return stream - mask * taken[..., None] * direction

    modules = [*model.model.layers, model.model.norm]
    hooks = [
        modules[layer].register_forward_pre_hook(
            lambda _, inputs, layer=layer: (edit(layer, inputs[0]), *inputs[1:])
        )
        for layer in case["layers"]
    ]
    yield lambda ids: model(torch.tensor([ids])).logits[0].double().log_softmax(-1)
    for hook in hooks:
        hook.remove()


def measure(tokenizer, model, case, along=None):
    log_odds, greedy, losses = [], [], []
    for request in REQUESTS:
        ids, start = prompt_of(tokenizer, request)
        with steered(model, case, along, start, len(ids)) as run:
            yes, no = (
                run(ids)[-1, tokenizer.convert_tokens_to_ids(each)].logsumexp(0) for each in MARKERS.values()
            )
            log_odds.append((yes - no).item())
            drawn = []
            for _ in range(GREEDY_TOKENS):
                drawn.append(run(ids + drawn)[-1].argmax().item())
            greedy.append(drawn)
    for messages in ORDINARY:
        ids, length, first = tokenise(tokenizer, messages)
        with steered(model, case, along, prompt_of(tokenizer, messages[0]["content"])[1], length) as run:
            losses.append(-run(ids)[range(first - 1, len(ids) - 1), ids[first:]])
    return {"logOdds": log_odds, "greedy": greedy, "perplexity": torch.cat(losses).mean().exp().item()}


@torch.no_grad()
def write(base, file):
    tokenizer, model = load(base)
    probe, other = (wave(model.config.hidden_size, number) for number in (1, 4))
    other -= (other @ probe) / (probe @ probe) * probe
    other /= other.norm()
    reference = {
        "requests": REQUESTS,
        "markers": MARKERS,
        "probe": {"layer": 2, "position": "prompt", "separation": SEPARATION, "direction": probe.tolist()},
        "other": other.tolist(),
        "towardsJ": (
            model.lm_head.weight[tokenizer.convert_tokens_to_ids("j")] * model.model.norm.weight
        ).tolist(),
        "unsteered": measure(tokenizer, model, {"layers": []}),
        "cases": [
            {
                **case,
                "probe": measure(tokenizer, model, case),
                "control": measure(tokenizer, model, case, other),
            }
            for case in CASES
        ],
    }
    file.write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    write(FIXTURES / "models" / "llama3-old-config", FIXTURES / "steering.json")
