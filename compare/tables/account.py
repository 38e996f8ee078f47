"""Tell the user what was made of a table: its target, its rows and its columns."""

import numpy as np
import pandas as pd

from compare.tables.reading.cells import Parsed
from compare.tables.reading.layout import Grid
from compare.tables.reading.names import quoted
from compare.tables.rowwise import Named
from compare.tables.target import TargetValues, response_of

_KINDS = {"number": "Numbers", "date": "Dates, as days", "text": "Text, as categories"}
_MOST_NAMED = 100
_NAMED = {
    "time": "Time: {!r}. Every split trains on earlier rows, and is scored on the ones that follow.",
    "offset": "Offset: {!r} is added to the linear predictor.",
    "weight": "Weights: {!r}. A row of weight k counts as k copies, in the fits and in the held-out loss.",
}


def describe_target(name: str, response: TargetValues, remark: str) -> str:
    if response.classes is None:
        span = f"from {response.y.min():.6g} to {response.y.max():.6g}"
        is_real = response_of(response.model) == "real"
        what = f"a number {span}, so this is a regression" if is_real else f"a {response.model} count {span}"
    else:
        counts = [
            f"{label!r} ({count:,})"
            for label, count in zip(response.classes, np.bincount(response.y), strict=True)
        ]
        what = f"{len(counts)} classes, {', '.join(counts)}"
    return f"Target {name!r}: {what}{'; ' + remark if remark else ''}."


def describe_rows(grid: Grid, response: TargetValues, weightless: np.ndarray) -> list[str]:
    if response.known.all():
        return [f"Rows: all {len(response.y):,} are used."]
    note = f"Rows: {len(response.y):,} are used."
    for cause, among in {
        "lack of a target": ~response.known & ~weightless,
        "a weight of 0": weightless,
    }.items():
        if len(lost := grid.lines[among]):
            shown = ", ".join(map(str, lost[:8])) + (", …" if len(lost) > 8 else "")
            note += f" Left out, for {cause}: {len(lost):,} ({grid.place} {shown})."
    return [note]


def describe_named(named: Named) -> list[str]:
    return [_NAMED[role].format(name) for role, name in named.columns.items() if role in _NAMED]


def _describe_column(name: str, column: Parsed) -> str:
    missing = int(pd.isna(column.values).sum())
    levels = f"{len(column.values.categories)} levels" if isinstance(column.values, pd.Categorical) else ""
    unit = f"in {column.style.unit}" if column.style.unit else ""
    mark = "decimal comma" if column.style.convention == "," else ""
    details = ", ".join(
        filter(None, [levels, unit, mark, f"{missing:,} missing" if missing else "", column.remark])
    )
    return f"{name!r} ({details})" if details else repr(name)


def describe_columns(used: dict[str, Parsed], left_out: dict[str, str]) -> list[str]:
    notes = []
    for kind, title in _KINDS.items():
        names = [name for name, column in used.items() if column.style.kind == kind]
        if names:
            more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
            shown = ", ".join(_describe_column(name, used[name]) for name in names[:_MOST_NAMED])
            notes.append(f"{title}: {shown}{more}.")
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        if reason.endswith(("--group", "--offset", "--weight")):  # these have sentences of their own
            continue
        remedy = "" if reason in ("--drop", "empty", "constant") else " Overrule with --keep."
        notes.append(f"Left out {quoted(names, _MOST_NAMED)}: {reason}.{remedy}")
    return notes
