"""A density known at the points of a grid.

Its logarithm is interpolated by a quintic spline and integrated cell by cell, which is exact for a Gaussian.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize.elementwise import find_root
from scipy.special import factorial, logsumexp

_DEGREE = 5
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


@dataclass(frozen=True)
class SplineDensity:
    """For each row, the density on [grid[0], grid[-1]] whose logarithm is a spline through `table`."""

    grid: np.ndarray
    table: np.ndarray

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """Taylor coefficients at the start of each cell, (powers, cells, rows)."""
        spline = make_interp_spline(self.grid, self.table.T, k=_DEGREE)
        return np.stack([spline(self.grid[:-1], power) / factorial(power) for power in range(_DEGREE + 1)])

    def _nodes(self, cell: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and log masses on the first `width` of each cell; `cell` broadcasts to (..., rows)."""
        offsets = width[..., None] * (_NODES + 1) / 2
        coefficients = self._coefficients[:, cell, np.arange(len(self.table)), None]
        with np.errstate(divide="ignore"):
            log_weights = np.log(width[..., None] * _WEIGHTS / 2)
        log_masses = np.polynomial.polynomial.polyval(offsets, coefficients, tensor=False) + log_weights
        return self.grid[cell, None] + offsets, log_masses

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        return self._nodes(np.arange(len(self.grid) - 1)[:, None], np.diff(self.grid)[:, None])

    @cached_property
    def log_total(self) -> np.ndarray:
        return logsumexp(self._cells[1], axis=(0, 2))

    @cached_property
    def _masses(self) -> np.ndarray:
        return np.exp(self._cells[1] - self.log_total[:, None])

    @cached_property
    def _below(self) -> np.ndarray:
        """The cdf where each cell begins, (cells, rows)."""
        each = self._masses.sum(axis=2)
        return np.vstack([np.zeros(len(self.table)), each.cumsum(axis=0)[:-1]])

    @property
    def mean(self) -> np.ndarray:
        return np.sum(self._masses * self._cells[0], axis=(0, 2))

    @property
    def variance(self) -> np.ndarray:
        return np.sum(self._masses * (self._cells[0] - self.mean[:, None]) ** 2, axis=(0, 2))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        y = np.clip(y, self.grid[0], self.grid[-1])
        cell = np.searchsorted(self.grid[1:-1], y, side="right")
        inside = np.exp(self._nodes(cell, y - self.grid[cell])[1] - self.log_total[:, None]).sum(axis=-1)
        return np.minimum(self._below[cell, np.arange(len(self.table))] + inside, 1)

    def icdf(self, q: np.ndarray) -> np.ndarray:
        def gap(y: np.ndarray, index: np.ndarray) -> np.ndarray:
            trial = np.full(q.size, self.grid[0])
            trial[index] = y
            return (self.cdf(trial.reshape(q.shape)) - level).ravel()[index]

        level = np.minimum(q, self.cdf(np.full(len(self.table), self.grid[-1])))
        bracket = np.full(q.size, self.grid[0]), np.full(q.size, self.grid[-1])
        return find_root(gap, bracket, args=(np.arange(q.size),)).x.reshape(q.shape)
