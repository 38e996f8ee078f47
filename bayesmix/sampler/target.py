"""All that the sampler knows of a model: a prior, a likelihood of rows, and how to precondition them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.potential import Data, RowFormat, autodiff
from condmodel.families import Array


class Density(Hashable, Protocol):
    """A model's log density in JAX, on a flat unconstrained vector z. Equal densities compile once."""

    def log_prior(self, z: Array, constants: Any) -> Array:
        """The log prior density of z, up to a constant."""

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        """The log likelihood of each of a block of rows."""


class Frames(NamedTuple):
    """Coordinates u in which each chain's posterior is near N(0, I): z = warp(centre + factor @ u, extra).

    Each array has one entry a chain: `centre` is (chains, dim) and `factor` is (chains, dim, dim).
    """

    centre: np.ndarray
    factor: np.ndarray
    extra: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Probe:
    """Pairs (x, y) at which the Monte Carlo error is measured, x being training rows.

    `density` takes draws (count, dim) to f_z(y | x) at each pair, (count, pairs). `weights` integrate over
    y and average over x. Without them, a share `simulated` of the y came from uniformly chosen draws, and
    the others from laws whose density at each pair, times their share, is `background`. If those pairs were
    then thinned, each stands for `stands_for` times the mean number of them.
    """

    density: Callable[[np.ndarray], np.ndarray]
    weights: np.ndarray | None = None
    simulated: float = 1.0
    background: np.ndarray | float = 0.0
    stands_for: np.ndarray | float = 1.0


class Target:
    """A model with its training rows, in the user's order. Subclasses give `probe`, and may override more.

    `constants` is any tree of numbers that the density needs and that must not cause a compilation.
    """

    # Takes (v, a chain's `Frames.extra`, constants) to z and the log determinant of that map.
    warp: Callable[[Array, tuple[Array, ...], Any], tuple[Array, Array]] | None = None
    # Whether the likelihood can overflow on a row that a chain has not seen yet.
    can_overflow = True
    # Whether the log posterior is concave with a bounded slope. A divergence is then a rejected step into a
    # steep wall, with no mass behind it, and many more of them are allowed.
    only_walls = False
    # Whether `Frames.extra` holds sufficient statistics. `log_lik` then takes that in place of rows, and
    # gives the chain's whole log likelihood.
    summarised = False
    first_draws = 8  # the length of the chains before any error is measured
    # Whether one set of rows, of under 2d above all, moves the density far more than it could a class's.
    swayed = False
    outputs = 1  # the number of directions of z that one row informs

    def __init__(self, density: Density, rows: tuple[np.ndarray, ...], dim: int, constants: Any = ()) -> None:
        self.density, self.rows, self.dim, self.constants = density, rows, dim, constants

    @property
    def n(self) -> int:
        return len(self.rows[0])

    @property
    def d(self) -> int:
        """The d of the tolerance `mc_tol` × min(1, d/n)."""
        return self.dim

    @property
    def width(self) -> int:
        """The length to which z is padded with zeros, so that nearby dimensions compile once."""
        return self.dim

    def row_formats(self) -> list[RowFormat]:
        """For each array of `rows`, the shape to which one row is padded with zeros, and its type."""
        return [(array.shape[1:], array.dtype) for array in self.rows]

    def initial(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Points from which to look for posterior modes, (count, dim)."""
        return np.zeros((count, self.dim))

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        """The Laplace approximation of each chain's posterior; `seen` masks its rows, (chains, rows)."""
        return Frames(*laplace(autodiff(self.density, self.constants, data, seen), start))

    def direct(self, data: Data, seen: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray | None:
        """Draws of each chain's posterior that need no NUTS, (chains, `draws` or more, dim), or None.

        Their number is even. Chains 2k and 2k + 1 may share random numbers, and no others.
        """
        return None

    def weighted(
        self, data: Data, seen: np.ndarray, draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """`direct` for the mixture, with importance weights, (chains, draws), or None if they are equal.

        The weights of chains 2k and 2k + 1 together have mean 1.
        """
        return self.direct(data, seen, draws, rng), None

    def unseen(self, data: Data, seen: np.ndarray) -> list[Any]:
        """For each chain, what `collapse` needs to know of the parameters that its rows say nothing about."""
        return [None] * len(seen)

    def collapse(self, z: np.ndarray, chain: np.ndarray, unseen: list[Any]) -> Any:
        """The draws with those parameters integrated out, in a form that has a length and takes an index."""
        return z

    def probe(self, z: Any, rng: np.random.Generator) -> Probe:
        """Where to compare predictive densities, given the draws z."""
        raise NotImplementedError
