"""The virtual point's loss, and its exact minimisation against a quadratic.

A virtual point's K margins u are the logits of the other classes less that of its own label. Its loss is
ℓ(u) = log(1 + Σₖ exp uₖ). Arrays hold one virtual fit in each column, that is, along their last axis.
"""

import math
from functools import cache

import numpy as np

from condmodel.families import Softmax, log_softmax, softplus
from improper.bound import Number

# Newton's error after a step this short is below half its square.
_LAST_STEP = 1e-6
_MAX_STEPS = 3000
_TAME = 3


@cache
def margin_maps(n_classes: int) -> np.ndarray:
    """For each label, the (K, K) matrix that takes the predictor to the margins."""
    columns = Softmax(n_classes).contrasts.T
    return np.stack([np.delete(columns, label, axis=0) - columns[label] for label in range(n_classes)])


def loss(margins: np.ndarray) -> np.ndarray:
    """ℓ(u), of shape (fits,)."""
    return softplus(margins[0]) if len(margins) == 1 else np.logaddexp.reduce(margins, axis=0, initial=0)


def balance(free: np.ndarray, gram: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ℓ(u) + ½(u − free)'gram⁻¹(u − free). Returns u and ∇ℓ(u), or NaN; gram is (K, K, fits)."""
    if len(free) == 1:
        return _balance_one(free, gram[0], start)
    margins = _balance_many(free.T, gram.transpose(2, 0, 1), start.T.copy())
    return margins.T, np.exp(log_softmax(_with_own_class(margins)))[:, 1:].T


def _balance_one(free: np.ndarray, q: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve u + q·sigmoid(u) = free. For q < 4, Newton's method converges from any start."""
    u = np.where(q < _TAME, start, _far_start(free, q)) if (q >= _TAME).any() else start.copy()
    for _ in range(_MAX_STEPS):
        p = 1 / (1 + np.exp(-u))
        slope = p * (1 - p)
        step = (free - u - q * p) / (1 + q * slope)
        u += step
        going = np.abs(step) > _LAST_STEP
        if not going.any() or not (going & (np.abs(step) > 1e-14 * (np.abs(u) + q * (u > 0)))).any():
            return u, p + slope * step
    return np.where(going, np.nan, u), np.where(going, np.nan, p + slope * step)


def balance_float(free: float, q: float, start: float) -> tuple[float, float]:
    """`_balance_one` for one fit."""
    u = start if q < _TAME else float(_far_start(free, q))
    for _ in range(_MAX_STEPS):
        p = 1 / (1 + math.exp(-u)) if u > -700 else 0.0
        slope = p * (1 - p)
        step = (free - u - q * p) / (1 + q * slope)
        u += step
        if not abs(step) > _LAST_STEP:
            return u, p + slope * step
    return math.nan, math.nan


def _far_start(free: Number, q: Number) -> np.ndarray:
    """A point near the root, on its side of the inflection at 0, from the asymptote of Lambert's W."""
    positive = free > q / 2
    mirrored, log_half = np.where(positive, q - free, free), np.log(q / 2)
    u = np.minimum(np.minimum(mirrored, 0), np.log(np.maximum(mirrored + log_half, 1)) - log_half)
    return np.where(positive, -u, u)


def _balance_many(free: np.ndarray, gram: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Damped Newton steps, with one fit in each row.

    A step is cut so that no class's probability grows more than e-fold, except while it is too small to add
    to the quadratic's curvature. Such a step always descends, so no function value is compared.
    """
    identity = np.eye(u.shape[1])
    negligible = -np.log(16 * np.einsum("bkk->b", gram))[:, None]
    todo = np.arange(len(u))
    for _ in range(_MAX_STEPS):
        here, q = u[todo], gram[todo]
        log_probs = log_softmax(_with_own_class(here))
        p = np.exp(log_probs[:, 1:])
        shift = np.einsum("bkl,bl->bk", q, p)
        jacobian = identity + (q - shift[:, :, None]) * p[:, None, :]
        step = np.linalg.solve(jacobian, (free[todo] - here - shift)[:, :, None])[:, :, 0]
        rise = _with_own_class(step) - np.einsum("bk,bk->b", p, step)[:, None]
        excess = (rise / (1 + np.maximum(negligible[todo] - log_probs, 0))).max(axis=1)
        u[todo] = here + step / np.maximum(excess, 1)[:, None]
        # A class far below the label's has no probability, and its margin is known only up to rounding.
        todo = todo[(np.abs(step) > _LAST_STEP * np.maximum(-here / 100, 1 + here / 1e6)).any(axis=1)]
        if not len(todo):
            break
    u[todo] = np.nan
    return u


def _with_own_class(margins: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros((len(margins), 1)), margins], axis=1)
