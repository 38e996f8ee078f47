"""SMP's law of a count or a continuous response, on the panels that each query has found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebval
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from condmodel.blocks import row_blocks
from condmodel.pooling import real_quantiles, whole_quantiles
from condmodel.predictive import Seed, levels, per_row
from improper.usermodel.fit import BaseFit
from improper.usermodel.panels import Line, Panels, log_sums
from improper.usermodel.support import log_numerators

_MOMENT_ERROR = 0.01


@dataclass(frozen=True)
class Panelled:
    """SMP's law for each row of `X`, from `panels` that are sorted by row and place.

    `log_prob` makes a virtual fit at y itself. Moments and quantiles are those of the law on the panels.
    """

    base_fit: BaseFit
    X: np.ndarray
    line: Line
    panels: Panels

    @property
    def discrete(self) -> bool:
        return self.line.discrete

    @cached_property
    def log_total(self) -> np.ndarray:
        masses = logsumexp(self.panels.masses(self.discrete)[1], axis=1)
        return log_sums(masses, self.panels.row, len(self.X))

    @property
    def mean(self) -> np.ndarray:
        """NaN where the far tail decides it, as it can with a refitted scale or shape."""
        y, masses = self._points
        return np.where(self._has_moment(1), np.bincount(self.panels.row, np.sum(masses * y, axis=1)), np.nan)

    @property
    def variance(self) -> np.ndarray:
        y, masses = self._points
        squares = np.sum(masses * (y - self.mean[self.panels.row, None]) ** 2, axis=1)
        return np.where(self._has_moment(2), np.bincount(self.panels.row, squares), np.nan)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        def at(y: np.ndarray, row: np.ndarray) -> np.ndarray:
            return log_numerators(self.base_fit, self.X[row], y, self.line.last[row]) - self.log_total[row]

        return self._map(at, per_row("y", y, len(self.X)))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        def at(y: np.ndarray, row: np.ndarray) -> np.ndarray:
            t = self.line.place(y, row) + self.discrete
            return self._cdf(t, self._find(self.panels.low, t, row))

        return self._map(at, per_row("y", y, len(self.X)))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        def at(level: np.ndarray, row: np.ndarray) -> np.ndarray:
            index = self._find(self._below, level, row)
            low, high = self.panels.low[index], self.panels.high[index]
            if self.discrete:
                t = whole_quantiles(lambda t: self._cdf(t + 1, index), level, low, high - 1)
            else:
                t = real_quantiles(lambda t: self._cdf(t, index), level, low, high)
            ends = [self.line.lower[row], self.line.upper[row]]
            return np.select([level == 0, level == 1], ends, self.line.response(t, row)[0])

        return self._map(at, levels(q, len(self.X)))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.icdf(np.random.default_rng(rng).random((*sample_shape, len(self.X))))

    @np.errstate(all="ignore")
    def _has_moment(self, power: int) -> np.ndarray:
        """Whether the tails past the panels add next to nothing to the mean of |y − median|^power."""
        rows, (y, masses), median = np.arange(len(self.X)), self._points, self._median
        inside = np.sum(masses * np.abs(y - median[self.panels.row, None]) ** power, axis=1)
        beyond = np.zeros(len(rows))
        for side, index in ((-1, self._first[:-1]), (1, self._first[1:] - 1)):
            outer = self.panels.take(index)
            t = outer.high if side > 0 else outer.low
            edge, log_slope = self.line.response(t, rows)
            density = np.exp(chebval(side, outer.series.T) - self.log_total - log_slope)
            unbounded = np.isinf(self.line.upper if side > 0 else self.line.lower)
            beyond += np.where(unbounded, density * np.abs(edge - median) ** (power + 1), 0)
        return beyond <= _MOMENT_ERROR * np.maximum(np.bincount(self.panels.row, inside), self.discrete)

    @cached_property
    def _median(self) -> np.ndarray:
        return self.icdf(0.5)

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        """Values of y and their probabilities, (panels, points)."""
        (t, log_masses), row = self.panels.masses(self.discrete), self.panels.row[:, None]
        return self.line.response(t, row)[0], np.exp(log_masses - self.log_total[row])

    @cached_property
    def _first(self) -> np.ndarray:
        """Where each row's panels begin, and where the last end."""
        return np.searchsorted(self.panels.row, np.arange(len(self.X) + 1))

    @cached_property
    def _below(self) -> np.ndarray:
        """The cdf where each panel begins."""
        each = np.split(self._points[1].sum(axis=1), self._first[1:-1])
        return np.concatenate([np.append(0, masses[:-1].cumsum()) for masses in each])

    def _find(self, starts: np.ndarray, values: np.ndarray, row: np.ndarray) -> np.ndarray:
        """The last panel of each row whose entry of `starts` is below the value, or else its first."""
        low, high = self._first[row], self._first[row + 1] - 1
        while (low < high).any():
            middle = (low + high + 1) // 2
            below = starts[middle] < values
            low, high = np.where(below, middle, low), np.where(below, high, np.maximum(middle - 1, low))
        return low

    def _cdf(self, t: np.ndarray, index: np.ndarray) -> np.ndarray:
        """The mass below t, which lies in the panel `index` or beyond all."""
        panels = self.panels.take(index)
        inside = np.exp(panels.masses(self.discrete, t)[1] - self.log_total[panels.row, None]).sum(axis=1)
        return np.minimum(self._below[index] + inside, 1)

    def _map(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], at: np.ndarray) -> np.ndarray:
        flat, row = at.ravel(), np.broadcast_to(np.arange(len(self.X)), at.shape).ravel()
        blocks = row_blocks(len(flat), max(64, self.X.shape[1]))
        return np.concatenate([function(flat[block], row[block]) for block in blocks]).reshape(at.shape)
