"""Predictives made from another one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel.families import NegativeBinomial
from condmodel.pooling import Pool
from condmodel.predictive import Categorical, Mixture, Normal, Pooled, Predictive, Seed, per_row

# A term's least variance, as shares of the variance between its row's terms and of its own squared distance.
_BLUR, _BLUR_FAR = 0.09, 0.07


@dataclass(frozen=True)
class Moved:
    """The law of shift + scale × y, for each row."""

    law: Predictive
    shift: np.ndarray
    scale: np.ndarray | float
    discrete = False

    @property
    def mean(self) -> np.ndarray:
        return self.shift + self.scale * self.law.mean

    @property
    def variance(self) -> np.ndarray:
        return self.scale**2 * self.law.variance

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return self.law.log_prob(self._back(y)) - np.log(self.scale)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self.law.cdf(self._back(y))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        return self.shift + self.scale * self.law.icdf(q)

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.shift + self.scale * self.law.sample(rng, sample_shape)

    def _back(self, y: ArrayLike) -> np.ndarray:
        return (per_row("y", y, len(self.shift)) - self.shift) / self.scale


def moved(law: Predictive, shift: np.ndarray, scale: np.ndarray | float = 1.0) -> Predictive:
    """A density stretched by `scale` and moved by `shift`, which has one number for each row."""
    if isinstance(law, Normal):
        return Normal(shift + scale * law.loc, scale * law.scale)
    return Moved(law, shift.copy(), scale)


@dataclass(frozen=True)
class Stacked:
    """The rows of several laws, each at its place in `blocks`."""

    laws: Sequence[Predictive]
    blocks: list[slice]

    @property
    def discrete(self) -> bool:
        return getattr(self.laws[0], "discrete", False)

    @property
    def mean(self) -> np.ndarray:
        return np.concatenate([law.mean for law in self.laws])

    @property
    def variance(self) -> np.ndarray:
        return np.concatenate([law.variance for law in self.laws])

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return self._each("log_prob", y)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._each("cdf", y)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        return self._each("icdf", q)

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        rng = np.random.default_rng(rng)
        return np.concatenate([law.sample(rng, sample_shape) for law in self.laws], axis=-1)

    def _each(self, name: str, given: ArrayLike) -> np.ndarray:
        values = per_row("y", given, self.blocks[-1].stop, dtype=None)
        pairs = zip(self.laws, self.blocks, strict=True)
        return np.concatenate([getattr(law, name)(values[..., block]) for law, block in pairs], axis=-1)


def stacked(laws: Sequence[Any], blocks: list[slice]) -> Any:
    """One law from those of consecutive blocks of rows."""
    if isinstance(laws[0], Categorical):
        return replace(laws[0], log_probs=np.concatenate([law.log_probs for law in laws]))
    return laws[0] if len(laws) == 1 else Stacked(laws, blocks)


def pooled(terms: Any, pool: Pool) -> Any:
    """The law of each of the pool's rows, whose terms are a few points that stand for a continuum.

    Narrow terms that lie far apart would leave almost no probability between them, so those are widened.
    """
    if isinstance(terms, Categorical):
        return replace(terms, log_probs=pool.log_average(terms.log_probs.T).T)
    if "variance" not in dir(terms):
        return Pooled(terms, pool)
    blur = _blurred_counts if getattr(terms, "discrete", False) else _blurred_densities
    return Pooled(blur(terms, pool), pool)


def _spread(centres: np.ndarray, pool: Pool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each term: its distance from its row's centre, the variance of those, and its least variance."""
    distance = centres - pool.average(centres)[pool.owner]
    between = pool.average(distance**2)[pool.owner]
    return distance, between, _BLUR * between + _BLUR_FAR * distance**2


def _blurred_densities(terms: Predictive, pool: Pool) -> Predictive:
    """The terms are also drawn together, so that each row's mean and variance stay as they were."""
    mean, variance = terms.mean, terms.variance
    distance, between, least = _spread(mean, pool)
    if not (narrow := (least > variance) & (variance > 0)).any():
        return terms
    added = np.where(narrow, least - variance, 0)
    shrink = np.sqrt(1 - pool.average(added)[pool.owner] / np.where(between > 0, between, 1))
    scale = np.sqrt(1 + added / np.where(narrow, variance, 1))
    shift = (1 - scale) * mean - (1 - shrink) * distance
    return moved(terms, np.where(np.isfinite(shift), shift, 0), scale)


def _blurred_counts(terms: Predictive, pool: Pool) -> Predictive:
    """A narrow term becomes a negative binomial of the same mean. Distances are on the log scale."""
    mean = np.maximum(terms.mean, np.finfo(float).tiny)
    least = _spread(np.log(mean), pool)[2]
    if not (narrow := least * mean > terms.variance / mean + 1).any():
        return terms
    wide = NegativeBinomial(np.sqrt(np.where(narrow, least, 1))).predictive(np.log(mean)[:, None])
    return Mixture([terms, wide], np.column_stack([~narrow, narrow]))
