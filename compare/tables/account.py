"""Tell the user what was made of a table: its target, its rows and its columns."""

import numpy as np
import pandas as pd

from compare.tables import roles
from compare.tables.cells import Parsed
from compare.tables.layout import Grid
from compare.tables.names import quoted
from compare.tables.target import Target

_KINDS = {"number": "Numbers", "date": "Dates, as days", "text": "Text, as categories"}
_MOST_NAMED = 100


def describe_target(name: str, response: Target, remark: str) -> str:
    if response.classes is None:
        what = f"a number from {response.y.min():.6g} to {response.y.max():.6g}, so this is a regression"
    else:
        counts = [
            f"{label!r} ({count:,})"
            for label, count in zip(response.classes, np.bincount(response.y), strict=True)
        ]
        what = f"{len(counts)} classes, {', '.join(counts)}"
    return f"Target {name!r}: {what}{'; ' + remark if remark else ''}."


def describe_rows(grid: Grid, response: Target) -> list[str]:
    lost = grid.lines[~response.known]
    if not len(lost):
        return [f"Rows: all {len(response.y):,} are used."]
    shown = ", ".join(map(str, lost[:8])) + (", …" if len(lost) > 8 else "")
    left_out = f"Left out, for lack of a target: {len(lost):,} ({grid.place} {shown})."
    return [f"Rows: {len(response.y):,} are used. {left_out}"]


def _describe_column(name: str, column: Parsed) -> str:
    missing = int(pd.isna(column.values).sum())
    levels = f"{len(column.values.categories)} levels" if isinstance(column.values, pd.Categorical) else ""
    unit = f"in {column.style.unit}" if column.style.unit else ""
    mark = "decimal comma" if column.style.convention == "," else ""
    details = ", ".join(
        filter(None, [levels, unit, mark, f"{missing:,} missing" if missing else "", column.remark])
    )
    return f"{name!r} ({details})" if details else repr(name)


def describe_columns(used: dict[str, Parsed], left_out: dict[str, str], response: Target) -> list[str]:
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
        remedy = "" if reason in ("--drop", "empty", "constant") else " Overrule with --keep."
        notes.append(f"Left out {quoted(names, _MOST_NAMED)}: {reason}.{remedy}")
    telling = [name for name, column in used.items() if roles.gives_away(column, response)]
    if telling:
        notes.append(
            f"Check {quoted(telling)}: it alone gives the target away. If that is a leak, give --drop."
        )
    return notes
