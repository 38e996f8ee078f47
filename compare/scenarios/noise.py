"""Symmetric noise laws of unit variance, each with the rule that integrates over it.

A rule is a trapezoid rule with a random shift, so it is unbiased however rough the integrand, and its error
ends up in the standard error of a study. Two more nodes carry the mass and the second moment of the tails:
they are exact for a log density that ends as a parabola, as those of normal mixtures do.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy
from scipy import special

from compare.scenarios.parameters import check_fields

TAIL = 1e-8  # the probability beyond the trapezoid rule, on each side


class Noise(Protocol):
    """A law with mean 0 and variance 1."""

    @property
    def tail_index(self) -> float:
        """E|ε|ᵖ is finite for p below this."""

    @property
    def kurtosis(self) -> float:
        """E ε⁴."""

    @property
    def entropy(self) -> float:
        """−E log_prob(ε)."""

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray: ...

    def log_prob(self, values: np.ndarray) -> np.ndarray: ...

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights, (nodes, points), for uniform shifts in [0, 1). `refine` multiplies the nodes."""


@dataclass(frozen=True)
class NormalNoise:
    """N(0, 1)."""

    tail_index = np.inf
    kurtosis = 3.0
    entropy = 0.5 * np.log(2 * np.pi * np.e)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(n)

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        return -0.5 * (values**2 + np.log(2 * np.pi))

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        edge = -special.ndtri(TAIL)
        nodes, step = _grid(edge, 1.05, shifts, refine)
        tail_square = 1 + edge * np.exp(self.log_prob(edge)) / TAIL
        return _with_tails(nodes, step * np.exp(self.log_prob(nodes)), tail_square)


@dataclass(frozen=True)
class StudentNoise:
    """Student's t with `df` > 2 degrees of freedom, scaled to unit variance."""

    df: float

    def __post_init__(self) -> None:
        check_fields(self, df="df")

    @property
    def tail_index(self) -> float:
        return self.df

    @property
    def kurtosis(self) -> float:
        return 3 + 6 / (self.df - 4) if self.df > 4 else np.inf

    @property
    def entropy(self) -> float:
        half = self.df / 2
        return float((half + 0.5) * (special.digamma(half + 0.5) - special.digamma(half)) + self._log_mass)

    @property
    def _log_mass(self) -> float:
        return 0.5 * np.log(self.df - 2) + special.betaln(self.df / 2, 0.5)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_t(self.df, n) * np.sqrt(1 - 2 / self.df)

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        return -(self.df + 1) / 2 * np.log1p(values**2 / (self.df - 2)) - self._log_mass

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """In t, where ε = √(df − 2)·sinh t, the density is proportional to cosh(t)^−df."""
        df, width = self.df, np.sqrt(self.df - 2)
        edge = -special.stdtrit(df, TAIL) / np.sqrt(df)
        t, step = _grid(np.arcsinh(edge), (df + 2) ** -0.5, shifts, refine)
        nodes = width * np.sinh(t)
        tail_square = special.betainc(df / 2 - 1, 1.5, 1 / (1 + edge**2)) / (2 * TAIL)
        return _with_tails(nodes, step * width * np.cosh(t) * np.exp(self.log_prob(nodes)), tail_square)


@dataclass(frozen=True)
class OutlierNoise:
    """Normal noise, of which a share `rate` is `stretch` times as large as the rest."""

    rate: float
    stretch: float = 10.0
    tail_index = np.inf

    def __post_init__(self) -> None:
        check_fields(self, rate="rare", stretch="stretch")

    @property
    def kurtosis(self) -> float:
        return 3 * sum(p * s**4 for p, s in self._components)

    @cached_property
    def entropy(self) -> float:
        def integrand(log_value: float) -> float:
            log_density = self.log_prob(np.exp(np.array([log_value])))[0]
            return -2 * np.exp(log_density + log_value) * log_density

        logs = np.log(self._scales)
        return scipy.integrate.quad(integrand, logs.min() - 35, logs.max() + 3, points=logs, limit=200)[0]

    @property
    def _scales(self) -> np.ndarray:
        return np.array([1, self.stretch]) / np.sqrt(1 - self.rate + self.rate * self.stretch**2)

    @property
    def _components(self) -> list[tuple[float, float]]:
        return list(zip((1 - self.rate, self.rate), self._scales, strict=True))

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(n) * self._scales[(rng.random(n) < self.rate).astype(int)]

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        usual, outlying = (np.log(p / s) + NormalNoise().log_prob(values / s) for p, s in self._components)
        return np.logaddexp(usual, outlying)

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = NormalNoise().rule(shifts, refine)
        return (
            np.concatenate([s * nodes for _, s in self._components]),
            np.concatenate([p * weights for p, _ in self._components]),
        )


def _grid(edge: float, step: float, shifts: np.ndarray, refine: int) -> tuple[np.ndarray, float]:
    cells = refine * int(np.ceil(2 * edge / step))
    step = 2 * edge / cells
    return step * (np.arange(cells)[:, None] + shifts) - edge, step


def _with_tails(nodes: np.ndarray, weights: np.ndarray, square: float) -> tuple[np.ndarray, np.ndarray]:
    """Add the two nodes for the tails, in which the mean of ε² is `square`."""
    ones = np.ones((1, nodes.shape[1]))
    far = np.sqrt(square) * ones
    return np.concatenate([-far, nodes, far]), np.concatenate([TAIL * ones, weights, TAIL * ones])
