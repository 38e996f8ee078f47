"""A scenario as a source of replicates, scored by exact risk under its law."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compare.protocol import Score, Setting
from compare.risk import Evaluation
from compare.scenarios import Scenario
from compare.scenarios.law import Law
from compare.scenarios.sequences import Sequential
from condmodel import limits
from condmodel.errors import InputError


@dataclass(frozen=True)
class Simulated:
    law: Law
    X: np.ndarray
    y: np.ndarray
    evaluation: Evaluation

    @property
    def fit_params(self) -> dict[str, np.ndarray]:
        return {}

    def queries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self.law.sample(count, rng)

    def score(self, estimator: Any) -> Score:
        X = self.evaluation.X.copy()
        if hasattr(estimator, "predict_parts"):
            from compare.study.conjugate import exact_predictive  # planning a study needs no scikit-learn

            exact = exact_predictive(estimator, self.X, self.y, X)
            risk, mc_excess = self.evaluation.score_parts(estimator.predict_parts(X), exact)
            return Score(*risk, mc_excess)
        return Score(*self.evaluation.score(estimator.predict_dist(X)))


@dataclass(frozen=True)
class Simulation:
    """Seeds ignore the scenario's parameters, so the points of a sweep share their random numbers."""

    scenario: Scenario
    points: int | None = None
    kind: str = "simulation"
    notes: tuple[str, ...] = ()
    # The laws travel to the workers with their comparators, which are then computed once.
    laws: dict[int, Law] = field(default_factory=dict, compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.scenario.name

    @property
    def identity(self) -> Mapping[str, Any]:
        parameters = dict(self.scenario.parameters)
        if parameters.get("digest"):
            parameters.pop("path", None)  # a table is known by its content, wherever it lies
        return {"make": self.scenario.make, "parameters": parameters, "points": self.points}

    def setting(self, n: int) -> Setting:
        setting = self.told(n)
        if isinstance(setting.law, Sequential):
            raise InputError('Its rows are not independent, so it has no risk. Set protocol = "online".')
        return setting

    def told(self, n: int) -> Setting:
        limits.check("rows", n, limits.MAX_ROWS)
        law = self.law(n)
        limits.check_shape(max(n, self.points or 0), law.d)
        # The law of a user's model has no linear comparator, of which methods could be told.
        linear = law if isinstance(law, Law) else None
        return Setting(law.family, n, law.d, law.classes, linear, experts=getattr(law, "predictors", ()))

    def draw(self, n: int, rng: np.random.Generator) -> Simulated:
        law = self.law(n)
        return Simulated(law, *law.sample(n, rng), Evaluation.draw(law, rng, self.points))

    def law(self, n: int) -> Law:
        if n not in self.laws:
            self.laws[n] = self.scenario.at(n)
        return self.laws[n]
