"""Read the rows to predict as their table was read, and find those that lie outside its range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from compare.tables.reading.cells import Parsed, Style, as_text, parse_columns
from compare.tables.reading.files import Source, open_grid
from compare.tables.reading.layout import Grid
from compare.tables.reading.names import Names, quoted
from compare.tables.reading.options import Options
from compare.tables.roles import IDENTIFIER
from compare.tables.table import Table
from condmodel.errors import InputError

_CHANCE = 1e-4  # a column is refused if values like the training rows' would all miss their range less often
_LARGEST_EXPOSURE = 1_000  # times the largest in training
_FACTOR = 10  # by which a positive value may fall short of the least, however narrow the range


@dataclass(frozen=True, eq=False)
class NewRows:
    """The predictors of some rows, their lines and identifiers, and the columns in which each is far out."""

    frame: pd.DataFrame
    offset: np.ndarray | None
    labels: pd.DataFrame
    outside: np.ndarray
    notes: tuple[str, ...]


def read_new(
    table: Table, new: Source, overrides: dict[str, Any], extrapolate: Sequence[str], raw: bool
) -> NewRows:
    """With `raw`, the table's `others`, its offset included, are columns of the frame if `new` has them."""
    options, styles = replace(table.options, **overrides), dict(table.styles)
    grid = open_grid(new, options, list(styles), new=True)
    found = _match(grid, table)
    if absent := [name for name in styles if name not in found]:
        raise InputError(
            f"Columns that the fit uses are absent: {quoted(absent)}. There are {quoted(grid.columns, 30)}. "
            "Add them, or leave them out of the fit with --drop."
        )
    if (offset := None if raw else table.offset_column) is not None and offset not in found:
        raise InputError(f"The fit has the --offset {offset!r}, so these rows need that column too.")
    for name, column in table.others.items():
        if name == offset or (raw and name in found):
            styles[name] = Style("text" if isinstance(column.dtype, pd.CategoricalDtype) else "number")
    theirs = {found[name]: style for name, style in styles.items()}
    parsed = parse_columns(grid, list(theirs), options, theirs)
    frame = pd.DataFrame({name: parsed[found[name]].values for name in styles})
    offsets = None if offset is None else frame.pop(offset).to_numpy()
    if offsets is not None and np.isnan(offsets).any():
        line = grid.lines[np.isnan(offsets).argmax()]
        raise InputError(f"--offset {offset!r} has no value in {grid.place} {line}. Correct the cell.")
    identifiers = [
        name for name, why in table.left_out.items() if why.startswith(IDENTIFIER) and name in found
    ]
    labels = [pd.Series(as_text(grid.columns[found[name]]).to_pandas(), name=name) for name in identifiers]
    lines = pd.concat([pd.Series(grid.lines, name=grid.place), *labels], axis="columns")
    allowed = Names(list(styles)).find_all(
        [extrapolate] if isinstance(extrapolate, str) else extrapolate, "--extrapolate"
    )
    outside = _outside(table, frame, {*allowed, table.time_column})
    for name in (name for name in table.constants if name in found):
        _mark(outside, _departs(grid, found[name], options, table.constants[name]), name)
    if offsets is not None:
        _mark(outside, _large_offsets(table, offsets, allowed), str(offset))
    notes = [*grid.notes, *_unknown(table, frame, allowed)]
    if marked := np.count_nonzero(outside != ""):
        notes.append(f"{marked:,} far outside the training range; see the column 'outside'.")
    return NewRows(frame, offsets, lines, outside, tuple(f"New rows: {note}" for note in notes))


def _match(grid: Grid, table: Table) -> dict[str, str]:
    """The grid's column for each of the table's. One with another's exact name stands for that alone."""
    known = {table.target, *table.styles, *table.left_out}
    names, found = Names(list(grid.columns)), {}
    for name in [*table.styles, *table.left_out]:
        candidates = [match for match in names.matches(name) if match == name or match not in known]
        if len(candidates) == 1:
            found[name] = candidates[0]
    claimed = pd.Series(found, dtype=object)
    return claimed[~claimed.duplicated(keep=False)].to_dict()


def _unknown(table: Table, frame: pd.DataFrame, allowed: set[str]) -> list[str]:
    """Notes on unseen levels and gaps. A few levels, all unseen, may be a recoding: that is refused."""
    notes = []
    for name, known in table.features.select_dtypes("category").items():
        if unseen := list(frame[name].cat.categories.difference(known.cat.categories, sort=False)):
            # The share of rows whose level is seen once estimates the chance of a new one (Good-Turing).
            chance = (((known.value_counts() == 1).sum() + 1) / (known.count() + 1)) ** frame[name].count()
            recoded = 1 < len(unseen) == frame[name].nunique() <= known.nunique()
            if recoded and chance < _CHANCE and name not in allowed:
                raise InputError(
                    f"No level of {name!r} ({quoted(unseen)}) is among its training levels "
                    f"({quoted(known.cat.categories)}). If they are new ones, give --extrapolate {name!r}."
                )
            notes.append(f"unseen levels of {name!r} widen their rows' laws: {quoted(unseen)}.")
    if gaps := list(frame.columns[frame.isna().any()]):
        notes.append(f"missing cells in {quoted(gaps)} widen their rows' laws.")
    return notes


def _outside(table: Table, frame: pd.DataFrame, allowed: set[str | None]) -> np.ndarray:
    """For each row, the columns in which it is far out. A column that is out as a whole is refused."""
    marks = np.full(len(frame), "", dtype=object)
    for name, column in table.features.select_dtypes("number").items():
        low, high, values = column.min(), column.max(), frame[name].to_numpy(float)
        known = values[~np.isnan(values)]
        far = _is_far(values, low, high)
        if name not in allowed and len(known) > 1 and ((known < low) | (known > high)).all():
            # Of n + m exchangeable values, the last m are outside the others in m + 1 of C(n+m, m) orders.
            counts = np.arange(1, len(known) + 1)
            chance = (len(known) + 1) * np.prod(counts / (column.count() + counts))
            if far.sum() == len(known) or (len(known) > 2 and chance < _CHANCE):
                shown = _dated if table.styles[name].kind == "date" else "{:.6g}".format
                raise InputError(
                    f"Every value of {name!r} ({shown(known.min())} to {shown(known.max())}) is outside its "
                    f"training range ({shown(low)} to {shown(high)}). Check its unit. To predict there "
                    f"all the same, give --extrapolate {name!r}."
                )
        if name not in allowed and _is_shifted(column, known):
            raise InputError(
                f"{name!r} has the codes {known.min():g} to {known.max():g}, but had {low:g} to {high:g} in "
                f"training. Code both files in one way, or give --extrapolate {name!r}."
            )
        _mark(marks, far, name)
    return marks


def _mark(marks: np.ndarray, far: np.ndarray, name: str) -> None:
    marks[far] += np.where(marks[far] == "", name, f"; {name}")


def _departs(grid: Grid, name: str, options: Options, constant: Parsed) -> np.ndarray:
    """Where a column that was constant in training, so that its effect is unknown, has another value."""
    try:
        values = pd.Series(parse_columns(grid, [name], options, {name: constant.style})[name].values)
    except InputError:  # the fit does not need the column
        return np.ones(len(grid.lines), bool)
    return (values.notna() & ~values.isin([constant.values[0]])).to_numpy()


def _is_shifted(column: pd.Series, known: np.ndarray) -> bool:
    """Whether a few common codes are counted from 0 in one file, and from 1 in the other."""
    if (
        len(known) < 2
        or {column.min(), known.min()} != {0, 1}
        or np.ptp(known) != column.max() - column.min()
    ):
        return False
    counts = column.value_counts()
    return len(counts) == np.ptp(known) + 1 <= 10 and counts.min() >= 5


def _large_offsets(table: Table, offsets: np.ndarray, allowed: set[str]) -> np.ndarray:
    """Only these are suspect, as an exposure that was not logged is large and a rate's offset is 0."""
    assert table.offset is not None
    low, high, name = table.offset.min(), table.offset.max(), table.offset_column
    far = offsets > high + max(high - low, np.log(_FACTOR))
    if table.response == "count" and name not in allowed and offsets.max() > high + np.log(_LARGEST_EXPOSURE):
        raise InputError(
            f"--offset {name!r} reaches {offsets.max():.6g}, but ran from {low:.6g} to {high:.6g} in "
            f"training. Give the log of the exposure, or --extrapolate {name!r}."
        )
    return far


def _is_far(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Beyond the range by more than its width; for a positive column, on the log scale too."""
    far = (values < low - (high - low)) | (values > high + (high - low))
    return far | (values < low / max(high / low, _FACTOR)) if low > 0 else far


def _dated(days: float) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))
