"""A training sample as the equations see it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from condmodel import limits
from condmodel.design import Design, freeze
from condmodel.errors import positive
from condmodel.families import Family
from condmodel.fitting.leastsquares import triangle
from condmodel.fitting.objective import Objective


@dataclass(frozen=True, kw_only=True)
class Problem(Objective):
    """An `Objective`, with the `design` that gave its Z. A query's predictor is zθ + `centre`.

    `precision` is 2(n+1)λ for the penalty of Mourtada's (33), and 1/τ² for the prior N(0, τ²I).
    `y` holds class codes, or responses; a quadratic family's have had `centre` taken from them.
    """

    design: Design
    centre: float = 0.0
    upper: np.ndarray | None = None  # the QR triangle of [Z, y], where tuning a regression has computed it

    def __post_init__(self) -> None:
        freeze(self.Z, self.y, self.upper)

    @property
    def observed(self) -> np.ndarray:
        """The responses as they were given."""
        return self.y + self.centre if self.family.quadratic else self.y

    @property
    def lam(self) -> float:
        return self.precision / (2 * (self.n + 1))

    @property
    def prior_scale(self) -> float:
        return self.precision**-0.5 if self.precision else math.inf

    @property
    def noise_scale(self) -> float:
        """The family's scale, or 1 if it has none."""
        return self.family.scale or 1.0

    def triangle(self, ridge: float = 0.0) -> np.ndarray:
        if self.upper is None:
            return super().triangle(ridge)
        return triangle(self.upper[:, :-1], self.upper[:, -1], ridge)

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
        return replace(self, precision=2 * (self.n + 1) * lam)


def pose(
    X: np.ndarray, y: np.ndarray, family: Family, fit_intercept: bool, standardize: bool, reduce: bool = True
) -> Problem:
    """Build the unpenalised problem. A regression with an intercept has its response centred."""
    size = min(X.shape) if reduce else X.shape[1]
    limits.check("coefficients", size * family.outputs, limits.MAX_COEFFICIENTS)
    design = Design.learn(X, fit_intercept, standardize, reduce)
    centre = float(y[0] + np.mean(y - y[0])) if family.quadratic and fit_intercept else 0
    return Problem(family, design.matrix(X), y - centre, design=design, centre=centre)
