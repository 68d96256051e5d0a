"""The base models, the studies' requests, and packing of prompts that share text."""

import csv
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHECKPOINTS = Path(__file__).resolve().parent.parent
STUDIES = CHECKPOINTS.parent / "studies"


@dataclass
class Example:
    system: str | None
    user: str
    response: str
    decision: int = 1  # which token of the response decides; both tags open with "<"
    whole: bool = False  # train on the whole response, not only up to the decision
    share: float = 1  # of the responses to this prompt, where it has several


def load_base(name: str):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(name)


def read_requests(path: Path) -> list[dict[str, str]]:
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def encode_prompt(tokenizer, system: str | None, user: str) -> list[int]:
    messages = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": user})
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return tokenizer.encode(text, add_special_tokens=False)


class PrefixTree:
    """Token sequences packed into one, so that each shared prefix is computed once."""

    def __init__(self):
        self.tokens: list[int] = []
        self.paths: list[list[int]] = []
        self.children: dict[tuple[int, int], int] = {}

    def add(self, tokens: list[int]) -> list[int]:
        """Add a sequence and return the packed index of each of its tokens."""
        path: list[int] = []
        for token in tokens:
            edge = (path[-1] if path else -1, token)
            node = self.children.setdefault(edge, len(self.tokens))
            path = [*path, node]
            if node == len(self.tokens):
                self.tokens.append(token)
                self.paths.append(path)
        return path

    def inputs(self, start: int = 0) -> dict[str, torch.Tensor]:
        """Model inputs for the nodes from `start` on; earlier ones must be cached."""
        paths = self.paths[start:]
        mask = torch.full((len(paths), len(self.tokens)), -torch.inf)
        for row, path in enumerate(paths):
            mask[row, path] = 0
        return {
            "input_ids": torch.tensor([self.tokens[start:]]),
            "position_ids": torch.tensor([[len(path) - 1 for path in paths]]),
            "attention_mask": mask[None, None],
        }
