"""Sequences whose rows are not independent draws of one law. Only the online protocol can play them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from compare.scenarios.law import Law
from condmodel.errors import InputError


@dataclass(frozen=True, eq=False)
class Sequential(Law):
    """X from `design`, then all the responses from `responses(X, rng)`, which may read the rows in order.

    `response` only names the model. The comparator is the best θ in the `ball`, in hindsight.
    """

    responses: Callable[[np.ndarray, np.random.Generator], np.ndarray] = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ball is None:
            raise InputError("A sequence needs a ball, in which its best θ is found.")

    @property
    def well_specified(self) -> bool:
        return False

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        X = self.design.sample(n, rng)
        return X, np.asarray(self.responses(X, rng))

    def best_losses(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's loss under the comparator."""
        from compare.baselines.ball import minimise_on_ball  # which loads scikit-learn
        from condmodel.problem import pose

        theta = minimise_on_ball(pose(X, y, self.family, False, False, reduce=False), self.B).theta
        return -self.family.log_prob(X @ theta, y)


def drifting(X: np.ndarray, rng: np.random.Generator, norm: float, turns: float) -> np.ndarray:
    """Logistic labels whose θ turns evenly in the plane of the first two columns. On a line it swings."""
    angles = 2 * np.pi * turns * np.arange(len(X)) / len(X)
    eta = np.cos(angles) * X[:, 0] + (np.sin(angles) * X[:, 1] if X.shape[1] > 1 else 0)
    return (rng.random(len(X)) < expit(norm * eta)).astype(int)


def contrary(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each label goes against the rows before it: its sign is that of −x'Σ ±xₛ, summed with their signs."""
    lean, y = np.zeros(X.shape[1]), np.empty(len(X), int)
    for t, x in enumerate(X):
        y[t] = x @ lean <= 0
        lean += x if y[t] else -x
    return y
