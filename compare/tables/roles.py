"""Decide what each column is for: a predictor, left out on evidence, or a question for the user.

Besides empty and constant columns, these are left out:

- An identifier: a saved index, or a column named like `id`, `rownames`, `Subject` or `patient_no`. One such
  as `treatment_id` is used if it has at most ten values, which repeat. One such as `firm`, `school` or `cow`
  is an identifier if it numbers five or more units, in runs of rows or in turn.
- Free text: all cells differ, or there are over 20 levels, fewer than two rows for each, and no common one.
- A copy of the target: the same numbers, or the same classes under other names.
- A flag of a train/test split, if the target is alike in its parts.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

from compare.tables import leaks
from compare.tables.reading.cells import Parsed
from compare.tables.reading.names import fold, quoted
from compare.tables.target import TargetValues
from condmodel.errors import InputError

IDENTIFIER = "identifier"
_FEWEST_ROWS = 12  # below this, a pattern in a column may well be chance

_SUBJECT = (
    "patient|subject|subj|participant|respondent|person|individual|customer|donor|animal|mouse|rat|chick"
)
_UNIT = f"{_SUBJECT}|pat|user|client|student|child|household|hh|family|sample|record|case"
# These may as well be a size, a kind or years of schooling, so they need the layout of a panel too.
_PANEL = re.compile(
    rf"{_UNIT}|eid|nr|name|worker|employee|firm|company|school|cluster|litter|cow|pig|dog|plant|tree|seed"
)
_OF_SUBJECTS = re.compile(rf"id|pid|mrn|usubjid|({_UNIT}) ?(id|identifier|no|nr|num|number)")
_OF_ANYTHING = re.compile(r"\b(id|uuid|guid|identifier)\b")
_ROW_NAMES = re.compile(r"row ?(names?|no|num(ber)?)|index level \d|(s|sl|sr|serial) (no|number)")
_UNNAMED = re.compile(r"(unnamed|column) \d+")
_NUMBERING = re.compile(r"index|idx|key|no|nr|obs(ervation)?|serial|case|record|row")  # or a measurement
_CALENDAR = re.compile(r"year|yr|date")
_TIME = re.compile(r"\b(t|time|year|yr|quarter|month|week|day|hour|minute|second|age|dose|period|trend)s?\b")
_SPLIT_NAME = re.compile(r"(is ?)?train|is ?test|(k|cv ?)?fold")
_SPLIT_LEVELS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


@lru_cache(maxsize=16)
def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def may_identify(name: str) -> bool:
    """Whether the name is one that people give to an identifier."""
    words = _words(name)
    return bool(_OF_SUBJECTS.fullmatch(words) or _OF_ANYTHING.search(words) or re.fullmatch(_SUBJECT, words))


def identifies(name: str, column: Parsed) -> bool:
    """Whether the column labels rows or subjects, by its name and its values together."""
    words = _words(name)
    if column.style.kind == "date":
        return False
    if _ROW_NAMES.fullmatch(words):
        return _all_differ(column)
    if _PANEL.fullmatch(words) and _is_panel(column, words == "name"):
        return True
    if not (may_identify(name) or _UNNAMED.fullmatch(words) or _NUMBERING.fullmatch(words)):
        return False
    values = _present(column)
    if column.style.kind == "number" and (values != np.round(values)).any():
        return False
    levels = pd.unique(values)
    if len(levels) == len(values):
        if column.style.kind == "number" and _NUMBERING.fullmatch(words):
            return bool((np.diff(values) > 0).all() or np.ptp(values) < 1.25 * len(values))
        return True
    if re.fullmatch(_SUBJECT, words):  # a subject may also be algebra, and an animal a dog
        return len(levels) > 2 and all(re.search(r"\d", str(level)) for level in levels[:100])
    return may_identify(name) and len(levels) > (2 if _OF_SUBJECTS.fullmatch(words) else 10)


def _is_panel(column: Parsed, are_names: bool) -> bool:
    """Whether five or more numbered units each have a run of rows, or come round in turn."""
    codes, levels = pd.factorize(column.values)
    if codes.min() < 0 or not 5 <= len(levels) <= len(codes) / 2:
        return False
    if column.style.kind == "number" and (levels != np.round(levels)).any():
        return False
    sizes = np.bincount(codes)
    in_runs = (np.diff(codes) >= 0).all() and (len(levels) > 30 or sizes.max() <= 2 * np.median(sizes))
    in_turn = np.array_equal(codes, np.arange(len(codes)) % len(levels))
    numbered = are_names or all(re.search(r"\d", str(level)) for level in levels[:100])
    return bool(in_runs or in_turn) and numbered


def left_out(
    columns: Mapping[str, Parsed],
    response: TargetValues | None,
    kept: Collection[str],
    index: Collection[str],
) -> dict[str, str]:
    """The reason for each column that no model should see. Raises InputError where the table cannot tell.

    The user vouches for the `kept` columns. Those in `index` were saved as a data frame's index.
    """
    reasons = {}
    for name, column in columns.items():
        reason = _uninformative(column)
        if reason is None and name not in kept:
            reason = _evidence(name, column, response, name in index)
        if reason:
            reasons[name] = reason
    used = {name: column for name, column in columns.items() if name not in reasons}
    if response is not None and len(used) > 1:  # a lone column is the predictor that the user means
        doubts = {name: _doubt(name, column, response) for name, column in used.items() if name not in kept}
        parts, verb = leaks.formula({name: column.values for name, column in used.items()}, response)
        if len(parts) > 1 and doubts.keys() >= set(parts):
            doubts[parts[0]] = f"{verb} up to the target with {quoted(parts[1:])}"
        _ask(doubts)
    return reasons


def _ask(doubts: Mapping[str, str | None]) -> None:
    names = [name for name, doubt in doubts.items() if doubt]
    if names:
        causes = " ".join(f"Column {name!r} {doubts[name]}." for name in names[:5])
        more = f" The same doubt holds for {quoted(names[5:])}." if len(names) > 5 else ""
        raise InputError(
            f"{causes}{more} That could be a leak, or the main predictor. Give --drop COLUMN to leave a "
            "column out, --keep COLUMN to predict from it, or --group COLUMN if it names subjects."
        )


def _present(column: Parsed) -> np.ndarray | pd.Categorical:
    return column.values[~pd.isna(column.values)]


def _uninformative(column: Parsed) -> str | None:
    """A column that has one value in some rows and none in others does tell them apart."""
    missing = pd.isna(column.values)
    if missing.all():
        return "empty"
    return "constant" if not missing.any() and (column.values == column.values[0]).all() else None


def _evidence(name: str, column: Parsed, response: TargetValues | None, is_index: bool) -> str | None:
    if is_index:
        is_clock = column.style.kind == "date" or _TIME.search(_words(name))
        return "a saved index" if is_clock else f"{IDENTIFIER} (a saved index)"
    if identifies(name, column):
        return IDENTIFIER
    if response is not None and leaks.is_copy(column.values, response):
        return "a copy of the target"
    if isinstance(column.values, pd.Categorical):
        counts = column.values.value_counts().to_numpy()
        cells, levels = counts.sum(), np.count_nonzero(counts)
        if levels == cells > 2 or (2 * levels > cells and levels > 20 and counts.max() <= max(3, cells / 40)):
            return f"{IDENTIFIER} or free text ({levels:,} different values in {cells:,} cells)"
    if _marks_split(name, column) and (response is None or leaks.chance(column.values, response) > 0.01):
        return "marks a train/test split"
    return None


def _doubt(name: str, column: Parsed, response: TargetValues) -> str | None:
    words = _words(name)
    counter = _counts_rows(column, bool(_NUMBERING.fullmatch(words)))
    if _marks_split(name, column):
        return "looks like the flag of a train/test split, but the target differs between its parts"
    if re.fullmatch(_SUBJECT, words) and column.style.kind == "text" and len(pd.unique(column.values)) > 4:
        return "may name the subjects that were measured"
    is_clock = (
        column.style.kind == "date"
        or _CALENDAR.fullmatch(words)
        or (counter and (name == "x" or _TIME.search(words)))
    )
    if is_clock and response.classes is None:  # a trend
        return None
    if counter and not is_clock and leaks.chance(column.values, response) < 0.001:
        return "counts the rows, as an index does, and the target changes with it"
    return leaks.near_copy(column.values, response)


def _all_differ(column: Parsed) -> bool:
    return len(pd.unique(column.values)) == len(column.values)


def _marks_split(name: str, column: Parsed) -> bool:
    values = column.values
    if (
        isinstance(values, pd.Categorical)
        and {fold(str(text)) for text in values.categories[:10]} <= _SPLIT_LEVELS
    ):
        return len(values.categories) > 1
    if not _SPLIT_NAME.fullmatch(_words(name)):
        return False
    levels = pd.unique(_present(column))
    if "fold" not in name.casefold():
        return len(levels) == 2
    return len(levels) <= 10 and (column.style.kind == "text" or np.ptp(levels) == len(levels) - 1)


def _counts_rows(column: Parsed, named_so: bool) -> bool:
    """Distinct whole numbers that nearly fill a range, mostly rise by one, or are named as a numbering."""
    if column.style.kind != "number":
        return False
    if column.style.span and column.style.span[0] % 1:
        return False
    values = np.asarray(_present(column))
    if len(values) < _FEWEST_ROWS or (values != np.round(values)).any():
        return False
    steps = np.diff(values)
    if (steps > 0).all() and np.median(steps) == 1:
        return True
    return bool(named_so or np.ptp(values) < 1.25 * len(values)) and len(pd.unique(values)) == len(values)
