"""A training sample as the equations see it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from condmodel import limits
from condmodel.design import Design
from condmodel.errors import positive
from condmodel.families import Family, Gaussian


@dataclass(frozen=True)
class Problem:
    """The objective Σᵢ −log f(yᵢ | Zᵢθ) + (precision/2)‖θ‖², with Z of shape (n, d) and θ of shape (d, K).

    `precision` is 2(n+1)λ for the penalty of Mourtada's (33), and 1/τ² for the prior N(0, τ²I).
    `y` holds class codes, or responses from which `offset` has been taken.
    """

    family: Family
    design: Design
    Z: np.ndarray
    y: np.ndarray
    offset: float = 0.0
    precision: float = 0.0
    upper: np.ndarray | None = None  # the QR triangle of [Z, y], where tuning a regression has computed it

    @property
    def lam(self) -> float:
        return self.precision / (2 * (len(self.y) + 1))

    @property
    def prior_scale(self) -> float:
        return self.precision**-0.5 if self.precision else math.inf

    @property
    def noise_scale(self) -> float:
        """σ of the Gaussian model; 1 for classes."""
        return self.family.scale if isinstance(self.family, Gaussian) else 1.0

    def compressed(self) -> tuple[np.ndarray, np.ndarray]:
        """A Z and y with the sample's sums of squares and products, in as few rows as are known."""
        return (self.Z, self.y) if self.upper is None else (self.upper[:, :-1], self.upper[:, -1])

    def radius(self, x_bound: float | None) -> float:
        """R: `x_bound` if it is given, else the largest norm of a training row."""
        if x_bound is not None:
            return positive("x_bound", x_bound)
        return math.sqrt(np.einsum("ij,ij->i", self.Z, self.Z).max())

    def with_lam(self, lam: float | str, x_bound: float | None = None) -> "Problem":
        """The problem at this λ: a number, or "theory" for R²/(n+1)."""
        if lam == "theory":
            return replace(self, precision=2 * self.radius(x_bound) ** 2)
        lam = positive("lam", lam, or_zero=True, words=("auto", "theory"))
        return replace(self, precision=2 * (len(self.y) + 1) * lam)


def pose(
    X: np.ndarray, y: np.ndarray, family: Family, fit_intercept: bool, standardize: bool, reduce: bool = True
) -> Problem:
    """Build the unpenalised problem. A regression with an intercept has its response centred."""
    size = min(X.shape) if reduce else X.shape[1]
    limits.check("coefficients", size * family.outputs, limits.MAX_COEFFICIENTS)
    design = Design.learn(X, fit_intercept, standardize, reduce)
    if isinstance(family, Gaussian) and fit_intercept:
        offset = float(y[0] + np.mean(y - y[0]))
        return Problem(family, design, design.matrix(X), y - offset, offset)
    return Problem(family, design, design.matrix(X), y.copy())
