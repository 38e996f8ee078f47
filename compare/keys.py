"""Checks on the keys and values of a study, with messages that say what to write instead."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

from condmodel.errors import InputError

_WHOLE = re.compile(r"[+-]?\d{1,30}")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def suggestion(word: object, known: Collection[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    close = get_close_matches(str(word).lower(), list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known) or 'nothing'}."


def check_keys(given: Iterable[object], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"There is no key {key!r}. {suggestion(key, known)}")


def check_call(function: Callable[..., Any], keywords: Mapping[str, Any], first: str | None) -> None:
    """Refuse keywords with which a user's function cannot be called, after its `first` argument."""
    signature, leading = inspect.signature(function), [first] if first else []
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        check_keys(keywords, list(signature.parameters)[len(leading) :])
    try:
        signature.bind(*leading, **keywords)
    except TypeError as error:
        arguments = ", ".join([*leading, *(f"{key}=…" for key in keywords)])
        raise InputError(f"It cannot be called with ({arguments}): {error}.") from None


def unquoted(value: Any) -> Any:
    """The number or truth value that a text spells, or the value as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip().replace("−", "-")
    if _WHOLE.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), value)


def whole(name: str, value: Any, least: int = 1) -> int:
    number = unquoted(value)
    if isinstance(number, bool) or not isinstance(number, Real) or number % 1 != 0 or number < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(number)  # type: ignore[call-overload]


def share(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return value


def flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def choice(name: str, value: Any, words: Collection[str]) -> None:
    if not isinstance(value, str) or value not in words:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, words)}")
