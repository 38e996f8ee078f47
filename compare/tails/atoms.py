"""A law with few outcomes (x, y), and the counts that a sample of it can have."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from compare.scenarios.designs import Design

MAX_ATOMS = 64


@dataclass(frozen=True)
class Atoms:
    """The outcomes that can occur, their probabilities, and the comparator's log probability of each."""

    X: np.ndarray
    y: np.ndarray
    probs: np.ndarray
    comparator: np.ndarray

    @classmethod
    def of(cls, law: Any) -> "Atoms | None":
        """None unless the law has at most `MAX_ATOMS` outcomes."""
        if law.classes is None or not isinstance(law.design, Design) or not law.design.lists_all(MAX_ATOMS):
            return None
        X, weights = law.design.points(MAX_ATOMS, np.random.default_rng(0))
        labels, shares = law.truth(X).rule(np.zeros(len(X)))
        label, row = np.nonzero(shares)
        if len(row) > MAX_ATOMS:
            return None
        X, y, probs = X[row], labels[label, row], weights[row] * shares[label, row]
        return cls(X, y, probs / probs.sum(), law.comparator(X).log_prob(y))

    def excess(self, log_probs: np.ndarray) -> np.ndarray:
        """The excess risk of predictors that give the outcomes these log probabilities, (..., atoms)."""
        return (self.comparator - log_probs) @ self.probs

    def counts(self, samples: np.ndarray) -> np.ndarray:
        """(..., atoms), from the number of each row's outcome, (..., rows)."""
        return np.stack([np.count_nonzero(samples == k, axis=-1) for k in range(len(self.y))], axis=-1)


class Lattice(NamedTuple):
    """Vectors of counts, their probabilities, and the probability of all the others."""

    counts: np.ndarray
    probs: np.ndarray
    omitted: float


def lattice(probs: np.ndarray, n: int, least: float, most: int) -> Lattice | None:
    """Every multinomial outcome of probability above `least`, or None if that makes more than `most`.

    Each count is binomial given those before it, and each of its tails is cut where it holds `least` in all.
    """
    binom = scipy.stats.binom
    counts, mass, omitted = np.zeros((1, 0), int), np.ones(1), 0.0
    order = np.argsort(probs, kind="stable")  # no share is then above a half, so 1 − share loses no digits
    for k in range(len(probs) - 1):
        left, share = n - counts.sum(axis=1), probs[order[k]] / probs[order[k:]].sum()
        cut = least / np.maximum(mass, 4 * least)
        low = binom.ppf(cut, left, share).astype(int)
        high = left - binom.ppf(cut, left, 1 - share).astype(int)
        if (widths := high - low + 1).sum() > most:
            return None
        omitted += mass @ (binom.cdf(low - 1, left, share) + binom.sf(high, left, share))
        parent = np.repeat(np.arange(len(mass)), widths)
        count = np.arange(len(parent)) - (widths.cumsum() - widths - low)[parent]
        counts, mass = np.c_[counts[parent], count], mass[parent] * binom.pmf(count, left[parent], share)
    return Lattice(np.c_[counts, n - counts.sum(axis=1)][:, np.argsort(order)], mass, float(omitted))
