"""The user's own experts. They are left out in five folds, and then fitted to every row."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from aggregate.columns import Training
from aggregate.process import RECIPES
from condmodel.errors import InputError

BUILT_IN = (*RECIPES, "forest")
_FOLDS = 5


def named(experts: Any, methods: tuple[str, ...]) -> dict[str, Any]:
    """By name, from a mapping, or a list of estimators or of pairs. Each needs one of `methods`."""
    if not isinstance(experts, Mapping | list | tuple | None):
        raise InputError("experts must be a dictionary from names to estimators, or a list of estimators.")
    guests: dict[str, Any] = {}
    for entry in experts.items() if isinstance(experts, Mapping) else experts or ():
        name, expert = (
            entry if isinstance(entry, tuple) and len(entry) == 2 else (type(entry).__name__, entry)
        )
        if isinstance(expert, type) or not (
            hasattr(expert, "fit") and any(hasattr(expert, m) for m in methods)
        ):
            raise InputError(
                f"The expert {name!r} must be an estimator with `fit` and `{'` or `'.join(methods)}`."
            )
        if name in guests or name in BUILT_IN:
            raise InputError(f"Two experts are called {name!r}. Name yours: experts={{'mine': estimator}}.")
        guests[name] = expert
    return guests


def _fitted(expert: Any, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, seed: int) -> Any:
    model = clone(expert, safe=False)
    if hasattr(model, "get_params"):
        unset = [key for key, value in model.get_params().items() if value is None]
        model.set_params(**{key: seed for key in unset if key.rpartition("__")[2] == "random_state"})
    model.fit(
        X, y, **({"groups": groups} if groups is not None and has_fit_parameter(model, "groups") else {})
    )
    return model


def fit(
    name: str,
    expert: Any,
    training: Training,
    X: np.ndarray,
    y: np.ndarray,
    ask: Callable[[Any, np.ndarray], np.ndarray],
) -> tuple[Any, np.ndarray]:
    """The fitted expert, and each row's answer to `ask(model, mask)` from a model that has not seen it."""
    seed, answers, folds = int(training.rng.integers(2**31)), [], training.folds(_FOLDS)
    try:
        for out in folds:
            answers.append(ask(_fitted(expert, X[~out], y[~out], training.part(~out).groups, seed), out))
        model = _fitted(expert, X, y, training.groups, seed)
    except Exception as error:
        error.add_note(f"This came from the expert {name!r}.")
        raise
    left_out = np.concatenate(answers)[np.argsort(np.concatenate([np.flatnonzero(out) for out in folds]))]
    if not (left_out < np.inf).all():
        raise InputError(f"The expert {name!r} predicted NaN or infinity.")
    return model, left_out
