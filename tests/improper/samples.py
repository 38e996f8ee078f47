"""Samples for SMP's tests."""

import numpy as np

PLAIN = {"fit_intercept": False, "standardize": False}

WORKED_X = np.array([(1, 0.5), (-1, 0.25), (0.5, -1), (2, 1), (-0.5, -0.5)])
WORKED_QUERIES = np.array([(1.0, 1), (-3, 2)])


def labelled(rows, columns, classes=2, signal=1.5, queries=4, tails=np.inf, seed=0):
    """Training rows, their labels and queries, with Student columns if `tails` is finite."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + queries, columns))
    if np.isfinite(tails):
        X /= np.sqrt(rng.chisquare(tails, (len(X), 1)) / tails)
    logits = X @ rng.normal(size=(columns, classes)) * signal / np.sqrt(2 * columns)
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return X[:rows], y[:rows], X[rows:]
