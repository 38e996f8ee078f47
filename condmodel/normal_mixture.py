"""A mixture of normal laws for each query row, computed on demand and in blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root
from scipy.special import logsumexp, ndtr, ndtri

from condmodel.blocks import map_blocks, row_blocks
from condmodel.predictive import Seed, levels, per_row

Scale = np.ndarray | float
BlockFunction = Callable[[np.ndarray, Scale, np.ndarray], np.ndarray]

# Terms are kept above e^−500, clear of subnormal numbers, which changes no sum above the second bound.
_UNDERFLOW, _EXACT_ABOVE = 500, 1e-190
_LEAST_PROBIT = -28  # below it, that floor would show in a density
_HALLEY_STEPS = 8
_LAST_STEP = 2e-4  # in deviations of the narrowest component; it leaves an error of about its cube


@dataclass(frozen=True)
class NormalMixture:
    """Σₘ weights[m] N(loc[row, m], scale[row, m]²), for each row of `Z`.

    `components` takes some rows of Z to their `loc`, (rows, M), and a `scale` that broadcasts to it.
    """

    Z: np.ndarray
    components: Callable[[np.ndarray], tuple[np.ndarray, Scale]]
    weights: np.ndarray
    discrete = False

    @property
    def mean(self) -> np.ndarray:
        return self._map(lambda loc, scale, _: loc @ self.weights, np.zeros(len(self.Z)))

    @property
    def variance(self) -> np.ndarray:
        def spread(loc: np.ndarray, scale: Scale, mean: np.ndarray) -> np.ndarray:
            return ((loc - mean) ** 2 + scale**2) @ self.weights

        return self._map(spread, self.mean)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        def on_block(loc: np.ndarray, scale: Scale, values: np.ndarray) -> np.ndarray:
            rate, heights = np.sqrt(0.5) / scale, self.weights / (np.sqrt(2 * np.pi) * scale)
            tallest = heights.max(axis=-1, keepdims=True)
            heights = heights / tallest
            sums, terms = np.empty(values.shape), np.empty(loc.shape)
            for total, at in zip(sums, values, strict=True):
                np.subtract(loc, at[:, None], out=terms)
                terms *= rate
                np.square(terms, out=terms)
                np.minimum(terms, _UNDERFLOW, out=terms)
                np.vecdot(np.exp(np.negative(terms, out=terms), out=terms), heights, out=total)
            logs = np.log(sums)
            # Far from every component the sum underflows, and is taken again in log space.
            for at, log, far in zip(values, logs, sums < _EXACT_ABOVE, strict=True):
                if far.any():
                    exponents = -(((loc - at[:, None]) * rate)[far] ** 2)
                    log[far] = logsumexp(exponents, axis=1, b=np.broadcast_to(heights, loc.shape)[far])
            return logs + np.log(tallest[..., 0])

        return self._map_blocks(on_block, per_row("y", y, len(self.Z)))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.Z))
        return self._map(lambda loc, scale, at: ndtr((at - loc) / scale) @ self.weights, values)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        def quantile(loc: np.ndarray, scale: Scale, level: np.ndarray) -> np.ndarray:
            # Lower tails keep their digits, so an upper quantile is a lower one of the mirrored law.
            sign, probit = np.where(level > 0.5, -1.0, 1.0), -np.abs(ndtri(level[:, 0]))
            inner = np.isfinite(probit)
            scale = np.broadcast_to(scale, loc.shape)
            root = _lower_quantiles(sign * loc, scale, self.weights, np.where(inner, probit, 0))
            return sign[:, 0] * np.where(inner, root, probit)

        return self._map(quantile, levels(q, len(self.Z)))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        rng = np.random.default_rng(rng)
        shape = (*sample_shape, len(self.Z))
        chosen = rng.choice(len(self.weights), size=shape, p=self.weights)

        def pick(values: np.ndarray, index: np.ndarray) -> np.ndarray:
            return np.take_along_axis(values, index, axis=1)[:, 0]

        locs = self._map(lambda loc, _, index: pick(loc, index), chosen)
        scales = self._map(lambda loc, scale, index: pick(np.broadcast_to(scale, loc.shape), index), chosen)
        return locs + scales * rng.standard_normal(shape)

    def _map(self, function: BlockFunction, values: np.ndarray) -> np.ndarray:
        """Call function(loc, scale, column of values) on each block of rows and each leading index."""

        def on_block(loc: np.ndarray, scale: Scale, values: np.ndarray) -> np.ndarray:
            return np.stack([function(loc, scale, value[:, None]) for value in values])

        return self._map_blocks(on_block, values)

    def _map_blocks(self, function: BlockFunction, values: np.ndarray) -> np.ndarray:
        """Call function(loc, scale, values of shape (any, rows)) on each block of rows."""
        flat = values.reshape(-1, len(self.Z))
        blocks = row_blocks(len(self.Z), len(self.weights), cells=2**15)
        results = map_blocks(lambda block: function(*self.components(self.Z[block]), flat[:, block]), blocks)
        return np.concatenate(results, axis=1).reshape(values.shape)


@np.errstate(all="ignore")
def _lower_quantiles(
    loc: np.ndarray, scale: np.ndarray, weights: np.ndarray, probit: np.ndarray
) -> np.ndarray:
    """Where Φ⁻¹ of each row's cdf is `probit`. That is nearly a line, which Halley's steps solve in two.

    Rows with gaps between their components may not settle, and are then bracketed.
    """
    rate = 1 / scale
    heights = weights * rate
    root = (np.vecdot(heights, loc) + probit) / heights.sum(axis=1)
    close, todo = _LAST_STEP / rate.max(axis=1), np.arange(len(loc))
    for _ in range(_HALLEY_STEPS):
        rows: Any = todo if len(todo) < len(loc) else slice(None)
        gap = (root[rows, None] - loc[rows]) * rate[rows]
        found = ndtri(ndtr(gap) @ weights)
        terms = np.exp(-0.5 * np.minimum(gap * gap, 2 * _UNDERFLOW)) * heights[rows]
        density = terms.sum(axis=1)
        slope = density * np.exp(found**2 / 2)
        bend = found * slope - np.vecdot(terms * gap, rate[rows]) / density
        step = (probit[rows] - found) / slope
        root[rows] += step / np.clip(1 + step * bend / 2, 0.5, 2)
        if not len(todo := todo[~((np.abs(step) < close[rows]) & (found > _LEAST_PROBIT))]):
            return root

    def excess(at: np.ndarray, row: np.ndarray) -> np.ndarray:
        return ndtr((at[:, None] - loc[row]) * rate[row]) @ weights / ndtr(probit[row]) - 1

    each = loc[todo] + scale[todo] * probit[todo, None]
    bracket = (each - scale[todo]).min(axis=1), (each + scale[todo]).max(axis=1)
    root[todo] = find_root(excess, bracket, args=(todo,), tolerances={"fatol": 1e-13}).x
    return root
