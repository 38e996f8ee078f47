"""Make a pipeline, a search or another library's estimator look like one of ours."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
from sklearn import config_context

from condmodel.predictive import Categorical, class_codes
from condmodel.wrappers import is_search, predict_dist


@dataclass
class Adapter:
    """Gives `predict_dist` to an estimator. One of `classes` that its sample lacked has probability zero."""

    estimator: Any
    classes: np.ndarray | None

    @property
    def fit(self) -> Callable[..., Any]:
        """The estimator's `fit`, whose signature names the per-row keywords that reach its last step."""
        routes = _routes(self.estimator)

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


def _routes(estimator: Any) -> dict[str, str]:
    """The name under which the estimator's `fit` takes each per-row keyword that it can."""
    if hasattr(estimator, "steps"):
        step, last = estimator.steps[-1]
        return {name: f"{step}__{route}" for name, route in _routes(last).items()}
    if is_search(estimator):
        # A search scores its folds without an offset, and gives `groups` to its splitter alone.
        routes = {name: route for name, route in _routes(estimator.estimator).items() if name != "offset"}
        splitter = getattr(estimator.cv, "get_metadata_routing", None)
        if splitter is not None and splitter().consumes("split", ["groups"]):
            return routes | {"groups": "groups"}
        return {name: route for name, route in routes.items() if route != "groups"}
    names = ("sample_weight", "groups", *(["offset"] if hasattr(estimator, "predict_dist") else []))
    return {name: name for name in names if name in signature(estimator.fit).parameters}
