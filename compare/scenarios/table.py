"""A real table's rows as a design."""

import hashlib

import numpy as np

from compare.scenarios.finite import Rows
from compare.scenarios.parameters import MAX_DIMENSION
from compare.tables import load_design
from condmodel import limits
from condmodel.errors import InputError


def read_rows(path: str, drop: list[str], expected: str | None) -> tuple[Rows, str]:
    """The rows, with each column centred and scaled over the whole table, and a digest of their content.

    The table is the population, so this scaling is part of the law and is not learnt from any sample.
    """
    X = np.ascontiguousarray(load_design(path, drop=drop), dtype="<f8")
    digest = hashlib.sha256(repr(X.shape).encode() + X.tobytes()).hexdigest()[:16]
    if expected not in (None, digest):
        raise InputError(f"The table {path} has changed: its digest is {digest}, not {expected}.")
    X = X[:, np.ptp(X, axis=0) > 0]
    limits.check("columns in a scenario's design", X.shape[1], MAX_DIMENSION)
    return Rows((X - X.mean(axis=0)) / X.std(axis=0)), digest
