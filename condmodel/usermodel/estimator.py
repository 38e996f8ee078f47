"""The scikit-learn side of the two estimators that take a user's NumPyro model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel import validation
from condmodel.errors import InputError
from condmodel.estimator import ConditionalEstimator
from condmodel.predictive import Categorical
from condmodel.usermodel.model import adapt
from condmodel.usermodel.tiles import paired
from condmodel.validation import Sample


class UserModelEstimator(ConditionalEstimator):
    """An estimator that needs only `_fit` and `_predict`."""

    model: Callable[..., Any]
    site: str
    classes: ArrayLike | None
    classes_: Any  # the labels, or None if the response has no short fixed list of values

    def _response(self, y: np.ndarray, order: list[Any] | None, reset: bool) -> np.ndarray:
        """Labels stand for 0, 1, … in the user's order, since the model may give that order a meaning."""
        if reset:
            self._labels = (
                None if order is None or (self.classes is None and y.dtype.kind in "biuf") else order
            )
        if self._labels is not None:
            return validation.label_codes(self._labels, y).astype(np.float64)
        if isinstance(y[0], str):
            raise InputError("y must hold numbers. For labels, list them in `classes`.")
        return validation.numbers("y", y, len(y))

    def _adapt(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Validate the model, set `model_`, and return copies of X and y."""
        rows, response = sample.X.copy(), sample.y.copy()
        labels = None if self._labels is None else np.asarray(self._labels)
        model = adapt(self.model, self.site, rows, response)
        if labels is not None and not np.array_equal(np.asarray(model.values), np.arange(len(labels))):
            raise InputError(
                f"`classes` lists {len(labels)} labels, so the site {self.site!r} must have the values "
                f"0 to {len(labels) - 1}, as Bernoulli and Categorical do."
            )
        outside = np.flatnonzero(paired(model, "allows", np.zeros(model.dim), rows, response) == 0)
        if len(outside):
            raise InputError(
                f"y is outside the support of {self.site!r} in {len(outside)} rows; the first is row "
                f"{outside[0]}, with {response[outside[0]]:g}. For labels, list them in `classes`."
            )
        self.model_ = model
        self.classes_ = model.values if labels is None else labels
        return rows, response

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable of `classes_` if the response has classes, else the mean."""
        law = self.predict_dist(X)
        return law.classes[law.log_probs.argmax(axis=1)] if isinstance(law, Categorical) else law.mean

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Log probabilities, with one column for each of `classes_`."""
        law = self.predict_dist(X)
        if not isinstance(law, Categorical):
            raise InputError(f"The site {self.site!r} has no fixed classes. Use predict_dist(X).log_prob(y).")
        return law.log_probs

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities, with one column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The mean log density of y given X. Higher is better."""
        return float(np.mean(self.predict_dist(X).log_prob(y)))
