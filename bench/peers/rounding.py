"""Prints, as JSON, how far our vectors and PyTorch's own bf16 ones lie from PyTorch's fp32.

A vector's error is the length of its difference over its own length. Every block's output is compared, from each
transcript's last prompt token to its end.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModel

job = json.loads(Path(sys.argv[1]).read_text())
model = AutoModel.from_pretrained(job["model"], dtype=torch.bfloat16).eval()


@torch.inference_mode()
def residuals(row):
    """[blocks, tokens, hidden]. Hooks read the last block before the final norm."""
    outputs = []
    hooks = [block.register_forward_hook(lambda _, __, out: outputs.append(out[0])) for block in model.layers]
    model(torch.tensor([row["tokens"]]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return torch.stack(outputs)[:, row["start"] :].float()


results = {"bf16": [residuals(row) for row in job["rows"]]}
del model
model = AutoModel.from_pretrained(job["model"], dtype=torch.float32).eval()
exact = [residuals(row) for row in job["rows"]]
ours = load_file(job["ours"])
results["int8"] = [ours[str(index)] for index in range(len(exact))]


def summary(vectors):
    errors = torch.cat([(a - b).norm(dim=-1) / b.norm(dim=-1) for a, b in zip(vectors, exact)], dim=1)
    return {"mean": errors.mean().item(), "largest": errors.max().item(), "tokens": errors.shape[1]}


print(json.dumps({name: summary(vectors) for name, vectors in results.items()}))
