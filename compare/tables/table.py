"""A user's table made ready for modelling, with an account of what was done to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables import limits, roles
from compare.tables.account import describe_columns, describe_rows, describe_target
from compare.tables.cells import Parsed, Style, parse_columns
from compare.tables.files import Source, open_grid
from compare.tables.layout import Grid
from compare.tables.names import Names, distinct, quoted
from compare.tables.options import Options
from compare.tables.target import Target, read_target
from condmodel.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that have a target, and the columns that may predict it.

    Attributes:
        name: The file's name without its extension.
        target: The target column's name, as the file spells it.
        features: Float columns (dates as days since 1970) and categorical ones. Missing cells are NaN.
        y: The response, or each row's position in `classes`.
        classes: The labels of the whole table, in order, or None for a regression.
        lines: The line of the file that each row came from.
        styles: How each column of `features` was written.
        left_out: The reason for each column that is not used.
        notes: The account of columns and rows, in sentences.
        options: What the user said about the file.
    """

    name: str
    target: str
    features: pd.DataFrame
    y: np.ndarray
    classes: tuple[str, ...] | None
    lines: np.ndarray
    styles: dict[str, Style]
    left_out: dict[str, str]
    notes: tuple[str, ...]
    options: Options

    @property
    def model(self) -> str:
        return "gaussian" if self.classes is None else "logistic" if len(self.classes) == 2 else "softmax"

    def account(self) -> str:
        """What each column was taken for, which rows were left out, and why."""
        return "\n".join(self.notes)

    def matrix(self) -> pd.DataFrame:
        """All rows as floats in the file's units, for a fit that holds nothing out.

        A missing number becomes its column's median. A text column becomes a 0/1 column `name=level` for each
        level but the first in alphabetical order, with missing as one more level.
        """
        return _matrix(self.features)


def _matrix(features: pd.DataFrame) -> pd.DataFrame:
    levels = [len(dtype.categories) for dtype in features.dtypes if isinstance(dtype, pd.CategoricalDtype)]
    limits.check_shape(
        len(features), features.shape[1] + sum(levels), "With a column for each level, the table"
    )
    names, columns = [], []
    for name, values in features.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            for level in sorted(values.cat.categories, key=str.casefold)[1:]:
                names.append(f"{name}={level}")
                columns.append(values == level)
            if values.hasnans:
                names.append(f"{name} missing")
                columns.append(values.isna())
        else:
            names.append(str(name))
            columns.append(values.fillna(values.median()) if values.hasnans else values)
    return pd.DataFrame(np.array(columns, dtype=float).T, columns=distinct(names))


def _asked_styles(names: Names, options: Options) -> dict[str, Style]:
    text, number = names.find_all(options.text, "--text"), names.find_all(options.number, "--number")
    if text & number:
        raise InputError(f"--text and --number both name {quoted(sorted(text & number))}. Choose one.")
    return dict.fromkeys(text, Style("text", "exact")) | dict.fromkeys(number, Style("number"))


def _read_columns(source: Source, settings: Options) -> dict[str, Parsed]:
    grid = open_grid(source, settings)
    names = Names(list(grid.columns))
    dropped = names.find_all(settings.drop, "--drop")
    wanted = [name for name in grid.columns if name not in dropped]
    return parse_columns(grid, wanted, settings, _asked_styles(names, settings))


def _frame(columns: dict[str, Parsed]) -> pd.DataFrame:
    return pd.DataFrame({name: column.values for name, column in columns.items()})


def read_table(source: Source, **options: Any) -> pd.DataFrame:
    """Read every column as floats, dates (days since 1970) or categories. See `Options` for the keywords."""
    return _frame(_read_columns(source, Options(**options)))


def load_design(source: Source, drop: Sequence[str] = ()) -> pd.DataFrame:
    """A table that has no target, as `Table.matrix` gives it: without constants and identifiers."""
    columns = _read_columns(source, Options(drop=drop))
    left_out = _unusable(columns, None, set())
    used = {name: column for name, column in columns.items() if name not in left_out}
    if not used:
        raise InputError("The table has no column but constants and identifiers.")
    _check_levels(used)
    return _matrix(_frame(used))


def load(
    source: Source, target: str, drop: Sequence[str] = (), family: str | None = None, **options: Any
) -> Table:
    """Read a file or a data frame, and decide what each column is for.

    `family` is "gaussian" (or "regression"), "logistic" or "softmax" (or "classification"), or None to go by
    the target's values. See `Options` for the other keywords.
    """
    settings = Options(drop=drop, **options)
    grid = open_grid(source, settings, [str(target)])
    names = Names(list(grid.columns))
    target = names.find(str(target), "--target")
    if f"{target} (2)" in grid.columns:
        raise InputError(f"Two columns are called {target!r}. Rename one of them.")
    dropped = names.find_all(settings.drop, "--drop")
    if target in dropped:
        raise InputError(f"{target!r} is the target, so --drop cannot name it.")
    asked = _asked_styles(names, settings)
    parsed = parse_columns(grid, [name for name in grid.columns if name not in dropped], settings, asked)
    if _ends_in_totals(parsed, target):
        note = f"Left out {grid.place} {grid.lines[-1]}, which holds the totals of the rows above it."
        grid = replace(grid, lines=grid.lines[:-1], notes=(*grid.notes, note))
        parsed = {name: replace(column, values=column.values[:-1]) for name, column in parsed.items()}
    response = read_target(target, parsed[target], family, _marks_missing_as_na(grid, parsed, target))
    remark = parsed.pop(target).remark
    columns = {name: _rows(column, response.known) for name, column in parsed.items()}
    kept = names.find_all(settings.keep, "--keep") | set(asked)
    left_out = {name: "--drop" for name in grid.columns if name in dropped} | _unusable(
        columns, response, kept
    )
    used = {name: column for name, column in columns.items() if name not in left_out}
    if not used:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
        raise InputError(
            f"No column is left to predict {target!r} from" + (f" ({why}). See --keep." if why else ".")
        )
    _check_levels(used)
    name = "table" if isinstance(source, pd.DataFrame) else Path(source).stem
    notes = [
        describe_target(target, response, remark),
        *grid.notes,
        *describe_rows(grid, response),
        *describe_columns(used, left_out, response),
    ]
    styles = {name: column.style for name, column in used.items()}
    lines = grid.lines[response.known]
    return Table(
        name,
        target,
        _frame(used),
        response.y,
        response.classes,
        lines,
        styles,
        left_out,
        tuple(notes),
        settings,
    )


def _ends_in_totals(parsed: dict[str, Parsed], target: str) -> bool:
    return roles.ends_in_total(parsed[target]) and sum(map(roles.ends_in_total, parsed.values())) > 1


def _marks_missing_as_na(grid: Grid, parsed: dict[str, Parsed], target: str) -> bool:
    if parsed[target].style.kind != "text":
        return False
    numeric = (grid.columns[name] for name, column in parsed.items() if column.style.kind != "text")
    return any(
        pa.types.is_large_string(cells.type) and pc.any(pc.equal(cells, "NA")).as_py() for cells in numeric
    )


def _rows(column: Parsed, keep: np.ndarray) -> Parsed:
    if keep.all():
        return column
    values = column.values[keep]
    values = values.remove_unused_categories() if isinstance(values, pd.Categorical) else values
    return replace(column, values=values)


def _unusable(columns: dict[str, Parsed], response: Target | None, kept: set[str]) -> dict[str, str]:
    reasons = {name: roles.uninformative(column) for name, column in columns.items()}
    candidates = [name for name, reason in reasons.items() if reason is None]
    for name in candidates:
        # A lone column of numbers is the predictor that the user means, whatever it looks like.
        lone = len(candidates) == 1 and columns[name].style.kind != "text"
        if name not in kept and not lone:
            reasons[name] = roles.suspect(name, columns[name], response)
    return {name: reason for name, reason in reasons.items() if reason}


def _check_levels(used: dict[str, Parsed]) -> None:
    for name, column in used.items():
        if isinstance(column.values, pd.Categorical):
            count = len(column.values.categories)
            limits.check(count, "levels", f"Column {name!r}", "Merge the rare ones, or give --drop.")
