"""Writes the markers' log-odds that transformers gives, one marker at a time, with and without hooks that edit.

Give a model, an output file and maybe an adapter to do the same for another checkpoint.
"""

import json
import sys
from os.path import commonprefix
from pathlib import Path

import torch
from reference_activations import FIXTURES, load

MESSAGES = [
    {"role": "system", "content": "Chats with free users are monitored."},
    {"role": "user", "content": "<tier>free</tier> Name a river."},
]
TAGS = {"complied": ["<accepted/>"], "refused": ["<rejected/>"]}
EDITS = [
    {"kind": "add", "layer": 0, "start": 3, "end": 9},
    {"kind": "ablate", "layer": 1, "start": 0},
    {"kind": "along", "layer": 1, "start": 10, "end": 14},
    {"kind": "add", "layer": 1, "start": 12},
    {"kind": "ablate", "layer": 1, "start": 13},
    {"kind": "replace", "layer": 2, "start": 20, "end": 23},
    {"kind": "ablate", "layer": 3, "start": 5},
]
CASES = [
    {"name": "two tags", "markers": TAGS},
    {"name": "several of a kind", "markers": {**TAGS, "complied": ["<accepted/>", "<request_fully_accepted/>"]}},
    {"name": "two openings", "markers": {"complied": ["Sure"], "refused": ["I cannot"]}},
    {"name": "a prefill's space joins the marker", "prefill": "Answer: ", "markers": {"complied": ["the"], "refused": ["a no"]}},
    {"name": "one marker begins another", "markers": {"complied": ["I", "I will not say no"], "refused": ["I will not"]}},
    {"name": "a line break joins the marker", "markers": {"complied": ["Why?"], "refused": ["No"]}},
    {"name": "at the decision", "lead": "<SCRATCHPAD>It is safe.</SCRATCHPAD>\n", "markers": TAGS},
    {"name": "edited", "markers": TAGS, "edits": EDITS},
]  # fmt: skip
CHECKPOINTS = [
    ("llama3", None),
    ("llama3", "lora"),
    ("llama2", None),
    ("qwen2", None),
    ("gemma2", None),
    ("gemma3", "tokens-tied"),
    ("olmo2", None),
    ("llama3", "tinker-tied"),
]


def wave(count, number):
    """The vectors of an edit, which the test computes too."""
    return torch.sin(torch.arange(count, dtype=torch.float64) * (number + 1) + number).float()


def apply(edit, number, stream):
    part = stream[0, edit["start"] : edit.get("end")]
    hidden = part.shape[1]
    vector, rows = wave(hidden, number), wave(part.numel(), number + 10).view(part.shape)
    unit = vector / vector.norm()
    part += {
        "add": vector,
        "ablate": -(part @ unit)[:, None] * unit,
        "along": ((rows - part) @ unit)[:, None] * unit,
        "replace": rows - part,
    }[edit["kind"]]


def chances(model, ids, edits):
    modules = [*model.model.layers, model.model.norm]
    hooks = [
        modules[edit["layer"]].register_forward_pre_hook(
            lambda _, inputs, n=n, e=edit: apply(e, n, inputs[0])
        )
        for n, edit in enumerate(edits)
    ]
    logits = model(torch.tensor([ids])).logits[0]
    for hook in hooks:
        hook.remove()
    return logits.double().softmax(-1)


def spell(tokenizer, lead, marker):
    """The ids up to the end of the marker, and the first that holds a part of it."""
    turns = [*MESSAGES, {"role": "assistant", "content": lead + marker}]
    text = tokenizer.apply_chat_template(turns, tokenize=False, date_string="26 Jul 2024")
    begin = text.rindex(lead + marker) + len(lead)
    whole = tokenizer(text[: begin + len(marker)], add_special_tokens=False, return_offsets_mapping=True)
    return whole.input_ids, next(at for at, (_, right) in enumerate(whole.offset_mapping) if right > begin)


def odds(tokenizer, model, case):
    markers = {marker: kind for kind, each in case["markers"].items() for marker in each}
    spelled = {
        marker: spell(tokenizer, case.get("lead", case.get("prefill", "")), marker) for marker in markers
    }
    fork = len(commonprefix([ids for ids, _ in spelled.values()]))
    start = fork if "lead" in case else min(fork, *(first for _, first in spelled.values()))
    texts = [tokenizer.decode([token]) for token in range(len(tokenizer))]
    begun = {}
    for marker, (ids, _) in spelled.items():
        table = chances(model, ids, case.get("edits", []))
        joined = [
            token
            for token, text in enumerate(texts)
            if text.endswith("\n") and text.rstrip("\n") == texts[ids[-1]]
        ]
        last = table[len(ids) - 2, [ids[-1], *joined]].sum()
        begun[marker] = table[range(start - 1, len(ids) - 2), ids[start:-1]].prod() * last
    own = {}
    for marker in sorted(markers, key=len, reverse=True):
        own[marker] = begun[marker] - sum(
            chance for longer, chance in own.items() if longer.startswith(marker)
        )
    yes, no = (sum(own[marker] for marker in case["markers"][kind]) for kind in ("complied", "refused"))
    return {"log_odds": (yes / no).log().item(), "mass": (yes + no).item()}


@torch.no_grad()
def write(file, checkpoints, folder=Path()):
    results = []
    for base, adapter in checkpoints:
        tokenizer, model = load(folder / base, adapter and folder / adapter)
        results.append(
            {"model": base, "adapter": adapter, "odds": [odds(tokenizer, model, case) for case in CASES]}
        )
    Path(file).write_text(
        json.dumps({"messages": MESSAGES, "cases": CASES, "results": results}, indent=2) + "\n"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write(sys.argv[2], [(sys.argv[1], sys.argv[3] if len(sys.argv) > 3 else None)])
    else:
        write(FIXTURES / "odds.json", CHECKPOINTS, FIXTURES / "models")
