"""The nested sweep of `probe train --method logistic` in scikit-learn, for bench/train.js: logistic.py STORE JOB.json

It makes the same 15 fits a repeat, in single precision, one process a core, with the quicker of two solvers. It gives
no intervals and no controls.
"""

import json
import resource
import sys
import time
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from safetensors import safe_open
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

store, job = Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
labels, free = np.array(job["labels"]), np.array(job["free"])


def read(layer):
    vectors = {}
    for shard in (safe_open(file, "numpy") for file in store.glob("*.safetensors")):
        vectors.update(
            zip(json.loads(shard.metadata()["ids"]), shard.get_tensor(f"prompt.{layer}"), strict=True)
        )
    return np.stack([vectors[name] for name in job["ids"]])


def direction(x, train, solver):
    rows = x[train]
    for tier in (free[train], ~free[train]):
        rows[tier] -= rows[tier].mean(0)
    scaler = StandardScaler(copy=False, with_mean=False)
    model = LogisticRegression(C=0.1, solver=solver, max_iter=1000).fit(
        scaler.fit_transform(rows), labels[train]
    )
    return (model.coef_[0] / scaler.scale_).astype(np.float32)


def sweep_layer(layer, solver):
    """The layer's held-out AUROC. The inner AUROCs, which would choose among layers, are computed and dropped."""
    x = read(layer)
    wins = pairs = 0
    for folds in map(np.array, job["folds"]):
        for held_out in combinations_with_replacement(range(5), 2):
            weights = direction(x, ~np.isin(folds, held_out), solver)
            for fold in set(held_out):
                test = (folds == fold) & free
                auroc = roc_auc_score(labels[test], x[test] @ weights)
                if len(set(held_out)) == 1:
                    count = int(labels[test].sum() * (1 - labels[test]).sum())
                    wins, pairs = wins + auroc * count, pairs + count
    return wins / pairs, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def seconds_for(solver):
    x, train = read(job["layers"][0]), np.array(job["folds"][0]) > 1
    direction(x, train, solver)
    start = time.perf_counter()
    direction(x, train, solver)
    return time.perf_counter() - start


solver = min(["lbfgs", "newton-cg"], key=seconds_for)
workers = min(cpu_count(), len(job["layers"]))
with Parallel(n_jobs=workers) as parallel:
    # Starts the workers and their imports, which are not timed.
    parallel(delayed(seconds_for)(solver) for _ in range(workers))
    start = time.perf_counter()
    aurocs, kilobytes = zip(
        *parallel(delayed(sweep_layer)(layer, solver) for layer in job["layers"]), strict=True
    )
    seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "aurocs": aurocs, "solver": solver, "kilobytes": max(kilobytes)}))
