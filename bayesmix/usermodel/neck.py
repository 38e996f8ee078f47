"""A move down the neck of the funnel that an unknown noise scale σ makes.

Where the coefficients can fit a few rows exactly, a small σ keeps its prior mass, but in a volume that
tempering loses and local steps do not find again. Multiplying σ and the residuals by one factor travels the
whole neck in a step. It is a Metropolis move, so a wrong guess of the residuals only wastes time.
"""

from typing import NamedTuple

import numpy as np

from bayesmix.sampler.prior import Density
from bayesmix.usermodel.centring import Derivatives

_WIDE = 4.0  # the value of z at which σ is so large that any likelihood of residuals is nearly normal
_MOVES, _STRIDE = 20, 1.5  # the standard deviation of a step in log σ


class Noise(NamedTuple):
    """log σ is `power` × z[`entry`] plus a constant, and the mean reads the coordinates `linear`.

    It reads them multiplied by exp(`scaled` @ z), as in a `Hierarchy`.
    """

    entry: int
    power: float
    linear: np.ndarray
    scaled: np.ndarray


def _of_rows(
    posterior: Derivatives, prior: Derivatives, z: np.ndarray, linear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and Hessian of minus the log likelihood, with zeros outside `linear`."""
    _, gradient, hessian = (a - b for a, b in zip(posterior(z), prior(z), strict=True))
    return np.where(linear, gradient, 0), np.where(np.outer(linear, linear), hessian, 0)


@np.errstate(all="ignore")
def find_noise(
    posterior: Derivatives, prior: Derivatives, chains: int, is_scale: np.ndarray, scaled: np.ndarray
) -> Noise | None:
    """A rise in σ takes the same share from all that the rows say of the mean."""
    for index in np.flatnonzero(is_scale & ~scaled.any(axis=0)):
        z = np.zeros((chains, len(is_scale)))
        z[:, index] = _WIDE + np.arange(chains) % 2
        before, after = np.einsum("cjj->cj", _of_rows(posterior, prior, z, ~is_scale)[1][:2])
        powers = np.log(before / after)[before > 0] / 2
        if len(powers) and powers.min() > 0.2 and np.ptp(powers) < 0.1:
            return Noise(int(index), round(2 * powers.mean()) / 2 or 0.5, ~is_scale, scaled)
    return None


@np.errstate(invalid="ignore", over="ignore")
def travel(
    noise: Noise,
    posterior: Derivatives,
    prior: Derivatives,
    log_posterior: Density,
    z: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move each chain's particles, (chains, dim, size), to and from its least-squares fit."""
    wide = np.zeros(z.shape[:2])
    wide[:, noise.entry] = _WIDE
    gradient, hessian = map(np.nan_to_num, _of_rows(posterior, prior, wide, noise.linear))
    values, axes = np.linalg.eigh(hessian)
    informed = values > 1e-9 * np.maximum(values[:, -1:], 1e-3)
    if not informed.any():
        return z
    axes = axes * informed[:, None] * noise.linear[:, None]
    fit = -(axes.mT @ gradient[..., None]) / np.where(informed, values, 1)[..., None]
    units = np.exp(noise.scaled @ z)
    gap, value = axes @ (axes.mT @ (units * z) - fit) / units, log_posterior(z)
    for _ in range(_MOVES):
        step = _STRIDE * rng.standard_normal(value.shape)
        change = np.expm1(step)[:, None] * gap
        trial = z + change
        trial[:, noise.entry] += step / noise.power
        trial_value = log_posterior(trial)
        rise = trial_value - value + informed.sum(axis=1, keepdims=True) * step
        taken = rise > -rng.standard_exponential(value.shape)
        z, gap = np.where(taken[:, None], trial, z), gap + np.where(taken[:, None], change, 0)
        value = np.where(taken, trial_value, value)
    return z
