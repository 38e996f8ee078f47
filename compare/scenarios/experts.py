"""A finite set of experts as the model, with the best of them as the comparator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from compare.scenarios.designs import Design
from compare.scenarios.law import Law
from compare.scenarios.responses import Classification, Response, Truth
from condmodel.errors import InputError
from condmodel.families import Family
from condmodel.predictive import Categorical, Predictive
from condmodel.wrappers import predict_dist

_POPULATION = 2**15  # points on which the best expert is chosen, unless the design lists its own


@dataclass(frozen=True, eq=False)
class ExpertLaw:
    """X from `design`, then Y from `response`. Excess risk is against the best of `experts`.

    An expert is a fitted estimator, or a function of the rows. The function returns a predictive law, or
    for classes their probabilities: (rows, classes), or P(Y = 1) alone.
    """

    design: Design
    response: Response
    experts: Sequence[Any]
    default_points = 512

    def __post_init__(self) -> None:
        if not isinstance(self.experts, list | tuple) or len(self.experts) < 2:
            raise InputError("experts must be a list of two or more functions or fitted estimators.")
        if not np.isfinite(self.losses.min()):
            raise InputError("Every expert gives probability zero to some outcome that can occur.")

    @cached_property
    def _joint(self) -> Law:
        return Law(self.design, self.response)

    @property
    def d(self) -> int:
        return self.design.d

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def classes(self) -> np.ndarray | None:
        return self._joint.classes

    @cached_property
    def predictors(self) -> tuple[Any, ...]:
        """Each expert as a function from rows to their predictive law."""
        return tuple(partial(_law_of, expert, k, self.classes) for k, expert in enumerate(self.experts))

    @cached_property
    def losses(self) -> np.ndarray:
        """Each expert's expected log loss."""
        rng = np.random.default_rng(0)
        X, weights = self.points(_POPULATION, rng)
        y, shares = self.truth(X).rule(rng.random(len(X)))
        log_probs = (np.where(shares > 0, predictor(X).log_prob(y), 0) for predictor in self.predictors)
        return np.array([-(shares * each).sum(axis=0) @ weights for each in log_probs])

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self._joint.sample(n, rng)

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self.design.points(count, rng)

    def truth(self, X: np.ndarray) -> Truth:
        return self.response.truth(X)

    def comparator(self, X: np.ndarray) -> Predictive:
        return self.predictors[self.losses.argmin()](X)


def _law_of(expert: Any, position: int, classes: np.ndarray | None, X: np.ndarray) -> Predictive:
    try:
        law = expert(X) if callable(expert) else predict_dist(expert, X)
        if classes is None:
            if not hasattr(law, "log_prob"):
                raise InputError("It must return a predictive law, such as condmodel.predictive.Normal.")
            return law
        if not np.array_equal(getattr(law, "classes", classes), classes):
            raise InputError(f"Its classes must be {classes.tolist()}, not {law.classes.tolist()}.")
        probs = Classification(lambda _: getattr(law, "probs", law), len(classes)).expected(X)
    except InputError as error:
        raise InputError(f"Expert {position + 1}: {error}".replace("The response's", "Its")) from None
    with np.errstate(divide="ignore"):
        return Categorical(np.log(probs), classes)
