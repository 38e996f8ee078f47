"""The forms in which the experts see the columns. None of them looks at y."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aggregate.warps import Warp
from condmodel.kernels import FREQUENCIES, Ranks, cosines
from condmodel.tuning.shapes import NOVELTY

_BENDS = np.array([0, 1, 3, 10, 30, 100, 300, 1000.0])
_MILD_SKEWNESS = 0.5
_MOST_CURVES = 600
_FARTHEST = 1e6  # in deviations; squares of it are still exact enough
_ROUNDING = 1e-6  # a relative difference from a constant that float32 could make


@dataclass(frozen=True)
class Views:
    """Some rows, as standardised columns, as those with their skewness undone, and as cosines of ranks."""

    plain: np.ndarray
    even: np.ndarray
    curves: np.ndarray

    def __len__(self) -> int:
        return len(self.plain)

    def __getitem__(self, rows: np.ndarray | slice) -> "Views":
        return Views(self.plain[rows], self.even[rows], self.curves[rows])


class Novelty(NamedTuple):
    """How far each row lies outside the training range, in deviations: root mean squares over the columns."""

    beyond: np.ndarray  # of the columns that varied
    unseen: np.ndarray  # of those that were constant


@dataclass(frozen=True)
class Viewer:
    """Makes `Views`. Constant columns are dropped; curve j is of column `owners[j]`, at `frequencies[j]`."""

    extremes: np.ndarray
    varying: np.ndarray
    plain: Warp
    even: Warp
    ranks: Ranks
    owners: np.ndarray
    frequencies: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray) -> "Viewer":
        extremes = np.array([X.min(axis=0), X.max(axis=0)])
        varying = np.flatnonzero(extremes[1] > extremes[0])
        X = X[:, varying]
        ranks = Ranks.fit(X)
        distinct = np.array([len(knots) for knots in ranks.knots], dtype=int)
        each = np.where(distinct > 2, np.minimum(distinct - 1, _MOST_CURVES // max(1, sum(distinct > 2))), 0)
        owners, orders = np.nonzero(np.arange(FREQUENCIES) < each[:, None])
        plain = Warp.standardising(X, np.zeros(len(varying)))
        even = Warp.standardising(X, np.where(distinct > 2, _evening_bends(plain(X)), 0))
        return cls(extremes, varying, plain, even, ranks, owners, orders + 1)

    def __call__(self, X: np.ndarray) -> Views:
        X = X[:, self.varying]
        plain, even = (np.clip(warp(X), -_FARTHEST, _FARTHEST) for warp in (self.plain, self.even))
        return Views(plain, even, cosines(self.ranks(X)[:, self.owners], self.frequencies))

    def novelty(self, X: np.ndarray, views: Views) -> Novelty:
        """`views` are those of X. A cell is as far out as the nearer of its two views says."""
        edges, (low, high), d = self(self.extremes), self.extremes, max(len(self.varying), 1)
        plain, even = (
            np.abs(view - np.clip(view, *edge))
            for view, edge in ((views.plain, edges.plain), (views.even, edges.even))
        )
        new = ~np.isclose(X[:, low == high], low[low == high], rtol=_ROUNDING, atol=0)
        return Novelty(
            np.linalg.norm(np.minimum(plain, even), axis=1) / np.sqrt(d),
            NOVELTY * np.sqrt(new.sum(axis=1) / d),
        )


def _evening_bends(Z: np.ndarray) -> np.ndarray:
    """For each standardised column, the least bend that leaves its skewness mild."""
    signs = np.sign(np.vecdot((Z * Z).T, Z.T))
    bends, skewed = np.zeros(Z.shape[1]), np.arange(Z.shape[1])
    for bend in _BENDS:
        bends[skewed] = bend * signs[skewed]
        warped = Warp.standardising(Z[:, skewed], bends[skewed])(Z[:, skewed])
        skewed = skewed[signs[skewed] * np.vecdot((warped * warped).T, warped.T) > _MILD_SKEWNESS * len(Z)]
    return bends


@dataclass(frozen=True)
class Training:
    """The training rows, less y. Rows of one group are always left out together."""

    columns: Viewer
    views: Views
    groups: np.ndarray | None
    rng: np.random.Generator

    def __len__(self) -> int:
        return len(self.views)

    def part(self, rows: np.ndarray) -> "Training":
        return replace(
            self, views=self.views[rows], groups=None if self.groups is None else self.groups[rows]
        )

    def folds(self, count: int) -> list[np.ndarray]:
        """A new random partition into `count` masks, or into as many as there are groups."""
        units = np.arange(len(self)) if self.groups is None else self.groups
        places = self.rng.permutation(units.max() + 1)[units]
        return [places % count == fold for fold in range(min(count, units.max() + 1))]

    def some(self, mask: np.ndarray, most: int) -> np.ndarray:
        """The rows of `mask`, or a random `most` of them."""
        rows = np.flatnonzero(mask)
        return rows if len(rows) <= most else self.rng.choice(rows, most, replace=False)

    def worth(self, errors: np.ndarray) -> float:
        """How many independent rows one row is worth, when errors (any, rows) are alike within groups."""
        if self.groups is None:
            return 1.0
        sums = np.array([np.bincount(self.groups, error) for error in errors])
        return float(np.sum(errors**2) / max(np.sum(sums**2), np.sum(errors**2), 1e-300)) or 1.0
