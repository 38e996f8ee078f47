"""Any family with one output and a numeric response as a target, such as the counts.

Under a log link, the first posteriors spread a count's mean over many orders of magnitude, and their draws
would be lone spikes. But in the directions that its rows do not span, a posterior is the prior, so that part
of θ is integrated out.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.potential import Data, autodiff
from bayesmix.sampler.target import Frames, Probe
from bayesmix.targets.drawn import DrawnMixture, Terms
from bayesmix.targets.glm import GlmDensity, GlmTarget
from bayesmix.targets.linear import NoiseDensity, noise_prior
from condmodel.problem import Problem

_PROBE_ROWS, _PROBE_VALUES, _PROBE_NODES = 128, 2, 11
_PROBE_DRAWS = 1024  # from which a probe's values are simulated


@dataclass(frozen=True)
class Collapsed:
    """Draws `z`, each 0 along `unseen[chain]`, the directions that its chain's rows leave open."""

    z: np.ndarray
    chain: np.ndarray
    unseen: list[np.ndarray]

    def __getitem__(self, kept: np.ndarray) -> "Collapsed":
        return Collapsed(self.z[kept], self.chain[kept], self.unseen)

    def __len__(self) -> int:
        return len(self.z)

    def lengths(self, Z: np.ndarray) -> np.ndarray:
        """Of each row's part in each draw's open directions, (rows, draws)."""
        directions, summing, own = self._stacked
        return np.sqrt(summing @ (directions @ Z.T) ** 2).T[:, own]

    @cached_property
    def _stacked(self) -> tuple[np.ndarray, csr_array, np.ndarray]:
        chains, own = np.unique(self.chain, return_inverse=True)
        each = [self.unseen[chain] for chain in chains.tolist()]
        ends = np.cumsum([0, *map(len, each)])
        summing = csr_array((np.ones(ends[-1]), np.arange(ends[-1]), ends), (len(each), ends[-1]))
        return np.concatenate(each), summing, own


class ResponseTarget(GlmTarget):
    """With `samples_noise`, the family's scale has the prior of the Gaussian model's σ."""

    can_overflow = True
    swayed = True
    first_draws = 4  # the sets of rows hold more of the error than the draws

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
        given = super().frames(data, seen, start[:, self.samples_noise :])
        if not self.samples_noise:
            return given
        # The modes at the estimate of σ are a cheap start for the joint ones.
        dim, s = self.dim, math.log(self.problem.noise_scale / self.constants[1])
        padded = np.pad(given.centre, ((0, 0), (1, self.width - dim)))
        padded[:, 0] = np.where(seen.sum(axis=1) < 4 * self.d, max(s, -1), start[:, 0])
        centre, factor = laplace(autodiff(self.density, self.constants, data, seen), padded)
        return Frames(centre[:, :dim], factor[:, :dim, :dim])

    def unseen(self, data: Data, seen: np.ndarray) -> list[Any]:
        """For each chain, orthonormal rows that span what its own rows do not."""
        if self.problem.family.response != "count":
            return super().unseen(data, seen)
        Z = data.host[0][: seen.shape[1], : self.columns]
        grams = np.array([(rows := Z[mask]).T @ rows for mask in seen])
        squares = np.einsum("cii->ci", grams)
        units = np.sqrt(np.where(squares > 0, squares, 1))[..., None]
        values, vectors = np.linalg.eigh(grams / units / units.mT)
        counts = np.sum(values < 1e-13 * self.columns, axis=1)  # the least values come first
        bases = np.linalg.qr((vectors / units)[..., : counts.max()])[0].mT
        return [basis[:count] for basis, count in zip(bases, counts.tolist(), strict=True)]

    def collapse(self, z: np.ndarray, chain: np.ndarray, unseen: list[Any]) -> Any:
        if unseen[0] is None:
            return z
        z, starts = z.copy(), np.searchsorted(chain, np.arange(1, len(unseen)))
        for theta, directions in zip(np.split(z[:, self.samples_noise :], starts), unseen, strict=True):
            theta -= theta @ directions.T @ directions
        return Collapsed(z, chain, unseen)

    def noise(self, z: Any) -> np.ndarray:
        return super().noise(z.z if isinstance(z, Collapsed) else z)

    def predictive(self, Z: np.ndarray, z: Any, weights: np.ndarray, offset: Any) -> DrawnMixture:
        shift = np.full(len(Z), self.problem.centre) + (0 if offset is None else offset)
        return DrawnMixture(self.family_at(self.noise(z)), Z, shift, partial(self._terms, z), weights)

    def probe(self, z: Any, rng: np.random.Generator) -> Probe:
        problem, rows = self.problem, rng.choice(self.n, _PROBE_ROWS, replace=self.n < _PROBE_ROWS)
        offset = (0 if problem.offset is None else problem.offset[rows]) - problem.centre
        some = z[rng.integers(len(z), size=_PROBE_DRAWS)]
        law = self.predictive(problem.Z[rows], some, np.full(_PROBE_DRAWS, 1 / _PROBE_DRAWS), offset)
        values = law.sample(rng, (_PROBE_VALUES,))

        def density(z: Any) -> np.ndarray:
            own, (loc, spread) = replace(law, family=self.family_at(self.noise(z))), self._terms(z, law.Z)
            terms = [own.log_terms((loc + law.shift[:, None], spread), y, _PROBE_NODES) for y in values]
            return np.exp(np.maximum(np.concatenate(terms), -600)).T

        return Probe(density)

    def _terms(self, z: Any, Z: np.ndarray) -> Terms:
        """The mean and the deviation of Zθ under each draw."""
        if not isinstance(z, Collapsed):
            return (loc := Z @ self.theta(z)[..., 0].T), np.zeros_like(loc)
        return Z @ self.theta(z.z)[..., 0].T, z.lengths(self.problem.prior_scale * Z)
