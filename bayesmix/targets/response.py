"""Any family with one output and a numeric response as a target, such as the counts, and its predictive."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.potential import Data, autodiff
from bayesmix.sampler.target import Frames, Probe
from bayesmix.targets.glm import GlmDensity, GlmTarget
from bayesmix.targets.linear import NoiseDensity, noise_prior
from condmodel.blocks import map_blocks, row_blocks
from condmodel.pooling import real_quantiles, whole_quantiles
from condmodel.predictive import Predictive, Seed, levels, per_row
from condmodel.problem import Problem

_PROBE_ROWS, _PROBE_VALUES = 128, 4
_LARGEST_ETA = 30  # of a simulated count, beyond which rounding swamps a log probability


@dataclass(frozen=True)
class DrawnMixture:
    """Σₘ weights[m] f(y | shift + Z @ theta[:, m]) for each row. A scale may differ between draws."""

    family: Any
    Z: np.ndarray
    shift: np.ndarray
    theta: np.ndarray
    weights: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.family.response == "count"

    @property
    def typical_mean(self) -> np.ndarray:
        """The median, over the draws, of the mean of y."""

        def median(eta: np.ndarray, _: np.ndarray) -> np.ndarray:
            return np.quantile(self._means(eta), 0.5, axis=1, weights=self.weights, method="inverted_cdf")

        return self._map(median, self.shift)

    @property
    def mean(self) -> np.ndarray:
        return self._map(lambda eta, _: self._means(eta) @ self.weights, self.shift)

    @property
    def variance(self) -> np.ndarray:
        def spread(eta: np.ndarray, mean: np.ndarray) -> np.ndarray:
            own = self._laws(eta).variance.reshape(eta.shape)
            return (own + (self._means(eta) - mean[:, None]) ** 2) @ self.weights

        return self._map(spread, self.mean)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        def average(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
            possible = np.isfinite(y) & ((y >= 0) & (y == np.floor(y)) if self.discrete else True)
            with np.errstate(over="ignore", divide="ignore"):
                terms = self.family.log_prob(eta[..., None], np.where(possible, y, 0)[:, None])
                top = np.maximum(terms.max(axis=1), -1e300)
                return top + np.log(possible * (np.exp(terms - top[:, None]) @ self.weights))

        return self._map(average, per_row("y", y, len(self.Z)))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._map(self._cdf, per_row("y", y, len(self.Z)))

    def icdf(self, q: ArrayLike) -> np.ndarray:
        def quantile(eta: np.ndarray, level: np.ndarray) -> np.ndarray:
            if self.discrete:
                ends = np.zeros(len(eta)), np.full(len(eta), np.inf)
                return whole_quantiles(lambda y: self._cdf(eta, y), level, *ends)
            each = self._laws(eta).icdf(level.repeat(eta.shape[1])).reshape(eta.shape)
            return real_quantiles(lambda y: self._cdf(eta, y), level, each.min(axis=1), each.max(axis=1))

        return self._map(quantile, levels(q, len(self.Z)))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        rng = np.random.default_rng(rng)
        chosen = rng.choice(len(self.weights), (*sample_shape, len(self.Z)), p=self.weights)
        eta = self._map(lambda eta, draw: eta[np.arange(len(eta)), draw], chosen).ravel()
        eta = np.minimum(eta, _LARGEST_ETA) if self.discrete else eta
        return self._at_draws(chosen.ravel()).predictive(eta[:, None]).sample(rng).reshape(chosen.shape)

    def _at_draws(self, draws: np.ndarray) -> Any:
        return (
            replace(self.family, scale=self.family.scale[draws])
            if np.ndim(self.family.scale)
            else self.family
        )

    def _laws(self, eta: np.ndarray) -> Predictive:
        """One law for each entry of eta, (rows, draws)."""
        return self._at_draws(np.tile(np.arange(eta.shape[1]), len(eta))).predictive(eta.reshape(-1, 1))

    def _means(self, eta: np.ndarray) -> np.ndarray:
        return self._laws(eta).mean.reshape(eta.shape)

    def _cdf(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._laws(eta).cdf(y.repeat(eta.shape[1])).reshape(eta.shape) @ self.weights

    def _map(
        self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], values: np.ndarray
    ) -> np.ndarray:
        """Call function(eta, one value a row) on each block of rows and each leading index."""
        flat = values.reshape(-1, len(self.Z))

        def on_block(block: slice) -> np.ndarray:
            eta = self.Z[block] @ self.theta + self.shift[block, None]
            return np.stack([function(eta, each) for each in flat[:, block]])

        blocks = row_blocks(len(self.Z), len(self.weights), cells=2**16)
        return np.concatenate(map_blocks(on_block, blocks), axis=1).reshape(values.shape)


class ResponseTarget(GlmTarget):
    """With `samples_noise`, the family's scale has the prior of the Gaussian model's σ."""

    can_overflow = True

    def __init__(self, problem: Problem, samples_noise: bool) -> None:
        family: Any = problem.family
        density: Any = GlmDensity(family if family.scale is None else replace(family, scale=1.0))
        constants: tuple[float, ...] = problem.precision, problem.noise_scale
        if samples_noise and family.scale is not None:
            mean = problem.mean(problem.y)
            size = math.sqrt(problem.mean((problem.y - mean) ** 2))
            size /= (mean or 1.0) if family.response == "count" else 1.0  # a count's scale is relative
            density, constants = NoiseDensity(density), noise_prior(problem, size)
        super().__init__(density, problem, constants)

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        # Under a log link, another chain's mode can give this chain's rows a loss that overflows.
        start = np.zeros_like(start) if seen.sum(axis=1).min() < 4 * self.d else start
        if not self.samples_noise:
            return super().frames(data, seen, start)
        dim, padded = self.dim, np.pad(start, ((0, 0), (0, self.width - self.dim)))
        centre, factor = laplace(autodiff(self.density, self.constants, data, seen), padded)
        return Frames(centre[:, :dim], factor[:, :dim, :dim])

    def predictive(
        self, Z: np.ndarray, z: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> DrawnMixture:
        shift, theta = np.full(len(Z), self.problem.centre) + offset, self.theta(z)[..., 0].T.copy()
        return DrawnMixture(self.family_at(self.noise(z)), Z, shift, theta, weights)

    def probe(self, z: np.ndarray, rng: np.random.Generator) -> Probe:
        problem, rows = self.problem, rng.choice(self.n, _PROBE_ROWS, replace=self.n < _PROBE_ROWS)
        offset = (0 if problem.offset is None else problem.offset[rows]) - problem.centre
        law = self.predictive(problem.Z[rows], z, np.full(len(z), 1 / len(z)), offset)
        y = law.sample(rng, (_PROBE_VALUES,))

        def density(z: np.ndarray) -> np.ndarray:
            eta = self.theta(z)[..., 0] @ law.Z.T + law.shift
            with np.errstate(over="ignore"):
                terms = self.family_at(self.noise(z)[:, None, None]).log_prob(eta[:, None, :, None], y)
            return np.exp(np.maximum(terms, -600)).reshape(len(z), -1)

        return Probe(density)
