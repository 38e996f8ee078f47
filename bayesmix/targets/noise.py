"""The Gaussian model with its noise scale σ sampled beside the coefficients.

The prior of σ is log-normal and independent of θ. While there are fewer rows than columns, (σ, θ) is a
funnel, so NUTS runs on σ and on θ standardised by its mean and covariance given σ.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Frames
from bayesmix.targets.gaussian import GaussianDensity, GaussianTarget
from bayesmix.targets.linear import LinearTarget
from condmodel.families import Array
from condmodel.fitting.leastsquares import thin_svd
from condmodel.problem import Problem
from condmodel.tuning.evidence import Spectrum

# σ stays above this share of its prior median. An exact fit would drive it down to rounding error.
_FLOOR = 1e-6


def _relative_noise(s: Array, xp: Any = np) -> Array:
    return _FLOOR + xp.exp(s)


@dataclass(frozen=True)
class NoiseDensity:
    """z is (s, θ), with σ = median × (floor + eˢ). `constants` is (1/τ², median, prior deviation of s)."""

    def log_prior(self, z: Array, constants: Any) -> Array:
        return GaussianDensity().log_prior(z[1:], constants) - 0.5 * (z[0] / constants[2]) ** 2

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        return GaussianDensity().log_lik(z[1:], rows, (None, constants[1] * _relative_noise(z[0], jnp)))


def _unstandardise(v: Array, extra: tuple[Array, ...], constants: Any) -> tuple[Array, Array]:
    """(s, θ) from (s, standardised θ), given Z'Z = V diag(values) V' and moments = V'Z'y."""
    _, vectors, values, moments, live = extra
    variance = (constants[1] * _relative_noise(v[0], jnp)) ** 2
    spread = (values / variance + constants[0]) ** -0.5
    theta = vectors @ (spread * (spread * moments / variance + v[1:] @ vectors))
    return jnp.concatenate([v[:1], theta]), jnp.log(spread) @ live


class NoiseTarget(GaussianTarget):
    """The Gaussian model with a prior on σ, set from `problem.noise_scale`, an estimate of it.

    The prior's median is that estimate, or a third of the size of y if that is more, and then the prior is
    wider. Early posteriors, unsure of θ, would otherwise be fields of narrow spikes.
    """

    samples_noise = True
    warp = staticmethod(_unstandardise)

    def __init__(self, problem: Problem) -> None:
        estimate = problem.noise_scale
        median = max(estimate, float(np.linalg.norm(problem.y)) / math.sqrt(len(problem.y)) / 3)
        deviation = min(1.0, 0.5 + math.log(median / estimate) / 2)
        LinearTarget.__init__(
            self, NoiseDensity(), problem, problem.y, (problem.precision, median, deviation)
        )

    def noise(self, z: np.ndarray) -> np.ndarray:
        return self.constants[1] * _relative_noise(z[..., 0])

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        chains, d, width = len(seen), self.columns, self.width - 1
        summary = self.summary(data, seen)
        left, singular, right = map(np.array, zip(*map(thin_svd, summary.R[:, :d, :d]), strict=True))
        singular *= singular > 1e-14 * singular[:, :1]
        along = np.einsum("cij,ci->cj", left, summary.b[:, :d])
        vectors, (values, moments, live) = np.zeros((chains, width, width)), np.zeros((3, chains, width))
        vectors[:, :d, :d], values[:, :d], moments[:, :d] = right.mT, singular**2, singular * along
        live[:, :d] = 1
        centre, factor = np.zeros((chains, self.dim)), np.tile(np.eye(self.dim), (chains, 1, 1))
        squares = (each[:, None] for each in (singular**2, along**2, summary.rest, summary.count))
        centre[:, 0], factor[:, 0, 0] = self._marginal(Spectrum(*squares))
        return Frames(centre, factor, (summary, vectors, values, moments, live))

    def _marginal(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """Roughly the posterior mean and deviation of each chain's s, from grids that close in on it."""
        precision, _, deviation = self.constants
        mean, spread = np.full((2, len(spectrum.rows)), [[-4.0], [4.0]])
        grid = np.linspace(-4, 4, 17)
        while True:
            s = mean[:, None] + spread[:, None] * grid
            energy = spectrum.loss(self.noise(s[..., None]), precision) + (s / deviation) ** 2 / 2
            mass = np.exp(energy.min(axis=1, keepdims=True) - energy)
            mass /= mass.sum(axis=1, keepdims=True)
            mean = np.sum(mass * s, axis=1)
            found = np.sqrt(np.sum(mass * (s - mean[:, None]) ** 2, axis=1))
            if np.all((found > spread / 3) | (spread < 1e-5)):
                return mean, np.maximum(found, 1e-5)
            spread = np.maximum(found, spread / 6)
