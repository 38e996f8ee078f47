"""Quantiles of the excess risk over training samples, with 95% intervals.

The quantile of level 1 − δ is the least v such that P(risk > v) ≤ δ. A failed fit has the risk +∞. Each
function returns (value, lower, upper), all NaN where the data cannot support that level.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from compare.keys import unquoted
from condmodel.errors import InputError

MISS = 0.025  # the chance of missing on each side
MAX_LEVEL = 1 - 1e-12
_FEWEST = 10  # effective samples on each side of a quantile of weighted samples
_NOISIEST = 0.2  # the share of the risks' variance that may come from scoring them
_TIE = 1 + 1e-9


class Interval(NamedTuple):
    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan


def checked_levels(values: list[Any]) -> tuple[float, ...]:
    levels = list(map(unquoted, values))
    for level in levels:
        if (
            isinstance(level, bool)
            or not isinstance(level, int | float)
            or not 1 - MAX_LEVEL <= level <= MAX_LEVEL
        ):
            raise InputError(
                f"Each of quantiles must be a level from 1e-12 to 1 − 1e-12, such as 0.99, not {level!r}."
            )
    return tuple(sorted(set(map(float, levels))))


def replicates_needed(level: float) -> int:
    """The fewest replicates whose extremes enclose this quantile, each with probability 1 − `MISS`."""
    return math.ceil(math.log(MISS) / math.log1p(-min(level, 1 - level)))


def bound_levels(levels: Sequence[float]) -> list[float]:
    """A study's levels, and from the median to the highest of them the 1 − δ with δ = 1, 2 or 5 × 10⁻ᵏ."""
    round_ones = (round(1 - digit * 10.0**-k, k) for k in range(1, 13) for digit in (1, 2, 5))
    return sorted({*levels, *(level for level in round_ones if level < max(levels))})


def _at(ordered: np.ndarray, beyond: np.ndarray, tail: float) -> float:
    """`ordered` is the worst first, and `beyond` the running sum of their probabilities."""
    return float(ordered[min(int(np.searchsorted(beyond, tail * _TIE, "right")), len(ordered) - 1)])


def _worst_first(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-values, kind="stable")
    return values[order], weights[order]


def _kish(weights: np.ndarray) -> float:
    """How many equal samples these are worth."""
    scaled = weights / max(weights.max(), 1e-300)
    return max(scaled.sum() ** 2 / max(scaled @ scaled, 1.0), 1.0)


@dataclass(frozen=True)
class Summed:
    """A whole distribution, but for the probability `omitted`. The interval is what that could change."""

    values: np.ndarray
    probs: np.ndarray
    omitted: float
    basis = "exact"

    def quantile(self, level: float) -> Interval:
        if self.omitted > (1 - level) / 20:
            return Interval()
        ordered, probs = _worst_first(self.values, self.probs)
        value, upper = (_at(ordered, probs.cumsum(), 1 - level - lost) for lost in (0, self.omitted))
        return Interval(value, value, upper)


@dataclass(frozen=True)
class Weighted:
    """Importance samples. The interval is Woodruff's, from a normal interval for the log of the tail."""

    values: np.ndarray
    weights: np.ndarray
    basis = "importance sampling"

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        return _worst_first(self.values, self.weights / self.weights.sum())

    def error(self, level: float) -> tuple[float, float]:
        """The standard error of the log odds of reaching the quantile, and the samples' worth behind it."""
        ordered, weights = self._sorted
        value = _at(ordered, weights.cumsum(), 1 - level)
        outward = ordered >= value if level >= 0.5 else ordered <= value
        outward |= np.isclose(ordered, value, 1e-12, 0)
        counts = [_kish(weights[side]) for side in (outward, ~outward) if side.any()]
        return math.sqrt(sum(1 / count for count in counts)), counts[0]

    def quantile(self, level: float) -> Interval:
        (ordered, weights), (error, count) = self._sorted, self.error(level)
        if count < _FEWEST:
            return Interval()
        reach = scipy.special.stdtrit(count - 1, 1 - MISS) * error * np.array([0, 1, -1])
        tails = scipy.special.expit(reach - scipy.special.logit(level))
        return Interval(*(_at(ordered, weights.cumsum(), each) for each in tails))


@dataclass(frozen=True)
class Replicated:
    """Independent replicates. The interval is between two order statistics, so it holds under any law.

    A risk that was scored on random points is the mean of two scores, which are `noise` above and below it.
    Those have twice its noise, so their quantile shows what the noise does, and the interval allows for that.
    """

    values: np.ndarray
    noise: np.ndarray
    basis = "replicates"

    @property
    def is_noisy(self) -> bool:
        finite = np.isfinite(self.values)
        noise = np.mean(self.noise[finite] ** 2) if finite.sum() > 30 else 0.0
        return bool(noise > 1e-24 and noise > _NOISIEST * self.values[finite].var())

    def quantile(self, level: float) -> Interval:
        count = len(self.values)
        if count < replicates_needed(level) or self.is_noisy:
            return Interval()
        low, high = scipy.stats.binom.ppf([MISS, 1 - MISS], count, level).astype(int)
        ranks = [math.ceil(count * level / _TIE) - 1, low - 1, high]
        value, lower, upper = np.sort(self.values)[np.clip(ranks, 0, count - 1)].tolist()
        if not math.isfinite(value):
            return Interval(value, lower, upper)
        halves = np.sort(np.r_[self.values - self.noise, self.values + self.noise])
        # A normal quantile grows by at least √2 − 1 times as much again when the noise's variance doubles.
        added = (halves[2 * ranks[0] : 2 * ranks[0] + 2].mean() - value) / (math.sqrt(2) - 1)
        return Interval(value, lower - max(added, 0), upper - min(added, 0))
