"""Maximum likelihood on the ball ‖θ‖ ≤ B, the proper estimator of Mourtada's section 4."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrs, dtrtrs

from compare.baselines.plugin import PluginClassifier, PluginRegressor, PointFit
from condmodel.errors import FitError, positive
from condmodel.fitting import newton
from condmodel.problem import Problem
from condmodel.tuning.auto import settle_lam
from condmodel.validation import Sample

_MAX_STEPS = 200


def _to_boundary(problem: Problem, found: newton.NewtonFit, radius: float) -> np.ndarray:
    """Where the ridge path meets the ball, once the precision is too small to follow it further.

    On separated rows the path ends as a straight line, on which a margin gains 1 as log precision loses 1.
    """
    theta = found.theta
    tangent = problem.precision * dpotrs(found.factor, theta.ravel())[0].reshape(theta.shape)
    if problem.family.quadratic or np.abs(problem.Z @ tangent).max() < 0.5:
        return theta
    tangent /= np.linalg.norm(tangent)
    along = np.vdot(theta, tangent)
    end = theta + (np.sqrt(along**2 + radius**2 - np.vdot(theta, theta)) - along) * tangent
    losses = replace(problem, precision=0.0).value(np.stack([theta, end]))
    return end if losses[1] <= losses[0] + 1e-9 * abs(losses[0]) else theta


def minimise_on_ball(problem: Problem, radius: float) -> PointFit:
    """The ridge fit whose norm is `radius`, or the least-norm MLE if that lies inside the ball.

    Newton's method on 1/‖θ(precision)‖, which is nearly linear, is kept within a bracket. A precision p
    leaves the loss within p·radius²/2 of its minimum on the ball, so the search ends where that is rounding.
    On separated classes the loss falls with p, and the search goes on until the loss underflows.
    """
    theta = np.zeros((problem.Z.shape[1], problem.family.outputs))
    high = float(np.linalg.norm(problem.gradient(theta, problem.predictor(theta)))) / radius
    if high == 0:
        return PointFit(theta)
    low, precision, usual_floor = 0.0, high / 10, 1e-12 * high
    for _ in range(_MAX_STEPS):
        found = newton.fit(posed := replace(problem, precision=precision), theta)
        theta, norm = found.theta, float(np.linalg.norm(found.theta))
        loss = abs(float(posed.value(theta)))
        floor = usual_floor if loss > 0.5 else min(usual_floor, max(1e-12 * loss / radius**2, 1e-280))
        if abs(norm - radius) <= 1e-9 * radius:
            return PointFit(theta * min(1.0, radius / norm))
        if norm < radius and precision <= floor:
            return PointFit(_to_boundary(posed, found, radius))
        low, high = (precision, high) if norm > radius else (low, precision)
        slope = np.sum(dtrtrs(found.factor, theta.ravel(), trans=1)[0] ** 2)
        precision += norm**2 / slope * (norm - radius) / radius
        if not low < precision < high:
            precision = np.sqrt(low * high) if low else max(floor, high / 1000)
    raise FitError("The search for the maximum likelihood estimate on the ball did not converge.")


@dataclass(eq=False, repr=False)
class BallClassifier(PluginClassifier):
    """Logistic or softmax regression with ‖θ‖ ≤ `radius`."""

    radius: float = 1.0
    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    def _fit(self, sample: Sample) -> None:
        problem = self._pose(sample)
        self._keep(problem, minimise_on_ball(problem, positive("radius", self.radius)))


@dataclass(eq=False, repr=False)
class BallRegressor(PluginRegressor):
    """Maximum likelihood with ‖θ‖ ≤ `radius`, and a known noise scale."""

    radius: float = 1.0
    noise_scale: float = 1.0
    fit_intercept: bool = True
    standardize: bool = True
    family: str = "gaussian"

    def _fit(self, sample: Sample) -> None:
        problem = settle_lam(self._pose(sample), 0.0, None, positive("noise_scale", self.noise_scale))
        self._keep(problem, minimise_on_ball(problem, positive("radius", self.radius)))
