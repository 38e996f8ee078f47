"""The scikit-learn side of the two estimators that take a user's NumPyro model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel.errors import InputError
from condmodel.estimator import ConditionalEstimator
from condmodel.predictive import Categorical, Predictive, class_codes
from condmodel.usermodel.model import adapt
from condmodel.usermodel.tiles import paired


class UserModelEstimator(ConditionalEstimator):
    """An estimator that needs only `fit` and `predict_dist`."""

    model: Callable[..., Any]
    site: str
    classes: ArrayLike | None
    classes_: Any  # the labels, or None if the response has no short fixed list of values

    def _adapt(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Validate the sample and the model, set `model_`, and return copies of X and y as floats."""
        rows, response = self._training_rows(X, y, numeric=False)
        labels = None if self.classes is None else np.unique(np.asarray(self.classes))
        if labels is not None:
            response = class_codes(labels, response)
        if response.dtype.kind not in "biuf":
            raise InputError("y must hold numbers. For labels, list them in `classes`.")
        rows, response = rows.copy(), response.astype(np.float64)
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

    def predict_dist(self, X: ArrayLike) -> Predictive:
        """The predicted law of the response, for each row of X."""
        raise NotImplementedError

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
