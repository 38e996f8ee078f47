"""SMP, Mourtada's (27) and (34), for a user's NumPyro model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel.blocks import row_blocks
from condmodel.errors import InputError, positive
from condmodel.predictive import Categorical, Predictive, Seed, class_codes, levels, per_row
from condmodel.usermodel.estimator import UserModelEstimator
from condmodel.usermodel.screen import screen
from condmodel.validation import Sample
from improper.usermodel.fit import BaseFit
from improper.usermodel.grid import SplineDensity
from improper.usermodel.objective import VirtualLoss
from improper.usermodel.panelled import Panelled
from improper.usermodel.panels import cover
from improper.usermodel.support import log_numerators, read_support, tabulate


class SMP(UserModelEstimator):
    """f̃(y | x) ∝ f(y | x, θ) π(θ)^(1/(n+1)), where θ is the posterior mode given the sample and (x, y).

    That is (34) with the penalty −log π(θ)/(n+1), π being the prior's density in the model's declared
    coordinates. Flat priors give (27).

    Each query finds the values of y that hold its mass, at a cost of some tens to hundreds of fits:

    - A fixed list of values, or a binomial, takes them all.
    - Counts past a range share the virtual fit of its last one. The range ends at the first of 8, 17, 35, 71,
      … to reach 2(1 + the largest training count) and the base fit's mean plus four standard deviations. A
      `support` is consecutive integers, such as `range(80)`; others then have probability 0.
    - A continuous response takes its whole range, to within 10⁻¹⁴ of an end such as a Beta's 1. A `support`
      is a grid of 11 to 100,000 points, which bounds moments and quantiles.

    In `leverage`, the penalty is counted from its value where the unconstrained parameters are zero.

    Args:
        model: A NumPyro function `model(X, y=None)` whose likelihood factors over rows.
        site: The name of the response's sample site.
        support: None finds, for each query, the range of y that holds its mass; counts far above those
            of the sample share one virtual fit. Otherwise, for a count, all the values that it can take, and
            for a continuous response, a grid.
        classes: The labels that stand, in this order, for the values 0, 1, … of the response.
        tol: The error allowed in each log density. It is an error if `support` cannot meet it.
        columns: Names of a frame's columns, or "all". The model then reads them as `X["name"]`.

    Attributes:
        params_: The posterior mode given the sample alone, for each site.
        support_: The values of y at which virtual fits are made, or None if each query has its own.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        site: str = "y",
        support: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        tol: float = 1e-5,
        columns: Sequence[str] | str | None = None,
    ) -> None:
        self.model, self.site, self.support, self.classes, self.tol = model, site, support, classes, tol
        self.columns = columns

    def _fit(self, sample: Sample) -> None:
        """Find the base fit, from which every virtual fit starts."""
        tol = positive("tol", self.tol)
        n = len(sample.y) if sample.weights is None else sample.weights.sum()
        with self._adapted(sample) as rows:
            self.support_ = read_support(self.model_, self.support, self.classes_)
            self._base_fit = BaseFit.of(VirtualLoss.of(self.model_, rows, n), tol)
        self.params_ = self.model_.constrain(self._base_fit.minima[0].z)

    def _predict(self, X: np.ndarray) -> Predictive:
        """SMP's law of y, for each row of X."""
        law = self._law(X)
        if isinstance(law, Tabulated) and self.classes_ is not None:
            return self._on_classes(law.table - law.log_total[:, None])
        return law

    def leverage(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of the normaliser at each row of X, whose mean is the bound (28)."""
        return self._law(self._queries(X)).log_total

    def virtual_fits(self, X: ArrayLike, y: ArrayLike | None = None) -> dict[str, np.ndarray]:
        """θ^(x,y) for each site.

        Without y, its leading axes are the rows of X and the values of `support_`. Otherwise they are those
        of y, which is a scalar or has shape (..., rows).
        """
        queries = self._queries(X)
        if y is None:
            if self.support_ is None:
                raise InputError("Pass the virtual responses as y, or give the estimator a `support`.")
            rows, values = np.broadcast_arrays(np.arange(len(queries))[:, None], self.support_)
        else:
            given = per_row("y", y, len(queries), dtype=float if self._labels is None else None)
            rows, values = np.broadcast_arrays(np.arange(len(queries)), self._values(given))
        points = queries[rows.ravel()], values.ravel()
        found = screen(self.model_, *points)
        if not found.allowed.all():
            raise InputError(f"y holds a value that the site {self.site!r} cannot take.")
        return self.model_.constrain(self._base_fit.refit(*points, found.fixed).z.reshape(*values.shape, -1))

    def _left_out(self, X: ArrayLike, y: ArrayLike, offset: ArrayLike | None) -> np.ndarray:
        """All rows at once: each virtual fit drops the row at which it is made."""
        rows = self._queries(X)
        law = self._law(np.column_stack([rows, np.arange(len(rows))]))
        return law.log_prob(self._values(np.ravel(y)))

    def _values(self, y: np.ndarray) -> np.ndarray:
        return (y if self._labels is None else class_codes(np.asarray(self._labels), y)).astype(float)

    def _law(self, X: np.ndarray) -> "Tabulated | Panelled":
        rows = X.copy()
        if self.support_ is None:
            return Panelled(self._base_fit, rows, *cover(self._base_fit, rows))
        table, log_total = np.empty((len(rows), len(self.support_))), np.empty(len(rows))
        for block in row_blocks(len(rows), len(self.support_) * max(8, rows.shape[1])):
            table[block], log_total[block] = tabulate(self._base_fit, rows[block], self.support_)
        return Tabulated(self._base_fit, rows, self.support_, table, log_total)


@dataclass(frozen=True)
class Tabulated:
    """SMP's law for each row of `X`, from its log numerators `table` at `values`.

    For counts, `values` are all that y can be. On a grid, `log_prob` makes a virtual fit at y itself, so it
    is right between and beyond `values`; moments and quantiles are those of the law within their range.
    """

    base_fit: BaseFit
    X: np.ndarray
    values: np.ndarray
    table: np.ndarray
    log_total: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.base_fit.objective.model.discrete

    @property
    def mean(self) -> np.ndarray:
        return self._map(lambda law, _: law.mean, self.log_total)

    @property
    def variance(self) -> np.ndarray:
        return self._map(lambda law, _: law.variance, self.log_total)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        wanted = per_row("y", y, len(self.X))
        rows, flat = np.broadcast_to(np.arange(len(self.X)), wanted.shape).ravel(), wanted.ravel()
        column = np.searchsorted(self.values[:-1], flat)
        result = self.table[rows, column]
        missing = np.flatnonzero(self.values[column] != flat)
        if self.base_fit.objective.model.discrete:
            result[missing], missing = -np.inf, missing[:0]
        for block in row_blocks(len(missing), self.X.shape[1]) if len(missing) else []:
            index = missing[block]
            result[index] = log_numerators(self.base_fit, self.X[rows[index]], flat[index])
        return result.reshape(wanted.shape) - self.log_total

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._map(lambda law, at: law.cdf(at), per_row("y", y, len(self.X)))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        return self._map(lambda law, at: law.icdf(at), levels(q, len(self.X)))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.icdf(np.random.default_rng(rng).random((*sample_shape, len(self.X))))

    def _map(
        self, function: Callable[[Categorical | SplineDensity, np.ndarray], np.ndarray], at: np.ndarray
    ) -> np.ndarray:
        """Call function(law, arguments) on blocks of rows and of the leading axes of `at`."""
        flat = at.reshape(-1, len(self.X))
        result = np.empty(flat.shape)
        for rows in row_blocks(len(self.X), 8 * len(self.values)):
            table = self.table[rows] - self.log_total[rows, None]
            discrete = self.base_fit.objective.model.discrete
            law = Categorical(table, self.values) if discrete else SplineDensity(self.values, table)
            for lead in row_blocks(len(flat), table.size if discrete else 8 * len(table)):
                result[lead, rows] = function(law, flat[lead, rows])
        return result.reshape(at.shape)
