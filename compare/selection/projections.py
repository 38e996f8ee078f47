"""Projection estimators on a fixed design, Y = F + ε in ℝⁿ (Arlot, "Pénalisation ℓ0", sections 1 and 2).

Risk is the excess risk ‖t − F‖²/n, and empirical risk is ‖t − Y‖²/n. With Gaussian noise of known σ, the KL
risk is the risk over 2σ². A sample Y has shape (n,) or (..., n); results have one more axis, over the models.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import comb

from compare.selection.penalties import choose, cp_penalty, finite, slope_penalty
from condmodel import limits
from condmodel.errors import InputError, check_count, positive
from condmodel.fitting.leastsquares import above_rounding, thin_svd

# The bases of a collection are held in memory.
MAX_BASIS_CELLS = 200_000_000
MAX_MODELS = 100_000


def _basis(matrix: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns' span, up to rounding."""
    left, sizes, _ = thin_svd(matrix)
    return left[:, above_rounding(sizes, matrix.shape)]


@dataclass(frozen=True, eq=False)
class Span:
    """The projection on the span of an orthonormal `basis` (n, dimension)."""

    basis: np.ndarray

    @classmethod
    def of(cls, columns: ArrayLike) -> "Span":
        """The span of any columns (n, p). Its dimension is their numerical rank, whatever their units."""
        matrix = finite("columns", columns)
        if matrix.ndim != 2:
            raise InputError(f"columns must have shape (n, p), not {matrix.shape}.")
        peak = np.abs(matrix).max(axis=0)
        return cls(_basis(matrix / np.where(peak > 0, peak, 1)))

    @property
    def n(self) -> int:
        return len(self.basis)

    @property
    def dimension(self) -> int:
        return self.basis.shape[1]

    def fit(self, Y: ArrayLike) -> np.ndarray:
        """F̂ = ΠY."""
        return finite("Y", Y, self.n) @ self.basis @ self.basis.T


@dataclass(frozen=True, eq=False)
class Regressogram:
    """The mean of Y over each cell of a partition. `cells` numbers each point's cell from 0, with no gap."""

    cells: np.ndarray

    @classmethod
    def of(cls, labels: ArrayLike) -> "Regressogram":
        """Any partition, from a label for each point, such as `np.digitize(t, edges)`."""
        if np.ndim(labels) != 1 or not np.size(labels):
            raise InputError(f"labels must have shape (n,), not {np.shape(labels)}.")
        return cls(np.unique(labels, return_inverse=True)[1])

    @classmethod
    def regular(cls, n: int, pieces: int) -> "Regressogram":
        """Point i = 1, …, n lies in cell ⌈i·pieces/n⌉."""
        check_count("n", n)
        check_count("pieces", pieces)
        return cls.of(-(-np.arange(1, n + 1) * pieces // n))

    @property
    def n(self) -> int:
        return len(self.cells)

    @property
    def dimension(self) -> int:
        return int(self.cells.max()) + 1

    def fit(self, Y: ArrayLike) -> np.ndarray:
        """F̂ = ΠY."""
        counts, order = np.bincount(self.cells), np.argsort(self.cells, kind="stable")
        sums = np.add.reduceat(finite("Y", Y, self.n)[..., order], counts.cumsum() - counts, axis=-1)
        return (sums / counts)[..., self.cells]


Projection = Span | Regressogram


class RiskSplit(NamedTuple):
    """For each model, ‖ΠF − F‖²/n and the estimation error ‖Πε‖²/n, or its mean σ²·dimension/n."""

    approximation: np.ndarray
    estimation: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.approximation + self.estimation


def _mean_square(values: np.ndarray) -> np.ndarray:
    return np.vecdot(values, values) / values.shape[-1]


class Collection:
    """Models (Sₘ) to choose from. `labels[m]` is the D or the subset of model m."""

    def __init__(self, models: Iterable[Projection], labels: Sequence[object] | None = None) -> None:
        self.models = tuple(models)
        if len({model.n for model in self.models}) != 1:
            raise InputError("A collection needs at least one model, and all on the same design points.")
        self.n = self.models[0].n
        self.dimensions = np.array([model.dimension for model in self.models])
        self.labels = tuple(range(len(self.models)) if labels is None else labels)

    def _distances(self, Y: np.ndarray, target: ArrayLike) -> np.ndarray:
        return np.stack([_mean_square(model.fit(Y) - target) for model in self.models], axis=-1)

    def empirical_risks(self, Y: ArrayLike) -> np.ndarray:
        """‖F̂ₘ − Y‖²/n."""
        return self._distances(finite("Y", Y, self.n), Y)

    def risks(self, Y: ArrayLike, F: ArrayLike) -> np.ndarray:
        """‖F̂ₘ − F‖²/n."""
        return self._distances(finite("Y", Y, self.n), finite("F", F, self.n))

    def both_risks(self, Y: ArrayLike, F: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """`risks` and `empirical_risks`, from one fit of each model."""
        Y, F = finite("Y", Y, self.n), finite("F", F, self.n)
        fits = (model.fit(Y) for model in self.models)
        both = np.stack([(_mean_square(fit - F), _mean_square(fit - Y)) for fit in fits], axis=-1)
        return both[0], both[1]

    def split(self, Y: ArrayLike, F: ArrayLike) -> RiskSplit:
        """The two parts of `risks`."""
        noise = finite("Y", Y, self.n) - finite("F", F, self.n)
        return RiskSplit(self.empirical_risks(F), self._distances(noise, 0.0))

    def expected_risks(self, F: ArrayLike, noise_scale: float) -> RiskSplit:
        """The two parts of the mean of `risks`, exactly, for any centred i.i.d. noise."""
        return RiskSplit(self.empirical_risks(F), cp_penalty(self.dimensions, self.n, noise_scale, 1))

    def oracle(self, Y: ArrayLike, F: ArrayLike) -> np.ndarray:
        """The index m* of the estimator nearest to F."""
        return self.risks(Y, F).argmin(axis=-1)

    def ideal_penalties(self, Y: ArrayLike, F: ArrayLike) -> np.ndarray:
        """Risk less empirical risk. By Proposition 1 its mean is 2σ²·dimension/n − σ²."""
        return np.subtract(*self.both_risks(Y, F))

    def select(self, Y: ArrayLike, noise_scale: float | None = None, constant: float = 2.0) -> np.ndarray:
        """The index chosen by the penalty Kσ²·dimension/n. Without σ, the slope heuristics estimates it."""
        empirical = self.empirical_risks(Y)
        if noise_scale is None:
            half = positive("constant", constant, or_zero=True) / 2
            return choose(empirical, half * slope_penalty(empirical, self.dimensions, self.n))
        return choose(empirical, cp_penalty(self.dimensions, self.n, noise_scale, constant))


def _pieces(n: int, largest: int | None) -> range:
    check_count("n", n)
    if largest is not None:
        check_count("largest", largest)
    return range(1, min(n, largest or n) + 1)


def regressograms(n: int, largest: int | None = None) -> Collection:
    """The regular regressograms with D = 1, …, `largest` pieces; by default up to n."""
    pieces = _pieces(n, largest)
    limits.check("cells (points × models)", n * len(pieces), MAX_BASIS_CELLS)
    return Collection((Regressogram.regular(n, D) for D in pieces), pieces)


def fourier(n: int, largest: int | None = None) -> Collection:
    """The spans of cos(kπi/n) and sin(kπi/n), 1 ≤ k ≤ D, for D = 1, …, `largest`; by default up to n.

    These are half-periods, and nearly collinear: a model's dimension is its numerical rank, often below 2D.
    """
    orders = _pieces(n, largest)
    limits.check("cells of the bases", n * len(orders) ** 2, MAX_BASIS_CELLS)
    angles = np.outer(np.arange(1, n + 1), orders) * np.pi / n
    # The columns are not rescaled: sin(πi) is rounding error, and must stay negligible.
    return Collection(
        (Span(_basis(np.c_[np.cos(angles[:, :D]), np.sin(angles[:, :D])])) for D in orders), orders
    )


def column_subsets(X: ArrayLike, max_size: int | None = None, intercept: bool = True) -> Collection:
    """Every subset of the columns of X, smallest first. `SubsetRegressor` scales much further."""
    matrix = finite("X", X)
    if matrix.ndim != 2:
        raise InputError(f"X must have shape (n, p), not {matrix.shape}.")
    n, p = matrix.shape
    if max_size is not None:
        check_count("max_size", max_size, 0)
    sizes = range(1 + (p if max_size is None else min(p, max_size)))
    count = sum(comb(p, size, exact=True) for size in sizes)
    limits.check("subsets", count, MAX_MODELS)
    limits.check("cells of the bases", count * n * (len(sizes) + 1) // 2, MAX_BASIS_CELLS)
    labels = [subset for size in sizes for subset in combinations(range(p), size)]
    shifted = matrix - matrix[0] if intercept else matrix
    constant = np.full(n, float(intercept))
    return Collection((Span.of(np.c_[constant, shifted[:, subset]]) for subset in labels), labels)
