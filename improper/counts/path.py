"""The numerator of (34) at every count, from virtual fits at a few.

A virtual fit matters only through its predictor η at the query and its penalty λ‖θ‖². Both are smooth in
u = log(1 + y/c), c being the query's `inertia`, so between two fits they are cubic Hermite polynomials.
A stretch is halved until the fit at its middle is where the polynomial put it, or it holds no other count.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from condmodel.families import Family
from improper.counts.fits import Queries, VirtualFitter

TOLERANCE = 1e-6  # on each log numerator, as a share of its size where that is over 1
_GAIN = 8  # halving a stretch divides a cubic's error by 16; half of that is counted on
_KEY = 2**32  # above every count


class Knots(NamedTuple):
    """Virtual fits. A row of `value` is η, the penalty and δ, and `slope` is its derivative in `u`."""

    query: np.ndarray
    y: np.ndarray
    u: np.ndarray
    value: np.ndarray
    slope: np.ndarray

    def take(self, which: Any) -> "Knots":
        return Knots(*(column[which] for column in self))


def _joined(parts: list[Knots]) -> Knots:
    return Knots(*map(np.concatenate, zip(*parts, strict=True)))


def _between(left: Knots, right: Knots, u: np.ndarray) -> np.ndarray:
    width = (right.u - left.u)[..., None]
    t = (u - left.u)[..., None] / width
    rise, first = right.value - left.value, width * left.slope
    bend = width * right.slope + first - 2 * rise
    return left.value + t * (first + t * (rise - first + (t - 1) * bend))


@dataclass(frozen=True)
class Path:
    """Each query's knots from 0 to its `last` count, in order. Past that count the last fit is kept."""

    family: Family
    knots: Knots
    inertia: np.ndarray
    last: np.ndarray

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.knots.query * _KEY + self.knots.y.astype(np.int64)

    def at(self, query: np.ndarray, y: np.ndarray) -> np.ndarray:
        """η and the penalty, along a last axis."""
        knots, y = self.knots, np.minimum(y, self.last[query])
        keys = query * _KEY + np.minimum(y, self.last[query] - 1).astype(np.int64)
        left = np.searchsorted(self._keys, keys, side="right") - 1
        return _between(knots.take(left), knots.take(left + 1), np.log1p(y / self.inertia[query]))

    def log_terms(self, query: np.ndarray, y: np.ndarray) -> np.ndarray:
        value = self.at(query, y)
        return self.family.log_prob(value[..., :1], y) - value[..., 1]


def follow(fitter: VirtualFitter, queries: Queries, last: np.ndarray) -> Path:
    """The path of each query from the count 0 to its `last`, which is at least 1."""
    family, lam, inertia = fitter.problem.family, fitter.problem.lam, fitter.inertia(queries)

    def fitted(query: np.ndarray, y: np.ndarray, start: np.ndarray | None = None) -> Knots:
        these, c = queries.take(query), inertia[query]
        delta, slope = fitter.fit(these, y, fitter.guess(these, y) if start is None else start)
        theta, slope = fitter.thetas(delta), slope * (y + c)[:, None]
        return Knots(
            query,
            y,
            np.log1p(y / c),
            np.c_[these.eta + np.vecdot(these.rows, delta), lam * np.vecdot(theta, theta), delta],
            np.c_[np.vecdot(these.rows, slope), 2 * lam * np.vecdot(theta @ fitter.whitener, slope), slope],
        )

    def allowance(left: Knots, right: Knots) -> tuple[np.ndarray, np.ndarray]:
        """The error allowed on a stretch, and the most by which an error in η is multiplied there."""
        ends = [(end.value[:, :1], end.y) for end in (left, right)]
        low, high = (family.gradient(*end)[:, 0] for end in ends)
        depth = np.minimum(*(-family.log_prob(*end) for end in ends)) * (low * high > 0)
        return TOLERANCE * np.maximum(depth, 1), np.maximum(np.abs(low), np.abs(high))

    every = np.arange(len(last))
    left, right = fitted(every, np.zeros(len(last))), fitted(every, last)
    found, rough = [left, right], np.ones(len(last), bool)
    while (rough := rough & (right.y - left.y > 1)).any():
        left, right = left.take(rough), right.take(rough)
        c = inertia[left.query]
        y = np.clip(np.round(c * np.expm1((left.u + right.u) / 2)), left.y + 1, right.y - 1)
        guess = _between(left, right, np.log1p(y / c))
        found.append(middle := fitted(left.query, y, guess[:, 2:]))
        # A cubic's error goes as t²(1 − t)², and rounding y may have moved t from the middle.
        t = (middle.u - left.u) / (right.u - left.u)
        error = np.tile(np.abs(middle.value - guess)[:, :2].T / (4 * t * (1 - t)) ** 2, 2)
        left, right = _joined([left, middle]), _joined([middle, right])
        allowed, factor = allowance(left, right)
        rough = (factor * error[0] + error[1]) * (2 * np.r_[t, 1 - t]) ** 4 > _GAIN * allowed
    knots = _joined([part._replace(value=part.value[:, :2], slope=part.slope[:, :2]) for part in found])
    return Path(family, knots.take(np.lexsort((knots.y, knots.query))), inertia, last)
