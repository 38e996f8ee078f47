"""Hand a model its columns by name, as they stand in the user's frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from condmodel.errors import InputError


@dataclass(frozen=True)
class Schema:
    """The columns that a model asked for, and the levels of each that holds text or categories."""

    names: tuple[Any, ...]
    levels: tuple[tuple[Any, ...] | None, ...]

    @classmethod
    def of(cls, X: Any, columns: Sequence[Any] | str) -> "Schema":
        if (isinstance(columns, str) and columns != "all") or not np.iterable(columns):
            raise InputError(f'columns must be a list of names, "all" or None, not {columns!r}.')
        frame = _frame(X)
        names = tuple(frame.columns if isinstance(columns, str) else columns)
        return cls(names, tuple(_levels(_column(frame, name)) for name in names))

    def matrix(self, X: Any) -> np.ndarray:
        """The columns as floats, with each level as its position among the levels."""
        frame = _frame(X)
        matrix = np.empty((len(frame), len(self.names)))
        for k, (name, levels) in enumerate(zip(self.names, self.levels, strict=True)):
            column = _column(frame, name)
            if column.isna().any():
                raise InputError(
                    f"The column {name!r} has no value in row {column.isna().argmax()}, and a NumPyro model "
                    "needs one. Fill it in, or leave the row or the column out."
                )
            if levels is None and column.dtype.kind not in "biuf":
                raise InputError(f"The column {name!r} must hold numbers, not {column.dtype}.")
            matrix[:, k] = column if levels is None else pd.Index(levels).get_indexer(column.astype(object))
            if levels is not None and (unknown := matrix[:, k] < 0).any():
                raise InputError(
                    f"The column {name!r} has the level {column.iloc[unknown.argmax()]!r}, for which the "
                    "model has no index. Fit on a pandas Categorical that lists every level."
                )
        return matrix


def _frame(X: Any) -> pd.DataFrame:
    """An array's columns are called x0, x1, …."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "columns"):
        return pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    if np.ndim(X) != 2:
        raise InputError("X must be a data frame, or an array with one row for each observation.")
    return pd.DataFrame(X).add_prefix("x")


def _column(frame: pd.DataFrame, name: Any) -> pd.Series:
    if list(frame.columns).count(name) != 1:
        raise InputError(f"The model needs one column called {name!r}, and X has {list(frame.columns)}.")
    return frame[name].infer_objects()


def _levels(column: pd.Series) -> tuple[Any, ...] | None:
    return tuple(column.astype("category").cat.categories) if column.dtype.kind == "O" else None


@dataclass(frozen=True)
class Columns:
    """The X of a model that asked for `columns`.

    `X["age"]` is a column and `X[["age", "dose"]]` a matrix. Other indices, `X @ coef`, `len(X)` and
    `X.shape` are those of the matrix `X.values`.
    """

    values: Any
    schema: Schema

    def levels(self, name: str) -> tuple[Any, ...]:
        """The levels for which this column's codes 0, 1, … stand."""
        levels = self.schema.levels[self._position(name)]
        if levels is None:
            raise InputError(f"The column {name!r} holds numbers, so it has no levels. Make it categorical.")
        return levels

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            position = self._position(key)
            column = self.values[:, position]
            return column if self.schema.levels[position] is None else column.astype(int)
        if isinstance(key, list):
            return self.values[:, np.array([self._position(name) for name in key])]
        return self.values[key]

    def __matmul__(self, other: Any) -> Any:
        return self.values @ other

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def _position(self, name: str) -> int:
        if name not in self.schema.names:
            raise InputError(f"The model reads {name!r}, which is not among its columns {self.schema.names}.")
        return self.schema.names.index(name)


class _Unseen(Columns):
    """Stands in before any data are known: every name is a column, with two levels."""

    def levels(self, name: str) -> tuple[Any, ...]:
        return 0, 1

    def __getitem__(self, key: Any) -> Any:
        return self.values[:, 0].astype(int) if isinstance(key, str) else super().__getitem__(key)

    def _position(self, name: str) -> int:
        return 0


@dataclass(frozen=True)
class NamedColumns:
    """A model of named columns, as a model of their matrix."""

    function: Callable[..., Any]
    schema: Schema | None

    def __call__(self, X: Any, y: Any = None) -> Any:
        return self.function(Columns(X, self.schema) if self.schema else _Unseen(X, Schema((), ())), y)
