"""Make a pipeline, a search or another library's estimator look like one of ours."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

import numpy as np
from sklearn import config_context

from condmodel.predictive import Categorical, class_codes
from condmodel.wrappers import fit_routes, predict_dist


@dataclass
class Adapter:
    """Gives `predict_dist` to an estimator. One of `classes` that its sample lacked has probability zero."""

    estimator: Any
    classes: np.ndarray | None

    @property
    def fit(self) -> Callable[..., Any]:
        """The estimator's `fit`, whose signature names the per-row keywords that reach its last step."""
        routes = fit_routes(self.estimator)

        def fit(X: Any, y: np.ndarray, **keywords: np.ndarray) -> Any:
            with config_context(enable_metadata_routing=False):
                return self.estimator.fit(X, y, **{routes[name]: value for name, value in keywords.items()})

        declared = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("X", "y", *routes)]
        fit.__signature__ = Signature(declared)  # type: ignore[attr-defined]
        return fit

    def predict_dist(self, X: Any, offset: np.ndarray | None = None) -> Any:
        law = predict_dist(self.estimator, X, offset)
        if self.classes is None or not isinstance(law, Categorical):
            return law
        log_probs = np.full((len(law.log_probs), len(self.classes)), -np.inf)
        log_probs[:, class_codes(self.classes, law.classes)] = law.log_probs
        return Categorical(log_probs, self.classes)
