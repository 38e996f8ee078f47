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
from condmodel.fitting.descent import descend_one
from condmodel.problem import Problem
from condmodel.validation import Sample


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
    eta = factor = np.empty(0)
    previous = np.inf

    def loss(theta: np.ndarray) -> float:
        nonlocal eta, factor
        eta = problem.predictor(theta)
        factor, singular = dpotrf(problem.hessian(eta))
        return np.inf if singular else problem.value(theta, eta) - np.log(np.diag(factor)).sum()

    def propose(theta: np.ndarray, _: float) -> tuple[np.ndarray, float, bool]:
        nonlocal previous
        whitener = dtrtri(factor)[0]
        A, variance, tilt = Z @ whitener, family.curvature(eta)[:, 0, 0], 1 - 2 * sigmoid(eta[:, 0])
        weight = problem.weigh(variance)
        leverage = weight * np.einsum("ij,ij->i", A, A)
        step = downhill = A.T @ (problem.weigh(family.gradient(eta, y)[:, 0]) + leverage * tilt / 2)
        size = downhill @ downhill
        if size < 1e-16:
            return 0 * step, 0.0, True
        if size > previous / 20:
            root, concave = dpotrf(_exact_curvature(A, weight * tilt, leverage * (1 - 6 * variance)))
            step = downhill if concave else dpotrs(root, downhill)[0]
        previous = size
        return whitener @ step, step @ downhill, False

    if (theta := descend_one(loss, propose, np.zeros((Z.shape[1], 1)))) is None:
        raise FitError("Firth's estimate did not converge.")
    return theta


@dataclass(eq=False, repr=False)
class FirthClassifier(BinaryOnly, PluginClassifier):
    """Firth's bias-reduced logistic regression, which is finite on separated data. Two classes."""

    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    def _fit(self, sample: Sample) -> None:
        problem = self._pose(sample)
        self._keep(problem, on_independent_columns(problem, firth))
