"""SMP for the Gaussian model, in closed form: Mourtada's (31), and its ridge form.

With A = Z'Z + 2(n+1)λσ²I, θ̂ = A⁻¹Z'y, q = z'A⁻¹z and u = A⁻¹z/(1+q), the virtual fit is θ̂ + u·r, where
r = y − θ̂'z. The numerator of (34) is then a Gaussian in r, exp(−r²/(2σ²(1+q)²) − λ‖θ̂ + u·r‖²)/(σ√(2π)).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from condmodel.blocks import map_blocks, row_blocks
from condmodel.design import ColumnMap
from condmodel.errors import InputError
from condmodel.fitting.leastsquares import RowSpan, triangle
from condmodel.problem import Problem
from improper.bound import Number
from improper.coordinates import MAX_SQUARE, check_range, projection

_CELLS = 2**16


class Query(NamedTuple):
    """All that a prediction needs of z. The last two do not matter at λ = 0."""

    fitted: np.ndarray  # θ̂'z
    inflation: np.ndarray  # 1 + q
    shrinkage: Number = 1.0  # 1 + 2λσ²‖A⁻¹z‖²
    tilt: Number = 0.0  # θ̂'A⁻¹z


def moments(query: Query, ridge: Number, sigma: float, centre: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """SMP's mean and standard deviation, where `ridge` is 2λσ²."""
    mean, scale = query.fitted + centre, sigma * query.inflation
    if not np.any(ridge):
        return mean, scale
    return mean - ridge * query.tilt * query.inflation / query.shrinkage, scale / np.sqrt(query.shrinkage)


@dataclass(frozen=True)
class GaussianFit:
    """θ̂, and a `root` with A⁻¹ = root @ root', whose columns are orthogonal if λ > 0.

    At λ = 0 with dependent columns, both are zero on the columns that `span` drops.
    """

    design: ColumnMap
    centre: float
    theta: np.ndarray
    root: np.ndarray
    lam: float
    sigma: float
    span: RowSpan | None

    @classmethod
    def fit(cls, problem: Problem) -> "GaussianFit":
        """By QR, which keeps the digits that forming A would lose."""
        (n, d), sigma = problem.Z.shape, problem.noise_scale
        upper = problem.triangle(problem.precision * sigma**2)
        span, kept = None, np.arange(d)
        if not problem.precision and len((found := RowSpan.of(upper[:-1, :-1], n)).dependent):
            span, kept = found, np.sort(found.kept)
            upper = triangle(upper[:, kept], upper[:, -1])
        solved = np.zeros((d, len(kept) + 1))
        right = np.column_stack([np.eye(len(kept)), upper[:-1, -1]])
        solved[kept] = solve_triangular(upper[:-1, :-1], right, check_finite=False)
        theta, root = solved[:, -1], solved[:, :-1]
        if problem.precision:
            root = root @ np.linalg.eigh(root.T @ root)[1]
        return cls(problem.design, problem.centre, theta, root, problem.lam, sigma, span)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The mean and the standard deviation for each row of X, (2, rows)."""
        return self._map(lambda query: moments(query, self._ridge, self.sigma, self.centre), X)

    def log_normaliser(self, X: np.ndarray) -> np.ndarray:
        """The logarithm of the numerator's integral over y."""

        def parts(query: Query) -> tuple[np.ndarray, Number]:
            least_norm = self.theta @ self.theta - self._ridge * query.tilt**2 / query.shrinkage
            return np.log(query.inflation / np.sqrt(query.shrinkage)), -self.lam * least_norm

        return self._map(parts, X).sum(axis=0)

    def refit(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """θ^(x,y), of shape (..., rows, d), for y of shape (..., rows)."""
        Z, (fitted, inflation) = self.design.matrix(X), self._map(lambda query: query[:2], X)
        gain = Z @ self.root @ self.root.T / inflation[:, None]
        if self.span is not None and (outside := np.isinf(inflation)).any():
            # Such a point is fitted exactly, by a move that no training row sees.
            null = np.zeros((len(self.span.dependent), Z.shape[1]))
            null[:, self.span.dependent], null[:, self.span.kept] = np.eye(len(null)), -self.span.relation.T
            gap = Z[outside] @ null.T
            gain[outside] = gap @ null / np.sum(gap**2, axis=1, keepdims=True)
        return self.theta + gain * (y - self.centre - fitted)[..., None]

    @property
    def _ridge(self) -> float:
        return 2 * self.lam * self.sigma**2

    def _map(self, function: Callable[[Query], tuple[Number, Number]], X: np.ndarray) -> np.ndarray:
        """Two results for each row of X, from two matrix products a block."""
        (rows, width), rank = X.shape, self.root.shape[1]
        blocks = row_blocks(rows, width, cells=max(_CELLS, 256 * width))
        maps, weights = [self.root.T, self.theta], [np.ones(rank)]
        if self.lam:
            maps.append(self.theta @ self.root @ self.root.T)
            weights.append(self._ridge * np.sum(self.root**2, axis=0))
        project, sum_up = projection(self.design, np.vstack(maps), blocks[0].stop), np.stack(weights)
        results = np.empty((2, len(X)))

        @np.errstate(over="ignore", invalid="ignore")
        def fill(block: slice) -> None:
            projected = project(X[block])
            sums = sum_up @ np.square(projected[:rank], out=projected[:rank])
            sums += 1
            # NaN and infinity carry through to the sums, unless no column is kept.
            if not (rank and sums[0].max() < MAX_SQUARE):
                if not np.isfinite(X[block]).all():
                    raise InputError("Input X contains NaN or infinity.")
                check_range(sums[0])
            if self.span is not None:
                sums[0, ~self.span.contains(self.design.matrix(X[block]))] = np.inf
            ridge_parts = (sums[1], projected[-1]) if self.lam else ()
            results[0, block], results[1, block] = function(Query(projected[rank], sums[0], *ridge_parts))

        map_blocks(fill, blocks)
        return results
