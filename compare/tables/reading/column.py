"""A column as it is read: its style, its values, and the checks that they mean what they seem to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables.reading import dates, numbers
from compare.tables.reading.layout import Grid
from compare.tables.reading.names import Names, quoted
from compare.tables.reading.options import Options
from condmodel.errors import InputError

Kind = Literal["number", "date", "text"]

_SHARES = {"%": 100, "‰": 1000}
MULTIPLES = {*_SHARES, "k", "K", "M", "B", "bn"}  # a bare number among these may be on either scale
CLOCK_UNIT = "days"


@dataclass(frozen=True)
class Style:
    """How a column is written, so that new rows can be read in the same way.

    `convention` is a number's decimal mark, the form of a date or time, or "exact" if letter case matters.
    """

    kind: Kind
    convention: str | None = None
    unit: str | None = None  # "" for bare numbers; None where it is not known
    span: tuple[float, float] | None = None  # the least and the greatest value
    zone: str | None = None  # of times: "none", "UTC" or "local"
    levels: tuple[str, ...] | None = None
    labels: tuple[tuple[str, str], ...] = ()  # each code with its label, in a file of Stata or SPSS


@dataclass(frozen=True)
class Parsed:
    """Floats with NaN for missing (dates as days since 1970), or categories.

    Categories are in their declared order, or else in order of first appearance.
    """

    values: np.ndarray | pd.Categorical
    style: Style
    remark: str = ""


@dataclass(frozen=True)
class Column:
    """`style` is what the user or the training file says of the column."""

    name: str
    grid: Grid
    options: Options
    style: Style | None

    @property
    def span(self) -> tuple[float, float] | None:
        return self.style.span if self.style else None

    def doubt(self, among: np.ndarray, problem: str, before: str = "") -> InputError:
        """An error that names the first of these cells, and where it stands."""
        row = int(among.argmax())
        cell = str(self.grid.columns[self.name][row].as_py()).strip()
        where = f"{quoted([cell])} ({self.grid.place} {self.grid.lines[row]})"
        return InputError(f"Column {self.name!r} holds {before}{where}{problem}")

    def refuse(self, expected: str, bad: np.ndarray) -> InputError:
        more = f" and {bad.sum() - 1:,} more like it" if bad.sum() > 1 else ""
        remedy = "--missing VALUE if it marks a missing value, --text COLUMN for categories, or --drop COLUMN"
        return self.doubt(bad, f"{more}. Correct the cell, or give {remedy}.", f"{expected}, but also ")


def checked(column: Column, values: np.ndarray, style: Style) -> Parsed:
    """Blank what --missing names however it is written, and ask about what may not be a measurement."""
    is_date, options = style.kind == "date", column.options
    if options.missing:
        marks = pd.Series(options.missing).str.replace(",", ".")
        named = (
            dates.days(marks[marks.str.len() > 7])
            if is_date
            else marks[pd.to_numeric(marks, errors="coerce").notna()].map(float)
        )
        values = np.where(np.isin(values, named), np.nan, values)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isinf([low, high]).any():
        raise column.refuse("finite numbers", np.isinf(values))
    code = numbers.sentinel(values, dates.SENTINELS if is_date else numbers.SENTINELS, column.span)
    option = "keep" if is_date else "number"
    if code is not None and column.name not in _named(column.grid, getattr(options, option)):
        mark = np.datetime64(int(code), "D") if is_date else repr(code).removesuffix(".0")
        raise column.doubt(
            values == code,
            f", which lies far from its other values and often marks a missing one. Give --missing={mark} "
            f"if it does, or --{option} COLUMN if it is a value.",
        )
    share = _SHARES.get(style.unit or "", 1)
    style = replace(style, span=None if np.isnan(low) else (float(low / share), float(high / share)))
    if column.style and {column.style.zone, style.zone} == {"none", "local"}:
        problem = ", but only one of the two files gives time zones. Give them in both, or in neither."
        raise column.doubt(~np.isnan(values), problem)
    if column.style and style.span and not is_date:
        _check_unit(column, style, ~np.isnan(values))
    return Parsed(values / share if share > 1 else values, style)


def _named(grid: Grid, entries: Iterable[str]) -> set[str]:
    names = Names(list(grid.columns))
    return {name for entry in entries for part in (entry, *entry.split(",")) for name in names.matches(part)}


def _check_unit(column: Column, style: Style, present: np.ndarray) -> None:
    """New rows may leave the unit out, or give 12% as 0.12, if their size shows that they do."""
    before = column.style.unit if column.style else None
    if before in (None, style.unit) or not column.span or not style.span:
        return
    old, new = (max(map(abs, span)) for span in (column.span, style.span))
    if before in _SHARES and not style.unit:
        same = new <= max(min(1, 10 * old), 1.5 * old)
    elif style.unit in _SHARES and not before:
        same = old <= max(min(1, 30 * new), 3 * new) or (old <= 1 and not new)
    elif before == CLOCK_UNIT and not style.unit:  # a spreadsheet stores 6:00 as 0.25
        same = old <= 1 and 0 < new < 1
    else:
        same = not style.unit and before not in MULTIPLES
    if not same:
        had = f"was in {before}" if before else "had no unit"
        raise column.doubt(present, f", but {had} in training. Write both files in one way.")


def intruded(cells: pa.Array, good: np.ndarray, bad: np.ndarray) -> bool:
    """Whether the unreadable cells are slips or marks among readable ones, and not levels of a category."""
    if not good.any():
        return False
    varied = pc.count_distinct(cells.filter(good)).as_py() > 10
    few_marks = pc.count_distinct(cells.filter(bad)).as_py() <= 5
    rare = bad.sum() < good.sum() and bad.sum() <= max(1, 0.01 * good.sum())
    return rare or (varied and (few_marks or bad.sum() <= 0.1 * good.sum()))
