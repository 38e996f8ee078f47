"""Fit one method on a whole table, and predict new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compare.tables.newrows import NewRows, read_new
from compare.tables.reading.files import Source
from compare.tables.reading.names import distinct
from compare.tables.table import Table
from condmodel.blocks import row_blocks
from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.protocol import Setting
    from compare.tables.splits import TableSource

_FEWEST_TO_LEAVE_OUT = 3


@dataclass(frozen=True, eq=False)
class Predictions:
    """`frame` has a row for each new row: its line, the identifiers that it has, and what is predicted.

    That is `prediction` and `P(label)` for each class; or `mean`, `sd`, and the interval `lower`, `upper`.
    If any row lies far outside the training range, a last column, `outside`, says in which columns.
    """

    frame: pd.DataFrame
    notes: tuple[str, ...]
    coefficients: pd.DataFrame | None = None


def predict(
    table: Table,
    new: Source,
    method: Any = None,
    level: float = 0.95,
    seed: int = 0,
    extrapolate: Sequence[str] = (),
    coefficients: bool = False,
    **options: Any,
) -> Predictions:
    """Fit a method on all of `table` and predict the rows of `new`, a file or a data frame.

    Columns are matched by name and read as the table's were.

    A number is far outside its column's range if it is beyond it by more than its width. In a positive column
    it is also far under a tenth of the least value, if that is more than the range's width on the log scale.

    A column is refused if it has two or more values and all are far, or if rows like the training rows would
    all miss its range or its levels less than once in 10,000 times. So are codes that start at 0 in one file
    and 1 in the other, and an exposure 1,000 times the largest. The column of `time` is never refused.

    Args:
        method: A built-in method's name, or an estimator, which is cloned. The default is the aggregate,
            or SMP for counts, weights, offsets and `coefficients`.
        level: The probability of each interval.
        extrapolate: Columns whose new values may all lie outside their training range.
        coefficients: Also give the method's `summary()`, in the table's names and units.
        options: These replace the options that the table was loaded with.
    """
    # These load scikit-learn, which reading a table does not need.
    from compare.methods.catalog import for_predicting
    from compare.tables.splits import TableSource
    from condmodel.coefficients import check_linear, coefficient_table
    from condmodel.frames.encoder import Completed
    from condmodel.wrappers import names_columns

    if not 0 < level < 1:
        raise InputError(f"--level is a probability between 0 and 1, such as 0.9, not {level}.")
    source = TableSource.of(replace(table, features=_with_sorted_levels(table.features)))
    if method is None:
        method = for_predicting(source.family, linear=coefficients or _needs_linear(source))
    name = method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
    estimator, keywords = _unfitted(method, name, source.told(len(table.y)), seed)
    if coefficients:
        check_linear(estimator)
    raw = getattr(estimator, "columns", None) is not None
    try:
        rows = read_new(table, new, options, extrapolate, raw)
    except InputError as error:
        raise InputError(
            f"In {'the new rows' if isinstance(new, pd.DataFrame) else Path(new).name}: {error}"
        ) from error
    encoder = None if raw or names_columns(estimator) else source.encoder(slice(None))
    named = source.frame if raw else source.predictors
    X = named if encoder is None else encoder.transform(source.cells)
    estimator.fit(X, table.y, **{keyword: source.per_row[keyword] for keyword in keywords})

    def answer(block: slice) -> pd.DataFrame:
        columns = rows.frame[block]
        queries = Completed(columns) if encoder is None else encoder.complete(source.layout.coded(columns))
        law = queries.law(estimator.predict_dist, None if rows.offset is None else rows.offset[block])
        return _answers(law, table, level)

    blocks = row_blocks(len(rows.frame), max(source.layout.width, 64), cells=2**22)
    frame = _labelled(pd.concat(map(answer, blocks), ignore_index=True), rows)
    if isinstance(new, pd.DataFrame):
        frame = frame.iloc[:, 1:].set_axis(new.index)
    summary = coefficient_table(estimator, level, encoder, table.classes) if coefficients else None
    return Predictions(frame, (*rows.notes, _account(name, table, level) + _experts(estimator)), summary)


def _needs_linear(source: "TableSource") -> bool:
    """Weights and offsets belong to a linear model, and the aggregate must leave out rows or groups."""
    units = np.unique(source.per_row.get("groups", np.arange(len(source.y))))
    return len(units) < _FEWEST_TO_LEAVE_OUT or bool(source.per_row.keys() - {"groups"})


def _with_sorted_levels(features: pd.DataFrame) -> pd.DataFrame:
    """So that the order of the rows does not choose the level against which the others are measured."""
    features = features.copy(deep=False)
    for name, column in features.select_dtypes("category").items():
        if not column.cat.ordered:
            features[name] = column.cat.reorder_categories(sorted(column.cat.categories, key=str.casefold))
    return features


def _unfitted(method: Any, name: str, setting: "Setting", seed: int) -> tuple[Any, list[str]]:
    """The estimator, and which of the table's per-row keywords its `fit` is given."""
    from compare.methods.builtin import BuiltIn, NotDefined
    from compare.methods.custom import Custom
    from compare.methods.keywords import taken

    try:
        maker = BuiltIn(name, {}) if isinstance(method, str) else Custom(name, method, {})
        estimator = maker.prepare(setting).make(seed)
        raw = getattr(estimator, "columns", None) is not None
        return estimator, taken(
            estimator, [key for key in setting.fit_params if not (raw and key == "offset")]
        )
    except NotDefined as error:
        raise InputError(f"The method {name!r} cannot be used: {error}.") from None


def _answers(law: Any, table: Table, level: float) -> pd.DataFrame:
    if table.classes is None:
        ends = np.stack([law.icdf((1 - level) / 2), law.icdf((1 + level) / 2)])
        lower, upper = ends.astype(int) if getattr(law, "discrete", False) and ends.max() < 2**53 else ends
        return pd.DataFrame({"mean": law.mean, "sd": np.sqrt(law.variance), "lower": lower, "upper": upper})
    if not getattr(law, "discrete", True):
        raise InputError("The method predicts a density, but the target is classes. Give --family gaussian.")
    probs = np.column_stack([np.exp(law.log_prob(code)) for code in range(len(table.classes))])
    frame = pd.DataFrame(probs, columns=[f"P({label})" for label in table.classes])
    frame.insert(0, "prediction", np.array(table.classes, dtype=object)[probs.argmax(axis=1)])
    return frame


def _labelled(answers: pd.DataFrame, rows: NewRows) -> pd.DataFrame:
    if (rows.outside != "").any():
        answers = answers.assign(outside=rows.outside)
    frame = pd.concat([rows.labels, answers], axis="columns")
    # The answers keep their names where an identifier has the same one.
    return frame.set_axis(distinct(list(frame.columns[::-1]))[::-1], axis="columns")


def _account(method: str, table: Table, level: float) -> str:
    interval = {
        "real": f" From lower to upper is the central {100 * level:g}% interval.",
        "count": f" From lower to upper, both included, the probability is at least {100 * level:g}%.",
    }
    return f"Predicted with {method}, fitted on {len(table.y):,} rows.{interval.get(table.response, '')}"


def _experts(estimator: Any) -> str:
    weights = getattr(estimator, "weights_", None)
    if not isinstance(weights, pd.Series):
        return ""
    return f" The experts' weights: {', '.join(f'{name} {weight:.0%}' for name, weight in weights.items())}."
