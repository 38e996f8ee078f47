"""The predictive of weighted draws, for any family with one output and a numeric response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.targets import blurred
from bayesmix.targets.powers import log_table
from condmodel.blocks import map_blocks, row_blocks
from condmodel.pooling import real_quantiles, whole_quantiles
from condmodel.predictive import Seed, levels, per_row

_LARGEST_ETA = 30  # of a simulated count, beyond which rounding swamps a log probability
_NO_SPREAD = 1e-6
_MANY, _LONGEST_TABLE = 8, 4096  # this many counts a row are read from a table of all counts up to them
_SCANNED = 24  # quantiles up to this count are found by adding up probabilities

Terms = tuple[np.ndarray, np.ndarray]  # the mean and the deviation of the predictor, (rows, draws)


@dataclass(frozen=True)
class DrawnMixture:
    """Σₘ weights[m] f(y | eta), for each row of Z, where eta is `shift` plus what `terms` gives for draw m.

    Only a count's eta may have a spread. The family's scale, if it has one, may differ between draws.
    """

    family: Any
    Z: np.ndarray
    shift: np.ndarray
    terms: Callable[[np.ndarray], Terms]
    weights: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.family.response == "count"

    @property
    def mean(self) -> np.ndarray:
        return self._map(lambda terms, _: self._moments(*terms)[0] @ self.weights, self.shift)

    @property
    def variance(self) -> np.ndarray:
        def spread(terms: Terms, mean: np.ndarray) -> np.ndarray:
            means, variances = self._moments(*terms)
            total = (variances + (means - mean[:, None]) ** 2) @ self.weights
            return np.where(np.isinf(mean), np.inf, total)

        return self._map(spread, self.mean)

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        """A mean and a standard deviation that ignore the few draws with enormous means.

        They are those of the draw with the median predictor, widened by half of the means' central 68%.
        """
        by_weight: dict[str, Any] = {"weights": self.weights, "method": "inverted_cdf"}
        family = self.family
        if np.ndim(family.scale):
            family = replace(family, scale=np.quantile(family.scale, 0.5, **by_weight))

        def on_block(block: slice) -> np.ndarray:
            return np.quantile(self._terms(block)[0], [0.16, 0.5, 0.84], axis=1, **by_weight)

        etas = np.concatenate(map_blocks(on_block, self._blocks()), axis=1)
        low, middle, high = (family.predictive(eta[:, None]) for eta in etas)
        return middle.mean, np.sqrt(middle.variance + (high.mean - low.mean) ** 2 / 4)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.Z))
        flat = values.reshape(-1, len(self.Z))
        whole = self.discrete and len(flat) >= _MANY and (flat == np.abs(np.floor(flat))).all()
        if whole and flat.max() < min(4 * len(flat), _LONGEST_TABLE) and not np.ndim(self.family.scale):
            return np.take_along_axis(self._table(int(flat.max()) + 1), flat.astype(int), 0).reshape(
                values.shape
            )
        return self._map(self._log_prob, values)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._map(self._cdf, per_row("y", y, len(self.Z)))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        return self._map(self._count_quantile if self.discrete else self._quantile, levels(q, len(self.Z)))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        rng = np.random.default_rng(rng)
        chosen = rng.choice(len(self.weights), (*sample_shape, len(self.Z)), p=self.weights)
        loc, spread = (
            self._map(lambda terms, draw, k=k: terms[k][np.arange(len(draw)), draw], chosen)  # type: ignore[misc]
            for k in (0, 1)
        )
        eta = np.minimum(rng.normal(loc, spread), _LARGEST_ETA) if self.discrete else loc
        return self._family(chosen.ravel()).predictive(eta.reshape(-1, 1)).sample(rng).reshape(chosen.shape)

    @np.errstate(all="ignore")
    def log_terms(self, terms: Terms, y: np.ndarray, nodes: int = 25) -> np.ndarray:
        """The log density under each draw, (rows, draws), of one possible value for each row."""
        (loc, spread), y = terms, y[:, None]
        table = self.family.log_prob(loc[..., None], y)
        if len(wide := np.flatnonzero(spread.max(axis=0) > _NO_SPREAD)):
            spread = np.maximum(spread[:, wide, None], _NO_SPREAD)
            family = self._family(wide[:, None])
            table[:, wide] = blurred.log_prob(family, loc[:, wide, None], spread, y[..., None], nodes)
        return np.where(np.isnan(table), -np.inf, table)

    @np.errstate(divide="ignore")
    def _log_prob(self, terms: Terms, y: np.ndarray) -> np.ndarray:
        possible = np.isfinite(y) & ((y >= 0) & (y == np.floor(y)) if self.discrete else True)
        table = self.log_terms(terms, np.where(possible, y, 0))
        top = np.maximum(table.max(axis=1), -1e300)
        return top + np.log(possible * (np.exp(table - top[:, None]) @ self.weights))

    def _table(self, size: int) -> np.ndarray:
        """The log probabilities of 0, …, size − 1: (size, rows)."""

        def on_block(block: slice) -> np.ndarray:
            loc, spread = self._terms(block)
            wide = spread.max(axis=0) > _NO_SPREAD
            table = None if wide.all() else log_table(self.family, loc[:, ~wide], self.weights[~wide], size)
            if table is not None and not wide.any():
                return table
            kept = wide | (table is None)
            rest, terms = replace(self, weights=self.weights[kept]), (loc[:, kept], spread[:, kept])
            others = np.array([rest._log_prob(terms, np.full(len(loc), y)) for y in np.arange(size * 1.0)])
            return others if table is None else np.logaddexp(table, others)

        return np.concatenate(map_blocks(on_block, self._blocks()), axis=1)

    def _cdf(self, terms: Terms, y: np.ndarray) -> np.ndarray:
        loc, spread = terms
        draws, values = np.broadcast_arrays(np.arange(loc.shape[1]), y[:, None])

        def at(eta: np.ndarray, kept: np.ndarray) -> np.ndarray:
            if not eta.size:
                return eta
            law = self._family(draws[kept].repeat(eta.shape[1])).predictive(eta.reshape(-1, 1))
            return law.cdf(values[kept].repeat(eta.shape[1])).reshape(eta.shape)

        table, sharp = np.empty(loc.shape), (spread <= _NO_SPREAD) | (values < 0) | np.isinf(values)
        table[sharp] = at(loc[sharp, None], sharp)[:, 0]
        if not sharp.all():
            draws, values = draws[~sharp], np.floor(values[~sharp])
            normal = loc[~sharp, None], spread[~sharp, None]
            table[~sharp] = blurred.cdf(at, self._family(draws[:, None]), *normal, values[:, None])
        return np.minimum(table @ self.weights, 1)

    def _quantile(self, terms: Terms, level: np.ndarray) -> np.ndarray:
        each = self._laws(terms[0]).icdf(level.repeat(len(self.weights))).reshape(len(level), -1)
        return real_quantiles(lambda y: self._cdf(terms, y), level, each.min(axis=1), each.max(axis=1))

    def _count_quantile(self, terms: Terms, level: np.ndarray) -> np.ndarray:
        low, total = np.zeros((2, len(level)))
        todo = np.flatnonzero((level > 0) & (terms[0] @ self.weights < np.log(_SCANNED / 2)))
        while len(todo := todo[(low[todo] < _SCANNED) & (total[todo] < level[todo])]):
            total[todo] += np.exp(self._log_prob((terms[0][todo], terms[1][todo]), low[todo]))
            low[todo] += total[todo] < level[todo]
        if len(todo := np.flatnonzero((total < level) | (level == 1))):
            own, ends = (terms[0][todo], terms[1][todo]), (low[todo], np.full(len(todo), np.inf))
            low[todo] = whole_quantiles(lambda y: self._cdf(own, y), level[todo], *ends)
        return low

    def _moments(self, loc: np.ndarray, spread: np.ndarray) -> Terms:
        """The mean and the variance of y under each draw."""
        if not self.discrete:
            return self._laws(loc).mean.reshape(loc.shape), self._laws(loc).variance.reshape(loc.shape)
        mean, extra = np.exp(loc + spread**2 / 2), 0 if self.family.scale is None else self.family.scale**2
        return mean, mean + mean**2 * ((1 + extra) * np.exp(spread**2) - 1)

    def _family(self, draws: np.ndarray) -> Any:
        scale = self.family.scale
        return replace(self.family, scale=scale[draws]) if np.ndim(scale) else self.family

    def _laws(self, eta: np.ndarray) -> Any:
        """One law for each entry of eta, (rows, draws)."""
        return self._family(np.tile(np.arange(eta.shape[1]), len(eta))).predictive(eta.reshape(-1, 1))

    def _terms(self, block: slice) -> Terms:
        loc, spread = self.terms(self.Z[block])
        return loc + self.shift[block, None], spread

    def _blocks(self) -> list[slice]:
        return row_blocks(len(self.Z), len(self.weights), cells=2**15)

    def _map(self, function: Callable[[Terms, np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        """Call function(terms, one value a row) on each block of rows and each leading index."""
        flat = values.reshape(-1, len(self.Z))

        @np.errstate(over="ignore", invalid="ignore")
        def on_block(block: slice) -> np.ndarray:
            terms = self._terms(block)
            return np.stack([function(terms, each) for each in flat[:, block]])

        return np.concatenate(map_blocks(on_block, self._blocks()), axis=1).reshape(values.shape)
