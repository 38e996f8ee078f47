"""Predictive distributions: one law for each query row, in the user's labels and units.

Names follow NumPyro. An argument `y` or `q` is a scalar or has shape (..., rows).
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from condmodel.errors import InputError
from condmodel.families import Gaussian

Seed = np.random.Generator | int | None


class Predictive(Protocol):
    """What `predict_dist` returns, and all that scoring sees."""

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

    @property
    def mean(self) -> np.ndarray:
        return self.loc

    @property
    def variance(self) -> np.ndarray:
        return np.broadcast_to(self.scale, self.loc.shape) ** 2

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return Gaussian().log_prob(np.zeros(1), self._standard(y)) - np.log(self.scale)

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
    """A law on the sorted labels `classes`, from `log_probs` of shape (rows, classes)."""

    log_probs: np.ndarray
    classes: np.ndarray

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
        return np.sum(self.probs * (self.classes <= labels[..., None]), axis=-1)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        below = np.cumsum(self.probs[:, :-1], axis=1) < levels(q, len(self.log_probs))[..., None]
        return self.classes[below.sum(axis=-1)]

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.icdf(np.random.default_rng(rng).random((*sample_shape, len(self.log_probs))))

    def _at(self, table: np.ndarray, y: ArrayLike) -> np.ndarray:
        codes = class_codes(self.classes, per_row("y", y, len(table), dtype=None))
        return table[np.arange(len(table)), codes]

    def _numbers(self) -> np.ndarray:
        if self.classes.dtype.kind not in "biuf":
            raise InputError("Labels that are text have no mean or variance. Use `probs`.")
        return self.classes.astype(float)
