"""Any of SciPy's distributions as a predictive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condmodel.pooling import whole_quantiles
from condmodel.predictive import Seed, levels, per_row


@dataclass(frozen=True)
class ScipyLaw:
    """`distribution(**parameters)`, where each parameter is a number or has one value for each row."""

    distribution: Any
    parameters: dict[str, Any]

    @property
    def discrete(self) -> bool:
        return hasattr(self.distribution, "pmf")

    @property
    def mean(self) -> np.ndarray:
        return self.distribution.mean(**self.parameters)

    @property
    def variance(self) -> np.ndarray:
        return self.distribution.var(**self.parameters)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        log_prob = self.distribution.logpmf if self.discrete else self.distribution.logpdf
        return log_prob(per_row("y", y, self._rows), **self.parameters)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self.distribution.cdf(per_row("y", y, self._rows), **self.parameters)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        level = levels(q, self._rows)
        if not self.discrete:
            return self.distribution.ppf(level, **self.parameters)
        ends = self.distribution.support(**self.parameters)  # SciPy's own search gives NaN for large counts
        return whole_quantiles(self.cdf, level, *(end + np.zeros(level.shape) for end in ends))

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        size, rng = (*sample_shape, self._rows), np.random.default_rng(rng)
        return self.distribution.rvs(**self.parameters, size=size, random_state=rng).astype(float)

    @property
    def _rows(self) -> int:
        return np.broadcast(*self.parameters.values()).size
