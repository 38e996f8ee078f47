"""The mixture of least log loss.

With p of shape (..., rows, experts), it maximises Σᵢ log(pᵢ·w) + Σⱼ aⱼ log wⱼ over the simplex. Scaling w
shows that the constraint may be replaced by the penalty (rows + Σⱼ aⱼ)·Σⱼ wⱼ, which leaves only w ≥ 0. A
primal-dual interior point method solves that, for all samples at once.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from condmodel.errors import FitError

_MAX_STEPS = 200
_GAP = 1e-13  # in mean log loss
_CENTRING, _TO_BOUNDARY = 0.1, 0.99
_HANDICAP = 1.0  # nats in all: about what fitting the weights gains by chance


def stack(log_probs: np.ndarray, prior: ArrayLike = 0.0, counts: np.ndarray | None = None) -> np.ndarray:
    """The best weights, (..., experts). `prior` is a: rows' worth of belief in each expert.

    Each row stands for as many as its `counts`, (..., rows).
    """
    probs = np.exp(log_probs - log_probs.max(axis=-1, keepdims=True))
    *batch, rows, experts = probs.shape
    copies = np.ones((rows, 1)) if counts is None else counts[..., None]
    total = copies.sum(axis=-2) + np.sum(np.broadcast_to(prior, experts))
    belief = np.asarray(prior) / total
    w, slack = np.full((*batch, experts), 1 / experts), np.ones((*batch, experts))
    for _ in range(_MAX_STEPS):
        shares = probs / (probs @ w[..., None])
        counted = shares * (copies / total[..., None])
        gradient = counted.sum(axis=-2) - 1
        gap = np.abs(w * slack - belief).mean(axis=-1, keepdims=True)
        if gap.max(initial=0) < _GAP and np.abs(gradient + slack).max(initial=0) < 1e-9:
            # An expert whose slope stays negative has weight zero, which the path only approaches.
            w = np.where((belief == 0) & (w < 1e-6 * slack), 0, w)
            return w / w.sum(axis=-1, keepdims=True)
        aim = belief + np.maximum(_CENTRING * gap, _GAP / 10)
        hessian = shares.mT @ counted + (slack / w)[..., None] * np.eye(experts)
        step = np.linalg.solve(hessian, (gradient + aim / w)[..., None])[..., 0]
        slack_step = (aim - slack * step) / w - slack
        shrinkage = np.maximum(-step / w, -slack_step / slack).max(axis=-1, keepdims=True)
        length = _TO_BOUNDARY / np.maximum(shrinkage, _TO_BOUNDARY)
        w, slack = w + length * step, slack + length * slack_step
    raise FitError("The search for the stacking weights did not converge.")


def towards_first(weights: np.ndarray, gain: float, least: float = 0) -> np.ndarray:
    """Bayes' rule between these weights and the first expert alone, which they beat by `gain` nats.

    Experts that contain the first predict nearly as it does when it is right, and would share its weight.
    It keeps the weight `least` whatever the gain.
    """
    share = min(expit(gain - _HANDICAP), 1 - least)
    return share * weights + (1 - share) * np.eye(len(weights))[0]
