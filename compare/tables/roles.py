"""Say which columns a model should not see: constants, identifiers, free text and copies of the target."""

import re

import numpy as np
import pandas as pd

from compare.tables.cells import Parsed
from compare.tables.names import fold
from compare.tables.target import Target

FEWEST_ROWS = 12  # below this, a pattern in a column may well be chance

_IDENTIFIER = re.compile(
    r"\b(id|uuid|guid|identifier)\b|^(patient|subject|customer|user|sample|record|case)id$"
)
_ROW_LABEL = re.compile(r"index( level \d)?|idx|key|no|nr|obs|row ?(names?|num(ber)?)?|(unnamed|column) \d+")
_TIME = re.compile(r"\b(t|x|time|year|yr|month|week|day|hour|minute|second|age|dose|period|trend)s?\b")
_SPLIT_NAMES = {"train", "is train", "istrain", "is test", "fold", "kfold"}
_SPLIT_LEVELS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _codes(values: np.ndarray | pd.Categorical) -> np.ndarray:
    """Equal values share a code, counted from 0 in order of appearance."""
    return pd.factorize(values)[0]


def uninformative(column: Parsed) -> str | None:
    """A column that has one value in some rows and none in others does tell them apart."""
    missing = pd.isna(column.values)
    if missing.all():
        return "empty"
    return "constant" if not missing.any() and (column.values == column.values[0]).all() else None


def suspect(name: str, column: Parsed, target: Target | None) -> str | None:
    """Why the column should be left out unless the user keeps it, or None."""
    present = ~pd.isna(column.values)
    values = column.values[present]
    count, distinct = (
        len(values),
        len(np.unique(values.codes if isinstance(values, pd.Categorical) else values)),
    )
    words = _words(name)
    if words in _SPLIT_NAMES and distinct <= 10:
        return "marks a train/test split"
    if isinstance(values, pd.Categorical):
        if {fold(text) for text in values.categories[:10]} <= _SPLIT_LEVELS and distinct > 1:
            return "marks a train/test split"
        if _IDENTIFIER.search(words) and distinct > 10:
            return "identifier"
        if distinct == count > 2 or (2 * distinct > count and distinct > 20):
            return f"identifier or free text ({distinct:,} different values in {count:,} cells)"
    elif column.style.kind == "number" and _identifies(words, values, distinct):
        return "identifier"
    if target and count >= FEWEST_ROWS and _restates(values, distinct, target.y[present], target):
        return "a copy of the target in another form"
    return None


def _identifies(words: str, values: np.ndarray, distinct: int) -> bool:
    if (values != np.round(values)).any():
        return False
    if _IDENTIFIER.search(words):
        return distinct > 10 or distinct == len(values)
    if distinct < len(values):
        return False
    if _ROW_LABEL.fullmatch(words):
        return True
    counts_rows = np.ptp(values) < 1.25 * len(values)
    steps = np.diff(values)
    in_order = bool((steps > 0).all()) and np.median(steps) == 1
    return len(values) >= FEWEST_ROWS and (counts_rows or in_order) and not _TIME.search(words)


def _restates(values: np.ndarray | pd.Categorical, distinct: int, y: np.ndarray, target: Target) -> bool:
    """Whether column and target determine each other: as labels, or as numbers in one order."""
    if target.classes is None and not isinstance(values, pd.Categorical):
        plausible = _monotone(values[np.argsort(y)])
    else:
        plausible = 2 * distinct <= len(y) and distinct == len(np.unique(y))
    return plausible and distinct > 1 and np.array_equal(_codes(values), _codes(y))


def _monotone(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def ends_in_total(column: Parsed) -> bool:
    """Whether the last number is the sum of the others, and larger than each."""
    if column.style.kind != "number" or len(column.values) < FEWEST_ROWS:
        return False
    above, last = np.nan_to_num(column.values[:-1]), column.values[-1]
    return bool(abs(last) > np.abs(above).max() and np.isclose(last, above.sum(), rtol=1e-3, atol=0))


def gives_away(column: Parsed, target: Target) -> bool:
    """Whether the column alone settles the target, as a leak or a very good predictor would."""
    present = ~pd.isna(column.values)
    values, y = column.values[present], target.y[present]
    if len(y) < 2 * FEWEST_ROWS or np.ptp(y) == 0:
        return False
    if isinstance(values, pd.Categorical):
        level = _codes(values)
        one_of_each = np.zeros(level.max() + 1, y.dtype)
        one_of_each[level] = y
        return bool((one_of_each[level] == y).all())
    order = np.argsort(values)
    changes = np.diff(y[order]) != 0
    if (np.diff(values[order])[changes] == 0).any():
        return False
    return _monotone(y[order]) if target.classes is None else changes.sum() == len(np.unique(y)) - 1
