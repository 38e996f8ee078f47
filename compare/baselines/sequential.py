"""What the online rivals share: they play the rows in their given order, against the ball of radius B."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel.errors import InputError, positive
from condmodel.estimator import ConditionalClassifier
from condmodel.incremental import Incremental
from condmodel.problem import Problem
from condmodel.validation import Sample


@dataclass(eq=False, repr=False)
class OnlineClassifier(Incremental, ConditionalClassifier):
    """A subclass gives `_play` and `_predict`. `AIOLIClassifier` describes the keywords."""

    radius: float = 1.0
    x_bound: float | None = None
    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True
    average: bool = True

    def _play(self, problem: Problem, B: float, R: float) -> tuple[Any, np.ndarray]:
        """What predictions need, and the log probability that each round gave its label."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        if not isinstance(self.average, bool | np.bool_):
            raise InputError(f"average must be True or False, not {self.average!r}.")
        problem = self._pose(sample)
        self.design_, self.rounds_ = problem.design, self._play(problem, *self._radii(problem))[0]

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        problem = self._pose(past, reduce=False)
        return self._play(problem.extended(ahead.X, ahead.y), *self._radii(problem))[1][len(past.y) :]

    def _radii(self, problem: Problem) -> tuple[float, float]:
        return positive("radius", self.radius), problem.radius(self.x_bound)
