"""A fitted SMP for counts: the range of y that each query gets, and its law there."""

from dataclasses import dataclass

import numpy as np

from condmodel import limits
from condmodel.errors import InputError
from condmodel.problem import Problem
from improper.coordinates import check_range, in_user_units
from improper.counts.fits import Queries, VirtualFitter
from improper.counts.law import SummedCounts, panel_end
from improper.counts.path import follow

MAX_COUNT = 10**9
REACH = 2.0  # of "auto", in multiples of the largest training count
FURTHEST = 1_000  # of a query's own mean, likewise


def checked_max_count(max_count: object, y: np.ndarray) -> float | None:
    """The range as a number, or None for "auto"."""
    limits.check("counts in one row", int(y.max()), MAX_COUNT)
    if isinstance(max_count, str) and max_count == "auto":
        return None
    whole = (
        isinstance(max_count, int | float | np.number)
        and not isinstance(max_count, bool)
        and float(max_count) % 1 == 0
    )
    if not whole or not 1 <= max_count <= MAX_COUNT:  # type: ignore[operator]
        raise InputError(
            f"max_count must be 'auto' or a whole number from 1 to {MAX_COUNT:,}, not {max_count!r}."
        )
    if max_count < y.max():
        raise InputError(f"max_count is {max_count}, but y reaches {y.max():.0f}. Raise it, or use 'auto'.")
    return float(max_count)  # type: ignore[arg-type]


@dataclass(frozen=True)
class CountFit:
    fitter: VirtualFitter
    max_count: float | None

    @classmethod
    def fit(cls, problem: Problem, max_count: float | None) -> "CountFit":
        return cls(VirtualFitter.of(problem), max_count)

    def predict(self, X: np.ndarray, offset: np.ndarray | None) -> SummedCounts:
        """(34) on 0, …, `max_count`. Under "auto", larger counts share the fit of the range's last one."""
        queries, family = self._queries(X, offset), self.fitter.problem.family
        if self.max_count is not None:
            last = np.full(len(X), self.max_count)
            return SummedCounts(follow(self.fitter, queries, last).log_terms, family, last, cut=True)
        path = follow(self.fitter, queries, panel_end(family, self._range(queries, offset)))
        eta = path.at(np.arange(len(X)), path.last)[:, 0]
        if eta.max() > np.log(100 * MAX_COUNT):
            raise InputError(f"A query's mean count is over {MAX_COUNT:,}. Check its units, and its offset.")
        return SummedCounts(path.log_terms, family, np.maximum(path.last, self._beyond(eta, 10)), cut=False)

    def refit(self, X: np.ndarray, offset: np.ndarray | None, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes and intercepts of θ^(x,y), for y of shape (..., rows)."""
        queries = self._queries(X, offset).take(np.broadcast_to(np.arange(len(X)), y.shape).ravel())
        delta = self.fitter.fit(queries, y.ravel(), self.fitter.guess(queries, y.ravel()))[0]
        theta, problem = self.fitter.thetas(delta).reshape(*y.shape, -1, 1), self.fitter.problem
        slopes, intercepts = in_user_units(problem.design, X, theta)
        return slopes[..., 0], intercepts[..., 0] + problem.centre

    def _queries(self, X: np.ndarray, offset: np.ndarray | None) -> Queries:
        queries = self.fitter.queries(X, offset)
        check_range(np.vecdot(queries.rows, queries.rows))
        return queries

    def _beyond(self, eta: np.ndarray, spreads: float) -> np.ndarray:
        """A count that the family's law at eta passes about as rarely as a normal law passes `spreads`."""
        law = self.fitter.problem.family.predictive(eta[:, None])
        mean, variance = np.maximum(law.mean, 1e-300), law.variance
        return np.ceil(mean + spreads * np.sqrt(variance) + spreads**2 / 3 * variance / mean)

    def _range(self, queries: Queries, offset: np.ndarray | None) -> np.ndarray:
        """Past the training counts, at the query's own exposure if that is larger, and past its own law."""
        problem = self.fitter.problem
        largest = np.full(len(queries.eta), np.log1p(problem.y.max()))
        if offset is not None and problem.offset is not None:
            largest += np.maximum(offset + problem.centre - problem.offset.max(), 0)
        largest = np.minimum(largest, np.log(MAX_COUNT))
        own = self._beyond(np.minimum(queries.eta, largest + np.log(FURTHEST)), 4)
        return np.minimum(np.maximum(REACH * np.exp(largest), own), REACH * MAX_COUNT)
