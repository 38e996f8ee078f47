"""The arithmetic of mixtures: each row's law is a weighted sum of some terms, which are laws too."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

_HUGE = 1e150
_SLACK = 1 - 1e-12  # a sum of probabilities may fall short of a level by rounding


class Pool:
    """The terms of each row are consecutive: `sizes[row]` of them, with `weights` that sum to 1.

    Arrays of terms have the shape (..., terms), and arrays of rows (..., rows).
    """

    def __init__(self, sizes: np.ndarray, weights: np.ndarray) -> None:
        self.rows, self.weights = len(sizes), weights
        self.owner, self.starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes

    def average(self, terms: np.ndarray) -> np.ndarray:
        """A term of no weight counts for nothing, even if it is infinite."""
        return np.add.reduceat(np.where(self.weights > 0, terms, 0) * self.weights, self.starts, axis=-1)

    @np.errstate(divide="ignore")
    def log_average(self, log_terms: np.ndarray) -> np.ndarray:
        weighted = log_terms + np.log(self.weights)
        top = np.clip(np.maximum.reduceat(weighted, self.starts, axis=-1), -1e300, 1e300)
        return top + np.log(np.add.reduceat(np.exp(weighted - top[..., self.owner]), self.starts, axis=-1))

    def span(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest of each row's terms that have weight."""
        terms = np.where(self.weights > 0, terms, np.nan)
        return np.fmin.reduceat(terms, self.starts, axis=-1), np.fmax.reduceat(terms, self.starts, axis=-1)

    def choose(self, uniform: np.ndarray) -> np.ndarray:
        """A term of each row, by its weight, from numbers between 0 and 1."""
        return np.searchsorted(self._ends, np.arange(self.rows) + uniform * _SLACK, side="right")

    @cached_property
    def _ends(self) -> np.ndarray:
        total = np.cumsum(self.weights)
        return self.owner + np.minimum(total - (total - self.weights)[self.starts][self.owner], 1)


class Interleaved:
    """Several laws for the same rows, as one law for terms: each law's first row, each law's second, …"""

    def __init__(self, laws: Sequence[Any]) -> None:
        self.laws, self.discrete = laws, laws[0].discrete

    @staticmethod
    def join(parts: list[np.ndarray]) -> np.ndarray:
        return np.stack(parts, axis=-1).reshape(*parts[0].shape[:-1], -1)

    @property
    def mean(self) -> np.ndarray:
        return self.join([law.mean for law in self.laws])

    @property
    def variance(self) -> np.ndarray:
        return self.join([law.variance for law in self.laws])

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        return self._each("log_prob", y)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._each("cdf", y)

    def icdf(self, q: np.ndarray) -> np.ndarray:
        return self._each("icdf", q)

    def sample(self, rng: np.random.Generator, sample_shape: tuple[int, ...]) -> np.ndarray:
        return self.join([law.sample(rng, sample_shape) for law in self.laws])

    def _each(self, name: str, values: np.ndarray) -> np.ndarray:
        return self.join(
            [getattr(law, name)(values[..., m :: len(self.laws)]) for m, law in enumerate(self.laws)]
        )


def whole_quantiles(
    cdf: Callable[[np.ndarray], np.ndarray], level: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The least whole number from `low` to `high` at which `cdf` reaches `level`."""
    low = np.where(level == 1, high, low)
    while (open_ := (low < high) & (low < 2**52)).any():
        trial = np.where(np.isinf(high), 2 * np.abs(low) + 1, np.floor((low + high) / 2))
        reached = cdf(np.where(open_, trial, 0)) >= level * _SLACK
        low, high = np.where(open_ & ~reached, trial + 1, low), np.where(open_ & reached, trial, high)
    return high


def real_quantiles(
    cdf: Callable[[np.ndarray], np.ndarray], level: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Where `cdf` crosses `level`, between `low` and `high`, or the end that comes nearest."""
    from scipy.optimize.elementwise import find_root  # slow to load, and seldom needed

    bracket = np.clip(low, -_HUGE, _HUGE).ravel(), np.clip(high, -_HUGE, _HUGE).ravel()
    trial, wanted = bracket[0].copy(), level.ravel()

    def gap(at: np.ndarray, index: np.ndarray) -> np.ndarray:
        trial[index] = at
        return cdf(trial.reshape(level.shape)).ravel()[index] - wanted[index]

    found = find_root(gap, bracket, args=(np.arange(level.size),), tolerances={"fatol": 1e-13})
    end = np.where(found.f_bracket[0] >= 0, low.ravel(), high.ravel())
    root = np.where(found.success & (low < high).ravel(), found.x, end).reshape(level.shape)
    return np.where(level == 0, low, np.where(level == 1, high, root))
