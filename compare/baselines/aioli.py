"""AIOLI, the improper online logistic regression of Jézéquel, Gaillard and Rudi (2020).

θₜ minimises Σ_{s<t} ℓ̂ₛ(θ) + ℓ(θ'xₜ, +1) + ℓ(θ'xₜ, −1) + ‖θ‖²/B²,
where ℓ̂ₛ(θ) = gₛ'(θ−θₛ) + (ηₛ/2)(gₛ'(θ−θₛ))², gₛ is the loss gradient at θₛ and ηₛ = exp(yₛθₛ'xₛ)/(1+BR).

The sum and the penalty are a quadratic with some centre m and inverse Hessian S, so the log odds u at x
solve the scalar equation u + (x'Sx) tanh(u/2) = m'x.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from compare.baselines import rank_one
from compare.baselines.binary import BinaryOnly
from compare.baselines.sequential import OnlineClassifier
from condmodel.blocks import map_blocks, row_blocks
from condmodel.families import Array, Logistic, softplus
from condmodel.predictive import Categorical
from condmodel.problem import Problem


def _log_odds(centre: Array, variance: Array, xp: Any) -> Array:
    """Solve u + variance·tanh(u/2) = centre, on arrays with `xp=numpy` or on floats with `xp=math`.

    The left side is concave beyond 0, so Newton's steps from 0 approach the root from one side.
    """
    u = centre / (1 + variance / 2)
    while True:
        slope = xp.tanh(u / 2)
        step = (centre - u - variance * slope) / (1 + variance / 2 * (1 - slope * slope))
        u = u + step
        moving = abs(step) > 1e-5 * (1 + abs(u))
        if not (moving if xp is math else moving.any()):
            return u


@dataclass(eq=False, repr=False)
class AIOLIClassifier(BinaryOnly, OnlineClassifier):
    """AIOLI for two classes, on the rows in their given order.

    `radius` is B, and `x_bound` is R, or None for the largest norm of a training row. It predicts with the
    mean of the n+1 rounds, or with the current round alone if `average` is false.
    """

    def _play(self, problem: Problem, B: float, R: float) -> tuple[Any, np.ndarray]:
        (n, d), flatten = problem.Z.shape, 1 + B * R
        root, centres = np.eye(d) * (B / math.sqrt(2)), np.zeros((n + 1, d))
        falls, played = np.empty((n, d)), np.empty((n, 1))
        for t, (z, label) in enumerate(zip(problem.Z, problem.y.tolist(), strict=True)):
            inner = z @ root
            centre, variance = float(z @ centres[t]), float(inner @ inner)
            played[t] = u = _log_odds(centre, variance, math)
            probability = (1 + math.tanh(u / 2)) / 2
            weight = probability * (1 - probability) / flatten
            pull = (label - probability + weight * (u - centre)) / (1 + weight * variance)
            centres[t + 1] = centres[t] + pull * (root @ inner)
            falls[t] = rank_one.absorb(root, inner, weight)
        return (centres, falls, root), problem.family.log_prob(played, problem.y)

    def _predict(self, X: np.ndarray) -> Categorical:
        centres, falls, root = self.rounds_
        first = 0 if self.average else len(falls)

        def on_block(block: slice) -> np.ndarray:
            Z = self.design_.matrix(X[block])
            u = _log_odds(Z @ centres[first:].T, rank_one.variances(Z, falls[first:], root), np)
            if first:
                return Logistic().log_probs(u)
            log_zero = -softplus(u)
            # The round with no data predicts ½, so neither mean underflows.
            return np.log(np.column_stack([np.exp(log_zero).mean(axis=1), np.exp(log_zero + u).mean(axis=1)]))

        blocks = row_blocks(len(X), len(centres) - first, cells=2**13)
        return Categorical(np.concatenate(map_blocks(on_block, blocks)), self.classes_)
