"""Minimise an `Objective`: by least squares if it is quadratic, else by damped Newton steps."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri, dtrtrs

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.fitting.descent import descend_one
from condmodel.fitting.objective import Objective

_NO_MINIMISER = {
    "class": "the classes are separated, wholly or in part",
    "count": "the columns single out some rows whose counts are all 0",
    "real": "the likelihood rises without end",
}


@dataclass(frozen=True)
class NewtonFit:
    """The minimiser, and the upper triangular `factor` U of the Hessian there, H = U'U."""

    theta: np.ndarray
    factor: np.ndarray

    def whitener(self) -> np.ndarray:
        """U⁻¹ as (d, K, dK): the predictor's covariance under N(θ, H⁻¹) is AA' with A = Σⱼ zⱼ whitener[j]."""
        return dtrtri(self.factor)[0].reshape(*self.theta.shape, -1)


def _least_squares(objective: Objective) -> NewtonFit:
    scale = objective.family.scale
    upper = objective.triangle(objective.precision * np.ravel(objective.stiffness) * scale**2)
    theta, singular = dtrtrs(upper[:-1, :-1], upper[:-1, -1:])
    if singular:
        raise FitError("Least squares has no unique solution: the columns are collinear. Use a penalty.")
    return NewtonFit(theta, upper[:-1, :-1] / scale)


def reach(Z: np.ndarray, whitener: np.ndarray) -> float:
    """A bound on how far a step of length 1 in the Hessian's norm moves any row's log odds."""
    whitener = whitener.reshape(Z.shape[1], -1)
    blocks = row_blocks(len(Z), whitener.shape[1])
    return max(np.linalg.norm(Z[block] @ whitener, axis=1).max() for block in blocks)


@np.errstate(over="ignore", invalid="ignore")
def fit(objective: Objective, start: np.ndarray | None = None, tol: float = 1e-10) -> NewtonFit:
    """Damped Newton steps, until the decrement √(g'H⁻¹g) is below `tol` or rounding stops its fall.

    With `precision` 0 the columns must be independent. Since |ℓ'''| ≤ ℓ'', a minimiser then exists exactly
    when decrement × `reach` falls below 1. If it does not, this raises FitError.
    """
    if objective.family.quadratic:
        return _least_squares(objective)
    precision, shape = objective.precision, (objective.Z.shape[1], objective.family.outputs)
    eta = factor = np.empty(0)
    previous = np.inf

    def loss(theta: np.ndarray) -> float:
        nonlocal eta
        eta = objective.predictor(theta)
        return float(objective.value(theta, eta))

    def propose(theta: np.ndarray, value: float) -> tuple[np.ndarray, float, bool]:
        nonlocal factor, previous
        downhill = -objective.gradient(theta, eta).ravel()
        factor, singular = dpotrf(objective.hessian(eta))
        step = dpotrs(factor, downhill)[0]
        gain = np.nan if singular else abs(step @ downhill)
        # A loss near zero means separated classes, where a small decrement is not yet a small error.
        size = min(1.0, value) if precision and objective.family.response != "real" else 1.0
        last, previous = gain <= tol**2 * size or previous / 2 < gain < 1e-13 * size, gain
        return 0 * step if last else step, gain, last

    theta = descend_one(loss, propose, np.zeros(shape) if start is None else start, 500, 1e-15 * objective.n)
    if theta is not None:
        found = NewtonFit(theta, factor)
        if precision or np.sqrt(previous) * reach(objective.Z, found.whitener()) < 1e-2:
            return found
    if not precision:
        cause = _NO_MINIMISER[objective.family.response]
        raise FitError(f"The maximum likelihood estimate does not exist: {cause}. Use a penalty.")
    raise FitError("The penalty is too small to fit these data in float64. Raise it, or standardise.")
