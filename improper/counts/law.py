"""A law on the counts that is known through its unnormalised log mass, summed in panels.

Up to about 50 the sum is literal. Beyond, a panel holds half a standard deviation of the family, and Gauss's
three-point rule for sums gives its mass to about 1e-7. So counts in the millions cost thousands of terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from condmodel.blocks import row_blocks
from condmodel.families import Family
from condmodel.pooling import whole_quantiles
from condmodel.predictive import Seed, levels, per_row


@lru_cache(maxsize=64)
def _edges(family: Family, octaves: int) -> np.ndarray:
    """The first count of each panel, until past 2^octaves."""
    edges = [0.0]
    while (y := edges[-1]) <= 2**octaves:
        spread = y / np.sqrt(family.curvature(np.log([y + 1])).item())
        edges.append(y + max(3, min(spread // 2, y // 16)))
    return np.array(edges)


def panel_end(family: Family, y: np.ndarray) -> np.ndarray:
    """The last count of the panel that holds each y."""
    edges = _edges(family, int(y.max()).bit_length())  # type: ignore[arg-type]
    return edges[np.searchsorted(edges, y, side="right")] - 1


def _rule(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights, along a last axis, that sum polynomials of degree 5 over first, …, stop − 1."""
    count = np.maximum(stop - first, 0)
    squared = np.maximum(3 * count**2 - 7, 0) / 20
    outer = count * (count**2 - 1) / 24 / np.maximum(squared, 0.25)
    nodes = (first + np.maximum(count - 1, 0) / 2)[..., None] + np.sqrt(squared)[..., None] * [-1, 0, 1]
    return nodes, np.stack([outer, count - 2 * outer, outer], axis=-1)


@dataclass(frozen=True)
class SummedCounts:
    """Masses ∝ exp(log_terms(row, y)). Past a row's `last` count they are 0 if `cut`, and else negligible."""

    log_terms: Callable[[np.ndarray, np.ndarray], np.ndarray]
    family: Family
    last: np.ndarray
    cut: bool
    discrete = True

    @property
    def log_normaliser(self) -> np.ndarray:
        return self._sums[0]

    @property
    def mean(self) -> np.ndarray:
        return self._sums[1]

    @property
    def variance(self) -> np.ndarray:
        return self._sums[2]

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.last))
        rows = np.broadcast_to(np.arange(len(self.last)), values.shape)
        possible = (values >= 0) & (values == np.floor(values)) & np.isfinite(values)
        if self.cut:
            possible &= values <= self.last[rows]
        terms = self.log_terms(rows, np.where(possible, values, 0)) - self.log_normaliser[rows]
        return np.where(possible, terms, -np.inf)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._by_block(per_row("y", y, len(self.last)), lambda cdf, values, _: cdf(values))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        level = levels(q, len(self.last))
        found = self._by_block(level, lambda cdf, at, last: whole_quantiles(cdf, at, 0 * at, last + 0 * at))
        return np.where(level < 1, found, self.last if self.cut else np.inf)

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.icdf(np.random.default_rng(rng).random((*sample_shape, len(self.last))))

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Rows of like range; their panels' edges; and (rows, panels, 3) nodes, weights and log terms."""
        octaves = np.frexp(self.last)[1]
        for octave in np.unique(octaves).tolist():
            alike, edges = np.flatnonzero(octaves == octave), _edges(self.family, octave)  # type: ignore[arg-type]
            edges = edges[: np.searchsorted(edges, self.last[alike].max(), side="right") + 1]
            # A range that is not cut may as well be summed to the common end.
            nodes, weights = _rule(
                edges[:-1], np.minimum(edges[1:], self.last.max() + 1 if self.cut else np.inf)
            )
            for block in row_blocks(len(alike), nodes.size, cells=2**15):
                rows = alike[block]
                yield rows, edges, nodes, weights, self.log_terms(rows[:, None, None], nodes)

    @cached_property
    def _sums(self) -> np.ndarray:
        sums = np.empty((3, len(self.last)))
        for rows, _, nodes, weights, terms in self._blocks():
            total = logsumexp(terms, axis=(1, 2), b=weights)
            masses = (weights * np.exp(terms - total[:, None, None])).reshape(len(rows), -1)
            mean = masses @ nodes.ravel()
            sums[:, rows] = total, mean, np.vecdot(masses, (nodes.ravel() - mean[:, None]) ** 2)
        return sums

    def _by_block(self, values: np.ndarray, apply: Callable[..., np.ndarray]) -> np.ndarray:
        """`apply(cdf, values, last)` for each block of rows, whose panels are summed once."""
        flat = values.reshape(-1, len(self.last))
        result = np.empty(flat.shape)
        for rows, edges, _, weights, terms in self._blocks():
            masses = (weights * np.exp(terms - self.log_normaliser[rows, None, None])).sum(axis=2)
            below = np.c_[np.zeros(len(rows)), np.cumsum(masses, axis=1)]
            result[:, rows] = apply(partial(self._cdf, rows, edges, below), flat[:, rows], self.last[rows])
        return result.reshape(values.shape)

    def _cdf(self, rows: np.ndarray, edges: np.ndarray, below: np.ndarray, y: np.ndarray) -> np.ndarray:
        stop = np.clip(np.floor(y) + 1, 0, self.last[rows])
        panel = np.searchsorted(edges, stop, side="right") - 1
        nodes, weights = _rule(edges[panel], stop)
        masses = weights * np.exp(self.log_terms(rows[:, None], nodes) - self.log_normaliser[rows, None])
        total = below[np.arange(len(rows)), panel] + masses.sum(axis=-1)
        return np.where(y >= self.last[rows], 1, np.minimum(total, 1))
