"""The predicted law of an estimator that is inside a pipeline or a search, or is not one of ours."""

from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel.errors import InputError
from condmodel.predictive import Categorical, Normal


def predict_dist(estimator: Any, X: ArrayLike, offset: ArrayLike | None = None) -> Any:
    """The law of y that a fitted estimator predicts for each row of X.

    A pipeline transforms X and asks its last step; a search such as `GridSearchCV` asks its best estimator.
    Another library's `predict_proba` gives a law on its classes, and its `return_std` a normal law.
    """
    told = {} if offset is None else {"offset": offset}
    if hasattr(estimator, "predict_dist"):
        return estimator.predict_dist(X, **told)
    if hasattr(estimator, "steps"):
        for _, step in estimator.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X
        return predict_dist(estimator.steps[-1][1], X, offset)
    if is_search(estimator):
        if not hasattr(estimator, "best_estimator_"):
            raise InputError(
                f"This {type(estimator).__name__} has no best estimator. Fit it, with refit=True."
            )
        return predict_dist(estimator.best_estimator_, X, offset)
    if hasattr(estimator, "predict_proba"):
        probs = np.asarray(estimator.predict_proba(X, **told), dtype=float)
        totals = probs.sum(axis=1, keepdims=True)
        if not np.allclose(totals, 1, atol=1e-4, rtol=0):
            raise InputError("predict_proba returned rows that do not sum to 1.")
        with np.errstate(divide="ignore"):
            return Categorical(
                np.log(probs / totals), np.asarray(getattr(estimator, "classes_", range(probs.shape[1])))
            )
    if not has_law(estimator):
        raise InputError(
            f"{type(estimator).__name__} predicts no distribution. It needs predict_dist(X), "
            "predict_proba(X) or predict(X, return_std=True)."
        )
    return Normal(*(np.asarray(part, dtype=float) for part in estimator.predict(X, return_std=True, **told)))


def is_search(estimator: Any) -> bool:
    """Whether this is one of scikit-learn's searches over settings, fitted or not."""
    return all(hasattr(estimator, name) for name in ("estimator", "refit", "cv"))


def innermost(estimator: Any) -> Any:
    """The estimator that `predict_dist` would ask, or the one from which a search would clone it."""
    if hasattr(estimator, "predict_dist"):
        return estimator
    if hasattr(estimator, "steps"):
        return innermost(estimator.steps[-1][1])
    return innermost(estimator.estimator) if is_search(estimator) else estimator


def has_law(estimator: Any) -> bool:
    """Whether it predicts more than a point."""
    last = innermost(estimator)
    has_std = hasattr(last, "predict") and "return_std" in signature(last.predict).parameters
    return has_std or hasattr(last, "predict_dist") or hasattr(last, "predict_proba")


def fit_routes(estimator: Any) -> dict[str, str]:
    """The name under which the estimator's `fit` takes each per-row keyword that it can."""
    if hasattr(estimator, "steps"):
        step, last = estimator.steps[-1]
        return {name: f"{step}__{route}" for name, route in fit_routes(last).items()}
    if is_search(estimator):
        # A search scores its folds without an offset, and gives `groups` to its splitter alone.
        routes = {name: route for name, route in fit_routes(estimator.estimator).items() if name != "offset"}
        splitter = getattr(estimator.cv, "get_metadata_routing", None)
        if splitter is not None and splitter().consumes("split", ["groups"]):
            return routes | {"groups": "groups"}
        return {name: route for name, route in routes.items() if route != "groups"}
    names = ("sample_weight", "groups", *(["offset"] if hasattr(estimator, "predict_dist") else []))
    return {name: name for name in names if name in signature(estimator.fit).parameters}


def names_columns(estimator: Any) -> bool:
    """Whether it starts with a `ColumnTransformer` that picks by name or by kind, and so needs a frame."""
    if hasattr(estimator, "steps"):
        return names_columns(estimator.steps[0][1])
    if hasattr(estimator, "transformers"):
        picks = [columns for *_, columns in estimator.transformers]
        return any(callable(pick) or any(isinstance(one, str) for one in np.ravel(pick)) for pick in picks)
    return hasattr(estimator, "estimator") and names_columns(estimator.estimator)
