"""Histogram classifiers on [0, 1], for Exercises 2 and 3 of Arlot's "Pénalisation ℓ0". The loss is 0-1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from condmodel.errors import InputError, check_count, positive


@dataclass(frozen=True, eq=False)
class Histogram:
    """The majority vote in each of D equal cells, with 0 for a tie or an empty cell.

    It minimises the empirical risk over the 2^D classifiers that are constant on each cell. Fitted to samples
    of shape (..., n), it has `labels` (..., D) and `empirical_risk` (...).
    """

    labels: np.ndarray
    empirical_risk: np.ndarray

    @classmethod
    def fit(cls, x: ArrayLike, y: ArrayLike, pieces: int) -> "Histogram":
        check_count("pieces", pieces)
        cells, y = _cells(x, pieces), np.asarray(y)
        if y.shape != cells.shape or not y.ndim or not y.size or not ((y == 0) | (y == 1)).all():
            raise InputError("y must hold a label, 0 or 1, for each x.")
        samples, n = y.size // y.shape[-1], y.shape[-1]
        index = 2 * (cells.reshape(samples, n) + pieces * np.arange(samples)[:, None])
        index += y.reshape(samples, n) == 1
        counts = np.bincount(index.ravel(), minlength=2 * samples * pieces).reshape(*y.shape[:-1], pieces, 2)
        zeros, ones = counts[..., 0], counts[..., 1]
        return cls(ones > zeros, np.minimum(zeros, ones).sum(axis=-1) / n)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The label of each x."""
        return self.labels[..., _cells(x, self.labels.shape[-1])].astype(int)

    def risk(self, positives: np.ndarray) -> np.ndarray:
        """The exact risk under a uniform X, given P(Y = 1 | X in the cell) for each cell."""
        return np.where(self.labels, 1 - positives, positives).mean(axis=-1)


def _cells(x: ArrayLike, pieces: int) -> np.ndarray:
    points = np.asarray(x, dtype=float)
    if not ((points >= 0) & (points <= 1)).all():
        raise InputError("x must lie in [0, 1].")
    return np.minimum((points * pieces).astype(int), pieces - 1)


def root_penalty(pieces: ArrayLike, n: int, constant: float) -> np.ndarray:
    """pen(D) = c·√(D/n)."""
    return positive("constant", constant, or_zero=True) * np.sqrt(np.asarray(pieces) / n)


def finite_class_bound(log_cardinal: ArrayLike, n: int) -> np.ndarray:
    """√(log card(S) / 2n): Hoeffding's bound on E sup_S (risk − empirical risk), for a loss in [0, 1]."""
    return np.sqrt(np.asarray(log_cardinal) / (2 * n))


def zero_error_tail(log_cardinal: float, n: int, epsilon: ArrayLike) -> np.ndarray:
    """(2): if S holds a classifier with no error, P(risk ≥ ε) ≤ card(S)·exp(−nε). It is cut at 1."""
    return np.exp(np.minimum(log_cardinal - n * np.asarray(epsilon), 0))


def zero_error_mean(log_cardinal: float, n: ArrayLike) -> np.ndarray:
    """(3): in the same case, the mean risk is at most (1 + log card(S))/n."""
    return (1 + log_cardinal) / np.asarray(n)
