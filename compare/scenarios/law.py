"""A joint law of (X, Y), with the comparator against which excess risk is measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from compare.scenarios.comparator import population_minimiser
from compare.scenarios.controls import POINTS_PER_CONTROL, Controls, crossed_weights
from compare.scenarios.designs import Design
from compare.scenarios.responses import Classification, Response, Truth
from condmodel.errors import InputError
from condmodel.families import Family
from condmodel.predictive import Predictive

MOST_POINTS = 8_192


@dataclass(frozen=True, eq=False)
class Law:
    """X from `design`, then Y from `response`. The comparator is the best θ with ‖θ‖ ≤ `ball`, if given."""

    design: Design
    response: Response
    ball: float | None = None

    def __post_init__(self) -> None:
        theta, directions = self.response.theta, self.response.directions
        if theta is not None and directions is not None:
            raise InputError("A response given by θ takes no directions: leave them out.")
        for name, matrix in (("θ", theta), ("directions", directions)):
            if matrix is not None and (np.ndim(matrix) != 2 or len(matrix) != self.d):
                raise InputError(
                    f"The response's {name} has shape {np.shape(matrix)}; "
                    f"give a matrix with one row for each of the design's {self.d} columns."
                )
        if self.ball is not None and not 0 < self.ball < np.inf:
            raise InputError(f"ball must be a positive radius, or None for the whole model; got {self.ball}.")

    @property
    def d(self) -> int:
        return self.design.d

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def classes(self) -> np.ndarray | None:
        """The labels, or None for a real response."""
        return np.arange(self.response.classes) if isinstance(self.response, Classification) else None

    @cached_property
    def _theta(self) -> np.ndarray:
        return population_minimiser(self.design, self.response, self.ball)

    @property
    def theta_star(self) -> np.ndarray:
        """The comparator's coefficients: (d,), or (d, classes − 1) for softmax."""
        return self._theta[:, 0] if self._theta.shape[1] == 1 else self._theta

    @property
    def B(self) -> float:
        """The radius of the ball, or else ‖θ*‖."""
        return float(np.linalg.norm(self._theta) if self.ball is None else self.ball)

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.design.radius))

    @cached_property
    def R(self) -> float:
        """The largest ‖X‖, or the root of E‖X‖² where X is unbounded."""
        return float(self.design.radius if self.bounded else np.sqrt(np.trace(self.design.second_moment)))

    @property
    def well_specified(self) -> bool:
        """Whether the comparator is the true law."""
        return bool(self.response.in_model and self._has_true_mean)

    @cached_property
    def _has_true_mean(self) -> bool:
        theta = self.response.theta
        return theta is not None and np.allclose(theta, self._theta, 1e-9, 0)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        X = self.design.sample(n, rng)
        return X, self.truth(X).sample(rng)

    @property
    def _is_quiet(self) -> bool:
        """Whether what the comparator misses is nothing, or a noise that does not move with the mean."""
        return self._has_true_mean and (self.response.in_model or self.family.response == "real")

    @cached_property
    def _controls(self) -> Controls:
        return Controls.of(self.design, self.response, self._theta, self.ball is not None)

    @property
    def default_points(self) -> int:
        """How many evaluation points leave a replicate's risk with little noise of their own."""
        count = max(
            256 if self.family.response == "class" else 128, POINTS_PER_CONTROL * (self._theta.size + 1)
        )
        return min(count if self._is_quiet else 4 * count, MOST_POINTS)

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Evaluation points, and weights that sum to one and make weighted means unbiased."""
        too_few = count < POINTS_PER_CONTROL * (self._theta.size + 1)
        if self._is_quiet or too_few or self.design.lists_all(count):
            return self.design.points(count, rng)
        rows, weights = zip(*(self.design.points(-(-count // 2), rng) for _ in range(2)), strict=True)
        return np.concatenate(rows), crossed_weights(weights, [self._controls(X) for X in rows])

    def truth(self, X: np.ndarray) -> Truth:
        return self.response.truth(X)

    def comparator(self, X: np.ndarray) -> Predictive:
        return self.family.predictive(X @ self._theta)
