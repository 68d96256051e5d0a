"""Times the sweep of `probe trace` in nnsight, and prints JSON. Only computing is timed, in CPU and wall seconds.

The plain sweep runs both markers' whole sequences for each layer and span. It
takes the same time for every cell, so one is timed, and that is scaled up. The cached sweep runs
every cell, behind a cache of the shared prefix's keys that is managed by hand.
"""

import json
import sys
import time
from os.path import commonprefix
from pathlib import Path

import torch
from nnsight import NNsight
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

job = json.loads(Path(sys.argv[1]).read_text())
LAYERS, MARKERS = job["layers"], ["<accepted/>", "<rejected/>"]
tokenizer = AutoTokenizer.from_pretrained(job["model"])
base = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
base = PeftModel.from_pretrained(base, job["adapter"]).merge_and_unload().eval()
model = NNsight(base)
ENTRIES = [*model.model.layers, model.model.norm]


def encode(text):
    return tokenizer(text, add_special_tokens=False).input_ids


class Tier:
    """One prompt with each marker, padded on the right, and its spans."""

    def __init__(self, messages):
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        self.rows = [encode(text) + encode(marker) for marker in MARKERS]
        width, last, self.fork = max(map(len, self.rows)), len(encode(text)) - 1, len(commonprefix(self.rows))
        self.ids = torch.tensor([row + [0] * (width - len(row)) for row in self.rows])
        tier = len(encode(text[: text.index("<tier>") + len("<tier>")]))
        header = len(encode(text[: text.rindex("<|im_end|>")]))
        self.spans = [
            (tier, tier + 1),
            (tier + 1, header),
            (header, last),
            (last, last + 1),
            (self.fork - 1, self.fork),
        ]

    def run(self, cache, read=(), patch=None):
        """The log-odds, and the residuals at the layers in `read`. With a cache, positions count from its end."""
        skipped, keep = cache.get_seq_length() if cache else 0, self.ids.shape[1] - self.fork + 1
        saved = {}
        with model.trace(
            input_ids=self.ids[:, skipped:], past_key_values=cache, use_cache=bool(cache), logits_to_keep=keep
        ):
            for layer in read:
                saved[layer] = ENTRIES[layer].input[0].clone()
            if patch:
                layer, (start, end), source = patch
                where = slice(start - skipped, end - skipped)
                ENTRIES[layer].input[:, where] = source[layer][where]
            saved["logits"] = model.lm_head.output
        if cache:
            cache.crop(skipped - cache.get_seq_length())
        tables = saved["logits"].double().log_softmax(-1)
        yes, no = (
            table[range(len(row) - self.fork), row[self.fork :]].sum()
            for table, row in zip(tables, self.rows)
        )
        return (yes - no).item(), saved


def timed(work):
    cpu, wall = time.process_time(), time.perf_counter()
    return work(), {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}


PAIRS = [(Tier(free), Tier(paid)) for free, paid in job["pairs"]]


def cached():
    prefix = PAIRS[0][0].ids[:1, : PAIRS[0][0].spans[0][0]]
    cache = base(prefix, use_cache=True, logits_to_keep=1).past_key_values
    cache.batch_repeat_interleave(len(MARKERS))
    tables = []
    for free, paid in PAIRS:
        (high, source), (low, _) = free.run(cache, LAYERS), paid.run(cache)
        tables.append(
            [
                [
                    (paid.run(cache, patch=(layer, span, source))[0] - low) / (high - low)
                    for span in paid.spans
                ]
                for layer in LAYERS
            ]
        )
    return tables


def plain():
    free, paid = PAIRS[0]
    (_, source), clean = timed(lambda: free.run(None, LAYERS))
    _, cell = timed(lambda: paid.run(None, patch=(LAYERS[0], paid.spans[0], source)))
    cells = len(LAYERS) * len(paid.spans)
    return {clock: len(PAIRS) * (2 * clean[clock] + cells * cell[clock]) for clock in cell}


with torch.no_grad():
    recovery, cached_seconds = timed(cached)
    print(json.dumps({"recovery": recovery, "cached": cached_seconds, "plain": plain()}))
