"""A user's table made ready for modelling, with an account of what was done to it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compare.tables import groups, roles
from compare.tables.account import describe_columns, describe_named, describe_rows, describe_target
from compare.tables.reading import limits
from compare.tables.reading.cells import Parsed, Style, parse_columns
from compare.tables.reading.files import Source, open_grid
from compare.tables.reading.layout import Grid
from compare.tables.reading.names import Names, distinct, fold, quoted
from compare.tables.reading.options import Options
from compare.tables.rowwise import Named
from compare.tables.target import TargetValues, read_target, response_of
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
        constants: Those of them that have one value.
        notes: The account of columns and rows, in sentences.
        options: What the user said about the file.
        model: The family's name, such as "gaussian", "softmax" or "poisson".
        ordered: False if the order of three or more `classes` is merely alphabetical.
        others: The columns of subjects, times, offsets and weights that are not among the `features`.
        groups, times, offset, weights: A value for each row, or None. A group is a code, counted from 0.
        group_column, time_column, offset_column: Their names, where the user gave them.
        origin: The arguments with which `load` reads it again.
    """

    name: str
    target: str
    features: pd.DataFrame
    y: np.ndarray
    classes: tuple[str, ...] | None
    lines: np.ndarray
    styles: dict[str, Style]
    left_out: dict[str, str]
    constants: dict[str, Parsed]
    notes: tuple[str, ...]
    options: Options
    model: str
    ordered: bool
    others: pd.DataFrame
    groups: np.ndarray | None
    times: np.ndarray | None
    offset: np.ndarray | None
    weights: np.ndarray | None
    group_column: str | None
    time_column: str | None
    offset_column: str | None
    origin: dict[str, Any]

    @property
    def response(self) -> str:
        """One of "real", "class" and "count"."""
        return response_of(self.model)

    @property
    def fit_params(self) -> dict[str, np.ndarray]:
        """The keywords with which an estimator is fitted on all the rows."""
        given = {"sample_weight": self.weights, "offset": self.offset, "groups": self.groups}
        return {name: values for name, values in given.items() if values is not None}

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
    left_out = roles.left_out(columns, None, (), ())
    used = {name: column for name, column in columns.items() if name not in left_out}
    if not used:
        raise InputError("The table has no column but constants and identifiers.")
    _check_levels(used)
    return _matrix(_frame(used))


def load(
    source: Source,
    target: str,
    drop: Sequence[str] = (),
    family: str | None = None,
    *,
    classes: Sequence[object] = (),
    group: str | None = None,
    time: str | None = None,
    offset: str | None = None,
    weight: str | None = None,
    independent: bool = False,
    **options: Any,
) -> Table:
    """Read a file or a data frame, and decide what each column is for. See `Options` for the other keywords.

    Args:
        family: "gaussian" (or "regression"), "logistic" or "softmax" (or "classification"), "poisson" or
            "negative-binomial". None goes by the target's values.
        classes: The target's labels, in their order.
        group: The column that names each row's subject. A subject's rows stay on one side of a split.
        time: The column of dates or times. Training rows then precede held-out rows.
        offset: The column that is added to the linear predictor, such as the log of an exposure.
        weight: The column of weights. A row of weight k counts as k copies.
        independent: Whether every row is a case of its own, though identifiers or whole rows repeat.
    """
    if group is not None and independent:
        raise InputError("--group and --independent contradict each other. Choose one.")
    settings = Options(drop=drop, **options)
    levels = source.index.names if isinstance(source, pd.DataFrame) else []  # these may name the subjects
    grid = open_grid(source, settings, [str(name) for name in (target, *levels) if name is not None])
    names = Names(list(grid.columns))
    target = names.find(str(target), "--target")
    if f"{target} (2)" in grid.columns:
        raise InputError(f"Two columns are called {target!r}. Rename one of them.")
    dropped = names.find_all(settings.drop, "--drop")
    if target in dropped:
        raise InputError(f"{target!r} is the target, so --drop cannot name it.")
    named = Named.find(names, target, group=group, time=time, offset=offset, weight=weight)
    asked = _asked_styles(names, settings)
    kept = names.find_all(settings.keep, "--keep")

    wanted = [name for name in grid.columns if name not in dropped or name in named.columns.values()]
    parsed = parse_columns(grid, wanted, settings, asked | named.styles)
    for name in grid.columns:  # an identifier that is dropped still says which rows belong together
        if name not in parsed and roles.may_identify(name):
            with suppress(InputError):  # --drop is the way out for cells that cannot be read
                parsed |= parse_columns(grid, [name], settings, {name: Style("text")})
    response, weightless = _read_response(grid, parsed, target, family, [*map(str, classes)], named)
    remark = parsed.pop(target).remark
    columns = {name: _rows(column, response.known) for name, column in parsed.items()}
    lines = grid.lines[response.known]
    named.check(columns, response, grid.place, lines, kept)

    left_out = {name: "--drop" for name in grid.columns if name in dropped}
    left_out |= {name: reason for name, reason in named.reasons.items() if name not in kept}
    candidates = {name: column for name, column in columns.items() if name not in left_out}
    vouched = kept | set(named.columns.values()) | {name for name in asked if not roles.may_identify(name)}
    left_out |= roles.left_out(candidates, response, vouched, grid.index)
    used = {name: column for name, column in columns.items() if name not in left_out}
    _check_used(target, used, left_out)

    subjects = named.subjects(columns, left_out)
    codes, grouping = None, list[str]()
    if not independent:
        predictors = [column.values for column in used.values()]
        may_tally = weight is not None and response.classes is not None
        codes, grouping = groups.find(subjects, predictors, response.y, may_tally)
    others = {name: columns[name].values for name in named.columns.values()}
    others |= {name: pd.Categorical(values) for name, values in subjects.items()}
    return Table(
        name="table" if isinstance(source, pd.DataFrame) else Path(source).stem,
        target=target,
        features=_frame(used),
        y=response.y,
        classes=response.classes,
        lines=lines,
        styles={name: column.style for name, column in used.items()},
        left_out=left_out,
        constants={name: columns[name] for name, reason in left_out.items() if reason == "constant"},
        notes=(
            describe_target(target, response, remark),
            *grid.notes,
            *describe_rows(grid, response, weightless),
            *describe_columns(used, left_out),
            *describe_named(named),
            *grouping,
        ),
        options=settings,
        model=response.model,
        ordered=response.ordered,
        others=pd.DataFrame({name: values for name, values in others.items() if name not in used}),
        groups=codes,
        times=named.values("time", columns),
        offset=named.values("offset", columns),
        weights=named.values("weight", columns),
        group_column=named.columns.get("group"),
        time_column=named.columns.get("time"),
        offset_column=named.columns.get("offset"),
        origin={
            "source": source.copy(deep=False) if isinstance(source, pd.DataFrame) else Path(source).resolve(),
            **{
                "target": target,
                "family": family,
                "classes": [*map(str, classes)],
                "independent": independent,
            },
            **named.columns,
            **vars(settings),
        },
    )


def _read_response(
    grid: Grid, parsed: dict[str, Parsed], target: str, family: str | None, classes: list[str], named: Named
) -> tuple[TargetValues, np.ndarray]:
    """The target, and a mask of the rows of weight zero, which count as absent."""
    column, weights = parsed[target], named.values("weight", parsed)
    weightless = np.zeros(len(grid.lines), bool) if weights is None else weights == 0
    if weightless.any():
        column = replace(column, values=column.values.copy())
        column.values[weightless] = np.nan
    response = read_target(target, column, family, _marks_missing_as_na(grid, parsed, target), classes)
    if family is None and "offset" in named.columns and column.style.kind == "number":
        values = column.values[response.known]
        if (values == np.abs(np.round(values))).all():
            raise InputError(
                f"With --offset, say what the whole numbers of {target!r} are: give --family poisson or "
                "negative-binomial for counts, or else gaussian or logistic."
            )
    return response, weightless


def _check_used(target: str, used: dict[str, Parsed], left_out: dict[str, str]) -> None:
    if not used:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
        raise InputError(
            f"No column is left to predict {target!r} from" + (f" ({why}). See --keep." if why else ".")
        )
    _check_levels(used)


def _marks_missing_as_na(grid: Grid, parsed: dict[str, Parsed], target: str) -> bool:
    if "na" not in map(fold, parsed[target].style.levels or ()):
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


def _check_levels(used: dict[str, Parsed]) -> None:
    for name, column in used.items():
        if isinstance(column.values, pd.Categorical):
            count = len(column.values.categories)
            limits.check(count, "levels", f"Column {name!r}", "Merge the rare ones, or give --drop.")
