"""Which of a replicate's per-row keywords a method is given."""

from collections.abc import Collection
from inspect import signature
from typing import Any

from compare.methods.builtin import NotDefined

_OPTIONAL = ("groups",)  # they guide a method's tuning, and do not change the model


def taken(estimator: Any, names: Collection[str]) -> list[str]:
    """The names that `fit` declares. Raises NotDefined if the method cannot do without one of the others."""
    if not names:
        return []
    declared = set(signature(estimator.fit).parameters)
    if "offset" not in signature(estimator.predict_dist).parameters:
        declared.discard("offset")
    if lacking := [name for name in names if name not in declared and name not in _OPTIONAL]:
        raise NotDefined(f"it takes no {' or '.join(lacking)}")
    return [name for name in names if name in declared]
