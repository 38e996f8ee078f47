"""The Poisson and negative binomial families. Both have the mean exp(eta), and |ℓ'''| ≤ ℓ''."""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from condmodel.families.classes import sigmoid, softplus
from condmodel.families.protocol import Array, Family
from condmodel.families.standard import ScipyLaw

_LARGEST_LOG_MEAN = 340  # of a predictive, whose variance must not overflow


def _special(xp: Any) -> Any:
    return scipy.special if xp is np else importlib.import_module("jax.scipy.special")


def _mean(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(eta[:, 0], -2 * _LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN))


@dataclass(frozen=True)
class Poisson(Family):
    """y ~ Poisson(exp(eta))."""

    name, response = "poisson", "count"

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        # Measured from its peak, the part that moves with eta keeps its digits however large y is.
        log_y = xp.log(xp.maximum(y, 1))
        gap, peak = eta[..., 0] - log_y, y * (log_y - 1) - _special(xp).gammaln(y + 1.0)
        return xp.where(y > 0, peak - y * (xp.expm1(gap) - gap), -xp.exp(gap))

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return y[..., None] - xp.exp(eta)

    def curvature(self, eta: Array, y: Array = None, xp: Any = np) -> Array:
        return xp.exp(eta)[..., None]

    def predictive(self, eta: np.ndarray) -> ScipyLaw:
        return ScipyLaw(scipy.stats.poisson, {"mu": _mean(eta)})


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """y ~ Poisson(μG), with μ = exp(eta) and G a gamma variable of mean 1 and standard deviation `scale`.

    The variance is μ + (scale·μ)². So scale² is the usual dispersion α, and the usual size is r = 1/scale².
    """

    scale: Array = 1.0
    name, response = "negative-binomial", "count"

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        size, odds = self.scale**-2, eta[..., 0] + 2 * xp.log(self.scale)
        if xp is np:
            constant = scipy.special.betaln(y + 1.0, size) + np.log(y + size)
        else:  # JAX's betaln is several times as slow, and a sampler needs fewer digits
            gammaln = _special(xp).gammaln
            constant = gammaln(size) - gammaln(y + size) + gammaln(y + 1.0)
        return -constant - size * softplus(odds, xp) - y * softplus(-odds, xp)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        odds = eta[..., 0] + 2 * xp.log(self.scale)
        return (y * sigmoid(-odds, xp) - sigmoid(odds, xp) / self.scale**2)[..., None]

    def curvature(self, eta: Array, y: Array = None, xp: Any = np) -> Array:
        odds = eta[..., 0] + 2 * xp.log(self.scale)
        share = 1 / self.scale**2 if y is None else (y + self.scale**-2) * sigmoid(-odds, xp)
        return (share * sigmoid(odds, xp))[..., None, None]

    def predictive(self, eta: np.ndarray) -> ScipyLaw:
        # SciPy takes p = 1/(1 + scale²μ), which rounds to 1 for a tiny mean, leaving a count no chance.
        p = np.minimum(1 / (1 + self.scale**2 * _mean(eta)), 1 - 2.0**-53)
        return ScipyLaw(scipy.stats.nbinom, {"n": self.scale**-2, "p": p})
