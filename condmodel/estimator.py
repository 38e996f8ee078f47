"""The scikit-learn side of every estimator: validation, labels, and `predict` from `predict_dist`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from condmodel import limits
from condmodel.errors import InputError
from condmodel.families import Gaussian, class_family
from condmodel.predictive import Categorical, Predictive, class_codes
from condmodel.problem import Problem, pose


@contextmanager
def _input_errors(X: Any) -> Iterator[None]:
    """Refuse sparse or oversized X, and turn scikit-learn's complaints into InputError."""
    if issparse(X):
        raise InputError("X is a sparse matrix, and sparse input is not supported. Pass X.toarray().")
    if len(getattr(X, "shape", ())) == 2:
        limits.check_shape(*X.shape)
    try:
        yield
    except ValueError as error:
        # The rest of the message on NaN recommends scikit-learn's own estimators.
        message = str(error).partition(" does not accept missing values")[0]
        raise InputError(message if message == str(error) else message.splitlines()[0]) from None


def _is_clean(array: Any, ndim: int, kinds: str, scan: bool = True) -> bool:
    """Whether validation, which can cost more than the work itself, would pass this through as it is."""
    if type(array) is not np.ndarray or array.ndim != ndim or not array.size:
        return False
    limits.check_shape(len(array), array.size // len(array))
    if array.dtype.kind not in kinds or array.itemsize != 8:
        return False
    return not scan or bool(np.isfinite(np.vdot(flat := array.ravel(order="K"), flat)))


class ConditionalEstimator(BaseEstimator):
    """An estimator of the law of y given x."""

    fit_intercept: bool
    standardize: bool

    def _training_rows(self, X: ArrayLike, y: ArrayLike, numeric: bool) -> tuple[np.ndarray, np.ndarray]:
        """Validate a training sample, and remember its columns."""
        plain = _is_clean(X, 2, "f") and _is_clean(y, 1, "if") and not hasattr(self, "feature_names_in_")
        if plain and np.shape(X)[:1] == np.shape(y):
            self.n_features_in_ = np.shape(X)[1]
            return np.asarray(X), np.asarray(y)
        with _input_errors(X):
            return validate_data(self, X, y, dtype=np.float64, y_numeric=numeric)

    def _queries(self, X: ArrayLike, scan: bool = True) -> np.ndarray:
        """Validate query rows against the training columns. Without `scan`, the caller must look for NaN."""
        plain = _is_clean(X, 2, "f", scan) and not hasattr(self, "feature_names_in_")
        if plain and np.shape(X)[1] == getattr(self, "n_features_in_", None):
            return np.asarray(X)
        check_is_fitted(self)
        with _input_errors(X):
            return validate_data(self, X, dtype=np.float64, reset=False)


class ConditionalClassifier(ClassifierMixin, ConditionalEstimator):
    """A classifier that needs only `fit` and `predict_dist`."""

    classes: ArrayLike | None

    def _pose(self, X: ArrayLike, y: ArrayLike, reduce: bool = True) -> Problem:
        """Validate the sample, set `classes_`, and return the unpenalised problem."""
        rows, labels = self._training_rows(X, y, numeric=False)
        if labels.dtype.kind not in "biu":
            with _input_errors(rows):
                check_classification_targets(labels)
        self.classes_ = np.unique(labels if self.classes is None else np.asarray(self.classes))
        if len(self.classes_) < 2:
            raise InputError("There is only one class. List every possible label in `classes`.")
        limits.check("classes", len(self.classes_), limits.MAX_CLASSES)
        codes, family = class_codes(self.classes_, labels), class_family(len(self.classes_))
        return pose(rows, codes, family, self.fit_intercept, self.standardize, reduce)

    def predict_dist(self, X: ArrayLike) -> Categorical:
        """The predicted law of the label, for each row of X."""
        raise NotImplementedError

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Log probabilities, with one column for each of `classes_`."""
        return self.predict_dist(X).log_probs

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities, with one column for each of `classes_`."""
        return self.predict_dist(X).probs

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable label."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]


class ConditionalRegressor(RegressorMixin, ConditionalEstimator):
    """A regressor that needs only `fit` and `predict_dist`."""

    def _pose(self, X: ArrayLike, y: ArrayLike, reduce: bool = True) -> Problem:
        """Validate the sample, and return the unpenalised problem with unit noise."""
        rows, response = self._training_rows(X, y, numeric=True)
        with _input_errors(rows):
            response = response.astype(np.float64)
        if not np.isfinite(response).all():
            raise InputError("Input y contains NaN or infinity.")
        return pose(rows, response, Gaussian(), self.fit_intercept, self.standardize, reduce)

    def predict_dist(self, X: ArrayLike) -> Predictive:
        """The predicted law of the response, for each row of X."""
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean of the predicted law."""
        return self.predict_dist(X).mean
