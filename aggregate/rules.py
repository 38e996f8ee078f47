"""Six rules that weight a finite set of experts, from the log probability that each gave each row.

The prior is uniform. Every function takes `log_probs` of shape (..., rows, experts).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from aggregate.stacking import stack
from condmodel.errors import InputError


def _totals(log_probs: np.ndarray) -> np.ndarray:
    totals = log_probs.sum(axis=-2)
    if np.isneginf(totals).all(axis=-1).any():
        raise InputError(
            "Every expert gives some row probability zero, so none has a finite loss. "
            'Only the rules "shifted" and "stacking" are defined then.'
        )
    return totals


def _first_best(totals: np.ndarray) -> np.ndarray:
    """The first greatest total. Rounding, which depends on the order of the rows, breaks no tie."""
    best = totals.max(axis=-1, keepdims=True)
    return np.argmax(totals >= best - 1e-11 * np.abs(best), axis=-1)


def _select(log_probs: np.ndarray) -> np.ndarray:
    return np.eye(log_probs.shape[-1])[_first_best(_totals(log_probs))]


def _posterior(log_probs: np.ndarray) -> np.ndarray:
    return softmax(_totals(log_probs), axis=-1)


def _progressive(log_probs: np.ndarray) -> np.ndarray:
    _totals(log_probs)
    *_, rows, experts = log_probs.shape
    return (1 / experts + softmax(log_probs.cumsum(axis=-2), axis=-1).sum(axis=-2)) / (rows + 1)


def _shifted(log_probs: np.ndarray) -> np.ndarray:
    """ρ ← ρ·(p + q)/(2q), with q = ρ·p. On the log scale, since a weight can halve at every row."""
    *batch, rows, experts = log_probs.shape
    log_law = np.full((experts, *batch), -np.log(experts))
    total = np.exp(log_law)
    for row in np.moveaxis(log_probs, (-2, -1), (0, 1)):
        joint = log_law + row
        joint -= joint.max(axis=0)
        log_law = np.logaddexp(log_law, joint - np.log(np.exp(joint).sum(axis=0))) - np.log(2)
        total += np.exp(log_law)
    return np.moveaxis(total, 0, -1) / (rows + 1)


def _star(log_probs: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    corners = np.eye(log_probs.shape[-1])
    counts = np.ones(log_probs.shape[:-1]) if counts is None else counts
    centre = _first_best(_totals(counts[..., None] * log_probs))
    selected = np.take_along_axis(log_probs, centre[..., None, None], axis=-1)
    pairs = np.stack(np.broadcast_arrays(selected.mT, log_probs.mT), axis=-1)
    shares = stack(pairs, counts=counts[..., None, :])
    with np.errstate(divide="ignore"):
        mixed = np.logaddexp.reduce(pairs + np.log(shares)[..., None, :], axis=-1)
    other = _first_best((counts[..., None, :] * mixed).sum(axis=-1))
    share = np.take_along_axis(shares[..., 1], other[..., None], axis=-1)
    return corners[centre] + share * (corners[other] - corners[centre])


_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "select": _select,
    "posterior": _posterior,
    "progressive": _progressive,
    "shifted": _shifted,
    "star": _star,
    "stacking": stack,
}
RULES = tuple(_RULES)
ORDER_FREE = ("select", "posterior", "star", "stacking")


def weights_of_counts(log_probs: np.ndarray, counts: np.ndarray, rule: str) -> np.ndarray:
    """`weights` for a rule of `ORDER_FREE`, on the samples that hold each row `counts` (..., rows) times."""
    table = np.where(counts[..., None] > 0, log_probs - log_probs.max(axis=-1, keepdims=True), 0.0)
    if rule == "star":
        return _star(table, counts)
    return stack(table, counts=counts) if rule == "stacking" else weights(counts[..., None] * table, rule)


def weights(log_probs: ArrayLike, rule: str) -> np.ndarray:
    """One weight for each expert: none negative, and their sum one.

    Args:
        log_probs: (rows, experts): the log probability or log density that each expert gave each row's
            outcome, without having been fitted to it. Leading axes hold separate samples.
        rule: "select" puts all on the first expert of least total loss. "posterior" is Bayes' rule.
            "progressive" is the mean of the rows + 1 posteriors, Mourtada's (25). "shifted" is that mean
            when each likelihood is first averaged with the mixture's own. "star" is the best mixture of the
            selected expert with one other. "stacking" is the best mixture of all. Only "progressive" and
            "shifted" depend on the order of the rows.
    """
    if rule not in RULES:
        raise InputError(f"rule must be one of {', '.join(map(repr, RULES))}, not {rule!r}.")
    try:
        table: np.ndarray = np.ma.filled(np.ma.asarray(log_probs, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"log_probs must be an array of numbers: {error}") from None
    if table.ndim < 2 or not table.shape[-1]:
        raise InputError(f"log_probs must have shape (rows, experts), not {table.shape}.")
    if not (table < np.inf).all():
        raise InputError("log_probs contains NaN, a missing value or +inf.")
    best = table.max(axis=-1, keepdims=True)
    if np.isneginf(best).any():
        row = np.argwhere(np.isneginf(best))[0, -2]
        raise InputError(f"Every expert gives row {row} probability zero, so every mixture does too.")
    # No rule depends on a factor that a row's experts share. Without rows, each gives the prior or a tie.
    return (_RULES[rule] if table.shape[-2] or rule == "select" else _posterior)(table - best)
