"""Laws of a count given x: Poisson, and its overdispersed and zero-inflated neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from compare.scenarios.responses import ClassTruth, Response, checked
from condmodel.errors import InputError
from condmodel.families import Family, family_named

TAIL = 1e-12  # risks leave out the counts that are reached with a smaller chance than this
MAX_COUNT = 20_000


@dataclass(frozen=True)
class CountTruth:
    """The law of Y at each of some rows: 0 with chance `zeros`, and otherwise a draw from `plain`."""

    plain: Any  # a frozen SciPy distribution
    zeros: float

    @cached_property
    def _table(self) -> ClassTruth:
        top = self.plain.isf(TAIL)
        if not top.max() <= MAX_COUNT:
            raise InputError(f"This law's counts reach past {MAX_COUNT:,}, too many to sum. Lower its mean.")
        counts = np.arange(top.max() + 1)[:, None]
        probs = np.where(counts <= top, self.plain.pmf(counts), 0) * (1 - self.zeros)
        probs[0] += self.zeros
        return ClassTruth(probs.T)

    @property
    def entropy(self) -> np.ndarray:
        return self._table.entropy

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            zero = np.log(self.zeros * (y == 0))
        return np.logaddexp(zero, np.log1p(-self.zeros) + self.plain.logpmf(y))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        counts = np.atleast_1d(self.plain.rvs(random_state=rng))
        return np.where(rng.random(len(counts)) < self.zeros, 0.0, counts)

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        return self._table.rule(shifts)


@dataclass(frozen=True, eq=False)
class Counting(Response):
    """A count whose mean is mean(X @ directions), modelled as Poisson with the mean exp(θ'x).

    `mean` is a function, or the vector θ. A share `zeros` of the counts is 0. The others are negative
    binomial, with the variance μ + dispersion·μ² and the μ that keeps the whole mean as it is.
    """

    mean: Callable[[np.ndarray], np.ndarray] | np.ndarray
    dispersion: float = 0.0
    zeros: float = 0.0
    directions: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.dispersion < np.inf and 0 <= self.zeros < 1):
            raise InputError("dispersion must be 0 or more, and zeros at least 0 and below 1.")

    @property
    def family(self) -> Family:
        return family_named("poisson")

    @property
    def theta(self) -> np.ndarray | None:
        return None if callable(self.mean) else np.asarray(self.mean, dtype=float).reshape(-1, 1)

    @property
    def in_model(self) -> bool:
        return self.theta is not None and not self.dispersion and not self.zeros

    def expected(self, index: np.ndarray) -> np.ndarray:
        values = self.mean(index) if callable(self.mean) else self.in_model_at(index @ self.theta)
        return checked("mean", values, (len(index),), low=0)

    def truth(self, X: np.ndarray) -> CountTruth:
        mean, spread = self.expected(self.indices(X)) / (1 - self.zeros), self.dispersion
        plain = (
            scipy.stats.nbinom(1 / spread, 1 / (1 + spread * mean)) if spread else scipy.stats.poisson(mean)
        )
        return CountTruth(plain, self.zeros)
