"""A count's law when its predictor is not known but normal: eta ~ N(loc, spread²), with the mean exp(eta).

Arguments broadcast against each other and against the family's scale, with one last axis for the nodes.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

_NEWTON_STEPS = 5
_REACH = 3.6  # the nodes lie at sinh(t) widths from the centre, for |t| up to this


def _stretched(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule after a change of variable that reaches a skewed law's long tail."""
    t, step = np.linspace(-_REACH, _REACH, count, retstep=True)
    return np.sinh(t), step * np.cosh(t)


def log_prob(family: Any, loc: np.ndarray, spread: np.ndarray, y: np.ndarray, nodes: int) -> np.ndarray:
    """By quadrature about the integrand's mode, which is as accurate in the tails as in the bulk."""
    precision, eta = spread**-2, np.log(y + 0.5)
    information = family.curvature(eta[..., None])[..., 0, 0]
    eta = (information * eta + precision * loc) / (information + precision)
    for _ in range(_NEWTON_STEPS):
        curvature = family.curvature(eta[..., None], y)[..., 0, 0] + precision
        slope = family.gradient(eta[..., None], y)[..., 0] - precision * (eta - loc)
        eta = eta + np.clip(slope / curvature, -3, 1)
    width, (points, weights) = curvature**-0.5, _stretched(nodes)
    eta = eta + width * points
    terms = family.log_prob(eta[..., None], y) - precision * (eta - loc) ** 2 / 2
    top = np.maximum(terms.max(axis=-1, keepdims=True), -1e300)
    total = np.exp(np.maximum(terms - top, -600)) @ weights
    return np.log(total) + (top + np.log(width / spread / math.sqrt(2 * math.pi)))[..., 0]


def cdf(at: Any, family: Any, loc: np.ndarray, spread: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`at(eta, kept)` is the probability of y or less, for the entries `kept`, at each node of eta.

    That falls from 1 to 0 over a short range of eta. Under a wider normal law, a normal step of the same
    place and width is integrated exactly, and only the difference by quadrature.
    """
    middle = np.log(y + 0.7)
    width = family.curvature(middle[..., None])[..., 0, 0] ** -0.5
    loc, spread, middle, width = np.broadcast_arrays(loc, spread, middle, width)
    result, narrow = np.empty(loc.shape[:-1]), (spread < width)[..., 0]
    points, weights = hermegauss(11)
    result[narrow] = at(loc[narrow] + spread[narrow] * points, narrow) @ weights / weights.sum()
    loc, spread, middle, width = (each[~narrow] for each in (loc, spread, middle, width))
    points, weights = _stretched(25)
    eta = middle + width * points
    density = np.exp(-(((eta - loc) / spread) ** 2) / 2) * width / spread / math.sqrt(2 * math.pi)
    step = ndtr((middle - loc) / np.hypot(spread, width))[:, 0]
    result[~narrow] = step + ((at(eta, ~narrow) - ndtr(-points)) * density) @ weights
    return result.clip(0, 1)
