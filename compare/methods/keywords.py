"""Which of a replicate's per-row keywords a method is given."""

from collections.abc import Collection
from inspect import signature
from typing import Any

from compare.methods.builtin import NotDefined

_OPTIONAL = ("groups",)  # they guide a method's tuning, and do not change the model


def reads_columns(estimator: Any) -> bool:
    """Whether its model reads a table's columns by name, the offset's among them."""
    return callable(getattr(estimator, "model", None)) and getattr(estimator, "columns", None) is not None


def taken(estimator: Any, names: Collection[str]) -> list[str]:
    """The names that `fit` declares. Raises NotDefined if the method cannot do without one of the others."""
    if not names:
        return []
    declared = set(signature(estimator.fit).parameters)
    if "offset" not in signature(estimator.predict_dist).parameters:
        declared.discard("offset")
    optional = (*_OPTIONAL, "offset") if reads_columns(estimator) else _OPTIONAL
    if lacking := [name for name in names if name not in declared and name not in optional]:
        raise NotDefined(f"it takes no {' or '.join(lacking)}")
    return [name for name in names if name in declared]
