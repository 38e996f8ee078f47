"""Firth's logistic regression: maximise the log likelihood plus ½ log det of the Fisher information."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from compare.baselines.binary import BinaryOnly
from compare.baselines.plugin import PluginClassifier, on_independent_columns
from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.families import sigmoid
from condmodel.fitting import newton
from condmodel.problem import Problem
from condmodel.validation import Sample

_MAX_STEPS = 500


def _penalised_loss(problem: Problem, theta: np.ndarray) -> tuple[float, np.ndarray]:
    """The objective to minimise, and the Cholesky factor of the information."""
    family, Z = problem.family, problem.Z
    factor, singular = dpotrf(newton.hessian(family, Z, Z @ theta, 0.0))
    if singular:
        return np.inf, factor
    return newton.objective(family, Z, problem.y, 0.0, theta) - np.log(np.diag(factor)).sum(), factor


def _exact_curvature(A: np.ndarray, skew: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """The objective's Hessian in whitened rows A: I − A' diag(diagonal) A/2 + Σᵢⱼ sᵢsⱼ(AᵢAⱼ')² Aᵢ'Aⱼ/2."""
    n, d = A.shape
    third = np.zeros((d, d * d))
    for block in row_blocks(n, d * d):
        third += (A[block].T * skew[block]) @ (A[block, :, None] * A[block, None, :]).reshape(-1, d * d)
    return np.eye(d) + (third @ third.T - (A.T * diagonal) @ A) / 2


def firth(problem: Problem) -> np.ndarray:
    """Fisher scoring from θ = 0, replaced by Newton's step where scoring is slow and the objective convex."""
    family, Z, y = problem.family, problem.Z, problem.y
    theta, previous = np.zeros((Z.shape[1], 1)), np.inf
    loss, factor = _penalised_loss(problem, theta)
    for _ in range(_MAX_STEPS):
        eta, whitener = Z @ theta, dtrtri(factor)[0]
        A, weight, tilt = Z @ whitener, family.curvature(eta)[:, 0, 0], 1 - 2 * sigmoid(eta[:, 0])
        leverage = weight * np.einsum("ij,ij->i", A, A)
        step = descent = A.T @ (family.gradient(eta, y)[:, 0] + leverage * tilt / 2)
        size = descent @ descent
        if size < 1e-16:
            return theta
        if size > previous / 20:
            root, concave = dpotrf(_exact_curvature(A, weight * tilt, leverage * (1 - 6 * weight)))
            step = descent if concave else dpotrs(root, descent)[0]
        previous, gain, step = size, step @ descent, (whitener @ step)[:, None]
        while (trial := _penalised_loss(problem, theta + step))[0] > loss + 1e-12 * abs(loss) - 1e-4 * gain:
            step, gain = step / 2, gain / 2
        theta, (loss, factor) = theta + step, trial
    raise FitError("Firth's estimate did not converge.")


@dataclass(eq=False, repr=False)
class FirthClassifier(BinaryOnly, PluginClassifier):
    """Firth's bias-reduced logistic regression, which is finite on separated data. Two classes."""

    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    def _fit(self, sample: Sample) -> None:
        problem = self._pose(sample)
        self._keep(problem, on_independent_columns(problem, firth))
