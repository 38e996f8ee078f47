"""Predictives made from another one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from condmodel.predictive import Normal, Predictive, Seed, per_row


@dataclass(frozen=True)
class Shifted:
    """The law of y + shift, for each row."""

    law: Predictive
    shift: np.ndarray
    discrete = False

    @property
    def mean(self) -> np.ndarray:
        return self.law.mean + self.shift

    @property
    def variance(self) -> np.ndarray:
        return self.law.variance

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        return self.law.log_prob(per_row("y", y, len(self.shift)) - self.shift)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self.law.cdf(per_row("y", y, len(self.shift)) - self.shift)

    def icdf(self, q: ArrayLike) -> np.ndarray:
        return self.law.icdf(q) + self.shift

    def sample(self, rng: Seed = None, sample_shape: tuple[int, ...] = ()) -> np.ndarray:
        return self.law.sample(rng, sample_shape) + self.shift


def shifted(law: Predictive, shift: np.ndarray) -> Predictive:
    """A density moved by `shift`, which has one number for each row."""
    return Normal(law.loc + shift, law.scale) if isinstance(law, Normal) else Shifted(law, shift.copy())
