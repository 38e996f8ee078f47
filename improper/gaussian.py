"""SMP for the Gaussian model, in closed form: Mourtada's (31), and its ridge form.

With A = Z'Z + 2(n+1)λσ²I, θ̂ = A⁻¹Z'y, q = z'A⁻¹z and u = A⁻¹z/(1+q), the virtual fit is θ̂ + u·r, where
r = y − θ̂'z. The numerator of (34) is then a Gaussian in r, exp(−r²/(2σ²(1+q)²) − λ‖θ̂ + u·r‖²)/(σ√(2π)).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from condmodel.errors import InputError
from condmodel.leastsquares import RowSpan, triangle
from condmodel.problem import Problem


@dataclass(frozen=True)
class GaussianFit:
    """θ̂, and a `root` with A⁻¹ = root @ root'. At λ = 0 they are zero on the columns that `span` drops."""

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
        span = None if problem.precision else RowSpan.of(upper[:-1, :-1], n)
        kept = np.arange(d) if span is None else np.sort(span.kept)
        if len(kept) < d:
            upper = triangle(upper[:, kept], upper[:, -1])
        solved = np.zeros((d, len(kept) + 1))
        right = np.column_stack([np.eye(len(kept)), upper[:-1, -1]])
        solved[kept] = solve_triangular(upper[:-1, :-1], right, check_finite=False)
        return cls(solved[:, -1].copy(), solved[:, :-1].copy(), problem.lam, sigma, span)

    def predict(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, the standard deviation, and the logarithm of the normaliser, (28), of each row."""
        whitened, inflation = self._whiten(Z)
        if self.span is not None:
            inflation[~self.span.contains(Z)] = np.inf
            return Z @ self.theta, self.sigma * inflation, np.log(inflation)
        toward = whitened @ self.root.T  # (1+q)·u
        ridge = 2 * self.lam * self.sigma**2
        shrinkage = 1 + ridge * np.einsum("ij,ij->i", toward, toward)
        tilt, spread = toward @ self.theta, inflation / np.sqrt(shrinkage)
        mean = Z @ self.theta - inflation * (ridge * tilt / shrinkage)
        log_mass = np.log(spread) + self.lam * (ridge * tilt**2 / shrinkage - self.theta @ self.theta)
        return mean, self.sigma * spread, log_mass

    def refit(self, Z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """θ^(x,y), of shape (..., rows, d), for y of shape (..., rows)."""
        whitened, inflation = self._whiten(Z)
        gain = whitened @ self.root.T / inflation[:, None]
        if self.span is not None and (outside := ~self.span.contains(Z)).any():
            # Such a point is fitted exactly, by a move that no training row sees.
            span = self.span
            null = np.zeros((len(span.dependent), Z.shape[1]))
            null[:, span.dependent], null[:, span.kept] = np.eye(len(null)), -span.relation.T
            gap = Z[outside] @ null.T
            gain[outside] = gap @ null / np.sum(gap**2, axis=1, keepdims=True)
        return self.theta + gain * (y - Z @ self.theta)[..., None]

    def _whiten(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows times `root`, and 1 + q."""
        whitened = Z @ self.root
        inflation = 1 + np.einsum("ij,ij->i", whitened, whitened)
        if not (inflation < 1e200).all():
            raise InputError(
                "A query is over 1e100 standard deviations from the training rows. Check its units."
            )
        return whitened, inflation
