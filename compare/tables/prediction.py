"""Fit one method on a whole table, and predict new rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compare.tables.cells import as_text, parse_columns
from compare.tables.files import Source, open_grid
from compare.tables.layout import Grid
from compare.tables.names import Names, distinct, fold, quoted
from compare.tables.table import Table
from condmodel.blocks import row_blocks
from condmodel.errors import InputError

DEFAULT_FOR_CLASSES, DEFAULT_FOR_REGRESSION = "smp-calibrated", "smp-auto"


@dataclass(frozen=True, eq=False)
class Predictions:
    """`frame` has a row for each new row: its line, the identifiers that it has, and what is predicted.

    That is `prediction` and `P(label)` for each class; or `mean`, `sd`, and the interval `lower`, `upper`.
    """

    frame: pd.DataFrame
    notes: tuple[str, ...]


def predict(
    table: Table, new: Source, method: str | None = None, level: float = 0.95, seed: int = 0, **options: Any
) -> Predictions:
    """Fit `method` on all of `table` and predict the rows of `new`, a file or a data frame.

    Columns are matched by name and read as the table's were. `options` replace those it was loaded with.
    """
    # These load scikit-learn, which reading a table does not need.
    from compare.methods.builtin import build
    from compare.tables.encoding import Encoder
    from compare.tables.splits import TableSource

    if not 0 < level < 1:
        raise InputError(f"--level is a probability between 0 and 1, such as 0.9, not {level}.")
    method = method or (DEFAULT_FOR_REGRESSION if table.classes is None else DEFAULT_FOR_CLASSES)
    source = TableSource.of(table)
    estimator = build(method, source.told(len(table.y)), random_state=seed)
    try:
        features, labels, notes = _read_new(table, new, options)
    except InputError as error:
        raise InputError(
            f"In {'the new rows' if isinstance(new, pd.DataFrame) else Path(new).name}: {error}"
        ) from error
    encoder = Encoder(source.layout, source.cells)
    estimator.fit(encoder.transform(source.cells), table.y)
    cells = source.layout.coded(features)
    blocks = row_blocks(len(cells), source.layout.width, cells=2**22)
    answers = [
        _answers(estimator.predict_dist(encoder.transform(cells[block])), table, level) for block in blocks
    ]
    frame = pd.concat([labels, pd.concat(answers, ignore_index=True)], axis="columns")
    # The answers keep their names where an identifier has the same one.
    frame.columns = distinct(list(frame.columns[::-1]))[::-1]
    if isinstance(new, pd.DataFrame):
        frame = frame.iloc[:, 1:].set_axis(new.index)
    interval = "" if table.classes else f" From lower to upper is the central {100 * level:g}% interval."
    return Predictions(
        frame, (*notes, f"Predicted with {method}, fitted on {len(table.y):,} rows.{interval}")
    )


def _answers(predictive: Any, table: Table, level: float) -> pd.DataFrame:
    if table.classes is None:
        lower, upper = predictive.icdf((1 - level) / 2), predictive.icdf((1 + level) / 2)
        return pd.DataFrame(
            {"mean": predictive.mean, "sd": np.sqrt(predictive.variance), "lower": lower, "upper": upper}
        )
    frame = pd.DataFrame(predictive.probs, columns=[f"P({label})" for label in table.classes])
    frame.insert(0, "prediction", np.array(table.classes, dtype=object)[predictive.log_probs.argmax(axis=1)])
    return frame


def _read_new(
    table: Table, new: Source, overrides: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The features, the columns that label the rows, and notes."""
    options = replace(table.options, **overrides)
    grid = open_grid(new, options, list(table.styles), new=True)
    found = _match(grid, table)
    absent = [name for name in table.styles if name not in found]
    if absent:
        raise InputError(
            f"Columns that the fit uses are absent: {quoted(absent)}. There are {quoted(grid.columns, 30)}. "
            "Add them, or leave them out of the fit with --drop."
        )
    styles = {found[name]: style for name, style in table.styles.items()}
    parsed = parse_columns(grid, list(styles), options, styles)
    features, notes = {}, [f"New rows: {note}" for note in grid.notes]
    for name, style in table.styles.items():
        values = parsed[found[name]].values
        if isinstance(values, pd.Categorical):
            known = table.features[name].cat.categories
            values, unseen = _align(values, known, exact=style.convention == "exact")
            if unseen:
                notes.append(f"New rows: unseen levels of {name!r} count as average ones: {quoted(unseen)}.")
        features[name] = values
    frame = pd.DataFrame(features)
    if gaps := list(frame.columns[frame.isna().any()]):
        notes.append(f"New rows: missing cells in {quoted(gaps)} are filled in from the training rows.")
    identifiers = [
        name for name, reason in table.left_out.items() if reason.startswith("identifier") and name in found
    ]
    labels = [pd.Series(as_text(grid.columns[found[name]]).to_pandas(), name=name) for name in identifiers]
    return frame, pd.concat([pd.Series(grid.lines, name=grid.place), *labels], axis="columns"), notes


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


def _align(values: pd.Categorical, known: pd.Index, exact: bool) -> tuple[pd.Categorical, list[str]]:
    """Recode new levels as the training levels, with those never seen after them."""
    key = str if exact else fold
    position = {key(level): code for code, level in enumerate(known)}
    unseen = [level for level in values.categories if key(level) not in position]
    recode = [position.get(key(level), len(known)) for level in values.categories]
    return pd.Categorical.from_codes(
        np.append(recode, -1).astype(int)[values.codes], range(len(known) + 1)
    ), unseen
