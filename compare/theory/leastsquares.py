"""The excess squared loss of least squares (6), and its bounds (19) and (20) of Theorem 3."""

import numpy as np
from numpy.typing import ArrayLike

from compare.scenarios.designs import Design
from compare.scenarios.law import Law
from compare.scenarios.responses import Regression
from compare.theory.constants import directional_kurtosis, norm_kurtosis, small_ball
from compare.theory.minimax import inverse_moments
from compare.theory.sampling import Estimate, Seed, as_design
from condmodel import limits
from condmodel.blocks import row_blocks
from condmodel.errors import InputError, check_count


def least_squares_risk(law: Law, n: int, *, replicates: int = 1000, seed: Seed = 0) -> Estimate:
    """E‖θ̂ − θ*‖²_Σ, which is twice the excess log loss of the Gaussian MLE."""
    noise = _regression(law).noise
    moments = inverse_moments(law.design, n)
    if moments <= 1:
        return Estimate(np.inf)
    check_count("replicates", replicates, 2)
    limits.check_shape(n, law.d)
    rng, values = np.random.default_rng(seed), []
    for block in row_blocks(replicates, n * law.d):
        X, y = law.sample((block.stop - block.start) * n, rng)
        Z = (X @ law.design.whitener).reshape(-1, n, law.d)
        errors = (y - X @ law.theta_star).reshape(-1, n, 1)
        values.append((np.linalg.solve(Z.mT @ Z, Z.mT @ errors) ** 2).sum(axis=(1, 2)))
    estimate = Estimate.of(np.concatenate(values))
    return estimate if moments > 2 and noise.tail_index > 4 else Estimate(estimate.value, np.nan)


def well_specified_bounds(
    design: Design | ArrayLike, n: int, sigma: float = 1.0
) -> tuple[float, float] | None:
    """(19): both bounds on the minimax risk, or None where their assumptions are not known to hold."""
    design = as_design(design)
    ball, kurtosis, d = small_ball(design), norm_kurtosis(design), design.d
    if ball is None or np.isinf(kurtosis) or n < max(6 * d, 12 * np.log(12 / ball.alpha)) / ball.alpha:
        return None
    lower = sigma**2 * d / n
    return lower, lower * (1 + 28 * ball.factor * kurtosis * d / n)


def misspecified_bound(law: Law, n: int) -> tuple[float, float] | None:
    """(20): its leading term and its remainder, or None where its assumptions are not known to hold.

    The remainder is 276·C²·√(κ*·χ)·(d/n)^(3/2). The text prints χ outside the root, which cannot be: the
    other terms scale as Y², and χ as Y⁴. Both moments are computed on 65,536 stratified points.
    """
    response, design, d = _regression(law), law.design, law.d
    ball, kurtosis = small_ball(design), directional_kurtosis(design)
    # Where the error depends on x, it may grow as ‖x‖², as it does in the catalogue.
    needed = 4 if response.theta is not None and not callable(response.scale) else 12
    finite = design.tail_index > needed and response.noise.tail_index > 4
    if ball is None or not finite or n < max(96, 6 * d) / ball.alpha:
        return None
    X, weights = law.points(2**16, np.random.default_rng(0))
    truth = response.truth(X)
    bias, variance = (truth.mean - X @ law.theta_star) ** 2, truth.variance
    norms = ((X @ design.whitener) ** 2).sum(axis=1)
    chi = (
        weights @ ((bias**2 + 6 * bias * variance + response.noise.kurtosis * variance**2) * norms**2) / d**2
    )
    remainder = 276 * (28 * ball.factor) ** 2 * np.sqrt(kurtosis * chi) * (d / n) ** 1.5
    return float(weights @ ((bias + variance) * norms) / n), float(remainder)


def _regression(law: Law) -> Regression:
    if not isinstance(law, Law) or not isinstance(law.response, Regression) or law.ball is not None:
        raise InputError("This needs a law with a real response and no ball, such as build('linear').at(n).")
    return law.response
