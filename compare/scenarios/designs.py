"""Laws of X. The elliptical ones are here, and those with finite support are in `finite`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from compare.scenarios import quadrature
from compare.scenarios.parameters import check_fields
from condmodel.fitting.leastsquares import thin_svd


class Rule(NamedTuple):
    """A quadrature of X, reduced to what a comparator θ = basis @ c depends on."""

    indices: np.ndarray  # (nodes, k): X @ directions
    features: np.ndarray  # (nodes, r): X @ basis
    basis: np.ndarray  # (d, r): its span holds the comparator
    weights: np.ndarray  # (nodes,)
    exact: bool = False  # whether it is a finite sum or a product rule, as opposed to a large sample


class Design(ABC):
    """The law of X in ℝᵈ. A subclass needs only `d` and `sample`, and overrides what else it knows.

    It is taken to be unbounded and not degenerate unless it overrides `radius` and `degenerate`. Its
    comparator is fitted to one fixed sample of 262,144 rows, unless it overrides `rule`.
    """

    d: int

    @property
    def radius(self) -> float:
        """The largest value of ‖X‖."""
        return np.inf

    @property
    def degenerate(self) -> bool:
        """Whether some hyperplane through the origin has positive probability (Mourtada's Definition 1)."""
        return False

    @property
    def tail_index(self) -> float:
        """E‖X‖ᵖ is finite for p below this."""
        return np.inf

    @cached_property
    def second_moment(self) -> np.ndarray:
        """Σ = E XX'."""
        X, weights = self._large_sample()
        return X.T @ (weights[:, None] * X)

    @cached_property
    def whitener(self) -> np.ndarray:
        """W, of shape (d, rank), such that X @ W is isotropic."""
        values, vectors = np.linalg.eigh(self.second_moment)
        kept = values > 1e-12 * values[-1]
        return vectors[:, kept] / np.sqrt(values[kept])

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """n independent rows."""

    def lists_all(self, count: int) -> bool:
        """Whether `points` gives the whole support when it is asked for this many."""
        return False

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """About `count` rows, and weights that sum to one and make weighted means unbiased."""
        return self.sample(count, rng), np.full(count, 1 / count)

    def rule(self, directions: np.ndarray, ball: bool) -> Rule:
        """The quadrature for a response law that sees x through x @ directions, on a ball or not."""
        X, weights = self._large_sample()
        return Rule(X @ directions, X, np.eye(self.d), weights)

    def _large_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """What stands for the population when a design can only be sampled."""
        quadrature.check_dimension(self.d)
        return self.points(4 * quadrature.SOBOL_NODES, np.random.default_rng(0))


class Band(NamedTuple):
    """One component of the law of the norm."""

    share: float
    upper_quantile: Callable[[np.ndarray], np.ndarray]


class Elliptical(Design):
    """X = r·LU, with U uniform on the unit sphere, r ≥ 0 independent of U, and L fixed."""

    @property
    def mixing(self) -> np.ndarray | None:
        """L, or None for the identity."""
        return None

    @cached_property
    def second_moment(self) -> np.ndarray:
        return np.eye(self.d) * (self.norm_moment(2) / self.d)

    @abstractmethod
    def strata(self) -> list[Band]:
        """The law of r."""

    @abstractmethod
    def norm_moment(self, power: float) -> float:
        """E rᵖ."""

    @property
    @abstractmethod
    def density_at_zero(self) -> float:
        """That of one coordinate of rU."""

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Directions come in orthonormal frames, and norms one to a cell: rare ones are always there."""
        strata = self.strata()
        cells = -(-count // len(strata))
        edges = np.linspace(0, 1, cells + 1) ** (1 if np.isinf(self.tail_index) else 4)
        widths = np.diff(edges)
        norms = np.concatenate([s.upper_quantile(edges[1:] - widths * rng.random(cells)) for s in strata])
        weights = np.concatenate([s.share * widths for s in strata])
        units = np.concatenate([_frames(cells, self.d, rng) for _ in strata])
        return self._mix(norms[:, None] * units), weights

    def rule(self, directions: np.ndarray, ball: bool) -> Rule:
        """E[X | X @ directions] is linear, so by Jensen's inequality the comparator is in their span."""
        mixing, spanning = self.mixing, directions
        if ball and mixing is not None:
            # A ball bends them to (Σ + μ)⁻¹Σ @ directions for some μ, which a few values of μ span closely.
            values, vectors = np.linalg.eigh(self.second_moment)
            shrinkers = [values / (values + mu) for mu in np.geomspace(values[0], 4 * values[-1], 5)]
            spanning = np.hstack([directions, *((vectors * s) @ (vectors.T @ directions) for s in shrinkers)])
        axes, sizes, _ = thin_svd(spanning if mixing is None else mixing.T @ spanning)
        axes = axes[:, sizes > 1e-12 * sizes[0]]
        whitened = directions if mixing is None else mixing.T @ directions
        features, weights = self._coordinates(axes.shape[1])
        basis = axes if mixing is None else scipy.linalg.solve_triangular(mixing.T, axes)
        return Rule(features @ (axes.T @ whitened), features, basis, weights, axes.shape[1] <= 2)

    def _coordinates(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """A rule for k coordinates of rU."""
        strata = self.strata()
        if k <= 2:
            units, unit_weights = quadrature.sphere_coordinates(self.d, k)
            levels, level_weights = quadrature.unit_interval(1 / 8 if k == 1 else 1 / 4)
            nodes = [np.multiply.outer(s.upper_quantile(levels), units).reshape(-1, k) for s in strata]
            weights = np.outer(level_weights, unit_weights).ravel()
        else:
            cube = quadrature.unit_cube(k + 2)
            normal = special.ndtri(cube[:, :k])
            rest = _chi(self.d - k, cube[:, k + 1]) ** 2 if self.d > k else 0.0
            units = normal / np.sqrt((normal**2).sum(axis=1) + rest)[:, None]
            nodes = [s.upper_quantile(cube[:, k])[:, None] * units for s in strata]
            weights = np.full(len(cube), 1 / len(cube))
        return np.concatenate(nodes), np.concatenate([s.share * weights for s in strata])

    def _mix(self, X: np.ndarray) -> np.ndarray:
        return X if self.mixing is None else X @ self.mixing.T


class ScaleMixture(Elliptical):
    """X = s·LZ, with Z standard normal and s drawn from a few values."""

    @property
    @abstractmethod
    def scales(self) -> dict[float, float]:
        """The probability of each value of s."""

    @property
    def degenerate(self) -> bool:
        return 0 in self.scales

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        X = rng.standard_normal((n, self.d))
        if len(self.scales) > 1:
            X *= rng.choice(list(self.scales), size=(n, 1), p=list(self.scales.values()))
        return self._mix(X)

    def strata(self) -> list[Band]:
        def band(scale: float, share: float) -> Band:
            return Band(share, lambda level: scale * _chi(self.d, level))

        return [band(*item) for item in self.scales.items()]

    def norm_moment(self, power: float) -> float:
        return _chi_moment(self.d, power) * sum(p * s**power for s, p in self.scales.items())

    @property
    def density_at_zero(self) -> float:
        return sum(p / s if s else np.inf for s, p in self.scales.items()) / np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Normal(ScaleMixture):
    """N(0, Σ), with Σᵢⱼ = rho^|i−j|."""

    d: int
    rho: float = 0.0

    def __post_init__(self) -> None:
        check_fields(self, d="d", rho="rho")

    @property
    def scales(self) -> dict[float, float]:
        return {1.0: 1.0}

    @cached_property
    def second_moment(self) -> np.ndarray:
        return scipy.linalg.toeplitz(float(self.rho) ** np.arange(self.d))

    @cached_property
    def mixing(self) -> np.ndarray | None:
        return np.linalg.cholesky(self.second_moment) if self.rho else None


@dataclass(frozen=True)
class Leverage(ScaleMixture):
    """Isotropic normal rows, of which a share `rare` are `stretch` times as large as the others."""

    d: int
    rare: float = 0.01
    stretch: float = 10.0

    def __post_init__(self) -> None:
        check_fields(self, d="d", rare="rare", stretch="stretch")

    @property
    def scales(self) -> dict[float, float]:
        usual = (1 - self.rare + self.rare * self.stretch**2) ** -0.5
        return {1.0: 1.0} if self.stretch == 1 else {usual: 1 - self.rare, usual * self.stretch: self.rare}


@dataclass(frozen=True)
class HalfZero(ScaleMixture):
    """N(0, I) or the origin, on the toss of a fair coin."""

    d: int

    def __post_init__(self) -> None:
        check_fields(self, d="d")

    @property
    def scales(self) -> dict[float, float]:
        return {1.0: 0.5, 0.0: 0.5}


@dataclass(frozen=True)
class Sphere(Elliptical):
    """Uniform on the sphere of radius √d, which is isotropic."""

    d: int

    def __post_init__(self) -> None:
        check_fields(self, d="d")

    @property
    def radius(self) -> float:
        return self.d**0.5

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        X = rng.standard_normal((n, self.d))
        return X * (self.radius / np.linalg.norm(X, axis=1, keepdims=True))

    def strata(self) -> list[Band]:
        return [Band(1.0, lambda level: np.full_like(level, self.radius))]

    def norm_moment(self, power: float) -> float:
        return self.radius**power

    @property
    def density_at_zero(self) -> float:
        return 1 / (self.radius * special.beta(0.5, (self.d - 1) / 2))


@dataclass(frozen=True)
class Student(Elliptical):
    """The multivariate t law with `df` ≥ 3 degrees of freedom, scaled to be isotropic."""

    d: int
    df: float = 5.0

    def __post_init__(self) -> None:
        check_fields(self, d="d", df="design_df")

    @property
    def tail_index(self) -> float:
        return self.df

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((n, self.d)) * np.sqrt((self.df - 2) / rng.chisquare(self.df, (n, 1)))

    def strata(self) -> list[Band]:
        def upper_quantile(level: np.ndarray) -> np.ndarray:
            return np.sqrt((self.df - 2) * (1 / special.betaincinv(self.df / 2, self.d / 2, level) - 1))

        return [Band(1.0, upper_quantile)]

    def norm_moment(self, power: float) -> float:
        return (self.df - 2) ** (power / 2) * _chi_moment(self.d, power) * _chi_moment(self.df, -power)

    @property
    def density_at_zero(self) -> float:
        return 1 / (np.sqrt(self.df - 2) * special.beta(0.5, self.df / 2))


def _chi(df: float, level: np.ndarray) -> np.ndarray:
    """The upper quantile of the norm of a standard normal vector."""
    return np.sqrt(2 * special.gammainccinv(df / 2, level))


def _chi_moment(df: float, power: float) -> float:
    return float(2 ** (power / 2) * special.poch(df / 2, power / 2)) if df + power > 0 else np.inf


def _frames(count: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """Unit rows in random order, each uniform on the sphere, that make up orthonormal frames."""
    width = min(d, count)
    q, r = np.linalg.qr(rng.standard_normal((-(-count // width), d, width)))
    q *= np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None, :]
    return rng.permutation(q.transpose(0, 2, 1).reshape(-1, d)[:count])
