"""Laplace approximations of several posteriors at once, by damped Newton steps.

They only choose the sampler's coordinates: a rough one costs time, and biases nothing.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from condmodel.errors import FitError
from condmodel.fitting.descent import Proposal, descend

_MAX_STEPS = 100
# A last step is taken unchecked once the squared Newton decrement is under the first bound, or under the
# second for each of up to 16 dimensions if the Hessian has stopped changing. On separable rows it has not:
# the decrement is small long before the mode.
_CLOSE, _CLOSE_IF_QUADRATIC = 0.01, 0.25


def laplace(
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, ...]], start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Modes (chains, dim) and factors F with FF' = H⁻¹, from a function that gives U, ∇U and H."""
    z, gradient = start.copy(), np.empty_like(start)
    hessian, factor = np.zeros((2, *z.shape, z.shape[1]))

    def loss(points: np.ndarray, chains: np.ndarray) -> np.ndarray:
        z[chains] = points
        with np.errstate(over="ignore", invalid="ignore"):
            value, gradient[chains], hessian[chains] = (each[chains] for each in derivatives(z))
            total = value + gradient[chains].sum(axis=1) + hessian[chains].sum(axis=(1, 2))
        return np.where(np.isfinite(total), value, np.inf)

    def propose(points: np.ndarray, chains: np.ndarray, values: np.ndarray) -> Proposal:
        if np.isinf(values).any():
            raise FitError("The log posterior or its gradient is not finite where sampling starts.")
        old, root = np.einsum("cii->ci", factor[chains]), inverse_roots(hessian[chains])
        quadratic = (np.abs(np.einsum("cii->ci", root) - old) < 0.15 * np.abs(old)).all(axis=1)
        factor[chains], whitened = root, np.einsum("cij,ci->cj", root, gradient[chains])
        decrement = np.sum(whitened**2, axis=1)
        close = decrement < np.where(quadratic, _CLOSE_IF_QUADRATIC * min(z.shape[1], 16), _CLOSE)
        return -np.einsum("cij,cj->ci", root, whitened), decrement, close

    return descend(loss, propose, start, _MAX_STEPS)[0], factor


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
