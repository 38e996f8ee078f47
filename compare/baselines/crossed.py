"""A law for a scikit-learn estimator, learnt from its cross-validated answers.

- A number is normal about the prediction, with the root mean square of the left-out errors as its deviation.
- A count is negative binomial about the prediction, with the likeliest dispersion. An offset becomes the
  exposure of a rate.
- A class has a probability ∝ (p + 1/(2n))ᵃ × (the class's share)ᵇ, with the likeliest a and b. p is from
  `predict_proba`, `decision_function` or `predict`.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold

from condmodel.errors import FitError, InputError
from condmodel.estimator import ConditionalClassifier, ConditionalEstimator, ConditionalRegressor
from condmodel.families.counts import NegativeBinomial
from condmodel.predictive import Categorical, Normal
from condmodel.validation import Sample
from condmodel.wrappers import fit_routes, names_columns

_FOLDS = 5


def _rows(X: Any, rows: Any) -> Any:
    return getattr(X, "iloc", X)[rows]


class _Crossed(ConditionalEstimator):
    """Tries the settings of `_path` in turn, and keeps the one whose law has the least left-out loss."""

    honours: ClassVar[tuple[str, ...]] = ("sample_weight",)
    law_is_cross_validated = True
    _patience = 1  # how many settings in a row may be worse before the search ends

    estimator: Any
    random_state: Any

    def _validated(self, X: Any, *others: Any, **keywords: Any) -> Sample:
        """An estimator that picks its own columns gets the frame as it is."""
        if not self._passes(X):
            return super()._validated(X, *others, **keywords)
        sample = super()._validated(np.arange(len(X))[:, None], *others, **keywords)
        self.n_features_in_ = X.shape[1]
        return replace(sample, X=X.iloc[sample.X[:, 0].astype(int)])

    def _cells(self, X: Any, scan: bool = True) -> np.ndarray:
        return X if self._passes(X) else super()._cells(X, scan)

    def _passes(self, X: Any) -> bool:
        return hasattr(X, "iloc") and names_columns(self)

    def _model(self, sample: Sample) -> Any:
        return self.estimator

    def _path(self, sample: Sample) -> Iterable[dict[str, Any]]:
        return [{}]

    def _ask(self, model: Any, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _calibrate(self, answers: np.ndarray, sample: Sample) -> tuple[Any, float]:
        """The parameters of the law about these left-out answers, and its loss."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        units = np.arange(len(sample.y)) if sample.groups is None else sample.groups
        if not units.max():
            raise InputError("Cross-validation cannot be done on 1 sample, or on one group.")
        splitter = GroupKFold(min(_FOLDS, units.max() + 1), shuffle=True, random_state=self.random_state)
        template = self._model(sample)
        folds = [(clone(template, safe=False), *fold) for fold in splitter.split(units, groups=units)]
        least, misses = np.inf, 0
        for settings in self._path(sample):
            parameters, loss = self._calibrate(self._crossed(folds, settings, sample), sample)
            misses = 0 if loss < least else misses + 1
            if not misses:
                least, self.settings_, self._parameters = loss, settings, parameters
            elif misses == self._patience:
                break
        if not least < np.inf:
            raise FitError("Its cross-validated predictions are not finite.")
        self.estimator_ = self._fitted(clone(template, safe=False), self.settings_, sample, slice(None))

    def _crossed(self, folds: list[Any], settings: dict[str, Any], sample: Sample) -> np.ndarray:
        """Each fold keeps its model from one setting to the next, which may then start warm."""
        answers = [
            self._ask(self._fitted(m, settings, sample, kept), _rows(sample.X, out)) for m, kept, out in folds
        ]
        return np.concatenate(answers)[np.argsort(np.concatenate([out for _, _, out in folds]))]

    def _fitted(self, model: Any, settings: dict[str, Any], sample: Sample, rows: Any) -> Any:
        y, weights = self._target(sample)
        routes, per_row = fit_routes(model), {"sample_weight": weights, "groups": sample.groups}
        if weights is not None and "sample_weight" not in routes:
            raise InputError(f"{type(model).__name__} cannot take `sample_weight`.")
        told = {routes[k]: value[rows] for k, value in per_row.items() if value is not None and k in routes}
        if settings:
            model.set_params(**settings)
        with config_context(enable_metadata_routing=False):
            model.fit(_rows(sample.X, rows).copy(), y[rows].copy(), **told)
        return model

    def _target(self, sample: Sample) -> tuple[np.ndarray, np.ndarray | None]:
        return sample.y, sample.weights


def _likeliest(law: Any, y: np.ndarray, weights: Any, start: list[float], bounds: list[Any]) -> Any:
    """The parameters of `law`, under unit normal priors about `start`, and its summed loss there."""

    def loss(point: np.ndarray) -> float:
        logs = law(point).log_prob(y)
        return np.sum((point - start) ** 2) / 2 - (logs.sum() if weights is None else logs @ weights)

    found = minimize(loss, start, bounds=bounds, tol=1e-7)
    return found.x, found.fun


class CrossValidatedRegressor(_Crossed, ConditionalRegressor):
    """A normal law about `estimator.predict`. `noise_scale_` is the root mean square of its 5-fold errors.

    With either family of counts the law is negative binomial, and its dispersion is learnt from the folds.
    """

    honours = ("sample_weight", "offset")

    def __init__(self, estimator: Any, family: str = "gaussian", random_state: Any = None) -> None:
        self.estimator, self.family, self.random_state = estimator, family, random_state

    @property
    def noise_scale_(self) -> float:
        return float(self._parameters if self._shifts() else np.exp(self._parameters[0]))

    def _ask(self, model: Any, X: np.ndarray) -> np.ndarray:
        return np.asarray(model.predict(X), dtype=float).reshape(len(X))

    def _target(self, sample: Sample) -> tuple[np.ndarray, np.ndarray | None]:
        """A count with an offset is a rate, weighted by its exposure."""
        if sample.offset is None:
            return sample.y, sample.weights
        exposure = np.exp(sample.offset - sample.offset.mean())
        return sample.y * np.exp(-sample.offset), exposure * (1 if sample.weights is None else sample.weights)

    def _calibrate(self, answers: np.ndarray, sample: Sample) -> tuple[Any, float]:
        if self._shifts():
            if not (noise := np.sqrt(np.average((sample.y - answers) ** 2, weights=sample.weights))):
                raise FitError("Its cross-validated errors are all zero, so they give no normal law.")
            return noise, noise
        offset = np.zeros(len(answers)) if sample.offset is None else sample.offset
        weights = np.ones(len(answers)) if sample.weights is None else sample.weights
        self._rate = (weights @ sample.y + 0.5) / (weights @ np.exp(offset))
        return _likeliest(
            lambda point: self._counts(point, answers, offset),
            sample.y,
            weights,
            [-1, -2],
            [(-8, 4), (-9, 0)],
        )

    def _counts(self, point: np.ndarray, answers: np.ndarray, offset: Any) -> Any:
        """A negative binomial law. Its mean is drawn toward the sample's, so that it is never zero."""
        scale, share = np.exp(point)
        mean = (1 - share) * np.maximum(answers, 0) + share * self._rate
        return NegativeBinomial(scale).predictive((np.log(mean) + offset)[:, None])

    def _predict(self, X: np.ndarray, offset: Any = 0) -> Any:
        answers = self._ask(self.estimator_, X)
        if self._shifts():
            return Normal(answers, self._parameters)
        return self._counts(self._parameters, answers, offset)


class CrossValidatedClassifier(_Crossed, ConditionalClassifier):
    """P(y) ∝ (p(y) + 1/(2n))^a · (the share of y)^b, with a and b learnt from five folds.

    p is the estimator's `predict_proba`, the softmax of its `decision_function`, or else 1 on its `predict`.
    """

    def __init__(self, estimator: Any, classes: ArrayLike | None = None, random_state: Any = None) -> None:
        self.estimator, self.classes, self.random_state = estimator, classes, random_state

    def _fitted(self, model: Any, settings: dict[str, Any], sample: Sample, rows: Any) -> Any:
        if np.ptp(sample.y[rows]):
            return super()._fitted(model, settings, sample, rows)
        return DummyClassifier().fit(_rows(sample.X, rows), sample.y[rows])

    def _ask(self, model: Any, X: np.ndarray) -> np.ndarray:
        probs = np.zeros((len(X), len(self.classes_)))
        if hasattr(model, "predict_proba"):
            probs[:, model.classes_] = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            scores = model.decision_function(X)
            probs[:, model.classes_] = softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, 1)
        else:
            probs[np.arange(len(X)), model.predict(X)] = 1
        return probs

    def _calibrate(self, answers: np.ndarray, sample: Sample) -> tuple[Any, float]:
        self._tally = np.bincount(sample.y, sample.weights, len(self.classes_))
        codes = np.arange(len(self.classes_))
        return _likeliest(
            lambda point: Categorical(self._log_probs(point, answers), codes),
            sample.y,
            sample.weights,
            [1, 0],
            [(0, None), (None, None)],
        )

    def _log_probs(self, point: np.ndarray, answers: np.ndarray) -> np.ndarray:
        stated, shares = np.log(answers + 0.5 / self._tally.sum()), np.log(self._tally + 0.5)
        return log_softmax(point[0] * stated + point[1] * shares, axis=1)

    def _predict(self, X: np.ndarray) -> Categorical:
        return Categorical(self._log_probs(self._parameters, self._ask(self.estimator_, X)), self.classes_)
