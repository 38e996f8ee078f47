"""Hamiltonian moves of all the particles at once, which leave each repeat's ρₜ as it is."""

import math

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri

from bayesmix.shifted.potential import ShiftedRows

_ACCEPTANCE = 0.75
_MAX_LEAPS, _MAX_TRANSITIONS = 12, 8
_MEMORY = 0.4  # the correlation with where they began at which the particles have moved enough


def move(
    rows: ShiftedRows, shifts: np.ndarray, z: np.ndarray, step: float, rng: np.random.Generator
) -> tuple[np.ndarray, float, float]:
    """The moved particles, the step size for the next move, and the share of proposals accepted.

    The step is in units of the particles' spread. Each path is about a quarter of a normal law's period.
    """
    upper = cholesky(rows.information(z), check_finite=False)
    began = (z - z.mean(axis=(0, 1))) @ upper.T
    variance = float(np.mean(began**2))
    root = dtrtri(upper)[0] * math.sqrt(variance)
    (value, gradient), rates = rows.potential(z, shifts), []
    for _ in range(_MAX_TRANSITIONS):
        steps = step * rng.uniform(0.7, 1.3, (*z.shape[:2], 1))
        momentum = rng.standard_normal(z.shape)
        energy = value + np.vecdot(momentum, momentum) / 2
        there, slope, leaps = z, gradient, min(math.ceil(1.4 / step), _MAX_LEAPS)
        for leap in range(leaps):
            momentum -= (steps if leap else steps / 2) * (slope @ root)
            there = there + steps * (momentum @ root.T)
            height, slope = rows.potential(there, shifts, valued=leap == leaps - 1)
        momentum -= steps / 2 * (slope @ root)
        taken = rng.exponential(size=value.shape) > height + np.vecdot(momentum, momentum) / 2 - energy
        z, gradient = np.where(taken[..., None], there, z), np.where(taken[..., None], slope, gradient)
        value = np.where(taken, height, value)
        rates.append(float(taken.mean()))
        step = min(step * math.exp(rates[-1] - _ACCEPTANCE), 1.4)
        if np.mean(began * (z @ upper.T)) < _MEMORY * variance:
            break
        if len(rates) > 1:
            z, value, gradient = _stretch(rows, shifts, z, value, gradient, rng)
    return z, step, float(np.mean(rates))


def _stretch(
    rows: ShiftedRows,
    shifts: np.ndarray,
    z: np.ndarray,
    value: np.ndarray,
    gradient: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A Metropolis step along each particle's ray.

    The shifted loss is bounded, so a wide prior leaves mass at every scale. Its rows are then walls, which
    slow a Hamiltonian path, and which a ray does not cross.
    """
    log_factor = rng.standard_normal(value.shape) * np.exp(rng.uniform(-2, 1, value.shape))
    there = z * np.exp(log_factor)[..., None]
    height, slope = rows.potential(there, shifts)
    taken = rng.exponential(size=value.shape) > height - value - z.shape[2] * log_factor
    wide = taken[..., None]
    return np.where(wide, there, z), np.where(taken, height, value), np.where(wide, slope, gradient)
