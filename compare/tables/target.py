"""Read the target column as classes, counts or real numbers. Where the values cannot tell, ask.

- Classes: text; two whole numbers; or up to ten that lie close together, with two rows or more for each on
  average.
- A question: a few whole numbers far apart; more than ten that are named as a class or type, or are equally
  frequent; text that hardly recurs.
- Any other numbers are a regression.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from compare.tables.labels import in_order
from compare.tables.reading import limits
from compare.tables.reading.cells import Parsed
from compare.tables.reading.names import fold, quoted
from condmodel.errors import InputError

_OF_CLASSES = ("logistic", "softmax", "classification")
_MOST_WHOLE_CLASSES = 10
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f"}
_NAMES_CLASSES = re.compile(r"(.*[\W_])?(class|label|category|type|code|species|cluster|id)", re.IGNORECASE)


def response_of(family: str) -> str:
    """What a word of --family predicts: "real", "class" or "count"."""
    if family in (*_OF_CLASSES, "regression", "gaussian"):
        return "class" if family in _OF_CLASSES else "real"
    from condmodel.families import FAMILIES  # the usual tables are read without SciPy

    if family not in FAMILIES:
        raise InputError(f"--family takes one of {quoted([*FAMILIES, *_OF_CLASSES])}, not {family!r}.")
    return FAMILIES[family].response


@dataclass(frozen=True)
class TargetValues:
    """`y` has one value for each row that is `known`: a float, or a position in `classes`.

    `model` names the family. The classes are `ordered` unless their order is merely alphabetical.
    """

    y: np.ndarray
    known: np.ndarray
    model: str
    classes: tuple[str, ...] | None = None
    ordered: bool = True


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


def read_target(
    name: str, column: Parsed, family: str | None, na_elsewhere: bool, classes: Sequence[str] = ()
) -> TargetValues:
    """The target as `family` says, or else as its values show. `classes` gives the labels in their order."""
    if family is not None:
        response_of(family)
    values = column.values
    if column.style.kind == "date":
        raise InputError(
            f"The target {name!r} holds dates. Predict a number, such as a duration, or give --text."
        )
    if isinstance(values, pd.Categorical) and column.style.convention != "exact":
        values = _without_na(name, values, na_elsewhere)
    known = ~pd.isna(values)
    y, levels = pd.factorize(values[known], sort=True)
    if len(levels) < 2:
        held = f"only {quoted(levels)}" if len(levels) else "no values"
        raise InputError(f"The target {name!r} holds {held}, so there is nothing to predict. Choose another.")
    is_text = isinstance(values, pd.Categorical)
    family = family or ("classification" if classes else _by_values(name, levels, np.bincount(y), is_text))
    if response_of(family) != "class":
        if classes:
            raise InputError(f"--classes orders labels, but --family {family} predicts a number.")
        if is_text:
            raise InputError(f"--family {family} needs numbers, but {name!r} holds {quoted(levels, 3)}.")
        if response_of(family) == "count":
            _check_counts(name, levels, family)
        return TargetValues(levels[y], known, "gaussian" if family == "regression" else family)
    limits.check(
        len(levels), "classes", f"The target {name!r}", "Merge the rare ones, or choose another target."
    )
    if family == "logistic" and len(levels) > 2:
        raise InputError(
            f"--family logistic needs two classes, but {name!r} has {len(levels)}. Give --family softmax."
        )
    labels = [str(level) if is_text else np.format_float_positional(level, trim="-") for level in levels]
    order, ordered = in_order(labels, classes, declared=getattr(values, "ordered", True))
    model = "logistic" if len(labels) == 2 else "softmax"
    return TargetValues(np.argsort(order)[y], known, model, tuple(labels[i] for i in order), ordered)


def _by_values(name: str, levels: np.ndarray, counts: np.ndarray, is_text: bool) -> str:
    """Classes recur, and numbers that code them lie close together."""
    recur = counts.sum() >= 2 * len(levels) or len(levels) == 2
    if is_text:
        if not recur and len(levels) > 3:
            raise InputError(
                f"The target {name!r} has {len(levels):,} different labels in {counts.sum():,} rows, such as "
                f"{quoted(levels, 3)}. If they are numbers, give --number COLUMN; if classes, "
                "--family softmax."
            )
        return "classification"
    if (levels != np.round(levels)).any() or not recur:
        return "regression"
    span = np.ptp(levels) + 1
    if len(levels) <= _MOST_WHOLE_CLASSES:
        if len(levels) == 2 or span <= 2 * len(levels):
            return "classification"
    elif not (_NAMES_CLASSES.fullmatch(name) or (span == len(levels) and counts.min() == counts.max() >= 5)):
        return "regression"
    raise InputError(
        f"The target {name!r} holds {len(levels):,} whole numbers, from {levels[0]:.0f} to {levels[-1]:.0f}, "
        "which could be codes of classes, counts or measurements. Give --family softmax, --family poisson "
        "(or negative-binomial), or --family gaussian."
    )


def _check_counts(name: str, levels: np.ndarray, family: str) -> None:
    for fault, bad in {"negative": levels < 0, "fractional": levels != np.round(levels)}.items():
        if bad.any():
            raise InputError(
                f"--family {family} needs counts, but {name!r} holds the {fault} value "
                f"{levels[bad][0]:.15g}. For a rate, predict the count, with the log exposure as --offset."
            )
