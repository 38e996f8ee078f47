"""Rows arrive in turn, and each is predicted from those before it."""

import copy
import inspect
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier

from condmodel import validation
from condmodel.errors import FitError, InputError, check_count
from condmodel.estimator import ConditionalEstimator
from condmodel.incremental import Incremental, Rows
from condmodel.predictive import Categorical
from condmodel.validation import Sample
from condmodel.wrappers import predict_dist

GROWTH = 1.25  # settings are learnt again when the rows have grown by this factor


def online_loss(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    start: int = 0,
) -> np.ndarray:
    """The log loss of each row from `start` on, predicted from the rows before it alone.

    A round in which the estimator has no fit, or no law, is NaN. Only the set of labels is known in advance.
    A progressive mixture predicts with its latest posterior, and not with the mean over rounds.

    SMP, the mixtures, ridge and Laplace solve many rounds at once. They learn the scaling of the columns and
    each "auto" setting again whenever the rows have grown by a quarter. Another library's estimator is
    updated by its `partial_fit`, and any other is refitted in every round. `estimator` does not change.
    """
    rows = Rows.of(X, y, sample_weight, offset, groups)
    check_count("start", start, least=0)
    if start >= len(rows):
        raise InputError(f"start is {start:,}, which leaves none of the {len(rows):,} rows to predict.")
    if rows.sample_weight is not None:
        validation.refuse(
            "sample_weight", rows.sample_weight <= 0, "is not positive", "Leave those rows out."
        )
    player = _Player(estimator, rows)
    losses, failure = np.full(len(rows), np.nan), None
    t, refusal = start, InputError if isinstance(estimator, ConditionalEstimator) else ValueError
    while t < len(rows):
        try:
            found = -player.play(t)
        except (FitError, refusal) as error:
            # Too few rows are often refused as bad input. After a first fit, that is not the cause.
            if not isinstance(error, FitError) and not np.isnan(losses).all():
                raise
            found, failure = np.array([np.nan]), error
        losses[t : t + len(found)] = found
        t += len(found)
    if failure is not None and not isinstance(failure, FitError) and np.isnan(losses).all():
        raise failure
    return losses[start:]


class _Player:
    """A private copy of an estimator, which `play` takes through the rounds."""

    def __init__(self, estimator: Any, rows: Rows) -> None:
        self.model, self.rows, self.fed = clone(estimator, safe=False), rows, 0
        self.is_fast = False
        if isinstance(self.model, ConditionalEstimator):
            self.model.set_params(**self.model.online_params)
            whole = copy.copy(self.model)
            self.sample = whole._validated(rows.X, rows.response, *rows.columns())
            if is_classifier(whole) and self.model.get_params().get("classes", ()) is None:
                order = [label for label in rows.ranking or whole.classes_ if label in whole.classes_]
                self.model.set_params(classes=order)
            self.whole, self.is_fast = whole, whole._plays_rounds()

    def play(self, t: int) -> np.ndarray:
        """The log densities of row t, and of as many more as come with it."""
        with suppress(FitError):  # a fit of this round alone may still exist
            if self.is_fast and self.whole._encoder is None and not self.whole._learns():
                return self.whole._rounds(*_split(self.sample, t))
            if self.is_fast and t:
                return self._epoch(t)
        if not t:
            raise FitError("There are no rows to fit.")
        return self._round(t)

    def _epoch(self, t: int) -> np.ndarray:
        past, ahead = self.rows[:t], self.rows[t : math.ceil(GROWTH * t)]
        learnt = self.model._validated(past.X, past.response, *past.columns())
        coming = self.model._validated(ahead.X, ahead.response, *ahead.columns(), reset=False)
        return self.model._rounds(learnt, coming)

    def _round(self, t: int) -> np.ndarray:
        model, row = self.model, self.rows[t : t + 1]
        if hasattr(model, "partial_fit") and not isinstance(model, Incremental):
            new, told = self.rows[self.fed : t], {}
            if "classes" in inspect.signature(model.partial_fit).parameters:
                told["classes"] = np.unique(self.rows.y)
            model.partial_fit(new.X.copy(), new.y.copy(), **new.keywords, **told)
            self.fed = t
        else:
            past = self.rows[:t]
            model.fit(past.X.copy(), past.response.copy(), **past.keywords)
        law = predict_dist(model, row.X.copy(), row.offset)
        if isinstance(law, Categorical) and row.y[0] not in law.classes:
            return np.array([-np.inf])
        log_prob = np.asarray(law.log_prob(row.y), dtype=float)
        is_no_law = np.isneginf(log_prob[0]) and not law.discrete and np.isinf(law.variance[0])
        return log_prob * np.nan if is_no_law else log_prob


def _split(sample: Sample, t: int) -> Iterator[Sample]:
    for part in slice(t), slice(t, None):
        columns = {name: value[part] for name, value in vars(sample).items() if value is not None}
        yield replace(sample, **columns | {"groups": None})
