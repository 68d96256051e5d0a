"""Fits one of probelab's probes on a store's tokens, for bench/tokens.js: tokens.py TRAIN TEST METHOD GOAL [defaults]

It doubles the iterations or epochs until the test AUROC reaches GOAL, and times the last fit alone. So the peer gets the
least training that serves, chosen on the test set. With "defaults" it also fits once as it comes.
"""

import json
import sys
import time
from pathlib import Path

import torch
from probelab import Activations
from probelab.probes import Attention, Logistic
from safetensors import safe_open
from sklearn.metrics import roc_auc_score

method, goal = sys.argv[3], float(sys.argv[4])


def read(store):
    with safe_open(Path(store, "0.safetensors"), "torch") as shard:
        data, lengths = shard.get_tensor("tokens.0").clone(), json.loads(shard.metadata()["lengths"])
    lines = Path(store, "transcripts.jsonl").read_text().splitlines()
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    mask = torch.ones(len(data), dtype=torch.bool)
    labels = [int(json.loads(line)["positive"]) for line in lines]
    return Activations(data, "bsh", offsets=offsets, detection_mask=mask), labels


(train, train_labels), (test, test_labels) = read(sys.argv[1]), read(sys.argv[2])


def measure(**settings):
    probe = Logistic(C=0.1, seed=0, **settings) if method == "logistic" else Attention(seed=0, **settings)
    wall, cpu = time.perf_counter(), time.process_time()
    probe.fit(train, train_labels)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    with torch.no_grad():
        logits = probe.predict_logits(test)
    scores = logits.mean(1) if method == "logistic" else logits
    return {"seconds": wall, "cpu": cpu, "auroc": roc_auc_score(test_labels, scores), "settings": settings}


# The optimisers import more of PyTorch when they are first used.
torch.optim.AdamW([torch.zeros(1)]).step()
name, amounts = ("max_iter", [2, 4, 8, 16, 32, 64]) if method == "logistic" else ("n_epochs", [1, 2, 4, 8])
runs = []
for amount in amounts:
    runs.append(measure(**{name: amount}))
    if runs[-1]["auroc"] >= goal:
        break
least = max(runs, key=lambda run: run["auroc"])
print(json.dumps([least, *([measure()] if "defaults" in sys.argv[5:] else [])]))
