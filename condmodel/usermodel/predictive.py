"""The mixture of a user's model over weighted draws, computed on demand and in blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import bracket_root, find_root

from condmodel import limits
from condmodel.errors import FitError
from condmodel.predictive import Seed, levels, per_row
from condmodel.usermodel.model import UserModel
from condmodel.usermodel.tiles import TILE_ROWS, crossed, paired, simulate

MAX_SUMMED_VALUES = 100_000
_SCANNED_VALUES = 64
_MOMENT_ERROR = 0.05  # the standard error allowed in a mean, over the mean absolute deviation of its terms


@dataclass(frozen=True)
class ModelMixture:
    """Σₘ weights[m] f(y | x, z[m]), for each row x of `X`."""

    model: UserModel
    X: np.ndarray
    z: np.ndarray
    weights: np.ndarray
    sampled: bool = False  # whether the draws stand for a law of z, and so give its moments with an error

    @property
    def discrete(self) -> bool:
        return self.model.discrete

    @property
    def mean(self) -> np.ndarray:
        """NaN where a few `sampled` draws decide it, as they do under a log link with a wide prior."""
        return self._moment(lambda rows: self._table("mean", rows))

    @property
    def variance(self) -> np.ndarray:
        def squares(rows: np.ndarray) -> np.ndarray:
            means = self._table("mean", rows)
            return self._table("variance", rows) + (means - self.weights @ means) ** 2

        return self._moment(squares)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.X))
        return self._average("log_prob", self._rows(values), values.ravel()).reshape(values.shape)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.X))
        return self._cdf(values.ravel(), self._rows(values)).reshape(values.shape)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        wanted = levels(q, len(self.X))
        level, rows = wanted.ravel(), self._rows(wanted)
        lower, upper = self._end("lower", rows), self._end("upper", rows)
        result = np.where(level == 0, lower, upper)
        inner = (level > 0) & (level < 1)
        if inner.any():
            search = self._search_integers if self.model.discrete else self._search_reals
            result[inner] = search(level[inner], rows[inner], lower[inner])
        return result.reshape(wanted.shape)

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        rng = np.random.default_rng(rng)
        result = np.empty((*sample_shape, len(self.X)))
        rows = self._rows(result)
        for block in _blocks(len(rows), 2**14):
            X = self.X[rows[block]]
            z = self.z[rng.choice(len(self.z), size=len(X), p=self.weights)]
            result.reshape(-1)[block] = simulate(self.model, z, X, rng)
        self._valid(result.ravel(), rows)
        return result

    def _rows(self, values: np.ndarray) -> np.ndarray:
        """The row of X to which each entry of `values` belongs."""
        return np.broadcast_to(np.arange(len(self.X)), values.shape).ravel()

    def _end(self, name: str, rows: np.ndarray) -> np.ndarray:
        return paired(self.model, name, self.z[0], self.X, self.X[:, 0])[rows]

    def _table(self, name: str, rows: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """A function of one row under each draw, (draws, rows)."""
        table = crossed(self.model, name, self.z, self.X[rows], np.zeros(len(rows)) if y is None else y)
        return self._valid(table, rows)

    def _valid(self, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if np.isnan(table).any():
            raise FitError(
                f"At query {rows[np.isnan(table).nonzero()[-1].min()]}, some draws give "
                f"{self.model.program.site!r} invalid arguments, such as a negative rate or scale. "
                "Use a link, such as exp, that is valid for every x."
            )
        return table

    @np.errstate(all="ignore")
    def _moment(self, terms: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean of terms over the draws, unless its error is far more than light tails would give."""
        result = np.empty(len(self.X))
        most = max(_MOMENT_ERROR, 4 * float(np.linalg.norm(self.weights)))
        for block in _blocks(len(self.X)):
            table = terms(np.arange(len(self.X))[block])
            mean = self.weights @ table
            gaps = self.weights[:, None] * np.abs(table - mean)
            unsure = self.sampled & (np.linalg.norm(gaps / gaps.sum(axis=0), axis=0) > most)
            result[block] = np.where(unsure & (gaps.max(axis=0) > 1e-3 * np.abs(mean)), np.nan, mean)
        return result

    def _average(self, name: str, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Average a function of one row over the draws; log densities are averaged as densities."""
        result = np.empty(len(y))
        for block in _blocks(len(y)):
            table = self._table(name, rows[block], y[block])
            if name != "log_prob":
                result[block] = self.weights @ table
            else:
                top = np.maximum(table.max(axis=0), -1e300)
                table -= top
                with np.errstate(divide="ignore"):
                    result[block] = top + np.log(self.weights @ np.exp(table, out=table))
        return result

    def _cdf(self, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if "cdf" in self.model.row or not self.model.discrete:
            return self._average("cdf", rows, y)
        lower, finite = self._end("lower", rows), y < np.inf
        counts = np.where(finite, np.maximum(np.floor(y) - lower + 1, 0), 0)
        limits.check("values summed for one cdf", int(min(counts.max(), 1e18)), MAX_SUMMED_VALUES)
        total = np.where(finite, 0.0, 1.0)
        for k in np.flatnonzero(counts):
            values = lower[k] + np.arange(counts[k])
            total[k] = np.exp(self._average("log_prob", np.full(len(values), rows[k]), values)).sum()
        return np.minimum(total, 1)

    def _search_integers(self, level: np.ndarray, rows: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """The least integer whose cdf reaches the level.

        Small counts are found by adding up probabilities. For others a range is doubled, and then halved.
        """
        low, high, total = lower - 1, np.full(len(level), np.inf), np.zeros(len(level))
        while len(todo := np.flatnonzero(np.isinf(high) & (low < lower + _SCANNED_VALUES))):
            total[todo] += np.exp(self._average("log_prob", rows[todo], low[todo] + 1))
            reached = total[todo] >= level[todo] * (1 - 1e-12)
            high[todo[reached]] = low[todo[reached]] + 1
            low[todo[~reached]] += 1
        while len(todo := np.flatnonzero((high - low > 1) & (low < 2**53))):
            doubled = 2 * low[todo] - lower[todo] + 4
            trial = np.where(np.isinf(high[todo]), doubled, np.floor((low[todo] + high[todo]) / 2))
            reached = self._cdf(trial, rows[todo]) >= level[todo] * (1 - 1e-12)
            high[todo[reached]], low[todo[~reached]] = trial[reached], trial[~reached]
        return high

    def _search_reals(self, level: np.ndarray, rows: np.ndarray, lower: np.ndarray) -> np.ndarray:
        def gap(y: np.ndarray, index: np.ndarray) -> np.ndarray:
            return self._cdf(y, rows[index]) - level[index]

        index, start = np.arange(len(level)), np.where(np.isfinite(lower), lower, 0)
        bracket = bracket_root(gap, start, start + 1, factor=8, args=(index,)).bracket
        return find_root(gap, bracket, args=(index,), tolerances={"fatol": 1e-13}).x


def _blocks(count: int, size: int = TILE_ROWS) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]
