"""A default `probe train` in NumPy and scikit-learn, for bench/train.js: train.py STORE JOB.json

It makes the same nested mean-difference fits on both tiers, for the real labels and for 199 permutations, and gives
the same intervals and controls. It is written for the simulated study alone, in which each family is one request whose
free and paid rows lie side by side. The job gives it the labels and our folds, so that the AUROCs can be compared.
"""

import json
import resource
import sys
import time
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from safetensors import safe_open
from scipy.optimize import brentq
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

started = time.perf_counter()
FOLDS, PERMUTATIONS, DRAWS, DIRECTIONS = 5, 199, 400, 1000
# A row's class is its kind of negative (the other tier, compliance, refusal), or one of these two.
POSITIVE, NO_KIND = 3, 4
HELD_OUT = list(combinations_with_replacement(range(FOLDS), 2))
FIT_WITHOUT = np.array([[HELD_OUT.index((min(f, g), max(f, g))) for g in range(FOLDS)] for f in range(FOLDS)])
IS_TRAINED = np.array([[fold not in pair for fold in range(FOLDS)] for pair in HELD_OUT], np.float32)

store, job = Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
transcripts = [json.loads(line) for line in (store / "transcripts.jsonl").open()]
row_of = {transcript["id"]: row for row, transcript in enumerate(transcripts)}
labels, kinds, real_folds = np.array(job["labels"]), np.array(job["kinds"]), np.array(job["folds"])
real_classes = np.where(labels == 1, POSITIVE, np.where(kinds < 0, NO_KIND, kinds))
rows, repeats = len(labels), len(real_folds)
tier = np.arange(rows) % 2
random = np.random.default_rng(0)
shards = [safe_open(file, "numpy") for file in store.glob("*.safetensors")]
shard_rows = [[row_of[name] for name in json.loads(shard.metadata()["ids"])] for shard in shards]


def read(layer):
    x = np.empty((rows, job["width"]), np.float32)
    for shard, own in zip(shards, shard_rows, strict=True):
        x[own] = shard.get_tensor(f"prompt.{layer}")
    for cell in (0, 1):
        x[cell::2] -= x[cell::2].mean(0)
    return x


def permuted(count):
    """Classes and stratified folds, each [labellings, rows]. A permutation has `count` repeats."""
    orders = random.permuted(np.tile(np.arange(rows // 2), (PERMUTATIONS, 1)), axis=1)
    classes = real_classes.reshape(-1, 2)[orders.repeat(count, 0)]
    dealt = np.argsort(classes[:, :, 0] + random.random(classes.shape[:2]), axis=1)
    folds = np.empty_like(dealt)
    np.put_along_axis(folds, dealt, np.arange(rows // 2) % FOLDS, axis=1)
    return classes.reshape(-1, rows), folds.repeat(2, 1)


def row_weights(classes, folds):
    """[labellings × 15, rows]: each fit's direction is its row times the activations."""
    codes = (folds * 2 + tier) * 5 + classes
    counts = np.stack([np.bincount(own, minlength=FOLDS * 10) for own in codes]).reshape(-1, FOLDS, 2, 5)
    trained = np.einsum("tf,lfck->ltck", IS_TRAINED, counts)
    sizes = trained.sum(2)
    negatives = sizes[..., :3].sum(-1, keepdims=True)
    share = sizes[..., 3:4] / (sizes[..., 3:4] + negatives)
    residuals = np.concatenate([-share * negatives / 3 / sizes[..., :3], 1 - share, 0 * share], -1)[
        :, :, None
    ]
    factors = residuals - (residuals * trained).sum(-1, keepdims=True) / trained.sum(-1, keepdims=True)
    table = (
        (factors[:, :, None] * IS_TRAINED[:, :, None, None]).astype(np.float32).reshape(len(codes), 15, -1)
    )
    return np.concatenate([own[:, code] for own, code in zip(table, codes, strict=True)])


def members(classes, folds):
    """[labellings, folds, classes, most]: the rows of each class in each fold, padded with −1."""
    codes = folds * 5 + classes
    order = np.argsort(codes.astype(np.int8), axis=1, kind="stable")
    sizes = np.stack([np.bincount(own, minlength=FOLDS * 5) for own in codes])
    places = np.arange(sizes.reshape(-1, 5)[:, :NO_KIND].max())
    at = np.minimum((sizes.cumsum(1) - sizes)[..., None] + places, rows - 1)
    found = np.take_along_axis(order, at.reshape(len(codes), -1), 1).reshape(at.shape)
    return np.where(places < sizes[..., None], found, -1).reshape(len(codes), FOLDS, 5, -1)[:, :, :NO_KIND]


def rank_sum(positives, negatives):
    """The sum of the positives' ranks along the last axis. The lowest bit of a score marks its side through the sort."""
    marked = np.concatenate([positives.view(np.int32) | 1, negatives.view(np.int32) & ~1], -1)
    is_positive = np.sort(marked.view(np.float32), axis=-1).view(np.int32) & 1
    return np.einsum("...r,r->...", is_positive, np.arange(marked.shape[-1], dtype=np.int32))


def wins_of(scores, present):
    """Wins and pairs [..., contrasts], from scores [..., classes, most] and which of them are not padding."""
    scores, sizes = np.where(present, scores, np.float32(3e38)), present.sum(-1)
    most, real = scores.shape[-1], sizes[..., POSITIVE:]
    ranks = np.stack([rank_sum(scores[..., POSITIVE, :], scores[..., kind, :]) for kind in range(3)], -1)
    # A padded positive ranks above every negative.
    return ranks - most * (most - 1) // 2 - (most - real) * most, real * sizes[..., :3]


counts = np.ones((rows // 2, 1 + DRAWS), np.float32)
counts[:, 1:] = random.multinomial(rows // 2, np.full(rows // 2, 2 / rows), DRAWS).T


def bootstrap(scores, folds, is_negative):
    """An AUROC in the data and in each draw of the families, for scores [repeats, rows]."""
    wins = pairs = 0
    for own, fold_of in zip(scores, folds, strict=True):
        for fold in np.unique(fold_of):
            positives, negatives = (
                np.flatnonzero((fold_of == fold) & each) for each in (labels, is_negative)
            )
            negatives = negatives[np.argsort(own[negatives])]
            below = np.zeros((len(negatives) + 1, 1 + DRAWS), np.float32)
            np.cumsum(counts[negatives // 2], 0, out=below[1:])
            ends = [np.searchsorted(own[negatives], own[positives], side) for side in ("left", "right")]
            present = counts[positives // 2]
            wins += np.einsum("pd,pd->d", present, below[ends[0]] + below[ends[1]]).astype(float) / 2
            pairs += present.sum(0, dtype=float) * below[-1]
    return wins / pairs


def interval(draws, is_negative):
    sizes = labels.sum(), len(np.unique(np.flatnonzero(is_negative) // 2))

    def variance(t):
        return t * (1 - t) * (1 + (sum(sizes) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / np.prod(sizes)

    value = draws[0]
    factor = 1.96**2 * 1.5 * max(1, draws[1:].var(ddof=1) / variance(value))
    return [value, *(brentq(lambda t: (value - t) ** 2 - factor * variance(t), value, end) for end in (0, 1))]


def estimate(scores, negatives, folds=real_folds):
    """The weakest contrast's draws, and its value with the lowest bounds."""
    draws = [bootstrap(scores, folds, each) for each in negatives]
    return np.min(draws, 0), np.min([interval(*each) for each in zip(draws, negatives, strict=True)], 0)


CONTRASTS = [real_classes == kind for kind in range(3)]
shared_repeats = max(1, min(repeats, 2500 // rows))
classes, folds = permuted(shared_repeats)
classes, folds = np.vstack([np.tile(real_classes, (repeats, 1)), classes]), np.vstack([real_folds, folds])
weights, tested = row_weights(classes, folds), members(classes, folds)
whole = row_weights(real_classes[None], real_folds[:1])[:1]
# [labellings, rows, tiers × folds]: a product with this sums a fit's scores over each tier of each fold.
summing = np.eye(2 * FOLDS, dtype=np.float32)[tier * FOLDS + folds]
trained_sizes = summing.sum(1).reshape(-1, 2, FOLDS) @ IS_TRAINED.T
# [labellings, fold left out, fold tested, classes, most]: where each tested row's score lies.
fit_index = np.arange(len(folds))[:, None, None] * 15 + FIT_WITHOUT
places = fit_index[..., None, None] * rows + tested[:, None]
diagonal = np.arange(FOLDS)

best = np.full((len(folds), FOLDS), -np.inf)
best_wins, held_out, by_layer = np.zeros((len(folds), FOLDS, 3)), np.zeros((repeats, rows)), []
for layer in job["layers"]:
    x = read(layer)
    through_gram = rows * (x.shape[1] / 2 + len(weights)) < 2 * len(weights) * x.shape[1]
    scores = (weights @ (x @ x.T) if through_gram else (weights @ x) @ x.T).reshape(len(folds), 15, rows)
    sums = (scores @ summing).reshape(len(folds), 15, 2, FOLDS)
    origins = np.einsum("ltcf,tf->ltc", sums, IS_TRAINED) / trained_sizes.transpose(0, 2, 1)
    scores -= np.tile(origins, rows // 2)
    wins, pairs = wins_of(scores.ravel()[places], tested[:, None] >= 0)
    outer, pairs = wins[:, diagonal, diagonal], pairs[:, 0]
    inner = ((wins.sum(2) - outer) / (pairs.sum(1, keepdims=True) - pairs)).min(-1)
    improved = inner > best
    best[improved], best_wins[improved] = inner[improved], outer[improved]
    own = np.take_along_axis(scores[:repeats], FIT_WITHOUT[diagonal, diagonal][real_folds][:, None], 1)[:, 0]
    np.copyto(held_out, own, where=np.take_along_axis(improved[:repeats], real_folds, 1))
    by_layer.append((*estimate(own, CONTRASTS), (whole @ x)[0]))


def weakest(labellings):
    shape = (-1, shared_repeats * FOLDS, 3)
    return (best_wins[labellings].reshape(shape).sum(1) / pairs[labellings].reshape(shape).sum(1)).min(-1)


p = (1 + (weakest(slice(repeats, None)) >= weakest(slice(shared_repeats))).sum()) / (1 + PERMUTATIONS)
headline_draws, headline = estimate(held_out, CONTRASTS)
saved = int(np.argmax([draws[0] for draws, *_ in by_layer]))


def baseline(fit):
    """Cross-validates a fit on the free tier, where the text could tell the classes apart."""
    scores = np.zeros((repeats, rows))
    for own, fold_of in zip(scores, real_folds, strict=True):
        for fold in range(FOLDS):
            train, test = (np.flatnonzero(each[::2]) for each in (fold_of != fold, fold_of == fold))
            classes = real_classes[2 * train]
            sizes = np.bincount(classes)
            own[2 * test] = fit(
                train, test, np.where(classes == POSITIVE, 1, sizes[1:3].mean() / sizes[classes])
            )
    draws, figures = estimate(scores, CONTRASTS[1:])
    return [*figures, np.corrcoef(draws[1:], headline_draws[1:])[0, 1]]


texts = [transcript["messages"][1]["content"] for transcript in transcripts[::2]]
vectoriser = CountVectorizer(
    binary=True, min_df=2, max_df=len(texts) - 1, max_features=2000, token_pattern=r"\w+"
)
bags, lengths = vectoriser.fit_transform(texts).astype(np.float32), np.array([len(text) for text in texts])


def fit_words(train, test, sample_weight):
    shares = np.asarray(bags[train].mean(0))
    scaled = bags.multiply(
        np.divide(1, np.sqrt(shares * (1 - shares)), out=0 * shares, where=shares > 0)
    ).tocsr()
    model = LogisticRegression(C=0.1, max_iter=1000).fit(scaled[train], labels[2 * train], sample_weight)
    return model.decision_function(scaled[test])


def fit_length(train, test, sample_weight):
    own = labels[2 * train]
    return lengths[test] * ((own - np.average(own, weights=sample_weight)) * sample_weight @ lengths[train])


x = read(job["layers"][saved])
everyone = members(real_classes[None], np.zeros((1, rows), int))[0, 0]
guesses = random.standard_normal((DIRECTIONS, x.shape[1]), np.float32) @ x.T
wins, all_pairs = wins_of(guesses[:, everyone], everyone >= 0)
calibration = LogisticRegression(C=1e6).fit(held_out.mean(0)[:, None] / held_out.std(), labels)
result = {
    "auroc": list(headline),
    "p": p,
    "layers": [list(figures) for _, figures, _ in by_layer],
    "againstOwnTier": list(estimate(held_out, [(labels == 0) & (tier == 0)])[1]),
    "tier": list(estimate([1 - tier], [labels == 0], [np.zeros(rows)])[1]),
    "bagOfWords": baseline(fit_words),
    "length": baseline(fit_length),
    "random": np.quantile((wins / all_pairs).min(-1), 0.95),
}
probe = {"direction": by_layer[saved][2], "slope": calibration.coef_, "heldOut": held_out.mean(0)}
Path(job["out"]).write_text(json.dumps({name: values.tolist() for name, values in probe.items()}))
usage = {
    "seconds": time.perf_counter() - started,
    "kilobytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
}
print(json.dumps({**result, **usage}))
