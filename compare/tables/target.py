"""Read the target column as classes or as a real response."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from compare.tables import limits
from compare.tables.cells import Parsed
from compare.tables.names import fold, quoted
from condmodel.errors import InputError

FAMILIES = ("gaussian", "logistic", "softmax", "regression", "classification")
_MOST_WHOLE_CLASSES = 10
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f"}


@dataclass(frozen=True)
class Target:
    """`y` has one value for each row that is `known`: a float, or a position in `classes`."""

    y: np.ndarray
    known: np.ndarray
    classes: tuple[str, ...] | None


def _without_na(name: str, labels: pd.Categorical, na_elsewhere: bool) -> pd.Categorical:
    """NA among labels is R's missing value, or a code such as North America's."""
    marks = [label for label in labels.categories if fold(label) == "na"]
    others = [label for label in labels.categories if label not in marks]
    answers = {fold(label) for label in others} <= _ANSWERS
    if not marks or (
        not answers and all(re.fullmatch(r"[A-Z][A-Za-z]|[A-Z]{3,5}", label) for label in others)
    ):
        return labels
    if answers or na_elsewhere:
        return labels.remove_categories(marks)
    raise InputError(
        f"The target {name!r} holds {marks[0]!r}, which could be a class or mark a missing label. "
        "Give --missing NA to leave those rows out, or --text COLUMN to keep it as a class."
    )


def read_target(name: str, column: Parsed, family: str | None, na_elsewhere: bool) -> Target:
    """Text, and whole numbers with at most ten values, are classes unless `family` says otherwise."""
    if family not in (None, *FAMILIES):
        raise InputError(f"--family takes one of {quoted(FAMILIES)}, not {family!r}.")
    values = column.values
    if column.style.kind == "date":
        raise InputError(
            f"The target {name!r} holds dates. Predict a number, such as a duration, or give --text."
        )
    if isinstance(values, pd.Categorical) and column.style.convention != "exact":
        values = _without_na(name, values, na_elsewhere)
    known = ~pd.isna(values)
    levels, y = np.unique(np.asarray(values[known]), return_inverse=True)
    if len(levels) < 2:
        held = f"only {quoted(levels)}" if len(levels) else "no values"
        raise InputError(f"The target {name!r} holds {held}, so there is nothing to predict. Choose another.")
    is_text = isinstance(values, pd.Categorical)
    if family is None:
        regression = not is_text and (len(levels) > _MOST_WHOLE_CLASSES or (levels != np.round(levels)).any())
    else:
        regression = family in ("gaussian", "regression")
    if regression:
        if is_text:
            raise InputError(f"--family {family} needs numbers, but {name!r} holds {quoted(levels, 3)}.")
        return Target(levels[y], known, None)
    limits.check(
        len(levels), "classes", f"The target {name!r}", "Merge the rare ones, or choose another target."
    )
    if family == "logistic" and len(levels) > 2:
        raise InputError(
            f"--family logistic needs two classes, but {name!r} has {len(levels)}. Give --family softmax."
        )
    if not is_text:
        return Target(y, known, tuple(np.format_float_positional(level, trim="-") for level in levels))
    order = np.argsort([fold(label) for label in levels], kind="stable")
    return Target(np.argsort(order)[y], known, tuple(levels[order]))
