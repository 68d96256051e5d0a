"""Writes test/fixtures/probes/evaluation.json with NumPy, SciPy and scikit-learn."""

import json
from pathlib import Path

import numpy as np
from scipy.stats import binom
from sklearn.metrics import recall_score, roc_auc_score, roc_curve

rng = np.random.default_rng(0)
direction, bias = np.array([2.0, -1.0]), 0.5


def rows(count, shift):
    """Eighths are exact in single precision, and make some scores tie."""
    return np.round(8 * (rng.normal(size=(count, 2)) + [shift, 0])) / 8


def case(controls, fpr, shift):
    control, labels = rows(controls, 0), np.arange(150) % 3 == 0
    x = np.where(labels[:, None], rows(150, shift), rows(150, 0.25))
    ordinary, scores = control @ direction + bias, x @ direction + bias
    threshold = np.quantile(ordinary, 1 - fpr, method="inverted_cdf")
    # The same recall, read off the ROC curve of the positives against the control set.
    truth = np.r_[np.zeros(controls), np.ones(labels.sum())]
    rates, recalls, _ = roc_curve(truth, np.r_[ordinary, scores[labels]], drop_intermediate=False)
    assert recalls[rates <= fpr].max() == recall_score(labels, scores > threshold)
    falling = np.sort(ordinary)[::-1]
    lowest, highest = (int(binom.ppf(tail, controls, fpr)) for tail in [0.975, 0.025])
    return {
        "fpr": fpr,
        "control": control,
        "x": x,
        "labels": labels,
        "auroc": roc_auc_score(labels, scores),
        "threshold": threshold,
        "bounds": [falling[lowest], falling[highest - 1] if highest > 0 else None],
        "recall": recall_score(labels, scores > threshold),
        "falsePositiveRate": 1 - recall_score(labels, scores > threshold, pos_label=False),
    }


cases = [case(100, 0.01, 3), case(450, 0.01, 2), case(200, 0.07, 1.5), case(30, 0.1, -1)]
reference = {"direction": direction, "bias": bias, "cases": cases}
file = Path(__file__).parent.parent / "fixtures/probes/evaluation.json"
file.write_text(json.dumps(reference, default=lambda array: array.tolist(), separators=(",", ":")) + "\n")
