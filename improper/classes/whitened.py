"""The base fit of a classifier, in the coordinates δ that make its Hessian the identity.

θ = theta + whitener @ δ, where θ is flat, of length D = dK. F(δ) is the sample's penalised loss, summed.
Row i's logits move apart by at most reach[i]·‖δ‖, and its curvature changes by at most the exponential of
that. So in the ball ‖δ‖ ≤ radius the curvature has an envelope, which bounds its derivatives too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.errors import FitError
from condmodel.families import ClassFamily, Softmax
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import RowSpan
from condmodel.fitting.newton import NewtonFit
from condmodel.fitting.products import Spreads, weighted_gram, whitened
from condmodel.problem import Problem
from improper.bound import Convexity, Real

MAX_CURVATURE = 0.25  # of one row's loss, in its predictor
# A step this short, relative to δ, may be lost to rounding, and must not pass for convergence.
STEP_ROUNDING = 1e-15
LOOSE_MISMATCH = 2  # below it, the bound from the residual before a step seldom helps


def base_fit(problem: Problem) -> NewtonFit:
    """The fit to the training rows alone."""
    if not problem.precision and len(RowSpan.of(problem.triangle()[:-1, :-1], len(problem.y)).dependent):
        raise FitError(
            "With lam=0 the fit is not unique: the columns are collinear, or outnumber the rows. "
            'Use a positive lam, or "auto".'
        )
    return newton.fit(problem)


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

    @cached_property
    def size(self) -> float:
        """√λ‖θ‖."""
        return math.sqrt(self.problem.lam * (self.theta @ self.theta))

    def drift(self, before: Real, after: Real) -> Real:
        """A bound on ‖∇²F − I‖, averaged along a step between these distances, both in the ball."""
        return self.defect + self.steepness / 2 * (before + after)

    @classmethod
    def of(cls, problem: Problem, found: NewtonFit) -> "Base":
        family, precision = cast(ClassFamily, problem.family), problem.precision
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
        defect = float(8 * np.finfo(float).eps * (variances @ hessian.diagonal()))
        slope, steepness, squares = (
            bound * (1 + defect) for bound in _row_bounds(problem, whitener, eta, radius)
        )
        convexity = Convexity(
            slope=slope,
            floor=precision / np.abs(hessian).sum(axis=0).max(),
            penalty_rate=math.sqrt(min(problem.lam * variances.sum(), 0.5 / (problem.n + 1))),
        )
        gradient, ceiling = gradient @ whitener, 1 + MAX_CURVATURE * squares
        return cls(
            problem, family, theta, whitener, eta, gradient, defect, radius, steepness, ceiling, convexity
        )


def _row_bounds(problem: Problem, whitener: np.ndarray, eta: np.ndarray, radius: float) -> list[float]:
    """The largest eigenvalues of Σ a'Ma over whitened rows: M = reach × ℓ'', reach × sup|ℓ'''|, and I."""
    family, (d, K) = cast(ClassFamily, problem.family), (problem.Z.shape[1], problem.family.outputs)
    spreads = Spreads(whitener.reshape(d, K, -1))

    def add_up(rows: slice) -> np.ndarray:
        Z, here = problem.Z[rows], eta[rows]
        if K == 1:
            Z = whitened(Z, spreads.whitener)[:, 0]
        reach = np.sqrt(np.vecdot(Z, Z)) if K == 1 else _reach(spreads(Z))
        envelope = _envelope(family, here, reach * radius)
        if K == 1:  # the logistic loss has |ℓ'''| = ℓ''·|tanh(predictor/2)|
            envelope *= np.tanh((np.abs(here) + radius * reach[:, None]) / 2)[:, None]
        weights = [each * reach[:, None, None] for each in (family.curvature(here), envelope)]
        weights.append(np.eye(K)[None].repeat(len(Z), axis=0))
        return np.array([weighted_gram(Z, problem.weigh(each, rows)) for each in weights])

    sums = sum_blocks(add_up, row_blocks(len(eta), spreads.width, cells=max(2**16, 2 * len(whitener) ** 2)))
    return np.linalg.eigvalsh(sums if K == 1 else whitener.T @ sums @ whitener)[:, -1].tolist()


def largest_eigenvalue(matrix: np.ndarray) -> float:
    return float(np.linalg.eigvalsh(matrix)[-1])


def _blocks(problem: Problem) -> list[slice]:
    (n, d), K = problem.Z.shape, problem.family.outputs
    return row_blocks(n, d + K * K, cells=max(2**16, d * d))


def whitened_rows(base: Base) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """For two classes: blocks of rows, their maps from δ to the log odds, reaches and weighted envelopes."""
    for rows in _blocks(base.problem):
        maps = whitened(base.problem.Z[rows], base.whitener[:, None])[:, 0]
        reach = np.sqrt(np.vecdot(maps, maps))
        envelope = _envelope(base.family, base.eta[rows], reach * base.radius)[:, 0, 0]
        yield rows, maps, reach, base.problem.weigh(envelope, rows)


def _reach(spread: np.ndarray) -> np.ndarray:
    """The most that a unit δ moves any two of a row's logits apart."""
    contrasts = Softmax(spread.shape[1] + 1).contrasts
    gram = contrasts.T @ spread @ contrasts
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
