"""The Gaussian model as a target.

Its likelihood depends on a chain's rows only through their QR triangle, so a leapfrog step reads no row.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.laplace import inverse_roots
from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Frames, Probe
from bayesmix.targets.linear import LinearDensity, LinearTarget
from bayesmix.targets.normals import SampledNormals
from condmodel.families import Array
from condmodel.fitting.leastsquares import extend_triangle, thin_svd
from condmodel.normal_mixture import NormalMixture
from condmodel.problem import Problem
from condmodel.tuning.evidence import Spectrum

_RESPONSE_PAIRS = 512  # the size of a probe
_FEW_CELLS = 4096  # sets of rows this small are factorised in one call, which costs less than one call each


class Summary(NamedTuple):
    """`count` rows with ‖y − Zθ‖² = ‖b − Rθ‖² + `rest`. R and b are padded with zeros, like θ."""

    R: Array
    b: Array
    rest: Array
    count: Array


class Rotated(NamedTuple):
    """Sets of rows on their own axes: Z = U diag(singular) vectors, along = U'y, rest = ‖y‖² − ‖along‖²."""

    vectors: np.ndarray
    singular: np.ndarray
    along: np.ndarray
    rest: np.ndarray
    rows: np.ndarray

    def spectrum(self, sets: Any) -> Spectrum:
        """Of these sets, which an index may also repeat or give a new axis."""
        return Spectrum(self.singular[sets] ** 2, self.along[sets] ** 2, self.rest[sets], self.rows[sets])


@dataclass(frozen=True)
class GaussianDensity(LinearDensity):
    """The rows are one `Summary`."""

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        (R, b, rest, count), variance = rows[0], constants[1] ** 2
        return -0.5 * ((jnp.sum((b - R @ z) ** 2) + rest) / variance + count * jnp.log(2 * np.pi * variance))


def _integrating_last(problem: Problem, theta: np.ndarray, scale: Any, Z: np.ndarray) -> tuple[Array, Array]:
    """Each draw's mean and deviation. No row has a query's own direction, so there θ keeps its prior."""
    return Z[:, :-1] @ theta[:-1] + problem.centre, np.hypot(scale, problem.prior_scale * Z[:, -1:])


class GaussianTarget(LinearTarget):
    """The Gaussian model with a known noise scale."""

    summarised = True
    swayed = True
    first_draws = 24  # a density needs about three times the draws of a class probability

    def __init__(self, problem: Problem) -> None:
        super().__init__(GaussianDensity(), problem, (problem.precision, problem.noise_scale))

    def training_rows(self) -> tuple[np.ndarray, ...]:
        problem = self.problem
        return (problem.Z, problem.y) if problem.weights is None else (problem.Z, problem.y, problem.weights)

    def summary(
        self, rows: tuple[np.ndarray, ...], seen: np.ndarray, order: np.ndarray | None = None
    ) -> Summary:
        """Of each chain's rows. A chain with all the rows of the next smaller one adds only the rest."""
        (Z, y, *weights), d, sizes = rows, self.columns, seen.sum(axis=1)
        places = np.arange(seen.shape[1]) if order is None else order[: seen.shape[1]]
        uppers = np.zeros((len(seen), d + 1, d + 1))
        if sizes.max() * (d + 1) <= _FEW_CELLS:
            mask = np.arange(max(sizes.max(), 1)) < sizes[:, None]
            own, stack = places[seen.nonzero()[1]], np.zeros((*mask.shape, d + 1))
            roots = np.sqrt(weights[0][own, None]) if weights else 1
            stack[mask] = np.column_stack([Z[own, :d], y[own]]) * roots
            uppers[:, : mask.shape[1]] = np.linalg.qr(stack, mode="r")
        else:
            last = None
            for chain in np.argsort(sizes):
                new = seen[chain]
                if last is not None and (new >= seen[last]).all():
                    uppers[chain], new = uppers[last], new > seen[last]
                uppers[chain], last = extend_triangle(uppers[chain], Z, y, places[new], *weights), chain
        R, b = np.zeros((len(seen), Z.shape[1], Z.shape[1])), np.zeros((len(seen), Z.shape[1]))
        R[:, :d, :d], b[:, :d] = uppers[:, :d, :d], uppers[:, :d, d]
        return Summary(R, b, uppers[:, d, d] ** 2, seen @ weights[0][places] if weights else sizes * 1.0)

    def rotate(self, summary: Summary) -> Rotated:
        d = self.columns
        try:
            left, singular, right = np.linalg.svd(summary.R[:, :d, :d])
        except np.linalg.LinAlgError:
            left, singular, right = map(np.array, zip(*map(thin_svd, summary.R[:, :d, :d]), strict=True))
        singular *= singular > 1e-14 * singular[:, :1]
        along = np.einsum("cij,ci->cj", left, summary.b[:, :d])
        return Rotated(right, singular, along, summary.rest, summary.count)

    def given(self, rotated: Rotated, sets: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each σ and its set of rows (sorted): θ's posterior mean, and its variances along the axes."""
        singular, variance = rotated.singular[sets], noise[:, None] ** 2
        spread = 1 / (singular**2 / variance + self.problem.precision)
        along = spread * singular * rotated.along[sets] / variance
        bounds = pairwise(np.searchsorted(sets, np.arange(len(rotated.rest) + 1)).tolist())
        return np.concatenate([along[a:b] @ rotated.vectors[k] for k, (a, b) in enumerate(bounds)]), spread

    def noise_nodes(self, rotated: Rotated, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A quadrature over the posterior of σ for each set of rows: each node's set, σ and weight."""
        count = len(rotated.rest)
        return np.arange(count), np.full(count, self.constants[1]), np.ones(count)

    def noise_draws(self, rotated: Rotated, draws: int, rng: np.random.Generator) -> np.ndarray:
        """The coordinates of z that come before θ, (sets, draws, 0 or 1)."""
        return np.empty((len(rotated.rest), draws, 0))

    def direct(self, data: Data, seen: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        rotated = self.rotate(self.summary(data.host, seen))
        leading = self.noise_draws(rotated, draws, rng)
        mean, spread = self.given(rotated, np.arange(len(seen)).repeat(draws), self.noise(leading).ravel())
        normal = rng.standard_normal((len(seen) // 2, draws, self.columns)).repeat(2, axis=0)
        normal[1::2] *= -1
        theta = (
            mean.reshape(normal.shape) + (normal * np.sqrt(spread).reshape(normal.shape)) @ rotated.vectors
        )
        return np.concatenate([leading, theta], axis=2)

    def predictive(self, Z: np.ndarray, z: np.ndarray, weights: np.ndarray, offset: None) -> NormalMixture:
        """An offset only moves y, so the estimator has dealt with it."""
        theta = np.ascontiguousarray(self.theta(z)[..., 0].T)
        scale = self.noise(z) if self.samples_noise else self.constants[1]
        if self.problem.design.basis is not None:
            return NormalMixture(Z, partial(_integrating_last, self.problem, theta, scale), weights)
        return SampledNormals.of(Z, theta, self.problem.centre, scale, weights)

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        summary, d, (precision, sigma) = self.summary(data.host, seen), self.columns, self.constants
        R, b = summary.R[:, :d, :d] / sigma, summary.b[:, :d, None] / sigma
        factor = inverse_roots(R.mT @ R + precision * np.eye(d))
        mode = np.zeros_like(b)
        for _ in range(2):  # the second step recovers the digits that forming the Hessian lost
            mode += factor @ (factor.mT @ (R.mT @ (b - R @ mode) - precision * mode))
        return Frames(mode[..., 0], factor, (summary,))

    def probe(self, z: np.ndarray, rng: np.random.Generator) -> Probe:
        """Half of the y come from the draws, and half are uniform out to beyond the farthest draw."""
        rows, each = 64, _RESPONSE_PAIRS // 64
        Z = self.problem.Z[rng.choice(self.n, rows, replace=self.n < rows)]
        loc, scale = Z @ self.theta(z)[..., 0].T, self.noise(z)
        # In these units, float32 resolves the narrowest draw.
        centre, unit = loc[:, [scale.argmin()]], scale.min()
        loc -= centre
        loc /= unit
        scale = scale / unit
        low, high = loc.min(axis=1)[:, None] - 4 * scale.max(), loc.max(axis=1)[:, None] + 4 * scale.max()
        uniform = low + (high - low) * (np.arange(each // 2) + rng.random((rows, 1))) / (each // 2)
        chosen = rng.integers(len(z), size=uniform.shape)
        simulated = np.take_along_axis(loc, chosen, axis=1) + scale[chosen] * rng.standard_normal(
            chosen.shape
        )
        y = np.hstack([uniform, simulated]).T.astype(np.float32, order="C")

        def density(z: np.ndarray) -> np.ndarray:
            inverse = (unit / self.noise(z)[:, None]).astype(np.float32)
            loc = (self.theta(z)[..., 0] @ Z.T - centre.T) / unit
            terms = (y - loc[:, None].astype(np.float32)).reshape(len(z), -1)
            terms *= terms
            terms *= -0.5 * inverse**2
            np.exp(np.clip(terms, -60, 0, out=terms), out=terms)  # lower, it turns subnormal and slow
            return np.multiply(terms, inverse / math.sqrt(2 * math.pi), out=terms)

        return Probe(density, simulated=0.5, background=np.tile(0.5 / (high - low)[:, 0], each))
