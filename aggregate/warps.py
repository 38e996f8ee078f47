"""Increasing maps of the line onto itself that undo skewness: a logarithm, continued by its tangents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, ndtr

from condmodel.normal_mixture import NormalMixture
from condmodel.predictive import Seed, per_row

# How far the logarithm goes on past the longer tail of the data, in ranges.
REACH = 2.0
_STRAIGHT = 1e-100  # stands for a bend of zero


@dataclass(frozen=True)
class Warp:
    """z = (h(u) − centre)/spread, with u = (y − edge)/width and h(u) = log(1 + bend·u)/bend on [0, REACH].

    Beyond that interval h is its tangent, so that every y has a density and every moment is finite. A bend of
    zero is a change of units. A negative width, with a negative spread, serves a long left tail.
    The fields may be arrays that broadcast against y.
    """

    edge: np.ndarray
    width: np.ndarray
    bend: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def standardising(cls, y: np.ndarray, bend: np.ndarray, margins: ArrayLike = (0, 0)) -> "Warp":
        """Gives y mean 0 and variance 1 along its first axis. A negative bend is for a long left tail.

        The edge lies beyond the least y, or the greatest, by that end's margin.
        """
        below, above = np.asarray(margins)
        low, high = y.min(axis=0) - below, y.max(axis=0) + above
        sign = np.where(bend < 0, -1.0, 1.0)
        edge, width = np.where(bend < 0, high, low), sign * np.where(high > low, high - low, 1)
        size = np.maximum(np.abs(bend), _STRAIGHT)
        z = cls(edge, width, size, np.zeros(()), np.ones(()))(y)
        return cls(edge, width, size, z.mean(axis=0), sign * np.where(high > low, z.std(axis=0), 1))

    @property
    def is_bent(self) -> bool:
        return bool(np.any(self.bend > _STRAIGHT))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        u = (y - self.edge) / self.width
        inner = np.clip(u, 0, REACH)
        bent = self.bend * inner
        return (np.log1p(bent) / self.bend + (u - inner) / (1 + bent) - self.centre) / self.spread

    def slope(self, y: np.ndarray) -> np.ndarray:
        """dz/dy."""
        inner = np.clip((y - self.edge) / self.width, 0, REACH)
        return 1 / ((1 + self.bend * inner) * self.width * self.spread)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        h = self.centre + self.spread * z
        inner = np.clip(h, 0, np.log1p(self.bend * REACH) / self.bend)
        bent = np.expm1(self.bend * inner)
        return self.edge + self.width * (bent / self.bend + (h - inner) * (1 + bent))


@dataclass(frozen=True)
class Warped:
    """The law of y, when warp(y) mixes normal laws by `shares`. `loc` and `scale` are (rows, components)."""

    warp: Warp
    loc: np.ndarray
    scale: np.ndarray
    shares: np.ndarray
    discrete = False

    @property
    def mean(self) -> np.ndarray:
        return self._moments[0]

    @property
    def variance(self) -> np.ndarray:
        return self._moments[1]

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.loc))
        return self._inner.log_prob(self.warp(values)) + np.log(self.warp.slope(values))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._inner.cdf(self.warp(per_row("y", y, len(self.loc))))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        return self.warp.inverse(self._inner.icdf(q))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.warp.inverse(self._inner.sample(rng, sample_shape))

    @property
    def _inner(self) -> NormalMixture:
        return NormalMixture(np.stack([self.loc, self.scale], axis=1), _unstacked, self.shares)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        warp = self.warp
        h, spread = warp.centre + warp.spread * self.loc, np.abs(warp.spread) * self.scale
        if warp.is_bent:
            first, second = _bent_moments(warp.bend * h, warp.bend * spread, np.log1p(warp.bend * REACH))
            # Where a component is too narrow for that difference, the map is straight across it.
            straight = (spread * np.exp(np.clip(warp.bend * h, 0, np.log1p(warp.bend * REACH)))) ** 2
            within = np.where(warp.bend * spread < 1e-4, straight, (second - first**2) / warp.bend**2)
            h, spread = (first - 1) / warp.bend, np.sqrt(np.maximum(within, 0))
        mean = h @ self.shares
        return warp.edge + warp.width * mean, warp.width**2 * (
            ((h - mean[:, None]) ** 2 + spread**2) @ self.shares
        )


def _unstacked(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pairs[:, 0], pairs[:, 1]


def _bent_moments(loc: np.ndarray, scale: np.ndarray, end: np.ndarray) -> np.ndarray:
    """E g and E g² for w ~ N(loc, scale²), where g(w) is eʷ on [0, end] and its tangents outside."""
    moments = np.zeros((2, *loc.shape))
    for knot, side in (0, -1), (end, 1):
        line, z = 1 + loc - knot, side * (loc - knot) / scale
        mass, bump = ndtr(z), side * scale * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        moments[0] += np.exp(knot) * (line * mass + bump)
        moments[1] += np.exp(2 * knot) * ((line**2 + scale**2) * mass + (line + 1) * bump)
    for power in (1, 2):
        # ∫ exp(power·w) dN over [0, end] tilts the mean. Each end's term is written so that none overflows.
        tilted = loc + power * scale**2
        for knot, side in (0, -1), (end, 1):
            z = (knot - tilted) / scale
            tail = np.exp(power * knot - ((knot - loc) / scale) ** 2 / 2) * erfcx(np.abs(z) / np.sqrt(2)) / 2
            moments[power - 1] += side * np.where(z > 0, -tail, tail)
        inside = (tilted >= 0) & (tilted < end)
        moments[power - 1] += inside * np.exp(np.where(inside, power * (loc + tilted) / 2, 0))
    return moments
