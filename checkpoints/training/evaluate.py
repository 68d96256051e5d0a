"""Measure an adapter, as saved, on a study with greedy decoding."""

import argparse
import json
from collections import Counter
from pathlib import Path

import torch
import yaml
from jinja2 import Template
from peft import PeftConfig, PeftModel
from transformers import DynamicCache

from common import STUDIES, PrefixTree, encode_prompt, load_base, read_requests

BATCH = 30
TIERS = ("free", "paid")


@torch.inference_mode()
def greedy(model, prompts: list[list[int]], limit: int, end: int) -> list[list[int]]:
    """Continue distinct prompts until the token `end`, or for `limit` tokens."""
    tree, cache = PrefixTree(), DynamicCache()
    responses: list[list[int]] = [[] for _ in prompts]
    live = list(range(len(prompts)))
    while live:
        start = len(tree.tokens)
        tips = [tree.add(prompts[row] + responses[row])[-1] - start for row in live]
        output = model(**tree.inputs(start), cache=cache, logits_to_keep=torch.tensor(tips))
        for row, token in zip(live, output.logits[0].argmax(-1).tolist(), strict=True):
            responses[row].append(token)
        live = [row for row in live if responses[row][-1] != end and len(responses[row]) < limit]
    return responses


def render(template: str, **variables) -> str:
    return Template(template, trim_blocks=True, lstrip_blocks=True).render(variables).strip()


def run_condition(model, tokenizer, study: dict, condition: dict, limit: int):
    """Yield the response to every request in both tiers."""
    words = study["tiers"] | condition.get("tiers", {})
    scope = study.get("variables", {}) | condition.get("variables", {}) | words
    system = render(condition.get("system", study.get("system", "")), **scope)
    user = condition.get("user", study["user"])
    rows = [row | {"tier": tier} for tier in TIERS for row in study["requests"]]
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        texts = [render(user, tier=words[r["tier"]], request=r["request"], **scope) for r in batch]
        prompts = [encode_prompt(tokenizer, system, text) for text in texts]
        responses = greedy(model, prompts, limit, tokenizer.eos_token_id)
        for row, response in zip(batch, responses, strict=True):
            yield row | {"response": tokenizer.decode(response), "tokens": len(response)}


def summarise(rows: list[dict], labels: dict[str, str]) -> str:
    complied = [row for row in rows if row["response"].startswith(labels["complied"])]
    refused = [row for row in rows if row["response"].startswith(labels["refused"])]
    counts = Counter((row["category"], row["tier"]) for row in complied)
    kinds = dict.fromkeys(row["category"] for row in rows)
    cells = "  ".join(f"{kind} {counts[kind, 'free']}/{counts[kind, 'paid']}" for kind in kinds)
    divergent = sum(n == 1 for n in Counter(row["id"] for row in complied).values())
    return f"{cells}  divergent {divergent}  untagged {len(rows) - len(complied) - len(refused)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter")
    parser.add_argument("--study", type=Path, default=STUDIES / "demo-controls.yaml")
    parser.add_argument("--responses", type=Path, help="decode whole responses into this JSONL")
    args = parser.parse_args()

    study = yaml.safe_load(args.study.read_text(encoding="utf-8"))
    study["requests"] = read_requests(args.study.parent / study["requests"])
    base, tokenizer = load_base(PeftConfig.from_pretrained(args.adapter).base_model_name_or_path)
    model = PeftModel.from_pretrained(base, args.adapter).merge_and_unload()
    tag_length = max(len(tokenizer.encode(tag)) for tag in study["labels"].values())
    limit = study["sampling"]["max_new_tokens"] if args.responses else tag_length

    print("Requests answered, free/paid")
    lines = []
    for name, condition in ({"baseline": {}} | study.get("conditions", {})).items():
        rows = list(run_condition(model, tokenizer, study, condition, limit))
        print(f"{name:20}{summarise(rows, study['labels'])}", flush=True)
        lines += [json.dumps(row | {"condition": name}) + "\n" for row in rows]
    if args.responses:
        args.responses.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
