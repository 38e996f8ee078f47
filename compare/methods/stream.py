"""A replicate of the online protocol: rows in order, and the regret of an estimator that plays them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from compare.methods.keywords import taken
from compare.protocol import Score
from condmodel.errors import FitError

TABLE_WARM_UP = 10


@dataclass(frozen=True)
class Stream:
    """Each of `stages` is the first round that it plays, and X for the rows up to its last round.

    `comparator` and `fallback` are losses, for each round played. A method pays the second where it has no
    fit. The regret is kept after each number of rows in `marks`. `frame` has a table's own columns.
    """

    stages: Sequence[tuple[int, Any]]
    y: np.ndarray
    comparator: np.ndarray
    fallback: np.ndarray
    marks: np.ndarray
    classes: Any
    discrete: bool
    fit_params: Mapping[str, np.ndarray] = field(default_factory=dict)
    frame: Any = None
    predictors: Sequence[str] = ()

    def queries(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return ()

    def raw(self, others: bool = True) -> "Stream":
        """With a table's own predictors, by name. A model reads its offset among the `others`."""
        if self.frame is None:
            return self
        if not others:
            return replace(self, stages=[(self.stages[0][0], self.frame[list(self.predictors)])])
        params = {name: values for name, values in self.fit_params.items() if name != "offset"}
        return replace(self, stages=[(self.stages[0][0], self.frame)], fit_params=params)

    def losses(self, estimator: Any, rounds: int | None = None) -> np.ndarray:
        """Of all the rounds or the first few; NaN where there is no fit. Having none at all is a failure."""
        from compare.methods.adapter import Adapter  # planning a study needs no scikit-learn
        from condmodel.incremental import KeptRows
        from condmodel.online import Player

        names, found, failure = taken(estimator, self.fit_params), np.empty(0), None
        if isinstance(estimator, Adapter) and hasattr(estimator.estimator, "partial_fit"):
            estimator = estimator.estimator
        end = len(self.y) if rounds is None else self.stages[0][0] + rounds
        for start, X in self.stages:
            if start < (stop := min(len(X), end)):
                columns = [
                    self.fit_params[name][:stop] if name in names else None for name in KeptRows.COLUMNS
                ]
                player = Player(
                    estimator, KeptRows.of(X[:stop], self.y[:stop], *columns), self.classes, self.discrete
                )
                losses, failure = player.losses(start, has_fitted=not np.isnan(found).all())
                found = np.append(found, losses)
        if rounds is None and np.isnan(found).all():
            raise failure or FitError("No round has a fit.")
        return found

    def score(self, losses: np.ndarray) -> Score:
        """The log loss and the excess risk are means over the rounds."""
        start, unfitted = self.stages[0][0], np.isnan(losses)
        weights = self.fit_params.get("sample_weight", np.ones(len(self.y)))[start:]
        losses = np.where(unfitted, self.fallback, losses)
        regret = np.cumsum(weights * (losses - self.comparator))
        return Score(
            float(np.average(losses, weights=weights)),
            float(regret[-1] / weights.sum()),
            extra={"regret": regret[self.marks - start - 1], "unfitted": unfitted.sum()},
        )
