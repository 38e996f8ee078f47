"""SMP for the Gaussian model, in closed form: Mourtada's (31), and its ridge form.

With A = Z'Z + 2(n+1)λσ²I, θ̂ = A⁻¹Z'y, q = z'A⁻¹z and u = A⁻¹z/(1+q), the virtual fit is θ̂ + u·r, where
r = y − θ̂'z. The numerator of (34) is then a Gaussian in r, exp(−r²/(2σ²(1+q)²) − λ‖θ̂ + u·r‖²)/(σ√(2π)).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from condmodel.blocks import map_blocks, row_blocks
from condmodel.design import Design
from condmodel.leastsquares import RowSpan, triangle
from condmodel.problem import Problem
from improper.coordinates import check_range, projection


@dataclass(frozen=True)
class GaussianFit:
    """θ̂, and a `root` with A⁻¹ = root @ root', whose columns are orthogonal if λ > 0.

    At λ = 0 with dependent columns, both are zero on the columns that `span` drops.
    """

    design: Design
    offset: float
    theta: np.ndarray
    root: np.ndarray
    lam: float
    sigma: float
    span: RowSpan | None

    @classmethod
    def fit(cls, problem: Problem) -> "GaussianFit":
        """By QR, which keeps the digits that forming A would lose."""
        (n, d), sigma = problem.Z.shape, problem.noise_scale
        upper = triangle(problem.Z, problem.y, problem.precision * sigma**2)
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
        return cls(problem.design, problem.offset, theta, root, problem.lam, sigma, span)

    def predict(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation for each row of X."""
        mean, inflation, shrinkage, tilt = self._summaries(X)
        if self.lam:
            mean = mean - 2 * self.lam * self.sigma**2 * tilt * inflation / shrinkage
            inflation = inflation / np.sqrt(shrinkage)
        return mean + self.offset, self.sigma * inflation

    def log_normaliser(self, X: np.ndarray) -> np.ndarray:
        """The logarithm of the numerator's integral over y."""
        _, inflation, shrinkage, tilt = self._summaries(X)
        least_penalty = self.theta @ self.theta - 2 * self.lam * self.sigma**2 * tilt**2 / shrinkage
        return np.log(inflation / np.sqrt(shrinkage)) - self.lam * least_penalty

    def refit(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """θ^(x,y), of shape (..., rows, d), for y of shape (..., rows)."""
        Z, (fitted, inflation, _, _) = self.design.matrix(X), self._summaries(X)
        gain = Z @ self.root @ self.root.T / inflation[:, None]
        if self.span is not None and (outside := np.isinf(inflation)).any():
            # Such a point is fitted exactly, by a move that no training row sees.
            null = np.zeros((len(self.span.dependent), Z.shape[1]))
            null[:, self.span.dependent], null[:, self.span.kept] = np.eye(len(null)), -self.span.relation.T
            gap = Z[outside] @ null.T
            gain[outside] = gap @ null / np.sum(gap**2, axis=1, keepdims=True)
        return self.theta + gain * (y - self.offset - fitted)[..., None]

    def _summaries(self, X: np.ndarray) -> np.ndarray:
        """θ̂'z, 1 + q, 1 + 2λσ²‖A⁻¹z‖² and θ̂'A⁻¹z for each row: two matrix products a block."""
        blocks = row_blocks(*X.shape, cells=max(2**16, 256 * X.shape[1]))
        maps = np.vstack([self.theta, self.theta @ self.root @ self.root.T, self.root.T])
        project, lengths = projection(self.design, maps, blocks[0].stop), np.sum(self.root**2, axis=0)
        weights = np.stack([np.ones_like(lengths), 2 * self.lam * self.sigma**2 * lengths])
        summaries = np.empty((4, len(X)))

        @np.errstate(over="ignore", invalid="ignore")
        def fill(block: slice) -> None:
            projected = project(X[block])
            sums = weights @ np.square(projected[2:], out=projected[2:])
            check_range(sums[0])
            if self.span is not None:
                sums[0, ~self.span.contains(self.design.matrix(X[block]))] = np.inf
            summaries[::3, block] = projected[:2]
            np.add(sums, 1, out=summaries[1:3, block])

        map_blocks(fill, blocks)
        return summaries
