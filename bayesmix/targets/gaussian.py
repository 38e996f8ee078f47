"""The Gaussian model as a target.

Its likelihood depends on a chain's rows only through their QR triangle, so a leapfrog step reads no row.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.laplace import inverse_roots
from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Frames, Probe
from bayesmix.targets.linear import LinearTarget
from condmodel.families import Array
from condmodel.fitting.leastsquares import extend_triangle
from condmodel.problem import Problem

_RESPONSE_PAIRS = 512  # the size of a probe


class Summary(NamedTuple):
    """`count` rows with ‖y − Zθ‖² = ‖b − Rθ‖² + `rest`. R and b are padded with zeros, like θ."""

    R: Array
    b: Array
    rest: Array
    count: Array


@dataclass(frozen=True)
class GaussianDensity:
    """z is θ. `constants` is (1/τ², σ)."""

    def log_prior(self, z: Array, constants: Any) -> Array:
        return -0.5 * constants[0] * (z @ z)

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        (R, b, rest, count), variance = rows[0], constants[1] ** 2
        return -0.5 * ((jnp.sum((b - R @ z) ** 2) + rest) / variance + count * jnp.log(2 * np.pi * variance))


class GaussianTarget(LinearTarget):
    """The Gaussian model with a known noise scale."""

    summarised = True
    first_draws = 24  # a density needs about three times the draws of a class probability

    def __init__(self, problem: Problem) -> None:
        super().__init__(GaussianDensity(), problem, problem.y, (problem.precision, problem.noise_scale))

    def noise(self, z: np.ndarray) -> np.ndarray:
        """σ of each draw (..., dim)."""
        return np.full(z.shape[:-1], self.constants[1])

    def summary(self, data: Data, seen: np.ndarray) -> Summary:
        """Of each chain's rows. A chain with all the rows of the next smaller one adds only the rest."""
        (Z, y), d, counts = data.host, self.columns, seen.sum(axis=1)
        uppers = np.zeros((len(seen), d + 1, d + 1))
        last = None
        for chain in np.argsort(counts):
            new = seen[chain]
            if last is not None and (new >= seen[last]).all():
                uppers[chain], new = uppers[last], new > seen[last]
            uppers[chain], last = extend_triangle(uppers[chain], Z, y, np.flatnonzero(new)), chain
        R, b = np.zeros((len(seen), Z.shape[1], Z.shape[1])), np.zeros((len(seen), Z.shape[1]))
        R[:, :d, :d], b[:, :d] = uppers[:, :d, :d], uppers[:, :d, d]
        return Summary(R, b, uppers[:, d, d] ** 2, counts.astype(float))

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        summary, d, (precision, sigma) = self.summary(data, seen), self.columns, self.constants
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
