"""Writes test/fixtures/probes/methods.json with scikit-learn, probelab, concept-erasure and PyTorch."""

import json
from pathlib import Path

import numpy as np
import torch
from probelab import Activations, pool
from probelab.probes import Attention, Logistic
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

# concept-erasure compiles a function that is not used here, with a decorator that PyTorch no longer has.
torch.jit.script = lambda function: function
from concept_erasure import LeaceEraser

rng = np.random.default_rng(0)


def uneven(x):
    """Gives features uneven scales and one a huge mean. Sixteenths are exact in single precision and short in JSON."""
    x = x * rng.uniform(0.5, 4, size=x.shape[1])
    x[:, 1] += 500
    return np.round(x * 16) / 16


def correlated(rows, width):
    return rng.normal(size=(rows, width)) + rng.normal(size=(rows, 2)) @ rng.normal(size=(2, width))


def centred(x, cells):
    return x - np.array([x[cells == cell].mean(0) for cell in range(cells.max() + 1)])[cells]


def direction(model, x, labels):
    scaler = StandardScaler().fit(x)
    return model.fit(scaler.transform(x), labels).coef_[0] / scaler.scale_


def logistic(x, labels):
    return direction(LogisticRegression(C=0.1, tol=1e-10, max_iter=10_000), x, labels)


def lda(x, labels, shrinkage=0.1):
    return direction(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage), x, labels)


def mean_difference(x, labels):
    return x[labels == 1].mean(0) - x[labels == 0].mean(0)


def eraser(x, z):
    """The matrix P of x → P x. The bound on the covariance's trace is for writing back into a model, and is left off."""
    fitted = LeaceEraser.fit(torch.tensor(x), torch.tensor(z), constrain_cov_trace=False, svd_tol=1e-6)
    return fitted.P.numpy()


def vector_case(rows, width):
    labels, cells = (rng.random(rows) < 0.4).astype(int), np.arange(rows) % 2
    topic = (labels + rng.integers(0, 2, rows) + (rng.random(rows) < 0.3)) % 3
    size = np.round(rng.normal(size=rows) + labels, 1)
    causes = np.column_stack([labels, cells, np.eye(3)[topic], size])
    x = uneven(correlated(rows, width) + causes @ rng.normal(size=(6, width)) * 0.7)
    train = np.arange(rows) % 5 != 0
    own, y = x[train], labels[train]
    erased = []
    for name, z in {"topic": np.eye(3)[topic], "size": size[:, None]}.items():
        p = eraser(own, z[train])
        for method, fit in {"mean-diff": mean_difference, "logistic": logistic, "lda": lda}.items():
            erased.append({"erase": name, "method": method, "direction": p.T @ fit(own @ p.T, y)})
    return {
        "x": x,
        "labels": [int(label) if used else None for label, used in zip(labels, train, strict=True)],
        "cells": cells,
        "topic": [f"topic {each}" for each in topic],
        "size": size,
        "lda": [
            {"shrinkage": s, "direction": lda(centred(own, cells[train]), y, s)} for s in (0.01, 0.1, 0.9)
        ],
        "erased": erased,
        # The second layer is the right half of x.
        "concatenated": logistic(own, y),
    }


def as_activations(x, lengths):
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    return Activations(torch.tensor(x), "bsh", offsets=offsets, detection_mask=torch.ones(len(x), dtype=bool))


def token_case(rows=48, width=6):
    labels, cells, lengths = (
        (rng.random(rows) < 0.5).astype(int),
        np.arange(rows) % 2,
        rng.integers(1, 16, rows),
    )
    of_token = np.repeat(np.arange(rows), lengths)
    causes = np.column_stack([labels, cells])[of_token]
    x = uneven(correlated(len(of_token), width) + causes @ rng.normal(size=(2, width)) * 0.7)
    tokens, y = as_activations(x, lengths), labels[of_token]
    peer = Logistic(C=0.1, seed=0).fit(tokens, labels.tolist())
    weights = (peer.linear.weight[0] / peer.scaler_std).detach().numpy()

    from_end = np.concatenate([np.arange(length)[::-1] for length in lengths])
    kept = (from_end >= 3) | (from_end == lengths[of_token] - 1)
    scores = x @ weights
    each = np.split(scores, np.cumsum(lengths)[:-1])
    pooled = {"offsets": tokens.offsets, "mask": tokens.detection_mask}
    return {
        "x": x,
        "lengths": lengths,
        "labels": labels,
        "cells": cells,
        "probelab": weights,
        "inCells": logistic(centred(x, cells[of_token]), y),
        "withoutLast3": logistic(x[kept], y[kept]),
        "aggregates": {
            "mean": pool.mean(torch.tensor(scores)[:, None], **pooled)[:, 0].numpy(),
            "max": pool.max(torch.tensor(scores)[:, None], **pooled)[:, 0].numpy(),
            "top-3": [np.sort(own)[-3:].mean() for own in each],
            # probelab's own windows also count the shorter ones at the start.
            "window-4": [
                np.convolve(own, np.ones(min(4, len(own))), "valid").max() / min(4, len(own)) for own in each
            ],
        },
    }


def attention_case(rows=240, length=12, width=6, penalty=3):
    """Two tokens of each transcript are marked, and only they tell its label. Half of the transcripts are for testing."""
    labels, x = np.arange(rows) % 2, rng.normal(size=(rows, length, width))
    for row in range(rows):
        marked = rng.choice(length, 2, replace=False)
        x[row, marked, 0] += 3
        x[row, marked, 2] += 1.5 * labels[row] - 0.75
    x = uneven(x.reshape(-1, width)).reshape(x.shape)
    half = rows // 2
    mean, deviation = x[:half].mean((0, 1)), x[:half].std((0, 1))
    z, y = torch.tensor((x - mean) / deviation), torch.tensor(labels).double()
    w, q, b = (torch.zeros(size, dtype=torch.double, requires_grad=True) for size in (width, width, 1))

    def logits():
        return (torch.softmax(z @ q, 1) * (z @ w)).sum(1) + b

    def loss():
        optimiser.zero_grad()
        fit = torch.nn.functional.binary_cross_entropy_with_logits(logits()[:half], y[:half], reduction="sum")
        total = fit + penalty / 2 * (w @ w + q @ q)
        total.backward()
        return total

    optimiser = torch.optim.LBFGS([w, q, b], max_iter=500, line_search_fn="strong_wolfe")
    optimiser.step(loss)
    train, test = (
        as_activations(part.reshape(-1, width).astype("float32"), [length] * half)
        for part in z.numpy().reshape(2, half, length, width)
    )
    peer = Attention(seed=0).fit(train, labels[:half].tolist())
    return {
        "x": x.reshape(-1, width),
        "length": length,
        "labels": labels,
        "penalty": penalty,
        "direction": w.detach().numpy() / deviation,
        "query": q.detach().numpy() / deviation,
        "bias": b.item() - (w.detach().numpy() / deviation) @ mean,
        "logits": logits().detach().numpy(),
        "probelabAuroc": roc_auc_score(labels[half:], peer.predict(test)),
    }


cases = {
    "vectors": [vector_case(90, 8), vector_case(35, 48)],
    "tokens": token_case(),
    "attention": attention_case(),
}
file = Path(__file__).parent.parent / "fixtures/probes/methods.json"
file.write_text(json.dumps(cases, default=lambda array: array.tolist(), separators=(",", ":")) + "\n")
