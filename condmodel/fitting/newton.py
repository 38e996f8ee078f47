"""Minimise an `Objective`: by least squares if it is quadratic, else by damped Newton steps."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri, dtrtrs

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.fitting.descent import descend_one
from condmodel.fitting.objective import Objective

_DEAR, _STALE_STEPS = 160, 12  # from this many coefficients, a Hessian costs several gradients
_LOOSE = 0.01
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


@dataclass
class _Stale:
    """BFGS from an earlier Hessian's factor. `points` are each θ since, with its downhill gradient."""

    factor: np.ndarray
    points: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def step(self, theta: np.ndarray, downhill: np.ndarray) -> np.ndarray:
        self.points.append((theta.copy(), downhill))
        changes = ((new[0] - old[0], old[1] - new[1]) for old, new in pairwise(self.points))
        pairs = [(move, rise, curve) for move, rise in changes if (curve := move @ rise) > 0]
        shares = []
        for move, rise, curve in reversed(pairs):
            shares.append(move @ downhill / curve)
            downhill = downhill - shares[-1] * rise
        step = dpotrs(self.factor, downhill)[0]
        for (move, rise, curve), share in zip(pairs, reversed(shares), strict=True):
            step += move * (share - rise @ step / curve)
        return step


def is_dear(objective: Objective) -> bool:
    """Whether the Hessians are most of what a fit costs."""
    return objective.Z.shape[1] * objective.family.outputs >= _DEAR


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
def fit(
    objective: Objective, start: np.ndarray | None = None, tol: float = 1e-10, near: NewtonFit | None = None
) -> NewtonFit:
    """Damped Newton steps, until the decrement √(g'H⁻¹g) is below `tol` or rounding stops its fall.

    Where a Hessian is dear, quasi-Newton steps come between. The first of them use that of a fit `near` by.
    The Hessian at θ = 0 is then a rough one, and with a `tol` of 0.01 or more so is the result's.

    With `precision` 0 the columns must be independent. Since |ℓ'''| ≤ ℓ'', a minimiser then exists exactly
    when decrement × `reach` falls below 1. If it does not, this raises FitError.
    """
    if objective.family.quadratic:
        return _least_squares(objective)
    precision, shape = objective.precision, (objective.Z.shape[1], objective.family.outputs)
    eta = factor = np.empty(0)
    previous, spares = np.inf, precision and is_dear(objective)
    patience = max(_STALE_STEPS, shape[0] // 32)
    stale = _Stale(near.factor) if spares and near is not None else None

    def loss(theta: np.ndarray) -> float:
        nonlocal eta
        eta = objective.predictor(theta)
        return float(objective.value(theta, eta))

    def propose(theta: np.ndarray, value: float) -> tuple[np.ndarray, float, bool]:
        nonlocal factor, previous, stale
        downhill = -objective.gradient(theta, eta).ravel()
        if stale is not None and len(stale.points) < patience:
            step = stale.step(theta.ravel(), downhill)
            if (gain := step @ downhill) > tol**2 / 4 * min(1.0, abs(value)):
                return step, gain, False
        is_guide = bool(spares) and start is None and previous == np.inf
        rough = is_guide or bool(spares and tol >= _LOOSE)
        factor, singular = dpotrf(objective.hessian(eta, rough).T, overwrite_a=True)
        step = dpotrs(factor, downhill)[0]
        gain = np.nan if singular else abs(float(step.dot(downhill)))
        # A loss near zero means separated classes, where a small decrement is not yet a small error.
        size = min(1.0, value) if precision and objective.family.response != "real" else 1.0
        last, previous = gain <= tol**2 * size or previous / 2 < gain < 1e-13 * size, gain
        last = last and not is_guide
        stale = _Stale(factor, [(theta.ravel().copy(), downhill)]) if spares else None
        return 0 * step if last else step, gain, last

    most = 500 * (_STALE_STEPS if spares else 1)
    # A count's loss is a difference of terms as large as the count.
    counts = objective.weigh(objective.y).sum() if objective.family.response == "count" else 0
    rounding = 1e-15 * (objective.n + 10 * counts)
    theta = descend_one(loss, propose, np.zeros(shape) if start is None else start, most, rounding)
    if theta is not None:
        found = NewtonFit(theta, factor)
        if precision or np.sqrt(previous) * reach(objective.Z, found.whitener()) < 1e-2:
            return found
    if not precision:
        cause = _NO_MINIMISER[objective.family.response]
        raise FitError(f"The maximum likelihood estimate does not exist: {cause}. Use a penalty.")
    raise FitError("The penalty is too small to fit these data in float64. Raise it, or standardise.")
