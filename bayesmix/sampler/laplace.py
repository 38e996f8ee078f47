"""Laplace approximations of several posteriors at once, by damped Newton steps.

They only choose the sampler's coordinates: a rough one costs time, and biases nothing.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from condmodel.errors import FitError

_MAX_STEPS = 100
# A last step is taken unchecked once the squared Newton decrement is under the first bound, or under the
# second for each of up to 16 dimensions if the Hessian has stopped changing. On separable rows it has not:
# the decrement is small long before the mode.
_CLOSE, _CLOSE_IF_QUADRATIC = 0.01, 0.25


def laplace(
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, ...]], start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Modes (chains, dim) and factors F with FF' = H⁻¹, from a function that gives U, ∇U and H."""
    z = start.copy()
    value, gradient, hessian = derivatives(z)
    if not _finite(value, gradient, hessian).all():
        raise FitError("The log posterior or its gradient is not finite where sampling starts.")
    factor = inverse_roots(hessian)
    damping, quadratic = np.ones(len(z)), np.zeros(len(z), bool)
    for _ in range(_MAX_STEPS):
        whitened = np.einsum("cij,ci->cj", factor, gradient)
        step = -np.einsum("cij,cj->ci", factor, whitened)
        decrement = np.sum(whitened**2, axis=1)
        close = decrement < np.where(quadratic, _CLOSE_IF_QUADRATIC * min(z.shape[1], 16), _CLOSE)
        moving = ~close & (damping > 1e-12)
        if not moving.any():
            return z + close[:, None] * step, factor
        trial = z + (moving * damping)[:, None] * step
        with np.errstate(over="ignore", invalid="ignore"):
            new = derivatives(trial)
        better = moving & _finite(*new) & (new[0] < value - 0.1 * damping * decrement)
        z[better], value[better], gradient[better] = trial[better], new[0][better], new[1][better]
        old, factor[better] = np.einsum("cii->ci", factor[better]), inverse_roots(new[2][better])
        change = np.abs(np.einsum("cii->ci", factor[better]) - old)
        quadratic[better] = (change < 0.15 * np.abs(old)).all(axis=1)
        damping = np.where(better, np.minimum(1, 4 * damping), np.where(moving, damping / 4, damping))
    return z, factor


def inverse_roots(hessians: np.ndarray) -> np.ndarray:
    """F with FF' = H⁻¹ for each H. Where H is not positive definite, its eigenvalues' sizes are used."""
    roots = np.empty_like(hessians)
    for root, hessian in zip(roots, hessians, strict=True):
        triangle, failed = dpotrf(hessian, clean=True)
        if failed:
            diagonal = np.abs(np.diag(hessian))
            unit = np.sqrt(np.where(diagonal > 0, diagonal, 1))
            values, vectors = np.linalg.eigh(hessian / np.outer(unit, unit))
            sizes = np.abs(values)
            root[:] = vectors / np.outer(unit, np.sqrt(np.where(sizes > 0, np.maximum(sizes, 1e-15), 1)))
        else:
            root[:] = dtrtri(triangle)[0]
    return roots


def _finite(value: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    return np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
