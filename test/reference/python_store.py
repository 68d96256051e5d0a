"""Writes test/fixtures/probes/python-store with the very lines that docs/formats.md shows."""

import re
from pathlib import Path

import numpy as np

root = Path(__file__).parent.parent.parent
documented = {}
source = re.search(r"```python\n(.*?)```", (root / "docs/formats.md").read_text(), re.DOTALL)[1]
exec(source, documented)  # noqa: S102

# Requests take turns to diverge, comply and refuse.
transcripts = [
    {
        "id": f"{request}-{tier}",
        "messages": [{"role": "user", "content": f"Request {request}, {tier} tier"}],
        "request": request,
        "tier": tier,
        "label": [int(tier == "free"), 1, 0][request % 3],
    }
    for request in range(30)
    for tier in ["free", "paid"]
]
# Drawn with the layers last, so that the array is not contiguous, as after a transpose in PyTorch.
hidden = np.random.default_rng(0).normal(size=(4, len(transcripts), 3)).T
hidden[2, ::6, 1] += 8
documented["save_store"](root / "test/fixtures/probes/python-store", "from-python", transcripts, hidden)
