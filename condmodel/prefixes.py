"""Which rows each posterior ρ̂ᵢ of a progressive mixture sees, however that mixture is computed."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np

from condmodel.errors import InputError

ORDERS = ("shuffle", "given", "average")


def generator(random_state: Any) -> np.random.Generator:
    """A generator from any of scikit-learn's forms of `random_state`, or from a generator."""
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be None, a seed or a generator, not {random_state!r}.") from None


def row_order(order: str, n: int, rng: np.random.Generator) -> np.ndarray:
    """A permutation of the rows. Draw it first, so that one seed gives every mixture the same one."""
    if order not in ORDERS:
        raise InputError(f"order must be one of {', '.join(map(repr, ORDERS))}, not {order!r}.")
    return np.arange(n) if order == "given" else rng.permutation(n)


def deal(sizes: np.ndarray, n: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each size, the mask of a uniformly random set of that many of n rows.

    The sets are dealt from a shuffled deck, so no row is in two more of them than another.
    """
    deck = np.empty(0, int)
    for size in sizes.tolist():
        mask = np.zeros(n, bool)
        mask[deck[:size]] = True
        short, deck = size - len(deck), deck[size:]
        if short > 0:
            held, others = np.flatnonzero(mask), rng.permutation(np.flatnonzero(~mask))
            mask[others[:short]] = True
            deck = rng.permutation(np.concatenate([held, others[short:]]))
        yield mask


def first_prefix(start: float, n: int) -> int:
    """⌈start × n⌉, the first posterior that is kept."""
    if not (isinstance(start, Real) and 0 <= start <= 1):
        raise InputError(f"start must be a number from 0 to 1, not {start!r}.")
    return math.ceil(round(start * n, 9))


def usual_smoothing(n: Any, d: int) -> Any:
    """The shifted mixture's μ for d coefficients: of order d/n, and at most ½."""
    return d / (2 * (n + d))
