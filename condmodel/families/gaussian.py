"""The Gaussian family."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from condmodel.families.protocol import Array, Family
from condmodel.predictive import Normal


@dataclass(frozen=True)
class Gaussian(Family):
    """y ~ N(eta, scale²): Mourtada's (29), with its constant."""

    scale: Array = 1.0
    name, response, quadratic = "gaussian", "real", True

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        residual = (y - eta[..., 0]) / self.scale
        return -0.5 * (residual**2 + math.log(2 * math.pi)) - xp.log(self.scale)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return (y[..., None] - eta) / self.scale**2

    def curvature(self, eta: Array, y: Array = None, xp: Any = np) -> Array:
        return xp.ones_like(eta)[..., None] / self.scale**2

    def predictive(self, eta: np.ndarray) -> Normal:
        return Normal(eta[:, 0], self.scale)
