"""The largest tables that are read and modelled."""

from condmodel.errors import InputError
from condmodel.limits import MAX_CLASSES

LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 5_000_000,
    "columns": 50_000,
    "cells": 100_000_000,
    "levels": 20_000,
    "classes": MAX_CLASSES,
}


def check(count: int, what: str, owner: str, remedy: str) -> None:
    """Refuse `count` of `what` when it is past the limit."""
    if count > LIMITS[what]:
        raise InputError(f"{owner} has at least {count:,} {what}; the limit is {LIMITS[what]:,}. {remedy}")


def check_shape(rows: int, columns: int, owner: str) -> None:
    check(columns, "columns", owner, "Keep fewer columns.")
    check(rows, "rows", owner, "Keep a sample of the rows.")
    check(rows * columns, "cells", owner, "Keep a sample of the rows, or fewer columns.")
