"""Damped Newton steps on many problems at once. The caller proposes each step, and says when to stop."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_LEAST_SHARE = 0.5**200

# Both get points (fits, dim), and their places among those that started. `Propose` also gets their losses,
# and returns the full moves, the falls in loss that the slopes predict, and which moves are the last.
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]
Proposal = tuple[np.ndarray, np.ndarray, np.ndarray]
Propose = Callable[[np.ndarray, np.ndarray, np.ndarray], Proposal]


def _falls(value: Any, before: Any, gain: Any, rounding: float) -> Any:
    """Armijo's condition."""
    return value <= before + 1e-12 * abs(before) + rounding - 1e-4 * gain


def descend(
    loss: Loss, propose: Propose, start: np.ndarray, max_steps: int = 500, rounding: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The points reached from `start`, (fits, dim), and which of them took a last move.

    A last move is taken unchecked. Any other is halved until it meets Armijo's condition, with room for an
    error of `rounding` in the loss. A fit is given up where that fails, or where its predicted fall is NaN.
    """
    points, converged = np.array(start, dtype=float), np.zeros(len(start), bool)
    here, todo = points.copy(), np.arange(len(start))
    value = loss(here, todo)
    for _ in range(max_steps):
        move, gain, last = propose(here, todo, value)
        if np.count_nonzero(last) == len(points):
            return here + move, last
        if (count := np.count_nonzero(going := np.isfinite(gain) > last)) < len(todo):
            points[todo], converged[todo] = np.where(last[:, None], here + move, here), last
            if not count:
                return points, converged
            here, todo, value, move, gain = here[going], todo[going], value[going], move[going], gain[going]
        before, trial = value, here + move
        value = loss(trial, todo)
        share: Any = 1.0
        while np.count_nonzero(lower := _falls(value, before, share * gain, rounding)) < len(todo):
            share, long = np.where(lower, share, share / 2), ~lower
            if share.min() < _LEAST_SHARE:
                points[todo] = here
                if not lower.any():
                    return points, converged
                trial, todo, value = trial[lower], todo[lower], value[lower]
                break
            trial[long] = here[long] + share[long, None] * move[long]
            value = np.array(value)
            value[long] = loss(trial[long], todo[long])
        here = trial
    points[todo] = here
    return points, converged


def descend_one(
    loss: Callable[[np.ndarray], float | np.ndarray],
    propose: Callable[[np.ndarray, float], tuple[np.ndarray, float, bool]],
    start: np.ndarray,
    max_steps: int = 500,
    rounding: float = 0.0,
) -> np.ndarray | None:
    """`descend` for one point of any shape, or None if it is given up. Each proposal is at the last loss."""
    point = np.array(start, dtype=float)
    value: Any = loss(point)
    for _ in range(max_steps):
        move, gain, last = propose(point, value)
        move = move.reshape(point.shape)
        if last or not math.isfinite(gain):
            return point + move if last else None
        before, share, trial = value, 1.0, point + move
        while not _falls(value := loss(trial), before, share * gain, rounding):
            if (share := share / 2) < _LEAST_SHARE:
                return None
            trial = point + share * move
        point = trial
    return None
