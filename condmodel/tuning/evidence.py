"""The marginal likelihood of the Gaussian model under a normal prior, from one factorisation.

With a flat intercept, m rows beyond it, and the ridge a = σ²/τ², minus its logarithm is, up to a constant,
m log σ + Q(a)/(2σ²) + ½ Σⱼ log(1 + sⱼ²/a), where Q(a) is the least value of ‖y − Zθ‖² + a‖θ‖².
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from condmodel.errors import FitError
from condmodel.families import Array
from condmodel.fitting.leastsquares import RowSpan, thin_svd, triangle
from condmodel.problem import Problem


@dataclass(frozen=True)
class Spectrum:
    """The squared singular values sⱼ² of the design, the response's squares along them, and what is left.

    For many samples at once, `values` and `along` are (samples, 1, d), and `rest` and `rows` (samples, 1).
    """

    values: np.ndarray
    along: np.ndarray
    rest: Array
    rows: Array

    @classmethod
    def of(cls, problem: Problem) -> "Spectrum":
        first = problem.design.first
        upper = problem.triangle()[first:, first:]
        left, singular, _ = thin_svd(upper[:-1, :-1])
        rest = upper[-1, -1] ** 2 + least_noise(problem) ** 2
        return cls(singular**2, (upper[:-1, -1] @ left) ** 2, rest, max(1, problem.n - first))

    def residual(self, ridge: Array) -> np.ndarray:
        """Q(a) for each ridge a."""
        return self.rest + np.sum(self.along / (1 + self.values / np.asarray(ridge)[..., None]), axis=-1)

    def complexity(self, ridge: Array) -> np.ndarray:
        return np.log1p(self.values / np.asarray(ridge)[..., None]).sum(axis=-1) / 2

    def loss(self, sigma: Array, precision: float) -> np.ndarray:
        """Minus the log marginal likelihood at each σ, given 1/τ², up to a constant."""
        ridge = precision * sigma**2
        return self.rows * np.log(sigma) + self.residual(ridge) / (2 * sigma**2) + self.complexity(ridge)

    def ridge(self, sigma: float | None) -> float:
        """exp of the posterior mean of log a under a Beta(½, ½) prior on R². None integrates σ out."""
        signal = self.values.sum() / self.rows or 1.0
        log_ratio = np.arange(-28, 12, 0.25)
        ridge = signal * np.exp(log_ratio)
        residual = self.residual(ridge)
        misfit = self.rows * np.log(residual) if sigma is None else residual / sigma**2
        loss = misfit / 2 + self.complexity(ridge)
        return signal * math.exp(weighted_mean(log_ratio, loss + np.log(np.cosh(log_ratio / 2))))

    def noise_at_ridge(self, ridge: float) -> float:
        """The root of the posterior mean of σ², given a."""
        return math.sqrt(self.residual(ridge) / max(1, self.rows - 2))

    def noise_at_precision(self, precision: float) -> float:
        """The σ of greatest marginal likelihood, given 1/τ²."""
        grid = math.log((self.rest + self.along.sum()) / self.rows) / 2 + np.arange(-28, 1, 0.25)
        best = grid[self.loss(np.exp(grid), precision).argmin()]
        bounds = best - 0.25, best + 0.25
        return math.exp(minimize_scalar(lambda at: self.loss(math.exp(at), precision), bounds=bounds).x)


def weighted_mean(values: np.ndarray, losses: np.ndarray) -> float:
    """The mean of `values` with weights exp(−loss), which is steadier than the value of least loss."""
    weights = np.exp(losses.min() - losses)
    return float(values @ weights / weights.sum())


def least_noise(problem: Problem) -> float:
    """The floor of an estimated σ: the response's rounding, which is all that a perfect fit leaves."""
    return 1e-14 * (float(np.abs(problem.y).max()) + abs(problem.centre) or 1.0)


def least_squares_noise(problem: Problem) -> float:
    """√(RSS/(n − rank))."""
    n, (rows, d) = problem.n, problem.Z.shape
    upper = problem.triangle()
    kept = RowSpan.of(upper[:d, :d], rows).kept
    if n <= len(kept):
        raise FitError(
            f"Least squares fits all {n:g} rows exactly, which leaves nothing to estimate the noise from. "
            "Give `noise_scale`, or use a penalty."
        )
    residual = triangle(upper[:, kept], upper[:, -1])[-1, -1]
    return max(residual / math.sqrt(n - len(kept)), least_noise(problem))
