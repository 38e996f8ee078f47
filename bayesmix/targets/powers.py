"""Every count's probability under a mixture of draws, as one matrix product.

Where log f(y | eta) = a(y) + b(eta) + y t(eta), as for Poisson counts and negative binomials of one scale,
f(y + k | eta) is f(y | eta) times the k-th power of exp t, up to a factor that all draws share.
"""

import math
from typing import Any

import numpy as np

_LONGEST_STRIDE = 16
_FLOOR = 300  # factors stay above e^−300, so that no product is subnormal
_SOUND = 1e-100  # above this sum, the floor does not show


@np.errstate(all="ignore")
def log_table(family: Any, eta: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray | None:
    """log Σₘ weights[m] f(y | eta[row, m]) for y under `size`, (size, rows). None if f has no such form."""
    stride = min(math.ceil(math.sqrt(size)), _LONGEST_STRIDE)
    counts = np.arange(math.ceil(size / stride) * stride * 1.0)
    known = family.log_prob(np.array([-1.0, 1.0])[:, None, None], counts)
    shared = known - known[:, :1] - counts * (known[:, 1:2] - known[:, :1]) if size > 1 else 0 * known
    if not np.allclose(shared[0], shared[1], rtol=1e-10, atol=1e-10):
        return None
    eta = np.minimum(eta, 100)[..., None]  # a larger mean gives these counts no probability either
    base = family.log_prob(eta, 0.0)
    slope = np.clip(family.log_prob(eta, 1.0) - base, -1e3, 1e3)
    base = base + np.log(weights)
    # A draw with an enormous mean must not set the unit of the powers.
    live = base + np.maximum(slope, 0) * size > base.max(axis=1, keepdims=True) - _FLOOR
    slope = np.where(live, slope, np.minimum(slope, 0))[:, None]
    anchors, powers = base[:, None] + counts[::stride, None] * slope, counts[:stride, None] * slope
    tops = [each.max(axis=2, keepdims=True) for each in (anchors, powers)]
    for each, top in zip((anchors, powers), tops, strict=True):
        np.exp(np.maximum(np.subtract(each, top, out=each), -_FLOOR, out=each), out=each)
    sums = anchors @ powers.mT
    if not (sums > _SOUND).all():
        return None
    return ((np.log(sums) + tops[0] + tops[1].mT).reshape(len(eta), -1) + shared[0])[:, :size].T
