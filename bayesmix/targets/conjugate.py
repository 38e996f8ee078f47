"""The Gaussian model's mixture without chains: given the rows and σ, a posterior predictive is normal.

σ is integrated by quadrature. What is left to chance, and measured, is the choice of prefixes and of rows.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bayesmix.sampler.design import Lot, converge
from bayesmix.sampler.error import Densities
from bayesmix.sampler.kernel import GROUP
from bayesmix.sampler.sampling import EVERY_PART, Diagnostics, WeightedDraws
from bayesmix.sampler.settings import Settings
from bayesmix.sampler.strata import MIN_DRAWS, REPEATS, Stratum
from bayesmix.targets.gaussian import GaussianTarget, Rotated
from condmodel.blocks import row_blocks
from condmodel.normal_mixture import NormalMixture
from condmodel.prefixes import first_prefix

_PROBE_ROWS, _PROBE_VALUES = 64, 6  # rows of a probe, and values of y at each
_NODES = 3  # about how many values of σ each of a stratum's random sets of rows keeps


@dataclass(frozen=True)
class Normals:
    """Normal posteriors of θ, each at one σ. The m-th has the axes `vectors[sets[m]]`, which many share.

    `theta` holds their means and `spread` their variances along the axes, both (posteriors, d).
    """

    vectors: np.ndarray
    sets: np.ndarray
    noise: np.ndarray
    theta: np.ndarray
    spread: np.ndarray
    centre: float

    def __getitem__(self, kept: np.ndarray) -> "Normals":
        used, sets = np.unique(self.sets[kept], return_inverse=True)
        own = (each[kept] for each in (self.noise, self.theta, self.spread))
        return Normals(self.vectors[used], sets, *own, centre=self.centre)  # type: ignore[misc]

    def components(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each posterior's predictive, (rows, posteriors)."""
        along = self.vectors.reshape(-1, Z.shape[1]) @ Z.T
        variance = np.add((self._summing @ np.square(along, out=along)).T, self.noise**2, order="C")
        return Z @ self.theta.T + self.centre, np.sqrt(variance, out=variance)

    @cached_property
    def _summing(self) -> csr_array:
        count, d = self.spread.shape
        columns = (d * self.sets[:, None] + np.arange(d)).ravel()
        shape = count, d * len(self.vectors)
        return csr_array((self.spread.ravel(), columns, d * np.arange(count + 1)), shape)


@dataclass(frozen=True)
class ConjugateMixture(NormalMixture):
    """The predictive of weighted `Normals`."""

    normals: Normals

    @property
    def mean(self) -> np.ndarray:
        return self.Z @ (self.weights @ self.normals.theta) + self.normals.centre


@dataclass(frozen=True)
class _Solved:
    """A stratum with the rows of each of its chains, or of one if they must all be the same."""

    stratum: Stratum
    sizes: np.ndarray
    rotated: Rotated


@dataclass
class _Conjugate:
    """The engine that solves each posterior."""

    target: GaussianTarget
    order: np.ndarray
    first: int
    averaged: bool
    draws: int
    latest: tuple = field(init=False)

    def run(self, lots: list[Lot], rng: np.random.Generator) -> list[_Solved]:
        n, solved = self.target.n, []
        for lot in lots:
            sizes, seen = lot.rows(n, rng)
            fixed = [s.high - s.low == 1 and (not self.averaged or s.low in (0, n)) for s in lot.strata]
            counts = np.where(fixed, 1, GROUP)
            used = (np.arange(GROUP) < counts[:, None]).ravel()
            rotated = self.target.rotate(self.target.summary(self.target.rows, seen[used], self.order))
            for stratum, own in zip(
                lot.strata, map(slice, counts.cumsum() - counts, counts.cumsum()), strict=True
            ):
                solved.append(_Solved(stratum, sizes[used][own], Rotated(*(each[own] for each in rotated))))
        return solved

    def densities(self, kept: list[_Solved], rng: np.random.Generator) -> Densities:
        """Each y comes from a stratum chosen uniformly, so that the wide first posteriors are seen."""
        target, counts = self.target, np.array([len(each.sizes) for each in kept])
        rotated = Rotated(*map(np.concatenate, zip(*(each.rotated for each in kept), strict=True)))
        sets, noise, shares = target.noise_nodes(rotated, self.first)
        if self.averaged:
            # The first three posteriors make the far tails, and keep all their nodes.
            later = np.concatenate([each.sizes for each in kept]) > self.first + 2
            chosen, shares = _thin(sets, shares, (later & (counts.repeat(counts) > 1))[sets], rng)
            sets, noise = sets[chosen], noise[chosen]
        mean, spread = target.given(rotated, sets, noise)
        normals = Normals(rotated.vectors, sets, noise, mean, spread, target.problem.centre)
        self.latest = normals, shares / counts.repeat(counts)[sets]

        Z = target.problem.Z[rng.choice(target.n, _PROBE_ROWS, replace=target.n < _PROBE_ROWS)]
        chosen = rng.choice(len(sets), (_PROBE_VALUES, len(Z)), p=self.latest[1] / len(kept))
        starts = np.searchsorted(sets, np.arange(len(rotated.rest) + 1))
        by_set, sums = csr_array((shares.astype(np.float32), np.arange(len(sets)), starts)), []
        for block in row_blocks(len(Z), len(sets), cells=2**15):
            loc, scale = normals.components(Z[block])
            rows = np.arange(len(loc))
            # In these units, float32 resolves the narrowest posterior.
            narrowest = rows, scale.argmin(axis=1)
            unit = scale[narrowest][:, None]
            loc = ((loc - loc[narrowest][:, None]) / unit).T.astype(np.float32, order="C")
            rate = (unit / scale).T.astype(np.float32, order="C")
            for own in chosen[:, block]:
                terms = rng.normal(loc[own, rows], 1 / rate[own, rows]).astype(np.float32) - loc
                terms *= rate
                np.minimum(np.square(terms, out=terms), 120, out=terms)  # lower, it turns subnormal and slow
                terms *= -0.5
                sums.append(by_set @ np.multiply(np.exp(terms, out=terms), rate, out=terms))
        lanes = (counts.cumsum() - counts)[:, None] + np.arange(GROUP) % counts[:, None]
        # A factor on all the densities at one pair cancels, since the measure is divided by their mean.
        each = np.hstack(sums)[lanes.ravel()].astype(float)
        repeats = each.reshape(len(kept), REPEATS, 2, -1).mean(axis=2, keepdims=True)
        return Densities(repeats.repeat(2, axis=2), 1 / (each.shape[1] * each.mean(axis=0)))

    def rhat(self, kept: list[_Solved]) -> float:
        return 1.0


def _thin(
    sets: np.ndarray, shares: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample of the nodes of σ, with new weights: many sets can share the work of quadrature."""
    chance = np.where(allowed, np.clip(_NODES * shares, 1 / GROUP, 1), 1)
    ends = chance.cumsum() + rng.random(sets[-1] + 1)[sets]
    chosen = np.flatnonzero(ends % 1 < chance)
    shares = shares[chosen] / chance[chosen]
    return chosen, shares / np.bincount(sets[chosen], shares)[sets[chosen]]


def solve_mixture(
    target: GaussianTarget, settings: Settings, order: np.ndarray, rng: np.random.Generator
) -> WeightedDraws:
    """(25), with `Normals` in place of draws. A set of rows counts as the d draws that it costs."""
    first = first_prefix(settings.start, target.n)
    engine = _Conjugate(target, order, first, settings.order == "average", max(MIN_DRAWS, target.d))
    kept, error, tolerance, rounds = converge(engine, settings, rng)
    normals, shares = engine.latest
    sets, sizes = normals.sets, [each.sizes for each in kept]
    weights = np.repeat([each.stratum.weight for each in kept], list(map(len, sizes)))[sets] * shares
    parts = np.concatenate([np.arange(GROUP) // 2 if len(each) > 1 else [EVERY_PART] for each in sizes])
    diagnostics = Diagnostics(error, tolerance, error <= tolerance, draws=len(sets), rounds=rounds)
    return WeightedDraws(normals, weights, parts[sets], np.concatenate(sizes)[sets], diagnostics)
