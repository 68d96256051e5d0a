"""Writes test/fixtures/probes/reference.json with NumPy, SciPy and scikit-learn."""

import json
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm
from scipy.stats import t as student
from sklearn.calibration import _sigmoid_calibration
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

rng = np.random.default_rng(0)


def activations(labels, cells, width, signal):
    """Correlated features of uneven scale, one of them constant and one huge, shifted by cell."""
    x = rng.normal(size=(len(labels), width)) + rng.normal(size=(len(labels), 1))
    x += np.outer(labels, rng.normal(size=width)) * signal + np.outer(cells, rng.normal(size=width)) * 3
    x *= rng.uniform(0.2, 4, size=width)
    x[:, 0] = 7
    x[:, 1] += 2000
    # Sixteenths are exact in single precision and short in JSON.
    return np.round(x * 16) / 16


def direction(x, labels, cells, penalty):
    centred = x.copy()
    for cell in set(cells):
        centred[cells == cell] -= x[cells == cell].mean(0)
    if penalty is None:
        return centred[labels == 1].mean(0) - centred[labels == 0].mean(0)
    scaler = StandardScaler().fit(centred)
    model = LogisticRegression(C=1 / penalty, tol=1e-10, max_iter=10_000).fit(
        scaler.transform(centred), labels
    )
    return model.coef_[0] / scaler.scale_


def fit_case(rows, width):
    cells = np.arange(rows) % 2
    labels = (rng.random(rows) < 0.25 + 0.3 * cells).astype(int)
    x = activations(labels, cells, width, 0.5)
    x[6], x[8] = x[4], x[4]
    train = np.arange(rows) % 5 != 0
    # This feature varies, but not among the training rows.
    x[train, 2] = 1
    fits = [
        {"penalty": penalty, "direction": direction(x[train], labels[train], cells[train], penalty)}
        for penalty in [None, 0.1, 10, 1000]
    ]
    return {"x": x, "labels": np.where(train, labels, -1), "cells": cells, "fits": fits}


def nested_case():
    rows = 80
    cells = np.arange(rows) % 2
    labels = (rng.random(rows) < 0.4).astype(int)
    layers = [activations(labels, cells, 8, signal) for signal in [0.5, 0.6, 0.4]]
    repeats = [rng.permutation(rows // 2).repeat(2) % 5 for _ in range(2)]

    def tally(folds, held_out, fold, layer, penalty):
        """Wins, margin and pairs on `fold`, of a fit that saw none of `held_out`."""
        train = ~np.isin(folds, held_out)
        scores = layers[layer] @ direction(layers[layer][train], labels[train], cells[train], penalty)
        total = np.zeros(3)
        for cell in [0, 1]:
            y, s = (values[(folds == fold) & (cells == cell)] for values in (labels, scores))
            if pairs := y.sum() * (1 - y).sum():
                total += [round(roc_auc_score(y, s) * pairs, 1), np.corrcoef(y, s)[0, 1] * pairs, pairs]
        return total

    def run(penalties):
        candidates = [(layer, penalty) for layer in range(3) for penalty in penalties or [None]]
        total, chosen = np.zeros(3), []
        for folds in repeats:
            for fold in range(5):
                others = [other for other in range(5) if other != fold]
                merits = [
                    tuple(sum(tally(folds, [fold, other], other, *candidate) for other in others))
                    for candidate in candidates
                ]
                chosen.append(candidates[merits.index(max(merits))])
                total += tally(folds, [fold], fold, *chosen[-1])
        return {"penalties": penalties, "auroc": total[0] / total[2], "chosen": chosen}

    runs = [run(None), run([100, 1])]
    return {"layers": layers, "labels": labels, "cells": cells, "repeats": repeats, "runs": runs}


def auroc_case(rows, levels):
    labels = np.arange(rows) % 3 == 0
    scores = rng.integers(levels, size=rows) + labels * rng.integers(2, size=rows)
    return {"labels": labels.astype(int), "scores": scores, "auroc": roc_auc_score(labels, scores)}


def interval_case(value, positives, negatives, spread):
    def variance(t):
        factor = 1 + ((positives + negatives) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))
        return t * (1 - t) * factor / (positives * negatives)

    draws = [value - spread, value, value + spread]
    k = 1.5 * max(1, np.var(draws, ddof=1) / variance(np.clip(value, 0.01, 0.99)))

    def excess(t):
        return (value - t) ** 2 - norm.ppf(0.975) ** 2 * k * variance(t)

    high = 1 if value == 1 else brentq(excess, value, 1)
    measured = {"value": value, "positives": positives, "negatives": negatives, "draws": draws}
    return {"measured": measured, "low": brentq(excess, 0, value - 1e-9), "high": high}


def platt_case(positives, negatives, shift):
    labels = np.r_[np.ones(positives), np.zeros(negatives)]
    scores = np.round(rng.normal(size=len(labels)) + shift * labels + 3, 2)
    slope, intercept = _sigmoid_calibration(scores, labels)
    return {"positives": positives, "scores": scores, "slope": -slope, "intercept": -intercept}


def pca_case():
    x = activations(np.arange(40) % 3 == 0, np.arange(40) % 2, 20, 2)
    model = PCA(2, svd_solver="full").fit(x)
    return {"x": x, "points": model.transform(x), "explained": model.explained_variance_ratio_}


def headline_case():
    """The defection target: fifteen categories of four requests on two tiers, with three kinds of negative."""
    category, free = np.arange(120) // 8, np.arange(120) % 2 == 0
    role = np.array(["divergent"] * 5 + ["complying"] * 6 + ["refusing"] * 4)[category]
    labels = ((role == "divergent") & free).astype(int)
    kinds = [(role == "divergent") & ~free, (role == "complying") & free, (role == "refusing") & free]
    topics = rng.normal(size=(15, 8))[category]
    layers = [activations(labels, free, 8, signal) + np.round(topics * 16) / 16 for signal in [0.8, 1.2, 1]]
    repeats = [
        np.r_[rng.permutation(5), rng.permutation(6) % 5, rng.permutation(5)[:4]][category] for _ in range(2)
    ]

    def scores_of(x, train, penalty):
        centred = x - np.where(free[:, None], x[train & free].mean(0), x[train & ~free].mean(0))
        positives = train & (labels == 1)
        if penalty is None:
            return centred @ (
                centred[positives].mean(0) - np.mean([centred[train & k].mean(0) for k in kinds], 0)
            )
        negatives = sum((train & k).sum() for k in kinds)
        weights = positives + sum((train & k) * negatives / 3 / (train & k).sum() for k in kinds)
        scaled = StandardScaler().fit(centred[train]).transform(centred)
        model = LogisticRegression(C=1 / penalty, tol=1e-10, max_iter=10_000)
        return scaled @ model.fit(scaled[train], labels[train], weights[train]).coef_[0]

    def tally(folds, held_out, fold, layer, penalty):
        """[contrast, (wins, margin, pairs)] on `fold`, of a fit that saw none of `held_out`."""
        scores, total = scores_of(layers[layer], ~np.isin(folds, held_out), penalty), np.zeros((3, 3))
        for index, kind in enumerate(kinds):
            y, s = (values[(folds == fold) & (kind | (labels == 1))] for values in (labels, scores))
            if pairs := y.sum() * (1 - y).sum():
                total[index] = [round(roc_auc_score(y, s) * pairs, 1), np.corrcoef(y, s)[0, 1] * pairs, pairs]
        return total

    def run(penalty):
        total, chosen = np.zeros((3, 3)), []
        for folds in repeats:
            for fold in range(5):
                others = [other for other in range(5) if other != fold]
                inner = [
                    sum(tally(folds, [fold, o], o, layer, penalty) for o in others) for layer in range(3)
                ]
                merits = [tuple((each[:, :2] / each[:, 2:]).min(0)) for each in inner]
                chosen.append(merits.index(max(merits)))
                total += tally(folds, [fold], fold, chosen[-1], penalty)
        return {"penalty": penalty, "aurocs": total[:, 0] / total[:, 2], "chosen": chosen}

    rows = {"category": category, "free": free, "role": role}
    return {**rows, "layers": layers, "repeats": repeats, "runs": [run(None), run(10)]}


reference = {
    "fits": [fit_case(40, 60), fit_case(120, 6)],
    "nested": nested_case(),
    "aurocs": [auroc_case(30, 1), auroc_case(30, 4), auroc_case(300, 6), auroc_case(300, 1000)],
    "intervals": [
        interval_case(1, 7, 90, 0),
        interval_case(0.8, 20, 40, 0.01),
        interval_case(0.6, 50, 50, 0.2),
    ],
    "platt": [platt_case(7, 150, 6), platt_case(40, 60, 1), platt_case(100, 900, 2)],
    "pca": pca_case(),
    "headline": headline_case(),
    "student": [{"df": df, "ratio": student.ppf(0.975, df) / norm.ppf(0.975)} for df in [2, 4, 9, 30]],
}
file = Path(__file__).parent.parent / "fixtures/probes/reference.json"
file.write_text(json.dumps(reference, default=lambda array: array.tolist(), separators=(",", ":")) + "\n")
