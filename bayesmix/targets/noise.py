"""The Gaussian model with its noise scale σ sampled beside the coefficients.

The prior of σ is log-normal and independent of θ. While there are fewer rows than columns, (σ, θ) is a
funnel, so NUTS runs on σ and on θ standardised by its mean and covariance given σ.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Frames
from bayesmix.targets.gaussian import GaussianDensity, GaussianTarget, Rotated
from bayesmix.targets.linear import LinearTarget, NoiseDensity, noise_prior, relative_noise
from condmodel.families import Array
from condmodel.problem import Problem
from condmodel.tuning.evidence import Spectrum

_WIDEST_STEP = 0.3  # of the quadrature over s
_MOST_STEPS = 128  # above a posterior's mean
_NARROW = 0.18  # under this deviation of s, two nodes do


def _unstandardise(v: Array, extra: tuple[Array, ...], constants: Any) -> tuple[Array, Array]:
    """(s, θ) from (s, standardised θ), given Z'Z = V diag(values) V' and moments = V'Z'y."""
    _, vectors, values, moments, live = extra
    variance = (constants[1] * relative_noise(v[0], jnp)) ** 2
    spread = (values / variance + constants[0]) ** -0.5
    theta = vectors @ (spread * (spread * moments / variance + v[1:] @ vectors))
    return jnp.concatenate([v[:1], theta]), jnp.log(spread) @ live


class NoiseTarget(GaussianTarget):
    """The Gaussian model with a prior on σ."""

    warp = staticmethod(_unstandardise)

    def __init__(self, problem: Problem) -> None:
        constants = noise_prior(problem, math.sqrt(problem.mean(problem.y**2)))
        LinearTarget.__init__(self, NoiseDensity(GaussianDensity()), problem, constants)

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        chains, d, width = len(seen), self.columns, self.width - 1
        summary = self.summary(data.host, seen)
        rotated = self.rotate(summary)
        vectors, (values, moments, live) = np.zeros((chains, width, width)), np.zeros((3, chains, width))
        vectors[:, :d, :d], values[:, :d], live[:, :d] = rotated.vectors.mT, rotated.singular**2, 1
        moments[:, :d] = rotated.singular * rotated.along
        centre, factor = np.zeros((chains, self.dim)), np.tile(np.eye(self.dim), (chains, 1, 1))
        centre[:, 0], factor[:, 0, 0] = self._marginal(rotated)
        return Frames(centre, factor, (summary, vectors, values, moments, live))

    def noise_nodes(self, rotated: Rotated, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trapezoid rule. The mixture's far tails come from a large σ under its `first` posteriors.

        Each further row makes a σ that is eˣ times the usual one about eˣ times less likely, so the rule
        reaches far only where there are few such rows. The narrow posteriors of a whole mixture, whose tails
        the prior covers, get the two nodes that have their first three moments.
        """
        mean, spread = self._marginal(rotated)
        step = np.minimum(1.5 * spread, _WIDEST_STEP)
        ratio = 6 / np.maximum(rotated.rows - first * self.problem.n / self.n, 1e-3)
        reach = ratio + np.sqrt(ratio)
        below = np.ceil(5 * spread / step).astype(int)
        sizes = below + 1 + np.minimum(np.maximum(below + 1, reach // step), _MOST_STEPS).astype(int)
        sets, starts = np.arange(len(mean)).repeat(sizes), sizes.cumsum() - sizes
        gap = (np.arange(len(sets)) - (starts + below)[sets]) * step[sets]
        energy = self._energy(rotated.spectrum(sets), mean[sets] + gap)
        energy -= np.minimum.reduceat(energy, starts)[sets]
        shares = np.exp(-energy)
        shares *= energy < np.where((gap > 0) & (gap < reach[sets]), 650, 10)
        shares /= np.add.reduceat(shares, starts)[sets]

        narrow = np.flatnonzero((spread < _NARROW) & (first == 0))
        shift = np.add.reduceat(shares * gap, starts)
        second, third = (np.add.reduceat(shares * (gap - shift[sets]) ** k, starts)[narrow] for k in (2, 3))
        half = third / (2 * second)
        pair = half + np.array([[-1], [1]]) * np.sqrt(second + half**2)
        shares[np.isin(sets, narrow)] = 0
        places = starts[narrow] + np.arange(2)[:, None]
        gap[places], shares[places] = shift[narrow] + pair, np.abs(pair[::-1]) / (pair[1] - pair[0])
        kept = shares > 0
        return sets[kept], self.noise((mean[sets] + gap)[kept, None]), shares[kept]

    def noise_draws(self, rotated: Rotated, draws: int, rng: np.random.Generator) -> np.ndarray:
        """By inverting the distribution function of s, on a fine grid."""
        mean, spread = self._marginal(rotated)
        s = mean[:, None] + spread[:, None] * np.linspace(-8, 8, 321)
        energy = self._energy(rotated.spectrum(np.s_[:, None]), (s[:, 1:] + s[:, :-1]) / 2)
        below = np.pad(softmax(-energy, axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
        return np.array(list(map(np.interp, rng.random((len(s), draws)), below, s)))[..., None]

    def _energy(self, spectrum: Spectrum, s: np.ndarray) -> np.ndarray:
        """Minus the log posterior of s, with θ integrated out."""
        precision, _, deviation = self.constants
        return spectrum.loss(self.noise(s[..., None]), precision) + (s / deviation) ** 2 / 2

    def _marginal(self, rotated: Rotated) -> tuple[np.ndarray, np.ndarray]:
        """Roughly the posterior mean and deviation of each set's s, from grids that close in on it."""
        mean, spread = np.full((2, len(rotated.rest)), [[-4.0], [4.0]])
        spectrum, grid = rotated.spectrum(np.s_[:, None]), np.linspace(-4, 4, 17)
        while True:
            s = mean[:, None] + spread[:, None] * grid
            mass = softmax(-self._energy(spectrum, s), axis=1)
            mean = np.sum(mass * s, axis=1)
            found = np.sqrt(np.sum(mass * (s - mean[:, None]) ** 2, axis=1))
            if np.all((found > spread / 3) | (spread < 1e-5)):
                return mean, np.maximum(found, 1e-5)
            spread = np.maximum(found, spread / 6)
