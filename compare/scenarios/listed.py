"""Laws of classes that are written out: a few points, and the probabilities at each."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from compare.scenarios.experts import ExpertLaw
from compare.scenarios.finite import Rows
from compare.scenarios.law import Law
from compare.scenarios.parameters import MAX_CLASSES
from compare.scenarios.responses import Classification
from compare.scenarios.worst import WORST
from condmodel.errors import FitError, InputError


def _table(name: str, values: Any, points: int | None) -> np.ndarray:
    """(points, classes), from P(Y = 1) or all the classes' probabilities: at each point, or just once."""
    probs = np.array([values] if points is None else values, dtype=float)
    if probs.ndim not in (1, 2) or len(probs) != (points or 1):
        each = (
            ". To use several points, give their weights"
            if points is None
            else f", at each of {points} points"
        )
        raise InputError(f"{name} must be P(Y = 1), or a list of the classes' probabilities{each}.")
    probs = np.column_stack([1 - probs, probs]) if probs.ndim == 1 else probs
    if (
        not 2 <= probs.shape[1] <= MAX_CLASSES
        or probs.min() < 0
        or np.abs(probs.sum(axis=1) - 1).max() > 1e-6
    ):
        raise InputError(f"{name} must give 2 to {MAX_CLASSES} classes probabilities that sum to one.")
    return probs / probs.sum(axis=1, keepdims=True)


def _by_number(X: np.ndarray, table: np.ndarray) -> np.ndarray:
    return table[X[:, 0].astype(int) - 1]


def _by_row(X: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    distinct, inverse = np.unique(X, axis=0, return_inverse=True)
    return table[[np.abs(rows - row).sum(axis=1).argmin() for row in distinct]][inverse]


def experts(n: int, p: SimpleNamespace) -> ExpertLaw:
    """The covariate is the number of the point, from 1."""
    if np.ndim(p.experts) == 0 or np.ndim(p.weights) > 1:
        raise InputError("experts must be a list with an entry for each expert, and weights a flat list.")
    points = None if p.weights is None else np.size(p.weights)
    truth = _table("truth", p.truth, points)
    tables = [_table("Each of experts", expert, points) for expert in p.experts]
    design = Rows(np.arange(1, len(truth) + 1)[:, None], p.weights)
    response = Classification(partial(_by_number, table=truth), truth.shape[1])
    return ExpertLaw(design, response, [partial(_by_number, table=table) for table in tables])


def audibert(n: int, p: SimpleNamespace) -> ExpertLaw:
    if abs(p.shift) > np.sqrt(n) / 2:
        raise InputError(
            f"audibert needs |shift| of at most √n/2, or ½ + shift/√n is no probability at n = {n}."
        )
    return experts(n, SimpleNamespace(experts=[0.2, 0.8], truth=0.5 + p.shift / np.sqrt(n), weights=None))


def points(n: int, p: SimpleNamespace) -> Law:
    """A row that is a number is a point of the line."""
    rows = np.array(p.x, dtype=float)
    design = Rows(rows.reshape(-1, 1) if rows.ndim < 2 else rows, p.weights)
    if len(np.unique(design.X, axis=0)) < len(design.X):
        raise InputError("x lists a point twice. List it once, with the probabilities of its classes.")
    truth = _table("truth", p.truth, len(design.X))
    law = Law(design, Classification(partial(_by_row, rows=design.X, table=truth), truth.shape[1]), p.ball)
    try:
        best = law.theta_star.reshape(law.d, -1)
    except FitError as error:
        raise InputError(str(error)) from None
    in_model = np.allclose(law.response.in_model_at(design.X @ best), truth, 1e-9, 0)
    return Law(design, Classification(best, truth.shape[1]), p.ball) if in_model else law


def worst_tail(n: int, p: SimpleNamespace) -> Law:
    """The law that was found at the size nearest to n."""
    if n < 2:
        raise InputError("worst-tail compares on the ball of radius log n, so it needs two rows or more.")
    size = min((size for of, size in WORST if of == p.of), key=lambda size: abs(np.log(size / n)))
    x, weights, truth = WORST[p.of, size]
    return points(n, SimpleNamespace(x=x, weights=weights, truth=truth, ball=float(np.log(n))))
