"""What each column of a data frame holds, and its cells as floats. Only this module imports pandas."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from condmodel import limits
from condmodel.errors import InputError
from condmodel.frames.encoder import MOST_INDICATORS, UNSEEN
from condmodel.validation import is_clean

_DAY = pd.Timedelta(days=1)
_TYPED = {
    "numbers": ("integer", "floating", "mixed-integer-float", "decimal", "boolean"),
    "dates": ("datetime64", "datetime", "date", "period"),
    "durations": ("timedelta64", "timedelta"),
    "times of day": ("time",),
}
_KINDS = {inferred: kind for kind, names in _TYPED.items() for inferred in names}
_TRUTH = {"true": "1", "false": "0"}
_CODE = r"0\d+"
_ISO_DATE = r"\d{4}-\d\d-\d\d.*"
_QUANTITY = r"[-+(]?[$€£]?[\d.,' ]*\d\s?[%$€£)]?|\d+([-/.:])\d+\1\d+.*"
_FEW = 10  # so few spellings that look like quantities may well be categories


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each column goes: numbers, then a flag for each column with gaps, then indicators of levels.

    A table's layout is of all its rows, so that the matrix keeps one width over the splits and the mixture
    compiles once. That tells a method nothing, as what the training rows lack is zero in every row.
    """

    names: tuple[str, ...]
    kinds: tuple[str, ...]  # "levels", or a key of _TYPED
    levels: dict[int, dict[str, str]]  # for each column of levels, in order: how each is matched, and shown
    gaps: np.ndarray  # the mask of the columns with missing cells

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Layout":
        limits.check_shape(*frame.shape)
        kinds, levels = ["numbers"] * frame.shape[1], {}
        for position in np.flatnonzero(~(plain := _plain(frame))):
            kinds[position], found = _kind(frame.iloc[:, position])
            if kinds[position] == "levels":
                levels[int(position)] = found
        names = tuple(map(str, frame.columns.tolist()))
        gaps = np.zeros(len(names), dtype=bool)
        gaps[plain] = np.isnan(
            (frame if plain.all() else frame.loc[:, plain]).to_numpy(np.float64).min(axis=0)
        )
        for position in np.flatnonzero(~plain):
            gaps[position] = (_distinct(frame.iloc[:, position])[0] < 0).any()
        return cls(names, tuple(kinds), levels, gaps)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The mask of the columns that are not levels."""
        return np.array([kind != "levels" for kind in self.kinds], dtype=bool)

    @cached_property
    def slots(self) -> tuple[int, ...]:
        """How many indicators each column of levels has."""
        return tuple(
            1 if len(each) <= 2 else min(len(each), MOST_INDICATORS) for each in self.levels.values()
        )

    @cached_property
    def is_numeric(self) -> bool:
        return set(self.kinds) <= {"numbers"}

    @property
    def width(self) -> int:
        return int(self.numbers.sum() + self.gaps.sum() + sum(self.slots))

    def coded(self, frame: pd.DataFrame) -> np.ndarray:
        """The cells as floats: NaN if missing, a time in days, and a level as its position or `UNSEEN`."""
        limits.check_shape(*frame.shape)
        if not len(frame):
            raise InputError("X has no rows.")
        plain = _plain(frame)
        if self.is_numeric and plain.all():
            cells = frame.to_numpy(dtype=np.float64)
        else:
            cells = np.empty(frame.shape)
            plain &= np.array(self.kinds) == "numbers"
            cells[:, plain] = frame.loc[:, plain].to_numpy(dtype=np.float64)
            for position in np.flatnonzero(~plain):
                cells[:, position] = self._cells(frame.iloc[:, position], int(position))
        if not is_clean(cells) and (infinite := np.isinf(cells).any(axis=0)).any():
            raise InputError(f"Column {self.names[infinite.argmax()]!r} of X contains infinity.")
        return cells

    def _cells(self, column: pd.Series, position: int) -> np.ndarray:
        codes, values = _distinct(column)
        if position in self.levels:
            known = {key: code for code, key in enumerate(self.levels[position])}
            return np.array([*(known.get(_key(value), UNSEEN) for value in _each(values)), np.nan])[codes]
        kind, numbers = _quantities(values)
        if len(values) and kind != self.kinds[position]:
            stray = next(
                (v for v in values[:999] if _quantities(pd.Index([v]))[0] != self.kinds[position]), ""
            )
            raise InputError(
                f"Column {self.names[position]!r} held {self.kinds[position]} in the training rows, "
                f"but here it holds {str(stray)!r}."
            )
        return np.append(numbers, np.nan)[codes]


def as_frame(X: Any) -> pd.DataFrame:
    """X, which may be the frame of another library or rows of cells."""
    if isinstance(X, pd.DataFrame):
        return X
    return X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)


def _plain(frame: pd.DataFrame) -> np.ndarray:
    return np.array(
        [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool
    )


def _distinct(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the column's distinct values, or −1 if it is missing or blank."""
    try:
        codes, values = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {column.name!r} of X has cells that are not single values.") from None
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    if values.dtype.kind not in "OU":
        return codes, values
    filled = np.array([not isinstance(value, str) or bool(value.strip()) for value in values], dtype=bool)
    return np.append(np.where(filled, np.cumsum(filled) - 1, -1), -1)[codes], values[filled]


def _kind(column: pd.Series) -> tuple[str, dict[str, str]]:
    """The column's kind, and its levels if it has some. Text is sorted, and categories keep their order."""
    values = _distinct(column)[1]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "levels", {_key(value): str(value) for value in _each(values)}
    kind, text = (
        _quantities(values)[0],
        values.astype(str).str.strip() if values.dtype.kind in "OUc" else None,
    )
    if text is None or (kind != "levels" and not text.str.fullmatch(_CODE).any()):
        return (kind, {}) if kind != "levels" else _kind(column.astype(object))
    if any(isinstance(value, complex) for value in values):
        raise InputError(f"Complex data not supported, as in column {column.name!r} of X.")
    alike = text.str.fullmatch(_QUANTITY)
    if alike.sum() > max(_FEW, len(text) / 2) and not text.str.fullmatch(_CODE).any():
        shown = text[~alike][0] if not alike.all() else text[0]
        raise InputError(
            f"Column {column.name!r} of X looks like numbers or dates, but holds the text {shown!r}. "
            "Convert it, or read the file with compare.tables.read_table. "
            "For levels, use .astype('category')."
        )
    return "levels", dict(
        sorted(((_key(value), str(value)) for value in _each(values)), key=lambda pair: pair[1])
    )


def _quantities(values: pd.Index) -> tuple[str, np.ndarray]:
    """The kind of some values, and what they come to as floats; "levels" if they are not quantities."""
    if not len(values):
        return "numbers", np.empty(0)
    kind = _KINDS.get(infer_dtype(values))
    try:
        if kind is None:
            text = values.astype(str).str.strip()
            if not text.str.fullmatch(_ISO_DATE).all():
                return "numbers", np.array([_TRUTH.get(cell.lower(), cell) for cell in text]).astype(float)
            kind, values = "dates", pd.to_datetime(text, format="ISO8601", utc=True)
        if kind == "dates":
            stamps = values.to_timestamp() if isinstance(values, pd.PeriodIndex) else values
            values = pd.to_datetime(stamps, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        elif kind == "times of day":
            values = pd.to_timedelta(values.astype(str))
        return kind, np.asarray(values if kind == "numbers" else pd.to_timedelta(values) / _DAY, dtype=float)
    except ValueError:
        return "levels", np.empty(0)


def _each(values: pd.Index) -> Any:
    """NumPy's own scalars, where iterating over the index would widen a float32 and change its digits."""
    return values.to_numpy() if values.dtype.kind == "f" else values


def _key(level: Any) -> str:
    """One spelling for True, "TRUE", 1 and 1.0, and for text however it is padded."""
    if isinstance(level, Integral | np.bool_) or (isinstance(level, Real) and float(level).is_integer()):
        return str(int(level))  # type: ignore[arg-type]
    text = str(level).strip()
    return _TRUTH.get(text.lower(), text)
