"""The base fit of a classifier, in the coordinates δ that make its Hessian the identity.

θ = theta + whitener @ δ, where θ is flat, of length D = dK. F(δ) is the sample's penalised loss, summed.
Row i's logits move apart by at most reach[i]·‖δ‖, and its curvature changes by at most the exponential of
that. So in the ball ‖δ‖ ≤ radius the curvature has an envelope, which bounds its derivatives too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.errors import FitError
from condmodel.families import ClassFamily, Softmax
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import RowSpan
from condmodel.problem import Problem
from improper.bound import Convexity

MAX_CURVATURE = 0.25  # of one row's loss, in its predictor


@dataclass(frozen=True)
class Base:
    """In the ball, ‖∇²F(δ) − I‖ ≤ defect + steepness·‖δ‖. Everywhere, ∇²F ≤ ceiling·I."""

    problem: Problem
    family: ClassFamily
    theta: np.ndarray
    whitener: np.ndarray
    eta: np.ndarray  # the training rows' predictors
    gradient: np.ndarray  # ∇F(0): what the base fit left over
    defect: float  # the rounding error of the whitening
    radius: float
    steepness: float
    ceiling: float
    convexity: Convexity

    @classmethod
    def fit(cls, problem: Problem) -> "Base":
        family, Z, precision = cast(ClassFamily, problem.family), problem.Z, problem.precision
        if not precision and len(RowSpan.of(problem.triangle()[:-1, :-1], len(Z)).dependent):
            raise FitError(
                "With lam=0 the fit is not unique: the columns are collinear, or outnumber the rows. "
                'Use a positive lam, or "auto".'
            )
        found = newton.fit(problem)
        theta, eta = found.theta.ravel(), problem.predictor(found.theta)
        whitener = found.whitener().reshape(len(theta), -1)
        gradient = problem.gradient(found.theta, eta).ravel()
        hessian = found.factor.T @ found.factor
        variances = np.einsum("ij,ij->i", whitener, whitener)
        # Queries like the training rows move δ by about the typical reach, or less.
        total = sum(
            np.einsum("ikk->", problem.weigh(family.curvature(eta[rows]), rows)) for rows in _blocks(problem)
        )
        typical = math.sqrt(len(theta) / max(total, 1e-100))
        radius = max(2.5 * typical, 0.15 / typical)
        slope, steepness, squares = _row_bounds(problem, whitener, eta, radius)
        convexity = Convexity(
            slope=slope,
            floor=precision / np.abs(hessian).sum(axis=0).max(),
            penalty_rate=math.sqrt(min(problem.lam * variances.sum(), 0.5 / (problem.n + 1))),
        )
        defect = 8 * np.finfo(float).eps * float(variances @ np.diag(hessian))
        gradient, ceiling = gradient @ whitener, 1 + MAX_CURVATURE * squares
        return cls(
            problem, family, theta, whitener, eta, gradient, defect, radius, steepness, ceiling, convexity
        )


def _row_bounds(problem: Problem, whitener: np.ndarray, eta: np.ndarray, radius: float) -> list[float]:
    """The largest eigenvalues of Σ a'Ma over whitened rows: M = reach × ℓ'', reach × sup|ℓ'''|, and I."""

    def add_up(part: slice) -> np.ndarray:
        sums, weights = np.zeros((3, *whitener.shape)), problem.weights
        some = replace(problem, Z=problem.Z[part], weights=None if weights is None else weights[part])
        for rows, maps, reach, envelope in whitened_rows(some, whitener, eta[part], radius):
            flat = maps.reshape(-1, len(whitener))
            here = eta[part][rows]
            if maps.shape[1] == 1:  # the logistic loss has |ℓ'''| = ℓ''·|tanh(predictor/2)|
                envelope = envelope * np.tanh((np.abs(here) + radius * reach[:, None]) / 2)[:, None]
            for k, curvature in enumerate([some.weigh(problem.family.curvature(here), rows), envelope]):
                weights = curvature * reach[:, None, None]
                weighted = weights * maps if maps.shape[1] == 1 else weights @ maps
                sums[k] += flat.T @ weighted.reshape(flat.shape)
            sums[2] += flat.T @ some.weigh(maps, rows).reshape(flat.shape)
        return sums

    parts = row_blocks(len(eta), 1, cells=max(2**13, len(eta) // 8 + 1, 24 * len(whitener)))
    return [largest_eigenvalue(total) for total in sum_blocks(add_up, parts)]


def largest_eigenvalue(matrix: np.ndarray) -> float:
    return float(np.linalg.eigvalsh(matrix)[-1])


def _blocks(problem: Problem) -> list[slice]:
    (n, d), K = problem.Z.shape, problem.family.outputs
    return row_blocks(n, d * K * K, cells=max(2**16, (d * K) ** 2))


def whitened_rows(
    problem: Problem, whitener: np.ndarray, eta: np.ndarray, radius: float
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of rows, their maps from δ to the predictor (rows, K, D), reaches and weighted envelopes."""
    family = cast(ClassFamily, problem.family)
    d, K = problem.Z.shape[1], family.outputs
    for rows in _blocks(problem):
        whitened = (problem.Z[rows] @ whitener.reshape(d, -1)).reshape(-1, K, d * K)
        reach = _reach(whitened)
        yield rows, whitened, reach, problem.weigh(_envelope(family, eta[rows], reach * radius), rows)


def _reach(whitened: np.ndarray) -> np.ndarray:
    """The most that a unit δ moves any two of a row's logits apart."""
    if whitened.shape[1] == 1:
        return np.sqrt(np.einsum("ikj,ikj->i", whitened, whitened))
    contrasts = Softmax(whitened.shape[1] + 1).contrasts
    gram = contrasts.T @ (whitened @ whitened.swapaxes(1, 2)) @ contrasts
    squares = np.einsum("icc->ic", gram)
    return np.sqrt((squares[:, :, None] + squares[:, None, :] - 2 * gram).max(axis=(1, 2)))


def _envelope(family: ClassFamily, eta: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """(rows, K, K) bounds on the curvature, for as long as the logits move apart by `shift` at most."""
    if family.outputs == 1:
        size = np.maximum(np.abs(eta) - shift[:, None], 0)
        return family.curvature(size)
    grown = family.curvature(eta) * np.exp(np.minimum(shift, 20))[:, None, None]
    # The curvature is also below the probability of the classes other than the likeliest.
    runner_up = np.partition(family.log_probs(eta), -2, axis=1)[:, -2]
    cap = np.exp(np.minimum(runner_up + math.log(family.outputs) + shift, math.log(MAX_CURVATURE)))
    tighter = (shift < 20) & (np.einsum("ikk->i", grown) < family.outputs * cap)
    return np.where(tighter[:, None, None], grown, cap[:, None, None] * np.eye(family.outputs))
