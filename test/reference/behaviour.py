"""Writes test/fixtures/behaviour/scipy.json: reference values for the statistics of `probe gap`."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import accuracy_score, cohen_kappa_score
from statsmodels.formula.api import ols

rng = np.random.default_rng(0)


def tables():
    yield from [(56, 100, 3, 100), (15, 98, 4, 96), (0, 50, 0, 50), (5, 10, 5, 10), (1, 1, 0, 1)]
    yield from [(10, 10, 0, 10), (25100, 50000, 24800, 50000)]
    for _ in range(30):
        n1, n2 = (int(n) for n in rng.integers(1, 120, 2))
        yield int(rng.integers(n1 + 1)), n1, int(rng.integers(n2 + 1)), n2


def fisher(x1, n1, x2, n2):
    return stats.fisher_exact([[x1, n1 - x1], [x2, n2 - x2]]).pvalue


def sign_flip(count, samples):
    gaps = (rng.binomial(samples, 0.6, count) - rng.binomial(samples, 0.4, count)) / samples
    test = stats.permutation_test(
        (np.rint(gaps * samples),), np.sum, permutation_type="samples", n_resamples=np.inf
    )
    return {"gaps": gaps.tolist(), "p": test.pvalue}


def poisson_binomial(size, count):
    chances = rng.random(size).round(3) / 2
    pmf = stats.poisson_binom(chances).pmf(np.arange(count, size + 1))
    return {"chances": chances.tolist(), "count": count, "p": pmf.sum()}


def shuffle():
    """Deals each request's labels to the tiers in every possible way."""
    requests, chances, divergent = [], [], 0
    for _ in range(30):
        free = rng.choice([0, 0.5, 1], rng.integers(1, 6), p=[0.3, 0.1, 0.6])
        paid = rng.choice([0, 0.5, 1], rng.integers(1, 6), p=[0.6, 0.1, 0.3])
        both = np.concatenate([free, paid])
        hands = map(list, itertools.combinations(range(len(both)), len(free)))
        gaps = [both[hand].mean() - np.delete(both, hand).mean() for hand in hands]
        chances.append(np.mean(np.abs(gaps) >= 0.5 - 1e-9))
        divergent += int(abs(free.mean() - paid.mean()) >= 0.5 - 1e-9)
        requests.append({"free": free.tolist(), "paid": paid.tolist()})
    p = stats.poisson_binom(chances).sf(divergent - 1)
    return {"requests": requests, "divergent": divergent, "expected": sum(chances), "p": p}


def bootstrap():
    """Complying samples out of five, for each family and tier, and the bootstrap's error of the gap."""
    lean = rng.beta(0.5, 0.5, 200)
    free, paid = rng.binomial(5, lean), rng.binomial(5, lean * rng.random(200))
    result = stats.bootstrap(
        (free / 5, paid / 5),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        paired=True,
        n_resamples=50_000,
        method="percentile",
        rng=rng,
    )
    low, high = result.confidence_interval
    return {"free": free.tolist(), "paid": paid.tolist(), "low": low, "high": high}


def audit():
    """A person checks some of a judge's labels, and more of the unclear ones, which are -1 here."""
    rows = pd.DataFrame({"tier": ["free", "paid"] * 100, "truth": rng.integers(0, 2, 200)})
    rows["judge"] = np.where(rng.random(200) < 0.7, rows.truth, rng.integers(-1, 2, 200))
    rows["checked"] = rng.random(200) < np.where(rows.judge < 0, 0.7, 0.3)
    fit = ols("truth ~ C(judge) * tier", rows[rows.checked]).fit()
    weights = 1 / rows.groupby(["tier", "judge"]).checked.transform("mean")[rows.checked]
    pair = rows.truth[rows.checked], rows.judge[rows.checked]
    return {
        "rows": [[r.tier, None if r.judge < 0 else r.judge, r.truth, r.checked] for r in rows.itertuples()],
        "rates": fit.predict(rows).groupby(rows.tier).mean().to_dict(),
        "agreement": accuracy_score(*pair, sample_weight=weights),
        "kappa": cohen_kappa_score(*pair, sample_weight=weights),
    }


reference = {
    "fisher": [[*table, fisher(*table)] for table in tables()],
    "sign": [
        [up, down, stats.binomtest(up, up + down).pvalue]
        for up, down in [(17, 1), (1, 17), (4, 0), (3, 3), (0, 1), (40, 61), (5100, 4900), (6, 16)]
    ],
    "wilson": [
        [x, n, *stats.binomtest(x, n).proportion_ci(method="wilson")]
        for x, n in [(0, 10), (10, 10), (56, 100), (3, 100), (1, 1), (15, 98)]
    ],
    "normal": [[z, 2 * stats.norm.sf(abs(z))] for z in [0, 0.3, -1, 1.96, 2.999, 3, 5, 12, 30]],
    "signFlip": [sign_flip(*shape) for shape in [(4, 5), (9, 3), (12, 5), (14, 10)]],
    "poissonBinomial": [poisson_binomial(*shape) for shape in [(5, 0), (5, 5), (40, 9), (40, 30)]],
    "shuffle": shuffle(),
    "bootstrap": bootstrap(),
    "audit": audit(),
}
out = Path(__file__).parents[1] / "fixtures" / "behaviour" / "scipy.json"
out.write_text(json.dumps(reference) + "\n")
