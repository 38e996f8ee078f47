"""The two errors that klrisk raises on purpose, and the checks that raise them."""

import importlib
import math
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The data, a setting or a file is not usable. The message names the cause."""


class FitError(RuntimeError):
    """The estimator does not exist on this sample, or could not be computed soundly."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the package {module!r}, which is in klrisk's {extra!r} extra. "
            f'In the klrisk checkout, run: pip install ".[{extra}]"'
        ) from error


def positive(name: str, value: Any, *, or_zero: bool = False, words: Collection[str] = ()) -> float:
    """Return a setting as a finite positive float. `words` are its other values, for the message."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and math.isfinite(value) and (value > 0 or (or_zero and value == 0)):
        return float(value)
    allowed = ["a number, zero or more" if or_zero else "a positive number", *map(repr, words)]
    raise InputError(f"{name} must be {' or '.join(allowed)}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse a setting that is not an integer of `least` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
