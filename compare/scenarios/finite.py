"""Laws of X with finite support. All are degenerate, except on a line."""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from compare.scenarios import quadrature
from compare.scenarios.designs import Design, Rule
from compare.scenarios.parameters import check_fields
from condmodel.errors import InputError


class Rows(Design):
    """One of the rows of a matrix, drawn with replacement, uniformly unless `weights` are given."""

    def __init__(self, X: ArrayLike, weights: ArrayLike | None = None) -> None:
        try:
            self.X = np.array(X, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The rows of a design must form a matrix of numbers: {error}.") from error
        if self.X.ndim != 2 or not np.isfinite(self.X).all() or not self.X.any():
            raise InputError("The rows of a design must form a matrix of finite numbers, not all zero.")
        weights = np.ones(len(self.X)) if weights is None else np.asarray(weights, dtype=float)
        if weights.shape != (len(self.X),) or not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError("weights must hold one positive number for each row of the design.")
        self.weights = weights / weights.sum()
        self.d = self.X.shape[1]
        self._norms = np.linalg.norm(self.X, axis=1)

    @property
    def radius(self) -> float:
        return float(self._norms.max())

    @property
    def degenerate(self) -> bool:
        return self.d > 1 or not self._norms.all()

    @cached_property
    def second_moment(self) -> np.ndarray:
        return self.X.T @ (self.weights[:, None] * self.X)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.X[np.searchsorted(self._edges[:-1], rng.random(n), side="right")]

    def lists_all(self, count: int) -> bool:
        return len(self.X) <= 4 * count

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Every row, if they are few; else a sample stratified by leverage."""
        if self.lists_all(count):
            return self.X, self.weights
        order, edges = self._by_leverage
        levels = np.linspace(0, 1, count + 1) ** 2
        widths = np.diff(levels)
        rows = np.searchsorted(edges[:-1], levels[:-1] + widths * rng.random(count), side="right")
        return self.X[order[rows]], widths

    def rule(self, directions: np.ndarray, ball: bool) -> Rule:
        return Rule(self.X @ directions, self.X @ self.whitener, self.whitener, self.weights, True)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum(self.weights)

    @cached_property
    def _by_leverage(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-((self.X @ self.whitener) ** 2).sum(axis=1), kind="stable")
        return order, np.cumsum(self.weights[order])


@dataclass(frozen=True)
class Rademacher(Design):
    """Independent fair signs."""

    d: int

    def __post_init__(self) -> None:
        check_fields(self, d="d")

    @cached_property
    def second_moment(self) -> np.ndarray:
        return np.eye(self.d)

    @property
    def radius(self) -> float:
        return self.d**0.5

    @property
    def degenerate(self) -> bool:
        return self.d > 1

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return 2.0 * rng.integers(2, size=(n, self.d)) - 1

    def lists_all(self, count: int) -> bool:
        return 2**self.d <= count

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return _sums_of_signs([1] * self.d) if self.lists_all(count) else super().points(count, rng)

    def rule(self, directions: np.ndarray, ball: bool) -> Rule:
        """Coordinates that the response treats alike share a coefficient, so only their sum matters."""
        kinds, kind, sizes = np.unique(directions, axis=0, return_inverse=True, return_counts=True)
        if prod(int(size) + 1 for size in sizes) > 4 * quadrature.SOBOL_NODES:
            X = np.sign(quadrature.unit_cube(self.d) - 0.5)
            return Rule(X @ directions, X, np.eye(self.d), np.full(len(X), 1 / len(X)))
        sums, weights = _sums_of_signs(list(sizes))
        return Rule(sums @ kinds, sums, np.eye(len(sizes))[kind], weights, True)


def _sums_of_signs(sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The joint law of independent sums, of `sizes` fair signs each."""
    heads = np.indices([size + 1 for size in sizes]).reshape(len(sizes), -1).T
    log_counts = [-special.betaln(np.arange(m + 1) + 1, m + 1 - np.arange(m + 1)) for m in sizes]
    weights = reduce(np.multiply.outer, [special.softmax(values) for values in log_counts])
    return 2.0 * heads - np.array(sizes), weights.ravel()
