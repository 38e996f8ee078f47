"""Draw a hierarchy's large scales more often than its prior does, and weigh them less.

Under a half-Cauchy scale, the prior predictive has tails like 1/y², and each draw covers only the width of
the noise. K plain draws leave gaps from |y| ≈ √K on, so their error falls only as 1/√K. The tilt moves the
first gaps far out. It is bounded, so the tilted law is proper under any prior.
"""

import numpy as np

from bayesmix.sampler.prior import Density

_POWER, _LARGEST_LOG = 0.9, 10.0  # the tilt is the scale to this power, until the scale's log is this large
_SWEEPS, _LEAST_STEPS, _STRIDE = 6, 40, 4.0  # the standard deviation of a step in a scale's log


def towards_tails(scaled: np.ndarray, centre: np.ndarray, chosen: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The log tilt of particles z, (chains, dim, size). It is 0 outside the `chosen` chains.

    `scaled` is a `Hierarchy`'s, and scales are measured from the prior's `centre`.
    """
    logs = np.minimum(scaled[scaled.any(axis=1)] @ (z - centre[:, None]), _LARGEST_LOG)
    return _POWER * chosen[:, None] * np.log1p(np.exp(logs).mean(axis=1))


@np.errstate(invalid="ignore")
def stride(scaled: np.ndarray, log_density: Density, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Long Metropolis steps in one scale at a time. Tempering alone leaves too little in the far tails."""
    value, entries = log_density(z), np.flatnonzero(scaled.any(axis=0))
    for entry in np.resize(entries, max(_LEAST_STEPS, _SWEEPS * len(entries))):
        trial = z.copy()
        trial[:, entry] += _STRIDE * rng.standard_normal(value.shape)
        trial_value = log_density(trial)
        taken = trial_value - value > -rng.standard_exponential(value.shape)
        z, value = np.where(taken[:, None], trial, z), np.where(taken, trial_value, value)
    return z


def importance(log_tilt: np.ndarray) -> np.ndarray:
    """The weights that undo a tilt, (chains, draws), with mean 1 over each pair of chains."""
    pairs = np.exp(-log_tilt).reshape(len(log_tilt) // 2, -1)
    return (pairs / pairs.mean(axis=1, keepdims=True)).reshape(log_tilt.shape)
