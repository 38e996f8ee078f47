"""The tuned kernels on the public tables kept for confirmation: `python -m benchmarks.kernels`.

Prints the mean held-out log loss, the share of rows inside 95% intervals, and the CPU seconds of a fit with
its predictions. It needs the packages of `aggregate_tables`.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from benchmarks import aggregate_peers
from benchmarks.aggregate_tables import split, tables
from improper import SMPClassifier, SMPRegressor

SPLITS = {60: 2, 200: 1}  # for each number of training rows
ESTIMATORS = {
    "numbers": {"SMP": SMPRegressor(), "Mixture": ProgressiveMixtureRegressor(random_state=0)},
    "two classes": {
        "SMP": SMPClassifier(),
        "SMP, calibrated": SMPClassifier(calibrate=True),
        "Mixture": ProgressiveMixtureClassifier(random_state=0),
    },
}


def _scores(kind: str, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Iterator[tuple]:
    for name, estimator in ESTIMATORS[kind].items():
        for kernel in (None, "matern") if name == "Mixture" else (None, "matern", "additive"):
            start = time.process_time()
            law = clone(estimator).set_params(kernel=kernel).fit(X[train], y[train]).predict_dist(X[test])
            loss, seconds = -law.log_prob(y[test]).mean(), time.process_time() - start
            covered = np.mean(np.abs(law.cdf(y[test]) - 0.5) < 0.475) if kind == "numbers" else np.nan
            yield f"{name}, {kernel or 'linear'}", loss, covered, seconds
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # of lengths at their bounds
        losses = aggregate_peers.losses(
            aggregate_peers.gaussian_process, X[train], y[train], X[test], y[test]
        )
    yield "scikit-learn's Gaussian process", losses.mean(), np.nan, time.process_time() - start


def measure() -> pd.DataFrame:
    rows = [
        (kind, n, name, *score)
        for kind in ESTIMATORS
        for name, X, y in tables("confirmation", kind)
        for n, count in SPLITS.items()
        for index in range(count)
        if (parts := split(name, y, n, index)) is not None
        for score in _scores(kind, X, y, *parts)
    ]
    return pd.DataFrame(rows, columns=["kind", "n", "table", "method", "loss", "covered", "seconds"])


if __name__ == "__main__":
    summary = {"loss": "mean", "covered": "mean", "seconds": "median", "table": "nunique"}
    print(measure().groupby(["kind", "n", "method"]).agg(summary).round(3).to_string())
