"""Minimise Σᵢ −log f(yᵢ | Zᵢθ) + (precision/2)‖θ‖² over θ of shape (d, K).

Matrices in θ are indexed as `theta.ravel()`: coefficient j of output k is at jK + k.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri, dtrtrs

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.errors import FitError
from condmodel.families import Family, Gaussian
from condmodel.fitting.leastsquares import triangle

_MAX_STEPS = 500
_NO_MINIMISER = (
    "The maximum likelihood estimate does not exist: the classes are separated, wholly or in part. "
    "Use a penalty."
)


@dataclass(frozen=True)
class NewtonFit:
    """The minimiser, and the upper triangular `factor` U of the Hessian there, H = U'U."""

    theta: np.ndarray
    factor: np.ndarray

    def whitener(self) -> np.ndarray:
        """U⁻¹ as (d, K, dK): the predictor's covariance under N(θ, H⁻¹) is AA' with A = Σⱼ zⱼ whitener[j]."""
        return dtrtri(self.factor)[0].reshape(*self.theta.shape, -1)


def objective(family: Family, Z: np.ndarray, y: np.ndarray, precision: float, theta: np.ndarray) -> float:
    """The penalised loss, summed over rows."""
    return float(precision / 2 * np.vdot(theta, theta) - family.log_prob(Z @ theta, y).sum())


def hessian(family: Family, Z: np.ndarray, eta: np.ndarray, precision: float) -> np.ndarray:
    """The (dK, dK) Hessian of the objective, where the predictor is `eta`."""
    d, K = Z.shape[1], family.outputs

    def upper_part(block: slice) -> np.ndarray:
        rows, curvature = Z[block], family.curvature(eta[block])
        if K == 1:
            weighted = rows * np.sqrt(curvature[:, 0])
            return (weighted.T @ weighted).reshape(d, 1, d, 1)
        part = np.zeros((d, K, d, K))
        for k in range(K):
            weighted = rows[:, :, None] * curvature[:, None, k, k:]
            part[:, k, :, k:] = (rows.T @ weighted.reshape(len(rows), -1)).reshape(d, d, K - k)
        return part

    total = sum_blocks(upper_part, row_blocks(len(Z), (d + K) * K, cells=max(2**18, 8 * (d * K) ** 2)))
    for k in range(1, K):
        total[:, k, :, :k] = total[:, :k, :, k].transpose(2, 0, 1)
    matrix = total.reshape(d * K, d * K)
    matrix.flat[:: d * K + 1] += precision
    return matrix


def _least_squares(family: Gaussian, Z: np.ndarray, y: np.ndarray, precision: float) -> NewtonFit:
    upper = triangle(Z, y, precision * family.scale**2)
    theta, singular = dtrtrs(upper[:-1, :-1], upper[:-1, -1:])
    if singular:
        raise FitError("Least squares has no unique solution: the columns are collinear. Use a penalty.")
    return NewtonFit(theta, upper[:-1, :-1] / family.scale)


def reach(Z: np.ndarray, whitener: np.ndarray) -> float:
    """A bound on how far a step of length 1 in the Hessian's norm moves any row's log odds."""
    whitener = whitener.reshape(Z.shape[1], -1)
    blocks = row_blocks(len(Z), whitener.shape[1])
    return max(np.linalg.norm(Z[block] @ whitener, axis=1).max() for block in blocks)


def fit(
    family: Family,
    Z: np.ndarray,
    y: np.ndarray,
    precision: float,
    start: np.ndarray | None = None,
    tol: float = 1e-10,
) -> NewtonFit:
    """Damped Newton steps, until the decrement √(g'H⁻¹g) is below `tol` or rounding stops its fall.

    With `precision` 0 the columns must be independent. Since |ℓ'''| ≤ ℓ'', a minimiser then exists exactly
    when decrement × `reach` falls below 1. If it does not, this raises FitError.
    """
    if isinstance(family, Gaussian):
        return _least_squares(family, Z, y, precision)
    theta = np.zeros((Z.shape[1], family.outputs)) if start is None else start
    loss, previous = objective(family, Z, y, precision, theta), np.inf
    for _ in range(_MAX_STEPS):
        eta = Z @ theta
        descent = (Z.T @ family.gradient(eta, y) - precision * theta).ravel()
        factor, singular = dpotrf(hessian(family, Z, eta, precision))
        if singular:
            break
        step = dpotrs(factor, descent)[0]
        gain = abs(step @ descent)
        # A loss near zero means separated classes, where a small decrement is not yet a small error.
        size = min(1.0, loss) if precision else 1.0
        if gain <= tol**2 * size or (gain < 1e-13 * size and gain > previous / 2):
            found = NewtonFit(theta, factor)
            if precision or np.sqrt(gain) * reach(Z, found.whitener()) < 1e-2:
                return found
            break
        previous, step = gain, step.reshape(theta.shape)
        rounding = 1e-12 * loss + 1e-15 * len(y)
        while (trial := objective(family, Z, y, precision, theta + step)) > loss + rounding - 1e-4 * gain:
            step, gain = step / 2, gain / 2
        theta, loss = theta + step, trial
    if not precision:
        raise FitError(_NO_MINIMISER)
    raise FitError("The penalty is too small to fit these data in float64. Raise it, or standardise.")
