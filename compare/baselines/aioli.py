"""AIOLI, the improper online logistic regression of Jézéquel, Gaillard and Rudi (2020), in batch form.

θₜ minimises Σ_{s<t} ℓ̂ₛ(θ) + ℓ(θ'xₜ, +1) + ℓ(θ'xₜ, −1) + ‖θ‖²/B²,
where ℓ̂ₛ(θ) = gₛ'(θ−θₛ) + (ηₛ/2)(gₛ'(θ−θₛ))², gₛ is the loss gradient at θₛ and ηₛ = exp(yₛθₛ'xₛ)/(1+BR).
The prediction is the mean of the n+1 probabilities.

The sum and the penalty are a quadratic with some centre m and inverse Hessian S, so the log odds u at x
solve the scalar equation u + (x'Sx) tanh(u/2) = m'x.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compare.baselines import rank_one
from compare.baselines.binary import BinaryOnly
from condmodel.blocks import map_blocks, row_blocks
from condmodel.errors import positive
from condmodel.families import Array, softplus
from condmodel.predictive import Categorical
from condmodel.validation import Sample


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
class AIOLIClassifier(BinaryOnly):
    """AIOLI for two classes, on the rows in their given order. `radius` is B, and `x_bound` is R."""

    radius: float = 1.0
    x_bound: float | None = None
    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    def _fit(self, sample: Sample) -> None:
        problem, radius = self._pose(sample), positive("radius", self.radius)
        (n, d), flatten = problem.Z.shape, 1 + radius * problem.radius(self.x_bound)
        self.design_, self.root_ = problem.design, np.eye(d) * (radius / math.sqrt(2))
        self.centres_, self.falls_ = np.zeros((n + 1, d)), np.empty((n, d))
        for t, (z, label) in enumerate(zip(problem.Z, problem.y.tolist(), strict=True)):
            inner = z @ self.root_
            centre, variance, direction = (
                float(z @ self.centres_[t]),
                float(inner @ inner),
                self.root_ @ inner,
            )
            u = _log_odds(centre, variance, math)
            probability = (1 + math.tanh(u / 2)) / 2
            weight = probability * (1 - probability) / flatten
            pull = (label - probability + weight * (u - centre)) / (1 + weight * variance)
            self.centres_[t + 1] = self.centres_[t] + pull * direction
            self.falls_[t] = rank_one.absorb(self.root_, inner, weight)

    def _predict(self, X: np.ndarray) -> Categorical:

        def on_block(block: slice) -> np.ndarray:
            Z = self.design_.matrix(X[block])
            u = _log_odds(Z @ self.centres_.T, rank_one.variances(Z, self.falls_, self.root_), np)
            log_zero = -softplus(u)
            # The round with no data predicts ½, so neither mean underflows.
            return np.log(np.column_stack([np.exp(log_zero).mean(axis=1), np.exp(log_zero + u).mean(axis=1)]))

        blocks = row_blocks(len(X), len(self.centres_), cells=2**13)
        return Categorical(np.concatenate(map_blocks(on_block, blocks)), self.classes_)
