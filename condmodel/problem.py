"""A training sample as the equations see it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from condmodel import limits
from condmodel.design import ColumnMap, freeze
from condmodel.errors import InputError, positive
from condmodel.families import Family
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import triangle
from condmodel.fitting.objective import Objective


@dataclass(frozen=True, kw_only=True)
class Problem(Objective):
    """An `Objective`, with the `design` that gave its Z. A query's predictor is zθ + `centre` + its offset.

    `precision` is 2(n+1)λ for the penalty of Mourtada's (33), and 1/τ² for the prior N(0, τ²I).
    `y` holds class codes, or responses. The training rows' `centre` and offsets have been taken from the y of
    a quadratic family. For any other they are in `offset`. `groups` are codes 0, 1, …, for tuning.
    """

    design: ColumnMap
    centre: float = 0.0
    groups: np.ndarray | None = None
    upper: np.ndarray | None = None  # the QR triangle of [Z, y], where tuning a regression has computed it

    def __post_init__(self) -> None:
        freeze(self.Z, self.y, self.weights, self.offset, self.upper)

    @property
    def observed(self) -> np.ndarray:
        """The responses as they were given, less any offset of a quadratic family."""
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

    def triangle(self, ridge: float | np.ndarray = 0.0) -> np.ndarray:
        if self.upper is None:
            return super().triangle(ridge)
        return (
            triangle(self.upper[:, :-1], self.upper[:, -1], ridge) if np.count_nonzero(ridge) else self.upper
        )

    def centred_at(self, centre: float) -> "Problem":
        """The problem whose predictors all have this much more added."""
        if self.family.quadratic:
            return replace(self, y=self.y - centre, centre=self.centre + centre)
        offset = np.full(len(self.y), centre) if self.offset is None else self.offset + centre
        return replace(self, offset=offset, centre=self.centre + centre)

    def extended(self, X: np.ndarray, y: np.ndarray, weights: Any = None, offset: Any = None) -> "Problem":
        """The problem with more rows, under the same design, centre and precision. It must not be reduced."""
        shift = self.centre + (np.zeros(len(y)) if offset is None else offset)
        if self.family.quadratic:
            y, shift = y - shift, 0 * shift

        def joined(old: Any, new: Any, absent: float) -> np.ndarray | None:
            parts = (old, len(self.y)), (new, len(y))
            both = np.concatenate([np.full(n, absent) if part is None else part for part, n in parts])
            return None if (both == absent).all() else both

        return replace(
            self,
            Z=np.concatenate([self.Z, self.design.matrix(X)]),
            y=np.concatenate([self.y, y]),
            weights=joined(self.weights, weights, 1.0),
            offset=joined(self.offset, shift, 0.0),
            groups=None,
            upper=None,
        )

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


def _best_constant(problem: Problem) -> float:
    """The constant predictor that fits best. A slight penalty keeps it finite, as when every count is 0."""
    if problem.family.quadratic:
        return float(problem.y[0] + problem.mean(problem.y - problem.y[0]))
    middle = 0.0 if problem.offset is None else -float(problem.mean(problem.offset))
    constant = replace(problem.centred_at(middle), Z=np.ones((len(problem.y), 1)), precision=0.01)
    return middle + newton.fit(constant).theta.item()


def pose(
    X: np.ndarray,
    y: np.ndarray,
    family: Family,
    fit_intercept: bool,
    standardize: bool,
    reduce: bool | None = True,
    *,
    weights: np.ndarray | None = None,
    offset: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Problem:
    """Build the unpenalised problem. Weights are positive. A regression with an intercept is centred.

    `reduce` lets many columns give way to the span of the rows. With None, the caller will replace them.
    """
    size = 0 if reduce is None else min(X.shape) if reduce else X.shape[1]
    limits.check("coefficients", size * family.outputs, limits.MAX_COEFFICIENTS)
    if family.quadratic and offset is not None:
        y, offset = y - offset, None
    weights, offset = (None if given is None else given.copy() for given in (weights, offset))
    if groups is not None and weights is None and groups.max() + 1 == len(y) > 1:
        groups = None
    design = ColumnMap.learn(X, fit_intercept, standardize, bool(reduce), weights)
    problem = Problem(family, design.matrix(X), y.copy(), 0.0, weights, offset, design=design, groups=groups)
    if family.response == "real" and not family.quadratic:
        with np.errstate(all="ignore"):
            outside = ~np.isfinite(family.log_prob(np.zeros((len(y), 1)), y))
        if outside.any():
            raise InputError(f"y holds {y[outside][0]:g}, which the {family.name} family cannot give.")
    return (
        problem.centred_at(_best_constant(problem))
        if fit_intercept and family.response != "class"
        else problem
    )
