"""The constants of a design, once whitened: the kurtoses (12) and (18), and the small-ball pair of (15)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from compare.scenarios.designs import Design, Elliptical
from compare.scenarios.finite import Rademacher, Rows
from compare.theory.sampling import as_design


class SmallBall(NamedTuple):
    """Hypothesis 1: P(|θ'X| ≤ t) ≤ (ct)^α for every unit θ and every t in (0, 1)."""

    c: float
    alpha: float

    @property
    def factor(self) -> float:
        """c⁴·exp(1 + 9/α), of which the constants of Theorems 2 and 3 are multiples."""
        return float(self.c**4 * np.exp(1 + 9 / self.alpha))


def small_ball(design: Design | ArrayLike) -> SmallBall | None:
    """The best c for α = 1, on elliptical designs. None for a degenerate design, or where it is not known."""
    design = as_design(design)
    if design.degenerate or not isinstance(design, Elliptical):
        return None
    d = design.d
    if np.isfinite(design.radius) and d <= 2:
        # On the circle, and on {−1, 1}, P(|θ'X| ≤ t)/t is largest as t reaches 1.
        return SmallBall(1 / d, 1.0)
    # Twice the density of θ'X at zero, where it is largest.
    return SmallBall(2 * design.density_at_zero, 1.0)


def norm_kurtosis(design: Design | ArrayLike) -> float:
    """(18): κ̃ = E‖X‖⁴/d²."""
    design = as_design(design)
    if isinstance(design, Elliptical):
        return design.norm_moment(4) / design.norm_moment(2) ** 2
    if isinstance(design, Rademacher):
        return 1.0
    X, weights = _isotropic_points(design)
    return float(weights @ (X**2).mean(axis=1) ** 2)


def directional_kurtosis(design: Design | ArrayLike) -> float:
    """(12): κ* = the largest E(θ'X)⁴ over unit θ.

    It is exact on elliptical and Rademacher designs. Elsewhere the maximum is hard to find, and this is the
    best of 64 ascents, which start from the rows of highest leverage and at random: a lower bound.
    """
    design = as_design(design)
    if isinstance(design, Elliptical):
        return 3 * design.d / (design.d + 2) * norm_kurtosis(design)
    if isinstance(design, Rademacher):
        return 3 - 2 / design.d
    X, weights = _isotropic_points(design)
    farthest = np.argsort(-weights * (X**2).sum(axis=1) ** 2)[:32]
    theta = np.column_stack([X[farthest].T, np.random.default_rng(0).standard_normal((X.shape[1], 32))])
    theta, best = theta[:, theta.any(axis=0)], 0.0
    for _ in range(500):
        # The objective is convex, so moving to its normalised gradient never lowers it.
        projections = X @ (theta / np.linalg.norm(theta, axis=0))
        squares = projections**2
        values, theta = weights @ squares**2, X.T @ (weights[:, None] * squares * projections)
        if np.all(values - best <= 1e-10 * values):
            break
        best = values
    return float(values.max())


def _isotropic_points(design: Design) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(design, Rows):
        return design.X @ design.whitener, design.weights
    X, weights = design.points(2**16, np.random.default_rng(0))
    return X @ design.whitener, weights
