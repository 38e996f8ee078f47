"""Centre each chain's hierarchy as far as its own rows call for.

In the priors' units an effect is τu. With few rows u is independent of τ. With many, the rows fix τu, and the
posterior lies along a bent ridge. Between these, the precision of u is P(1 + Aτ²), and v = u√(1 + Aτ²) has a
spread that does not move with τ. Near one τ, that is the partly centred uτᶜ with c = Aτ²/(1 + Aτ²)
(Papaspiliopoulos, Roberts and Sköld, 2007). A fixed c would leave a funnel at each end where τ ranges widely,
as in a horseshoe. Like any frame, this only chooses the sampler's coordinates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.target import Frames
from condmodel.families import Array

Derivatives = Callable[[np.ndarray], tuple[np.ndarray, ...]]
_MAX_PASSES, _SETTLED = 4, 0.15  # the change in any c that is not worth another pass
_NO_INFORMATION = -500.0  # stands for log 0, which would spoil the gradient


class Hierarchy(NamedTuple):
    """`scaled[j, k]` says that the likelihood sees zⱼ multiplied by exp(zₖ). `precision` is the prior's P."""

    scaled: np.ndarray
    precision: np.ndarray


@np.errstate(all="ignore")
def find_hierarchy(
    posterior: Derivatives, prior: Derivatives, chains: int, is_scale: np.ndarray
) -> Hierarchy:
    """At z = 0, lowering zₖ by 1 divides what the rows say of such a zⱼ by exactly e².

    `is_scale` marks the zₖ that are worth trying.
    """
    dim, count = len(is_scale), 1 + is_scale.sum()
    points = np.resize(np.vstack([np.zeros(dim), -np.eye(dim)[is_scale]]), (-(-count // chains), chains, dim))
    total, precision = (
        np.concatenate([np.einsum("cjj->cj", function(z)[2]) for z in points])[:count]
        for function in (posterior, prior)
    )
    information = total - precision
    scaled = np.zeros((dim, dim), bool)
    scaled[:, is_scale] = (np.abs(information[1:] / information[0] * np.exp(2) - 1) < 1e-6).T
    scaled &= ~scaled.any(axis=0).reshape(-1, 1) & (precision[0] > 0)[:, None]
    return Hierarchy(scaled * 1.0, precision[0])


def centred_frames(derivatives: Derivatives, start: np.ndarray, hierarchy: Hierarchy) -> Frames:
    """Laplace's approximation in v. Its centre has the effects integrated out, as the joint mode has not."""
    scaled, precision = hierarchy

    @np.errstate(all="ignore")
    def log_information(z: np.ndarray) -> np.ndarray:
        """log A, from the curvature at z."""
        ratio = np.einsum("cjj->cj", derivatives(z)[2]) / precision - 1
        return np.where(scaled.any(axis=1) & (ratio > 0), np.log(ratio), -np.inf) - 2 * z @ scaled.T

    def integrated(z: np.ndarray) -> tuple[np.ndarray, ...]:
        """Adds ½ Σ log(1 + Aτ²), the log determinant of the effects' precision."""
        (value, gradient, hessian), logit = derivatives(z), log_a + 2 * z @ scaled.T
        c = expit(logit)
        bend = scaled.T @ (2 * (c * (1 - c))[..., None] * scaled)
        return value + np.logaddexp(0, logit).sum(axis=1) / 2, gradient + c @ scaled, hessian + bend

    # A depends on the other parameters. A neighbour's centre mostly gives it; the joint mode is far away.
    centre, found = start, log_information(start)
    for _ in range(_MAX_PASSES):
        log_a = found
        centre, factor = laplace(integrated, centre)
        found, shift = log_information(centre), 2 * centre @ scaled.T
        if np.abs(expit(found + shift) - expit(log_a + shift)).max() < _SETTLED:
            break
    logit = np.maximum(log_a + 2 * centre @ scaled.T, _NO_INFORMATION)
    powers = expit(logit)[..., None] * scaled
    extra = (logit, np.tile(scaled, (len(centre), 1, 1)), centre)
    return Frames(centre, factor + (centre[..., None] * powers) @ factor, extra)


def uncentre(v: Array, extra: tuple[Array, ...], constants: Any) -> tuple[Array, Array]:
    """z, and the log determinant of the map from v."""
    logit, scaled, centre = extra
    log_slopes = (jnp.logaddexp(0, logit) - jnp.logaddexp(0, logit + 2 * scaled @ (v - centre))) / 2
    return v * jnp.exp(log_slopes), log_slopes.sum()
