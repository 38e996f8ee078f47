"""The virtual fits of (33) for one predictor and any y, by Newton steps that conjugate gradients solve.

They work in δ = U(θ − θ̂), where θ̂ is the base fit and U'U its Hessian. A virtual point moves that Hessian
little, so a step costs a few passes over the rows and no factorisation.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from condmodel.blocks import map_blocks, row_blocks
from condmodel.errors import FitError
from condmodel.families import Family
from condmodel.fitting import newton
from condmodel.fitting.descent import Proposal, descend
from condmodel.problem import Problem

_LAST_GAIN = 1e-11  # a step that predicts less leaves an error of about this size in the predictor


class Queries(NamedTuple):
    """Each query's row in δ's coordinates, (queries, d), and its predictor under the base fit."""

    rows: np.ndarray
    eta: np.ndarray

    def take(self, which: Any) -> "Queries":
        return Queries(self.rows[which], self.eta[which])


def pull(family: Family, eta: np.ndarray) -> np.ndarray:
    """How much one more count raises the score at this predictor."""
    return (family.gradient(eta[:, None], np.ones(1)) - family.gradient(eta[:, None], np.zeros(1)))[:, 0]


@dataclass(frozen=True)
class VirtualFitter:
    """The base fit `theta`, with θ = `theta` + `whitener` @ δ. Training predictors are `eta` + `rows` @ δ."""

    problem: Problem
    theta: np.ndarray
    whitener: np.ndarray
    rows: np.ndarray
    eta: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> "VirtualFitter":
        found = newton.fit(problem)
        whitener = found.whitener()[:, 0]
        return cls(
            problem, found.theta[:, 0], whitener, problem.Z @ whitener, problem.predictor(found.theta)[:, 0]
        )

    def queries(self, X: np.ndarray, offset: np.ndarray | None) -> Queries:
        Z = self.problem.design.matrix(X)
        return Queries(
            Z @ self.whitener, Z @ self.theta + self.problem.centre + (0 if offset is None else offset)
        )

    def thetas(self, delta: np.ndarray) -> np.ndarray:
        return self.theta + delta @ self.whitener.T

    def inertia(self, queries: Queries) -> np.ndarray:
        """The c for which a virtual count y moves the predictor to about log(y + c) + a constant."""
        reach = np.vecdot(queries.rows, queries.rows) * pull(self.problem.family, np.minimum(queries.eta, 25))
        return 1 / np.clip(reach, 1e-12, 1e12)

    def guess(self, queries: Queries, y: np.ndarray) -> np.ndarray:
        """A δ from which to start."""
        log_c = np.log(self.inertia(queries))
        move = np.log(y + np.exp(log_c)) - np.logaddexp(queries.eta, log_c)
        return queries.rows * (move / np.maximum(np.vecdot(queries.rows, queries.rows), 1e-300))[:, None]

    def fit(self, queries: Queries, y: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The δ of each query with its virtual count, and the derivative of δ in y."""

        def on_block(block: slice) -> np.ndarray:
            return self._fit(queries.take(block), y[block], start[block])

        blocks = row_blocks(len(y), len(self.eta) + len(self.theta), cells=2**15)
        delta, slope = np.concatenate(map_blocks(on_block, blocks), axis=1)
        return delta, slope

    @np.errstate(over="ignore", invalid="ignore")
    def _fit(self, queries: Queries, y: np.ndarray, start: np.ndarray) -> np.ndarray:
        problem, family = self.problem, self.problem.family
        weights = np.ones(len(self.eta)) if problem.weights is None else problem.weights

        def predictors(delta: np.ndarray, which: Any) -> tuple[np.ndarray, np.ndarray]:
            own = queries.eta[which] + np.vecdot(queries.rows[which], delta)
            return (self.eta + delta @ self.rows.T)[..., None], own[:, None]

        def loss(delta: np.ndarray, which: np.ndarray) -> np.ndarray:
            (eta, own), theta = predictors(delta, which), self.thetas(delta)
            fit = family.log_prob(eta, problem.y) @ weights + family.log_prob(own, y[which])
            return problem.precision / 2 * np.vecdot(theta, theta) - fit

        def solved(eta: np.ndarray, own: np.ndarray, which: Any, side: np.ndarray, tol: float) -> np.ndarray:
            curvature = family.curvature(eta, problem.y)[..., 0, 0] * weights
            return self._solve(
                curvature, queries.rows[which], family.curvature(own, y[which])[:, 0], side, tol
            )

        def propose(delta: np.ndarray, which: np.ndarray, _: np.ndarray) -> Proposal:
            eta, own = predictors(delta, which)
            downhill = (family.gradient(eta, problem.y)[..., 0] * weights) @ self.rows
            downhill += family.gradient(own, y[which]) * queries.rows[which]
            downhill -= problem.precision * self.thetas(delta) @ self.whitener
            move = solved(eta, own, which, downhill, 1e-4)
            gain = np.vecdot(move, downhill)
            return move, gain, gain < _LAST_GAIN

        rounding = 1e-14 * (problem.n + weights @ problem.y + y.max())
        delta, converged = descend(loss, propose, start, rounding=rounding)
        if not converged.all():
            raise FitError(
                "A virtual fit did not converge in float64. Raise the penalty, or lower max_count."
            )
        eta, own = predictors(delta, slice(None))
        return np.stack(
            [delta, solved(eta, own, slice(None), queries.rows * pull(family, own[:, 0])[:, None], 1e-8)]
        )

    def _solve(
        self, curvature: np.ndarray, row: np.ndarray, own: np.ndarray, side: np.ndarray, tol: float
    ) -> np.ndarray:
        """H⁻¹·side for each fit. The preconditioner is the base Hessian with the virtual point's own term."""
        squares = np.maximum(np.vecdot(row, row), 1e-300)[:, None]

        def preconditioned(residual: np.ndarray) -> np.ndarray:
            along = row * (np.vecdot(row, residual)[:, None] / squares)
            return residual - along + along / (1 + own * squares)

        solution, residual = np.zeros_like(side), side.copy()
        direction = preconditioned(residual)
        size = first = np.vecdot(residual, direction)
        for _ in range(20 + 5 * side.shape[1]):
            if not (going := size > tol**2 * first).any():
                break
            product = ((direction @ self.rows.T) * curvature) @ self.rows
            product += self.problem.precision * (direction @ self.whitener.T) @ self.whitener
            product += row * (own * np.vecdot(row, direction)[:, None])
            step = np.where(going, size / np.vecdot(direction, product), 0)[:, None]
            solution += step * direction
            residual -= step * product
            size, before = np.vecdot(residual, scaled := preconditioned(residual)), size
            direction = scaled + np.where(going, size / before, 0)[:, None] * direction
        return solution
