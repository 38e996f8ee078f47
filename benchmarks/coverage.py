"""How often the default regressors' 95% intervals cover a new response, when the linear model is right."""

import itertools
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.measure import Row
from compare.baselines import LaplaceRegressor, RidgeRegressor
from improper import SMPRegressor

SHAPES = [(2, 1), (2, 4), (3, 2), (5, 3), (5, 10), (10, 5), (20, 17), (20, 21), (50, 47), (20, 100), (100, 5)]
SIGNALS = (0.3, 3.0, 1000.0)  # in units of the noise
REPLICATES, QUERIES = 100, 40


def _columns(law: str, rows: int, d: int, rng: np.random.Generator) -> np.ndarray:
    X = rng.normal(size=(rows, d))
    if law == "correlated":
        return X + 3 * rng.normal(size=(rows, 1))
    return X / np.sqrt(rng.chisquare(4, (rows, 1)) / 4) if law == "Student" else X


def cases() -> Iterator[Row]:
    for model in SMPRegressor(), RidgeRegressor(), LaplaceRegressor():
        rng, found, start = np.random.default_rng(0), {}, time.process_time()
        for (n, d), law, signal in itertools.product(SHAPES, ("normal", "correlated", "Student"), SIGNALS):
            shares = []
            for _ in range(REPLICATES):
                X = _columns(law, n + QUERIES, d, rng)
                y = signal * X @ rng.normal(size=d) / np.sqrt(d) + rng.normal(size=len(X))
                levels = model.fit(X[:n], y[:n]).predict_dist(X[n:]).cdf(y[n:])
                shares.append(np.mean(np.abs(levels - 0.5) < 0.475))
            found[f"{n} × {d}, {law}, signal {signal:g}"] = np.mean(shares), np.std(shares) / REPLICATES**0.5
        worst = min(found, key=found.__getitem__)
        (least, error), median = found[worst], np.median([mean for mean, _ in found.values()])
        yield Row(
            f"{type(model).__name__}, coverage in {len(found)} cases: mean fit and queries",
            (time.process_time() - start) / (len(found) * REPLICATES),
            accurate=bool(least + 2 * error >= 0.9),
            note=f"median {median:.3f}; least {least:.3f} ± {error:.3f}, at {worst}",
        )
