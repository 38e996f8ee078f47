"""Say which columns a model should not see: constants, identifiers, free text and copies of the target."""

import re

import numpy as np
import pandas as pd

from compare.tables.cells import Parsed
from compare.tables.names import fold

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


def codes(values: np.ndarray | pd.Categorical) -> np.ndarray:
    """Equal values share a code, counted from 0 in order of appearance; missing is -1."""
    return pd.factorize(values)[0]


def uninformative(column: Parsed) -> str | None:
    """A column that has one value in some rows and none in others does tell them apart."""
    level = codes(column.values)
    if level.max() < 0:
        return "empty"
    return "constant" if not level.any() else None


def suspect(name: str, column: Parsed, target: np.ndarray, has_classes: bool) -> str | None:
    """Why the column should be left out unless the user keeps it, or None."""
    level = codes(column.values)
    present = level >= 0
    count, distinct = int(present.sum()), int(level.max()) + 1
    words = _words(name)
    if words in _SPLIT_NAMES and distinct <= 10:
        return "marks a train/test split"
    if isinstance(column.values, pd.Categorical):
        if {fold(text) for text in column.values.categories[:10]} <= _SPLIT_LEVELS and distinct > 1:
            return "marks a train/test split"
        if distinct == count > 2 or (2 * distinct > count and distinct > 20):
            return f"identifier or free text ({distinct:,} different values in {count:,} cells)"
    elif column.style.kind == "number" and _identifies(words, column.values[present], distinct):
        return "identifier"
    if count >= FEWEST_ROWS and _restates(column, present, level[present], target[present], has_classes):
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


def _restates(
    column: Parsed, present: np.ndarray, level: np.ndarray, target: np.ndarray, has_classes: bool
) -> bool:
    """Whether column and target determine each other: as labels, or as numbers in one order."""
    if not level.any() or not np.array_equal(level, codes(target)):
        return False
    if has_classes or isinstance(column.values, pd.Categorical):
        return 2 * (level.max() + 1) <= len(level)
    steps = np.diff(column.values[present][np.argsort(target)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def gives_away(column: Parsed, target: np.ndarray, has_classes: bool) -> bool:
    """Whether the column alone predicts the target (almost) perfectly, as a leak or a very good predictor would."""
    present = ~pd.isna(column.values)
    values, target = column.values[present], target[present]
    if len(target) < 2 * FEWEST_ROWS or np.ptp(target) == 0:
        return False
    if isinstance(values, pd.Categorical):
        level = codes(values)
        one_of_each = np.zeros(level.max() + 1, target.dtype)
        one_of_each[level] = target
        return bool((one_of_each[level] == target).all())
    order = np.argsort(values)
    values, target = values[order], target[order]
    if has_classes:
        changes = np.diff(target) != 0
        return changes.sum() == len(np.unique(target)) - 1 and bool((np.diff(values)[changes] > 0).all())
    steps = np.diff(target)
    return np.ptp(values) > 0 and bool((steps >= 0).all() or (steps <= 0).all())
