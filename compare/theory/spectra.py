"""The spectrum of the sample covariance Σ̂: its resolvent (11) and its lower tail, (13) to (16).

The statements are about isotropic X, so every design is whitened first.
"""

import numpy as np
from numpy.typing import ArrayLike

from compare.scenarios.designs import Design
from compare.theory.constants import SmallBall
from compare.theory.sampling import Estimate, Seed, as_design, over_samples, spectrum
from condmodel.errors import InputError, positive


def resolvent_trace(
    design: Design | ArrayLike, n: int, lam: float, *, replicates: int | None = None, seed: Seed = 0
) -> Estimate:
    """The left side of (11): E Tr((Σ̂ + λI)⁻¹)/d."""
    lam = positive("lam", lam)
    values = over_samples(
        lambda X: (1 / (spectrum(X) + lam)).mean(axis=1), as_design(design), n, replicates, seed
    )
    return Estimate.of(values)


def resolvent_lower_bound(n: int, d: int, lam: float) -> float:
    """The right side of (11), for n ≥ d, with n + 1 − d + λn where the text prints 1 − d + λn."""
    return _positive_root(lam * d, n + 1 - d + lam * n, n)


def marchenko_pastur(ratio: float, lam: float) -> float:
    """The limit of both sides of (11) as d/n tends to `ratio`."""
    return _positive_root(lam * ratio, 1 - ratio + lam, 1)


def smallest_eigenvalues(
    design: Design | ArrayLike, n: int, *, replicates: int | None = None, seed: Seed = 0
) -> np.ndarray:
    """Independent draws of λ_min(Σ̂) (17). The share of them up to t estimates the lower tail (14)."""
    return over_samples(lambda X: spectrum(X)[:, 0], as_design(design), n, replicates, seed)


def oliveira_level(n: int, d: int, kurtosis: float, delta: float) -> float:
    """(13): λ_min falls to this level with probability at most δ. `kurtosis` is κ* (12)."""
    if not 0 < delta <= 1:
        raise InputError(f"delta is a probability, and must lie in (0, 1]; got {delta!r}.")
    return float(1 - 9 * np.sqrt(kurtosis * (d + 2 * np.log(2 / delta)) / n))


def small_ball_lower_bound(t: float) -> float:
    """Proposition 3: for d ≥ 2 and t ≤ 1, some direction has P(|θ'X| ≤ t) at least this."""
    return 0.16 * t


def lower_tail_lower_bound(n: int, t: float) -> float:
    """Proposition 3: for d ≥ 2 and t ≤ 1, P(λ_min ≤ t) is at least this."""
    return (0.025 * t) ** (n / 2)


def lower_tail_upper_bound(n: int, d: int, t: float, small_ball: SmallBall | None) -> float | None:
    """(16): P(λ_min ≤ t) is at most this, capped at 1. None unless Hypothesis 1 holds and n ≥ 6d/α."""
    if small_ball is None or n < 6 * d / small_ball.alpha:
        return None
    return min(3 * small_ball.factor * t, 1.0) ** (small_ball.alpha * n / 6)


def _positive_root(a: float, b: float, c: float) -> float:
    """Of ax² + bx = c, without cancellation."""
    root = np.sqrt(b**2 + 4 * a * c)
    return float(2 * c / (b + root) if b > 0 else (root - b) / (2 * a))
