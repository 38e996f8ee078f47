"""What the linear models share as targets: the prior θ ~ N(0, τ²I), and a scale σ that may be sampled."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.potential import RowFormat
from bayesmix.sampler.target import Density, Target
from condmodel.families import Array
from condmodel.problem import Problem

# σ stays above this share of its prior median. An exact fit would drive it down to rounding error.
_FLOOR = 1e-6


def relative_noise(s: Array, xp: Any = np) -> Array:
    """σ over its prior median."""
    return _FLOOR + xp.exp(s)


def noise_prior(problem: Problem, size: float) -> tuple[float, float, float]:
    """The constants of `NoiseDensity`, given `problem.noise_scale`, an estimate of σ, and the `size` of y.

    The prior's median is that estimate, or a third of the size if that is more, and then the prior is wider.
    Early posteriors, unsure of θ, would otherwise be fields of narrow spikes.
    """
    median = max(problem.noise_scale, size / 3)
    return problem.precision, median, min(1.0, 0.5 + math.log(median / problem.noise_scale) / 2)


@dataclass(frozen=True)
class LinearDensity:
    """z is θ, flattened. `constants` is (1/τ², σ)."""

    def log_prior(self, z: Array, constants: Any) -> Array:
        return -0.5 * constants[0] * (z @ z)


@dataclass(frozen=True)
class NoiseDensity:
    """z is (s, θ), with σ = median × (floor + eˢ). `constants` is (1/τ², median, prior deviation of s)."""

    given: Density

    def log_prior(self, z: Array, constants: Any) -> Array:
        return self.given.log_prior(z[1:], constants) - 0.5 * (z[0] / constants[2]) ** 2

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        return self.given.log_lik(z[1:], rows, (None, constants[1] * relative_noise(z[0], jnp)))


class LinearTarget(Target):
    """A model whose likelihood depends on θ through Zθ. `problem` is the sample in the user's order."""

    can_overflow = False
    dtype: np.dtype = np.dtype(np.float64)  # of the design matrix that the sampler multiplies by

    def __init__(self, density: Any, problem: Problem, constants: tuple[Any, ...]) -> None:
        self.problem, self.columns = problem, problem.Z.shape[1]
        self.outputs, self.samples_noise = problem.family.outputs, isinstance(density, NoiseDensity)
        super().__init__(density, self.training_rows(), self.d + self.samples_noise, constants)

    def training_rows(self) -> tuple[np.ndarray, ...]:
        """Z, and the other arrays that the density takes."""
        raise NotImplementedError

    @property
    def d(self) -> int:
        return self.columns * self.outputs

    @property
    def width(self) -> int:
        return self.row_formats()[0][0][0] * self.outputs + self.samples_noise

    def row_formats(self) -> list[RowFormat]:
        # 8, 24, 56, then a quarter more each time: wide steps while the columns cost less than the rest.
        columns = 8
        while columns < self.columns:
            columns = 2 * columns + 8 if columns < 56 else 8 * math.ceil(columns * 1.25 / 8)
        return [((columns,), self.dtype), *(((), array.dtype) for array in self.rows[1:])]

    def theta(self, z: np.ndarray) -> np.ndarray:
        """The coefficients of draws (..., dim), as (..., columns of Z, K)."""
        return z[..., self.samples_noise :].reshape(*z.shape[:-1], self.columns, -1)

    def noise(self, z: np.ndarray) -> np.ndarray:
        """σ of each draw (..., dim)."""
        return self.constants[1] * (
            relative_noise(z[..., 0]) if self.samples_noise else np.ones(z.shape[:-1])
        )

    def family_at(self, noise: np.ndarray) -> Any:
        """The family at these values of σ, if it is sampled."""
        family: Any = self.problem.family
        return replace(family, scale=noise) if self.samples_noise else family
