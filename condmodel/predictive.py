"""Predictive distributions: one law for each query row, in the user's labels and units.

Names follow NumPyro. An argument `y` or `q` is a scalar or has shape (..., rows).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from condmodel.errors import InputError
from condmodel.pooling import Interleaved, Pool, real_quantiles, whole_quantiles

Seed = np.random.Generator | int | None


class Predictive(Protocol):
    """What `predict_dist` returns, and all that scoring sees."""

    @property
    def discrete(self) -> bool:
        """Whether `log_prob` is of a probability. If not, it is of a density."""

    @property
    def mean(self) -> np.ndarray:
        """The mean of each row's law."""

    @property
    def variance(self) -> np.ndarray:
        """The variance of each row's law."""

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        """The log density or log probability at y: one value, or of shape (..., rows)."""

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """The probability of y or less."""

    def icdf(self, q: ArrayLike) -> np.ndarray:
        """The quantile of level q."""

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        """Draws of shape (*sample_shape, rows)."""


def per_row(name: str, values: ArrayLike, rows: int, dtype: Any = float) -> np.ndarray:
    """Broadcast an argument to (..., rows), refusing NaN, and a column that would pair all with all."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} contains masked values.")
    array = np.asarray(values, dtype=dtype)
    is_column = array.shape == (rows, 1) and rows > 1
    if is_column or (array.ndim and array.shape[-1] not in (1, rows) and rows != 1):
        raise InputError(f"{name} has shape {array.shape}; its last axis must match the {rows} query rows.")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError(f"{name} contains NaN.")
    return np.broadcast_to(array, np.broadcast_shapes(array.shape, (rows,)))


def levels(q: ArrayLike, rows: int) -> np.ndarray:
    """Broadcast quantile levels to (..., rows)."""
    array = per_row("q", q, rows)
    if ((array < 0) | (array > 1)).any():
        raise InputError("q must lie between 0 and 1.")
    return array


def class_codes(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The position of each label in `classes`."""
    codes = np.full(y.shape, -1)
    for code, label in enumerate(classes):
        codes[y == label] = code
    if (codes < 0).any():
        unknown = y[codes < 0][:1].tolist()[0]
        raise InputError(f"The label {unknown!r} is not among the classes {classes.tolist()}.")
    return codes


@dataclass(frozen=True)
class Normal:
    """N(loc, scale²) for each row. An infinite scale has density zero everywhere."""

    loc: np.ndarray
    scale: np.ndarray | float
    discrete = False

    @property
    def mean(self) -> np.ndarray:
        return self.loc

    @property
    def variance(self) -> np.ndarray:
        return np.broadcast_to(self.scale, self.loc.shape) ** 2

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return -0.5 * (self._standard(y) ** 2 + np.log(2 * np.pi)) - np.log(self.scale)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return ndtr(self._standard(y))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        standard = ndtri(levels(q, len(self.loc)))
        return self.loc + np.where(standard == 0, 0, self.scale) * standard

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        noise = np.random.default_rng(rng).standard_normal((*sample_shape, len(self.loc)))
        return self.loc + self.scale * noise

    def _standard(self, y: ArrayLike) -> np.ndarray:
        return (per_row("y", y, len(self.loc)) - self.loc) / self.scale


@dataclass(frozen=True)
class Categorical:
    """A law on the labels `classes`, from `log_probs` of shape (rows, classes).

    `cdf` and `icdf` take the labels in their order in `classes`, or in that of the positions `ranked`.
    """

    log_probs: np.ndarray
    classes: np.ndarray
    ranked: np.ndarray | None = None
    discrete = True

    @property
    def probs(self) -> np.ndarray:
        return np.exp(self.log_probs)

    @property
    def mean(self) -> np.ndarray:
        return self.probs @ self._numbers()

    @property
    def variance(self) -> np.ndarray:
        return np.sum(self.probs * (self._numbers() - self.mean[:, None]) ** 2, axis=1)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return self._at(self.log_probs, y)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        labels = per_row("y", y, len(self.log_probs), dtype=None)
        classes, probs = self._in_order()
        if (classes[:-1] < classes[1:]).all():
            return np.sum(probs * (classes <= labels[..., None]), axis=-1)
        return np.cumsum(probs, axis=1)[np.arange(len(probs)), class_codes(classes, labels)]

    def icdf(self, q: ArrayLike) -> np.ndarray:
        classes, probs = self._in_order()
        below = np.cumsum(probs[:, :-1], axis=1) < levels(q, len(probs))[..., None]
        return classes[below.sum(axis=-1)]

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.icdf(np.random.default_rng(rng).random((*sample_shape, len(self.log_probs))))

    def _in_order(self) -> tuple[np.ndarray, np.ndarray]:
        order = slice(None) if self.ranked is None else self.ranked
        return self.classes[order], self.probs[:, order]

    def _at(self, table: np.ndarray, y: ArrayLike) -> np.ndarray:
        codes = class_codes(self.classes, per_row("y", y, len(table), dtype=None))
        return table[np.arange(len(table)), codes]

    def _numbers(self) -> np.ndarray:
        if self.classes.dtype.kind not in "biuf":
            raise InputError("Labels that are text have no mean or variance. Use `probs`.")
        return self.classes.astype(float)


@dataclass(frozen=True)
class Counts:
    """A law on 0, 1, …, K − 1, from normalised `log_probs` of shape (rows, K). Other values have none."""

    log_probs: np.ndarray
    discrete = True

    @property
    def probs(self) -> np.ndarray:
        return np.exp(self.log_probs)

    @property
    def mean(self) -> np.ndarray:
        return self.probs @ np.arange(self.log_probs.shape[1], dtype=float)

    @property
    def variance(self) -> np.ndarray:
        return np.vecdot(self.probs, (np.arange(self.log_probs.shape[1]) - self.mean[:, None]) ** 2)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.log_probs))
        column = self._column(values)
        return np.where(column == values, self.log_probs[np.arange(len(self.log_probs)), column], -np.inf)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.log_probs))
        return np.where(values < 0, 0, self._sums[np.arange(len(self.log_probs)), self._column(values)])

    def icdf(self, q: ArrayLike) -> np.ndarray:
        level = levels(q, len(self.log_probs))
        last = np.full(level.shape, self.log_probs.shape[1] - 1.0)
        return whole_quantiles(self.cdf, level, np.zeros(level.shape), last)

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.icdf(np.random.default_rng(rng).random((*sample_shape, len(self.log_probs))))

    @cached_property
    def _sums(self) -> np.ndarray:
        sums = np.cumsum(self.probs, axis=1)
        return sums / sums[:, -1:]

    def _column(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, 0, self.log_probs.shape[1] - 1).astype(int)


class Pooled:
    """A law whose rows are weighted sums of the rows of `terms`, as `pool` groups them."""

    def __init__(self, terms: Any, pool: Pool) -> None:
        self.terms, self.pool = terms, pool

    @property
    def discrete(self) -> bool:
        return getattr(self.terms, "discrete", False)

    @property
    def mean(self) -> np.ndarray:
        return self.pool.average(self.terms.mean)

    @property
    def variance(self) -> np.ndarray:
        means = self.terms.mean
        return self.pool.average(
            self.terms.variance + (means - self.pool.average(means)[self.pool.owner]) ** 2
        )

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return self._map(lambda at: self.pool.log_average(self.terms.log_prob(at[..., self.pool.owner])), y)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._map(lambda at: self.pool.average(self.terms.cdf(at[..., self.pool.owner])), y)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        def quantiles(level: np.ndarray) -> np.ndarray:
            search = whole_quantiles if self.discrete else real_quantiles
            return search(self.cdf, level, *self.pool.span(self.terms.icdf(level[..., self.pool.owner])))

        return self._map(quantiles, levels(q, self.pool.rows))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        rng = np.random.default_rng(rng)
        chosen = self.pool.choose(rng.random((*sample_shape, self.pool.rows)))
        return np.take_along_axis(self.terms.sample(rng, sample_shape), chosen, axis=-1)

    def _map(self, function: Callable[[np.ndarray], np.ndarray], y: ArrayLike) -> np.ndarray:
        """With one row, the last axis of y need not be that of the rows."""
        values = per_row("y", y, self.pool.rows, dtype=None)
        return function(values.reshape(-1, self.pool.rows)).reshape(values.shape)


class Mixture(Pooled):
    """Σₘ weights[m] × components[m], of any predictives for the same rows.

    `weights` has the shape (components,) or (rows, components), and is normalised; None weighs all alike.
    A mixture of laws on `classes` has their `probs` and `log_probs` too.
    """

    def __init__(self, components: Sequence[Any], weights: ArrayLike | None = None) -> None:
        self.components = tuple(components)
        if len({law.discrete for law in self.components}) != 1:
            raise InputError("A mixture needs components that are all densities, or all probabilities.")
        rows = {len(law.log_probs if hasattr(law, "log_probs") else law.mean) for law in self.components}
        labels = {tuple(getattr(law, "classes", ())) for law in self.components}
        if len(rows) > 1 or len(labels) > 1:
            raise InputError("The components of a mixture must have the same rows, and the same classes.")
        shape = rows.pop(), len(self.components)
        given = np.ones(shape[1]) if weights is None else np.asarray(weights, dtype=float)
        if given.shape not in (shape, shape[1:]):
            raise InputError(f"weights has shape {given.shape}; it must be {shape[1:]} or {shape}.")
        if not (np.isfinite(given).all() and (given >= 0).all() and given.any(axis=-1).all()):
            raise InputError("The weights of a mixture must be finite, zero or more, and not all zero.")
        self.weights = given / given.sum(axis=-1, keepdims=True)
        pool = Pool(np.full(shape[0], shape[1]), np.broadcast_to(self.weights, shape).ravel())
        super().__init__(Interleaved(self.components), pool)

    @property
    def classes(self) -> np.ndarray:
        return self.components[0].classes

    @property
    def log_probs(self) -> np.ndarray:
        return self.pool.log_average(Interleaved.join([law.log_probs.T for law in self.components])).T

    @property
    def probs(self) -> np.ndarray:
        return np.exp(self.log_probs)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        if isinstance(first := self.components[0], Categorical):
            return replace(first, log_probs=self.log_probs).icdf(q)
        return super().icdf(q)
