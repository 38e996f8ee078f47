"""A user's own method: an estimator, its class, a function that makes one, or a NumPyro model."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import clone

from compare.keys import check_call, check_keys
from compare.methods.adapter import Adapter
from compare.methods.builtin import NotDefined, Prepared
from compare.methods.catalog import CATALOG
from compare.protocol import Setting
from condmodel.errors import InputError
from condmodel.estimator import ConditionalRegressor
from condmodel.wrappers import fit_routes, has_law, innermost

# What a law can tell of its comparator, and no user of real data knows.
_REVEALING = ("B", "ball", "theta_star", "response", "comparator", "truth")


class _Watched:
    """Stands for a law, and notes which of its attributes are read."""

    def __init__(self, law: Any) -> None:
        self.law, self.asked = law, set[str]()

    def __getattr__(self, name: str) -> Any:
        self.asked.add(name)
        return getattr(self.law, name)


@dataclass(frozen=True)
class Custom:
    """`maker` is an estimator, an estimator's class, or `function(setting, **parameters) -> estimator`."""

    name: str
    maker: Any
    parameters: Mapping[str, Any]
    learns_noise: bool | None = None

    def __post_init__(self) -> None:
        if _is_instance(self.maker):
            check_keys(self.parameters, _parameters(self.maker))
        elif callable(self.maker):
            check_call(self.maker, self.parameters, first=None if inspect.isclass(self.maker) else "setting")
        else:
            raise InputError("A method is an estimator, its class, or a function that returns an estimator.")

    @property
    def identity(self) -> Any:
        return [self.maker, self.parameters]

    def prepare(self, setting: Setting) -> Prepared:
        watched = _Watched(setting.law)
        try:
            estimator = self._make(setting if setting.law is None else replace(setting, law=watched), 0)
        except (TypeError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"The method {self.name!r} could not be made: {error}") from error
        last = innermost(estimator.estimator if isinstance(estimator, Adapter) else estimator)
        learns = not hasattr(last, "predict_dist") or getattr(last, "noise_scale", None) == "auto"
        learns = getattr(last, "learns_noise", learns)
        crossed = getattr(last, "law_is_cross_validated", False)
        if self.learns_noise is not None:
            learns = self.learns_noise
        return Prepared(
            partial(self._make, setting),
            told_b=not watched.asked.isdisjoint(_REVEALING),
            learns_noise=(learns or crossed) and setting.classes is None,
            cv_law=crossed,
        )

    def _make(self, setting: Setting, seed: int) -> Any:
        if _is_instance(self.maker):
            estimator = clone(self.maker, safe=False)
            if self.parameters:
                estimator.set_params(**self.parameters)
        elif inspect.isclass(self.maker):
            estimator = self.maker(**self.parameters)
        else:
            estimator = self.maker(setting, **self.parameters)
        if estimator is None:
            raise NotDefined("its function returned None")
        told = {"random_state": seed, "classes": setting.classes}
        unset = [key for key, value in _parameters(estimator).items() if value is None]
        if fill := {key: told[last] for key in unset if (last := key.rpartition("__")[2]) in told}:
            estimator.set_params(**fill)
        return _adapted(estimator, setting, seed)


def user_model(name: str, parameters: Mapping[str, Any], learns_noise: bool | None) -> Custom:
    """The built-in method `name` on the NumPyro model in `parameters["model"]`."""
    entry = CATALOG[name]
    if entry.user_model is None:
        able = ", ".join(key for key, other in CATALOG.items() if other.user_model)
        raise InputError(f"This method cannot take a NumPyro model. These can: {able}.")
    if not callable(parameters["model"]):
        raise InputError("model must be a NumPyro model(X, y=None), or the import path of one.")
    # NUTS alone cannot sample the first posteriors of many ordinary models.
    defaults = {key: value for key, value in entry.defaults.items() if key != "sampler"}
    return Custom(name, resolve_name(entry.user_model), defaults | dict(parameters), learns_noise)


def _is_instance(maker: Any) -> bool:
    return hasattr(maker, "fit") and not inspect.isclass(maker)


def _parameters(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _check_labels(outline: Any, labels: tuple[str, ...], ordered: bool) -> None:
    """A NumPyro model sees a table's classes as codes 0, 1, …, and must not read more into them."""
    if outline is None:
        return
    if outline.discrete and outline.values is None:
        raise NotDefined("it models counts, and the target is taken for classes; give --family poisson")
    if outline.ordinal and not ordered:
        raise InputError(
            f"The model may read the classes in order, but that of {', '.join(map(repr, labels))} is only "
            "alphabetical. Give theirs with --classes LABEL…, or classes=[…] in tables.load."
        )


def _given_a_law(estimator: Any, setting: Setting, seed: int) -> Any:
    from compare.baselines.crossed import CrossValidatedClassifier, CrossValidatedRegressor

    if not hasattr(innermost(estimator), "predict"):
        raise InputError(
            f"{type(innermost(estimator)).__name__} predicts nothing. It needs predict_dist(X), "
            "predict_proba(X) or predict(X)."
        )
    weighted = {"sample_weight", *(["offset"] if setting.family.response == "count" else [])}
    if (lacking := weighted & set(setting.fit_params)) and "sample_weight" not in fit_routes(estimator):
        raise NotDefined(f"it takes no {' or '.join(sorted(lacking))}")
    if setting.classes is not None:
        return CrossValidatedClassifier(estimator, setting.classes, seed)
    return CrossValidatedRegressor(
        estimator, "poisson" if setting.family.response == "count" else "gaussian", seed
    )


def _adapted(estimator: Any, setting: Setting, seed: int) -> Any:
    if not hasattr(estimator, "fit"):
        raise InputError(f"A method must give an estimator with fit(X, y), not {estimator!r}.")
    if setting.labels is not None and hasattr(estimator, "outline"):
        _check_labels(estimator.outline(), setting.labels, setting.ordered)
    tags = estimator.__sklearn_tags__() if hasattr(estimator, "__sklearn_tags__") else None
    numeric = setting.classes is None
    if getattr(tags, "estimator_type", None) == ("classifier" if numeric else "regressor"):
        raise NotDefined(f"it is not defined for the {setting.model} model")
    last = innermost(estimator)
    has_offset = "offset" in setting.fit_params and isinstance(last, ConditionalRegressor)
    if has_offset and last._family().response != setting.family.response:
        raise NotDefined(f"it would not add the offset on the scale of the {setting.model} model")
    if hasattr(estimator, "predict_dist"):
        return estimator
    if not has_law(estimator):
        return _given_a_law(estimator, setting, seed)
    if not hasattr(last, "predict_dist") and hasattr(last, "predict_proba") == numeric:
        raise NotDefined(f"it is not defined for the {setting.model} model")
    return Adapter(estimator, None if numeric else np.asarray(setting.classes))
