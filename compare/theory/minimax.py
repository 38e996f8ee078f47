"""Leverage and the minimax risks of linear regression: Mourtada's (7) to (10) and (30).

A `design` is a law from `compare.scenarios`, or a matrix, which stands for the uniform law on its rows.
Without `replicates`, a closed form is used where there is one.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from compare.scenarios.designs import Design, Normal
from compare.scenarios.finite import Rows
from compare.theory.sampling import Estimate, Seed, as_design, over_samples, spectrum
from condmodel.errors import InputError, check_count, positive
from condmodel.fitting.leastsquares import above_rounding, thin_svd


def leverage(X: ArrayLike, queries: ArrayLike | None = None) -> np.ndarray:
    """(9): the leverage of each query among the rows of X and itself, or that of each row among the others.

    It is 1 for a point outside the span of the others.
    """
    rows = Rows(X).X
    units = np.abs(rows).max(axis=0)
    units[units == 0] = 1
    left, sizes, right = thin_svd(rows / units)
    kept = above_rounding(sizes, rows.shape)
    if queries is None:
        return np.minimum((left[:, kept] ** 2).sum(axis=1), 1)
    points = np.atleast_2d(np.asarray(queries, dtype=float))
    if points.shape[1:] != rows.shape[1:] or not np.isfinite(points).all():
        raise InputError(f"queries must be rows of {rows.shape[1]} finite numbers, like those of X.")
    points = points / units
    inside = points @ right[kept].T
    outside = np.linalg.norm(points - inside @ right[kept], axis=1) > 1e-9 * np.linalg.norm(points, axis=1)
    q = ((inside / sizes[kept]) ** 2).sum(axis=1)
    return np.where(outside, 1.0, q / (1 + q))


def inverse_moments(design: Design, n: int) -> float:
    """E Tr(Σ̂⁻¹)ᵖ is finite for p below this. It is 0 when Σ̂ is singular with positive probability.

    Σ̂ comes near singular as often as a Wishart matrix does, except on a line, for an X that stays away from
    zero. That is exact for the designs of `compare.scenarios`.
    """
    check_count("n", n)
    if design.degenerate or n < design.d:
        return 0.0
    return np.inf if design.d == 1 and np.isfinite(design.radius) else (n - design.d + 1) / 2


def gaussian_minimax_risk(n: int, d: int, sigma: float = 1.0) -> float:
    """(8): σ²d/(n − d − 1)."""
    return sigma**2 * d / (n - d - 1) if n > d + 1 else np.inf


def minimax_lower_bound(n: int, d: int, sigma: float = 1.0) -> float:
    """(10): σ²d/(n − d + 1), for every design."""
    return sigma**2 * d / (n - d + 1) if n >= d else np.inf


def minimax_risk(
    design: Design | ArrayLike,
    n: int,
    sigma: float = 1.0,
    *,
    form: str = "trace",
    replicates: int | None = None,
    seed: Seed = 0,
) -> Estimate:
    """The minimax excess squared loss: σ²·E Tr(ΣΣ̂⁻¹)/n (7), or with form="leverage" σ²·E[h/(1 − h)] (10)."""
    design, variance = as_design(design), positive("sigma", sigma) ** 2
    if form not in ("trace", "leverage"):
        raise InputError(f"form must be 'trace' or 'leverage', not {form!r}.")
    moments = inverse_moments(design, n)
    if moments <= 1:
        return Estimate(np.inf)
    if isinstance(design, Normal) and replicates is None:
        return Estimate(gaussian_minimax_risk(n, design.d, sigma))
    if form == "trace":
        values = over_samples(lambda X: (1 / spectrum(X)).sum(axis=1) / n, design, n, replicates, seed)
    else:
        values = over_samples(lambda X: (1 / _slack(X) - 1).mean(axis=1), design, n + 1, replicates, seed)
    estimate = Estimate.of(variance * values)
    return estimate if moments > 2 else Estimate(estimate.value, np.nan)


def minimax_kl_risk(
    design: Design | ArrayLike, n: int, *, replicates: int | None = None, seed: Seed = 0
) -> Estimate:
    """(30): −½·E log(1 − h), the minimax KL risk over all estimators when the Gaussian model is right."""
    design = as_design(design)
    if inverse_moments(design, n) == 0:
        return Estimate(np.inf)
    if isinstance(design, Normal) and replicates is None:
        return Estimate(float(digamma((n + 1) / 2) - digamma((n + 1 - design.d) / 2)) / 2)
    values = over_samples(lambda X: -np.log(_slack(X)).mean(axis=1), design, n + 1, replicates, seed)
    return Estimate.of(values / 2)


def minimax_kl_upper_bound(
    design: Design | ArrayLike, n: int, *, replicates: int | None = None, seed: Seed = 0
) -> Estimate:
    """The right side of (30): ½·log(1 + E Tr(ΣΣ̂⁻¹)/n)."""
    risk = minimax_risk(design, n, replicates=replicates, seed=seed)
    return Estimate(float(np.log1p(risk.value)) / 2, risk.se / (2 + 2 * risk.value))


def _slack(samples: np.ndarray) -> np.ndarray:
    """1 − h for every row of each sample. The rows are exchangeable, so each of them serves as X_{n+1}."""
    return np.maximum(1 - (np.linalg.qr(samples)[0] ** 2).sum(axis=-1), np.finfo(float).eps)
