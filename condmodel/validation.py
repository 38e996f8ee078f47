"""Turn what a user passes to an estimator into clean arrays, or say what is wrong with it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from condmodel import limits
from condmodel.errors import InputError
from condmodel.predictive import class_codes


@dataclass(frozen=True)
class Sample:
    """Training rows as the maths takes them. The arrays may be the user's own: never write to them.

    X is finite float64, (n, columns), and y holds floats or class codes. The others are None if absent.
    Weights are positive and not all 1, and groups are codes 0, 1, … that all occur.
    """

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: np.ndarray | None = None


@contextmanager
def input_errors() -> Iterator[None]:
    """Turn scikit-learn's complaints into InputError."""
    try:
        yield
    except ValueError as error:
        # The rest of the message on NaN recommends scikit-learn's own estimators.
        message = str(error).partition(" does not accept missing values")[0]
        raise InputError(message if message == str(error) else message.splitlines()[0]) from None


def is_clean(X: Any, scan: bool = True) -> bool:
    """Whether `matrix`, which can cost more than the work itself, would pass X through as it is."""
    if type(X) is not np.ndarray or X.ndim != 2 or not X.size:
        return False
    limits.check_shape(*X.shape)
    if X.dtype != np.float64:
        return False
    return not scan or bool(np.isfinite(np.vdot(flat := X.ravel(order="K"), flat)))


def is_frame(X: Any) -> bool:
    """Whether X is a data frame of pandas, Polars or Arrow."""
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_pandas"))


def matrix(X: Any) -> np.ndarray:
    """X as finite float64."""
    if issparse(X):
        raise InputError("X is a sparse matrix, and sparse input is not supported. Pass X.toarray().")
    if len(getattr(X, "shape", ())) == 2:
        limits.check_shape(*X.shape)
    if any(map(np.ma.is_masked, X if isinstance(X, list | tuple) else [X])):
        raise InputError(
            "Input X contains masked cells. To have them taken as missing, pass pd.DataFrame(X)."
        )
    if getattr(getattr(X, "dtype", None), "kind", None) in ("m", "M"):
        raise InputError("Input X holds dates or durations, whose unit an array loses. Pass pd.DataFrame(X).")
    with input_errors():
        return check_array(X, dtype=np.float64, input_name="X")


def settled(rows: np.ndarray, narrow: np.ndarray | bool) -> np.ndarray:
    """Training rows, in which a `narrow` (float32) column is constant if it varies by rounding alone."""
    if not np.count_nonzero(narrow):
        return rows
    low, high = rows.min(axis=0), rows.max(axis=0)
    flat = narrow & (low < high) & (high - low <= 2 * np.finfo(np.float32).eps * np.abs(high))
    return np.where(flat, high, rows) if flat.any() else rows


def vector(name: str, values: Any, rows: int) -> np.ndarray:
    """One value for each row, of any type, and none of them missing."""
    if values is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    array = np.asarray(values)
    if array is values and array.shape == (rows,) and array.dtype.kind in "biuf" and (array == array).all():
        return array
    if issparse(values):
        raise InputError(f"{name} is a sparse matrix, and sparse input is not supported.")
    # NumPy spells NaN among text as "nan", and drops masks.
    cells = np.asarray(values, dtype=object) if isinstance(values, list | tuple) else array
    if array.ndim != 1:
        if array.shape[1:] != (1,):
            raise InputError(f"{name} should be a 1d array, got an array of shape {array.shape} instead.")
        array = column_or_1d(array, warn=name == "y")
    if len(array) != rows:
        raise InputError(f"X and {name} have inconsistent numbers of samples: {rows} and {len(array)}.")
    missing = _missing(cells.ravel())
    if np.ma.is_masked(values):
        missing |= np.ma.getmaskarray(values).ravel()
    refuse(name, missing, "contains NaN, None or a masked value", "Leave those rows out.")
    if array.dtype.kind == "O" and all(isinstance(cell, Real | np.bool_) for cell in array):
        return np.array(array.tolist())
    return array


def numbers(name: str, values: Any, rows: int) -> np.ndarray:
    """One finite float64 for each row."""
    array = vector(name, values, rows)
    if array.dtype.kind in "mMc":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}. Complex data not supported.")
    try:
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    refuse(name, ~np.isfinite(array), "contains NaN or infinity", "Leave those rows out.")
    return array


def row_numbers(name: str, values: Any, rows: int) -> np.ndarray:
    """As `numbers`, but one number stands for every row."""
    return numbers(name, np.full(rows, values) if np.isscalar(values) else values, rows)


def weights(values: Any, rows: int) -> np.ndarray:
    """The weight of each row: zero or more, and not all zero."""
    array = row_numbers("sample_weight", values, rows)
    refuse("sample_weight", array < 0, "has a negative weight", "A weight is a number of copies.", array)
    if not array.any():
        raise InputError("Every weight in sample_weight is zero, which leaves no rows to fit.")
    return array


def check_counts(y: np.ndarray) -> None:
    """Refuse what is not 0, 1, 2, …"""
    refuse("y", y < 0, "has a negative count", "Counts are 0, 1, 2, …", y)
    advice = "For a rate, pass the count as y and the log of the exposure as `offset`."
    refuse("y", y != np.round(y), "has a fractional count", f"Counts are whole numbers. {advice}", y)


def group_codes(groups: np.ndarray) -> np.ndarray:
    """Number the groups 0, 1, … in the order in which they first appear, however they are named."""
    codes: dict[Any, int] = {}
    return np.array([codes.setdefault(group, len(codes)) for group in groups.tolist()])


def refuse(name: str, bad: np.ndarray, fault: str, remedy: str, values: np.ndarray | None = None) -> None:
    """Raise if any row is `bad`, naming the first."""
    if bad.any():
        first = int(bad.argmax())
        shown = "" if values is None else f", with {values[first]:.15g}"
        raise InputError(
            f"Input {name} {fault} in {bad.sum():,} of {len(bad):,} rows; the first is row {first}{shown}. "
            + remedy
        )


def declared_order(y: Any, classes: ArrayLike | None) -> list[Any] | None:
    """The labels in the user's order: that of the list `classes`, or else of an ordered categorical y."""
    dtype = (
        next(iter(y.dtypes)) if hasattr(y, "columns") and hasattr(y, "iloc") else getattr(y, "dtype", None)
    )
    ranked = list(dtype.categories) if getattr(dtype, "ordered", False) else None  # type: ignore[union-attr]
    if classes is None:
        return ranked
    given = sorted(classes) if isinstance(classes, set | frozenset) else classes
    if not np.ndim(given):
        raise InputError(f"`classes` must be a list of labels, not {classes!r}.")
    listed = list(dict.fromkeys(vector("classes", given, len(given)).tolist()))  # type: ignore[arg-type]
    if ranked is not None and [a for a in ranked if a in listed] != [a for a in listed if a in ranked]:
        raise InputError(f"`classes` has the order {listed}, but y has the order {ranked}. Make them agree.")
    return listed


def check_labels(y: np.ndarray) -> None:
    """Refuse measurements, and labels that cannot be sorted."""
    if y.dtype.kind == "O" and len({isinstance(label, str) for label in y}) > 1:
        raise InputError("y mixes text and numbers. Make every label text, or every label a number.")
    if y.dtype.kind not in "biu":
        with input_errors():
            check_classification_targets(y)


def label_codes(labels: Sequence[Any] | np.ndarray, y: np.ndarray) -> np.ndarray:
    """The position of each of y in `labels`.

    scikit-learn's `cross_val_predict` replaces labels by their ranks before `fit`. Ranks are taken where they
    can be nothing else: the labels are text, and sorted.
    """
    classes = np.asarray(labels)
    try:
        return class_codes(classes, y)
    except InputError:
        if y.dtype.kind not in "iu" or y.min() < 0 or y.max() >= len(classes):
            raise
    if isinstance(classes[0], str) and (classes[:-1] < classes[1:]).all():
        return y.astype(int)
    raise InputError(
        f"y holds 0, 1, …, which are not among the classes {classes.tolist()}. cross_val_predict "
        "recodes labels so: with it, code y as 0, 1, … yourself, and list those in `classes`."
    )


def _missing(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind != "O":
        return np.asarray(cells != cells)
    # pandas' own marks exist only once it is loaded.
    absent = (None, np.ma.masked, getattr(sys.modules.get("pandas"), "NA", None))
    return np.array([any(cell is mark for mark in absent) or cell != cell for cell in cells], dtype=bool)
