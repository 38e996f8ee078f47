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
from sklearn.base import clone

from condmodel import validation
from condmodel.errors import FitError, InputError, check_count
from condmodel.estimator import ConditionalEstimator
from condmodel.incremental import Incremental, KeptRows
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

    SMP, ridge, Laplace, the mixtures and AIOLI solve many rounds at once. They scale the columns and tune
    each "auto" setting again whenever the rows have grown by a quarter. A progressive mixture is computed in
    closed form or by sequential Monte Carlo, whatever its `sampler`. Another library's estimator is updated
    by its `partial_fit`. Any other is refitted in every round, as are kernels, NumPyro models, SMP for
    counts, and models of over 500 coefficients.
    """
    rows = KeptRows.of(X, y, sample_weight, offset, groups)
    check_count("start", start, least=0)
    if start >= len(rows):
        raise InputError(f"start is {start:,}, which leaves none of the {len(rows):,} rows to predict.")
    if rows.sample_weight is not None:
        validation.refuse(
            "sample_weight", rows.sample_weight <= 0, "is not positive", "Leave those rows out."
        )
    losses, failure = Player(estimator, rows).losses(start)
    if failure is not None and np.isnan(losses).all():
        raise failure
    return losses


class Player:
    """A private copy of an estimator, to be taken through the rounds of `rows`.

    `classes` are every possible label, and `discrete` is what each law must be, if the caller knows.
    """

    def __init__(
        self, estimator: Any, rows: KeptRows, classes: Any = None, discrete: bool | None = None
    ) -> None:
        self.model, self.rows, self.classes, self.discrete = (
            clone(estimator, safe=False),
            rows,
            classes,
            discrete,
        )
        self.fed, self.is_fast, self.refusal = 0, False, ValueError
        if isinstance(self.model, ConditionalEstimator):
            self.model.set_params(**self.model.online_params)
            whole = copy.copy(self.model)
            self.sample = whole._validated(rows.X, rows.response, *rows.columns())
            if self.model.get_params().get("classes", ()) is None:
                self.model.set_params(classes=_labels(whole, rows))
            self.whole, self.is_fast, self.refusal = whole, whole._plays_rounds(), InputError
            if self.is_fast:
                self._check(whole._family().response != "real")

    def losses(self, start: int, has_fitted: bool = False) -> tuple[np.ndarray, Exception | None]:
        """The loss of each round from `start` on, and why the last one that is NaN had no fit."""
        losses, failure, t = np.full(len(self.rows), np.nan), None, start
        while t < len(losses):
            try:
                found, has_fitted = -self._play(t), True
            except (FitError, self.refusal) as error:
                # Too few rows are often refused as bad input. After a first fit, that is not the cause.
                if has_fitted and not isinstance(error, FitError):
                    raise
                found, failure = np.array([np.nan]), error
            losses[t : t + len(found)] = found
            t += len(found)
        return losses[start:], failure

    def _check(self, is_discrete: bool) -> None:
        if self.discrete not in (None, is_discrete):
            given, wanted = ("probabilities", "densities")[:: 1 if is_discrete else -1]
            raise InputError(f"It predicts {given}, which cannot be ranked against {wanted}.")

    def _play(self, t: int) -> np.ndarray:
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
                told["classes"] = np.unique(self.rows.y) if self.classes is None else self.classes
            model.partial_fit(new.X.copy(), new.y.copy(), **new.keywords, **told)
            self.fed = t
        else:
            past = self.rows[:t]
            model.fit(past.X.copy(), past.response.copy(), **past.keywords)
        law = predict_dist(model, row.X.copy(), row.offset)
        self._check(is_discrete := getattr(law, "discrete", bool(self.discrete)))
        if isinstance(law, Categorical) and row.y[0] not in law.classes:
            return np.array([-np.inf])
        log_prob = np.asarray(law.log_prob(row.y), dtype=float)
        if np.isnan(log_prob[0]):
            raise InputError(f"The log density of row {t:,} is NaN.")
        if np.isneginf(log_prob[0]) and not is_discrete and np.isinf(law.variance[0]):
            raise FitError("The predicted variance is infinite.")
        return log_prob


def _labels(validated: Any, rows: KeptRows) -> list[Any] | None:
    """Every label of the sequence, in the user's order. A NumPyro model may have none."""
    if hasattr(validated, "_labels"):
        return validated._labels
    return [label for label in rows.ranking or validated.classes_ if label in validated.classes_]


def _split(sample: Sample, t: int) -> Iterator[Sample]:
    for part in slice(t), slice(t, None):
        columns: dict[str, Any] = {
            name: value[part] for name, value in vars(sample).items() if value is not None
        }
        columns["groups"] = None
        yield replace(sample, **columns)
