"""What the penalised linear estimators share when they play many rounds at once."""

from dataclasses import dataclass

import numpy as np

from condmodel.fitting.sequence import least_squares, row_weights
from condmodel.incremental import Incremental
from condmodel.predictive import Normal
from condmodel.problem import Problem
from condmodel.validation import Sample

_MOST_COEFFICIENTS = 500  # past this, a fit in the span of its own rows is the cheaper


@dataclass(frozen=True)
class Rounds:
    """A problem whose last rows are each to be predicted from those before, at these precisions.

    `sizes` is the total weight before each. A quadratic family's y has had its centre and offset taken off.
    """

    problem: Problem
    precisions: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, settled: Problem, ahead: Sample, lam: float | str | None = None) -> "Rounds":
        """The precision stays, unless λ is a number: then it is 2(t+1)λ in round t."""
        problem = settled.extended(ahead.X, ahead.y, ahead.weights, ahead.offset)
        sizes = np.append(0, row_weights(problem).cumsum())[len(settled.y) : -1]
        if lam is None or isinstance(lam, str):
            return cls(problem, np.full(len(sizes), settled.precision), sizes)
        return cls(problem, 2 * (sizes + 1) * lam, sizes)

    @property
    def rows(self) -> slice:
        return slice(len(self.problem.y) - len(self.sizes), None)

    @property
    def Z(self) -> np.ndarray:
        return self.problem.Z[self.rows]

    @property
    def y(self) -> np.ndarray:
        return self.problem.y[self.rows]

    @property
    def lams(self) -> np.ndarray:
        return self.precisions / (2 * (self.sizes + 1))

    def predictors(self, thetas: np.ndarray) -> np.ndarray:
        """Each round's row under its own θ: (..., rounds, K) from (..., rounds, d, K)."""
        eta, offset = np.einsum("ij,...ijk->...ik", self.Z, thetas), self.problem.offset
        return eta if offset is None else eta + offset[self.rows, None]


def conjugate_log_probs(rounds: Rounds) -> np.ndarray:
    """The log density of each round's response under the Gaussian model's posterior predictive."""
    theta, gain = least_squares(rounds.problem, rounds.precisions)
    scale = rounds.problem.noise_scale * np.sqrt(1 + np.vecdot(rounds.Z, gain))
    return Normal(np.vecdot(rounds.Z, theta), scale).log_prob(rounds.y)


class PlaysRounds(Incremental):
    """A linear estimator with `partial_fit`, whose `_rounds` work in the coordinates of all the columns."""

    def _plays_rounds(self) -> bool:
        return super()._plays_rounds() and self.n_features_in_ * self._family().outputs <= _MOST_COEFFICIENTS
