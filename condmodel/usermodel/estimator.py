"""The scikit-learn side of the two estimators that take a user's NumPyro model."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from condmodel import validation
from condmodel.errors import FitError, InputError
from condmodel.estimator import ConditionalEstimator
from condmodel.predictive import Categorical
from condmodel.usermodel.columns import NamedColumns, Schema
from condmodel.usermodel.model import adapt
from condmodel.usermodel.outline import Outline, sketch
from condmodel.usermodel.screen import ModelRows, check_gradients, check_queries, training_rows
from condmodel.validation import Sample

_remembered_sketch = lru_cache(maxsize=32)(sketch)


def _has_classes(estimator: "UserModelEstimator") -> bool:
    outline = estimator.outline()
    return estimator.classes is not None or outline is None or outline.values is not None


class UserModelEstimator(ConditionalEstimator):
    """An estimator that needs only `_fit` and `_predict`."""

    honours = ("sample_weight",)
    _encodes = False  # the model indexes the columns itself

    model: Callable[..., Any]
    site: str
    classes: ArrayLike | None
    columns: Sequence[str] | str | None
    classes_: Any  # the sorted labels, or None if the response has no short fixed list of values

    def outline(self) -> Outline | None:
        """The kind of the model's response, known before any fit. None if the model does not run."""
        if hasattr(self, "model_") and self.__sklearn_is_fitted__():
            return self.model_.outline
        function = self.model if self.columns is None else NamedColumns(self.model, None)
        return (_remembered_sketch if isinstance(self.model, Hashable) else sketch)(function, self.site)

    @property
    def learns_noise(self) -> bool:
        """Whether the model has a parameter for the spread of a continuous response."""
        return getattr(self.outline(), "learns_noise", False)

    def __sklearn_tags__(self) -> Tags:
        tags, outline = super().__sklearn_tags__(), self.outline()
        tags.target_tags.required = True
        if outline is not None and outline.values is not None:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=len(outline.values) > 2)
        elif outline is not None:
            # `score` is a log density, which no threshold on R² suits.
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
        return tags

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable of `classes_` if the response has classes, else the mean.

        Where the mean is infinite or a few draws decide it, this warns and gives every row's median.
        """
        law = self.predict_dist(X)
        if isinstance(law, Categorical):
            return law.classes[law.log_probs.argmax(axis=1)]
        mean = law.mean
        if np.isfinite(mean).all():
            return mean
        warnings.warn(
            "These are medians: the mean is infinite, or rests on the far tail of a wide prior.", stacklevel=2
        )
        return law.icdf(0.5)

    @available_if(_has_classes)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Log probabilities, with one column for each of `classes_`."""
        return self.predict_dist(X).log_probs

    @available_if(_has_classes)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities, with one column for each of `classes_`."""
        return self.predict_dist(X).probs

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean log density of y given X. Higher is better."""
        log_probs = self.predict_dist(X).log_prob(y)
        weights = None if sample_weight is None else validation.weights(sample_weight, len(log_probs))
        return float(np.average(log_probs, weights=weights))

    def _training_rows(self, X: Any) -> np.ndarray:
        if not callable(self.model):
            raise InputError(f"model must be a NumPyro function model(X, y=None), not {self.model!r}.")
        self._schema = None if self.columns is None else Schema.of(X, self.columns)
        self._function = self.model if self._schema is None else NamedColumns(self.model, self._schema)
        return super()._training_rows(X if self._schema is None else self._schema.matrix(X))

    def _cells(self, X: Any, scan: bool = True) -> np.ndarray:
        check_is_fitted(self)
        rows = super()._cells(X if self._schema is None else self._schema.matrix(X))
        check_queries(self.model_, rows)
        return rows

    def _response(self, y: np.ndarray, order: list[Any] | None, reset: bool) -> np.ndarray:
        """Labels stand for 0, 1, … in the user's order, since the model may give that order a meaning."""
        self._labels = order if self.classes is not None else self._implied_labels(y, order)
        if self._labels is not None:
            return validation.label_codes(self._labels, y).astype(np.float64)
        if isinstance(y[0], str):
            raise InputError("y must hold numbers. For labels, list them in `classes`, in the model's order.")
        return validation.numbers("y", y, len(y))

    def _implied_labels(self, y: np.ndarray, order: list[Any] | None) -> list[Any] | None:
        """Those of an ordered categorical, or the two of a binary model. None if y holds the values."""
        if order is None and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all():
            return None
        values = getattr(sketch(self._function, self.site, [self.n_features_in_]), "values", None)
        if values is None or values[0] != 0:
            return None
        if order is not None and (len(order) == len(values) or y.dtype.kind not in "biuf"):
            return order
        if len(values) != 2:
            return None
        validation.check_labels(y)
        labels = np.unique(y).tolist()
        if len(labels) == 1:
            raise InputError("There is only one class. List every possible label in `classes`.")
        if len(labels) > 2:
            raise InputError(f"Only binary classification is supported. y has {len(labels)} labels.")
        return labels

    @contextmanager
    def _adapted(self, sample: Sample, standard: bool = False) -> Iterator[ModelRows]:
        """Validate the model, set `model_`, and give the rows to fit. If the fit fails, blame a row."""
        model = adapt(self._function, self.site, sample.X, sample.y, standard)
        labels = None if self._labels is None else np.asarray(self._labels)
        if labels is not None and not np.array_equal(np.asarray(model.values), np.arange(len(labels))):
            raise InputError(
                f"`classes` lists {len(labels)} labels, so the site {self.site!r} must have the values "
                f"0 to {len(labels) - 1}, as Bernoulli and Categorical do."
            )
        rows = training_rows(model, sample.X, sample.y, sample.weights)
        self.model_, self.classes_ = model, model.values if labels is None else np.sort(labels)
        try:
            yield rows
        except FitError:
            check_gradients(model, rows)
            raise

    def _on_classes(self, log_probs: np.ndarray) -> Categorical:
        """The law with these log probabilities of the model's values. scikit-learn needs sorted columns."""
        if self._labels is None:
            return Categorical(log_probs, self.classes_)
        by_label = np.argsort(self._labels)
        return Categorical(log_probs[:, by_label], self.classes_, np.argsort(by_label))

    def _as_given(self, y: np.ndarray) -> np.ndarray:
        """The model's values as the user's labels, whole numbers or floats."""
        if self._labels is not None:
            return np.asarray(self._labels)[y.astype(int)]
        return y.astype(int) if self.model_.discrete and (np.abs(y) < 2**63).all() else y
