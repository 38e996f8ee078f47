"""Checks on the parameters of the built-in scenarios."""

import os
from collections.abc import Callable
from numbers import Real
from typing import Any

from compare.keys import suggestion
from compare.scenarios.catalog import ARRAYS, CATALOG, DESIGNS, LINKS
from compare.scenarios.worst import WORST
from condmodel.errors import InputError

MAX_DIMENSION = 5_000
MAX_CLASSES = 20

_SIZE = (float, "a number from 1e-6 to 1e6", lambda v: 1e-6 <= v <= 1e6)
# Each number's type, its range in words, and the test of that range.
_NUMBERS: dict[str, tuple[type, str, Callable[[Any], bool]]] = {
    "d": (int, f"a whole number from 1 to {MAX_DIMENSION}", lambda v: 1 <= v <= MAX_DIMENSION),
    "classes": (int, f"a whole number from 2 to {MAX_CLASSES}", lambda v: 2 <= v <= MAX_CLASSES),
    "chi": (int, "1 or -1", lambda v: v in (1, -1)),
    "eps": (float, "between 0 and 0.25", lambda v: 0 < v < 0.25),
    "rho": (float, "from -0.999 to 0.999", lambda v: abs(v) <= 0.999),
    "rare": (float, "between 0 and 1", lambda v: 0 < v < 1),
    "outliers": (float, "at least 0 and below 1", lambda v: 0 <= v < 1),
    "zeros": (float, "at least 0 and below 1", lambda v: 0 <= v < 1),
    "dispersion": (float, "0, or a number from 1e-6 to 100", lambda v: v == 0 or 1e-6 <= v <= 100),
    "flip": (float, "at least 0 and below 0.5", lambda v: 0 <= v < 0.5),
    "hetero": (float, "a number from 0 to 1e6", lambda v: 0 <= v <= 1e6),
    "decay": (float, "a number from 0 to 100", lambda v: 0 <= v <= 100),
    "turns": (float, "a number from 0 to 1e6", lambda v: 0 <= v <= 1e6),
    "curvature": (float, "a number from -1e6 to 1e6", lambda v: abs(v) <= 1e6),
    "shift": (float, "a number from -1e6 to 1e6", lambda v: abs(v) <= 1e6),
    "design_df": (float, "a number from 3 to 1e6", lambda v: 3 <= v <= 1e6),
    "df": (
        float,
        "above 2 (or every normal density has infinite risk, and excess risk is undefined), up to 1e6",
        lambda v: 2 < v <= 1e6,
    ),
    **dict.fromkeys(("ratio", "norm", "ball", "stretch", "noise_scale", "outlier_scale"), _SIZE),
}
_CHOICES = {"design": tuple(DESIGNS), "link": LINKS, "of": tuple(dict.fromkeys(of for of, _ in WORST))}


def resolve(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """All the parameters of a scenario: its defaults, overridden by checked values."""
    if not isinstance(name, str) or name not in CATALOG:
        raise InputError(f"There is no scenario {name!r}. {suggestion(name, CATALOG)}")
    defaults = CATALOG[name].defaults | ({"d": None} if given.get("ratio") is not None else {})
    values = dict(defaults)
    for key, value in given.items():
        if key not in defaults:
            raise InputError(f"Scenario {name!r} has no parameter {key!r}. {suggestion(key, defaults)}")
        try:
            values[key] = None if value is None and defaults[key] is None else _checked(key, value)
        except ValueError as expected:
            raise InputError(f"{key} of scenario {name!r} must be {expected}; got {value!r}.") from None
    changed = {key for key in given if values[key] != defaults[key]}
    for design, keys in DESIGNS.items():
        if design != values.get("design") and (idle := sorted(changed.intersection(keys))):
            raise InputError(f"{idle[0]} of scenario {name!r} has no effect unless design = {design!r}.")
    if "outlier_scale" in changed and "outliers" not in given and not values["outliers"]:
        raise InputError(f"outlier_scale of scenario {name!r} has no effect unless outliers is set.")
    if values.get("ratio") and values["d"]:
        raise InputError(f"Scenario {name!r} takes either d or ratio, which is d/n. Leave one out.")
    if values.get("design") == "table":
        if values["path"] is None:
            raise InputError(f"Scenario {name!r} takes its rows from a table: give the file as path.")
        if values["ratio"] or ("d" in changed and not values["digest"]):
            raise InputError(f"The table sets the d of scenario {name!r}. Leave columns out with drop.")
    return values


def check_fields(part: Any, **keys: str) -> None:
    """Check the fields of a design or a noise law by the rules of the parameters named in `keys`."""
    for name, key in keys.items():
        try:
            object.__setattr__(part, name, _checked(key, getattr(part, name)))
        except ValueError as expected:
            value = getattr(part, name)
            raise InputError(f"{name} of {type(part).__name__} must be {expected}; got {value!r}.") from None


def _checked(key: str, value: Any) -> Any:
    """The value in its plain form, or a ValueError that says what was expected."""
    if key in _NUMBERS:
        kind, expected, allowed = _NUMBERS[key]
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ValueError(f"{expected}, written without quotes" if isinstance(value, str) else expected)
        if not (allowed(value) and kind(value) == value):
            raise ValueError(expected)
        return kind(value)
    if key in _CHOICES:
        if value not in _CHOICES[key]:
            raise ValueError(f"one of {', '.join(_CHOICES[key])}")
        return value
    if key in ARRAYS:
        return _numbers(value)
    if key == "drop":
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not all(isinstance(item, str) for item in names):
            raise ValueError("a list of column names")
        return list(names)
    if key in ("path", "digest"):
        if not isinstance(value, str | os.PathLike):
            raise ValueError("text")
        return os.fspath(value)
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _numbers(value: Any) -> Any:
    import numpy as np  # listing the scenarios needs none

    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError("numbers in lists of equal lengths") from None
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
        raise ValueError("a finite number, or a list of them")
    return array.astype(float).tolist()
