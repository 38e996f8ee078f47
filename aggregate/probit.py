"""The probit likelihood, for expectation propagation.

Two classes share one latent value f, and P(second) = Φ(f). With more, each class has its own, and the label
is the class whose value is greatest once standard normal noise is added. `mean` and `variance` are those of
independent normal laws of the latent values, of shape (latents, rows).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, roots_hermitenorm

from aggregate.covariance import Covariance

_NODES, _NODE_WEIGHTS = roots_hermitenorm(9)
_LOG_ROOT_TAU = np.log(2 * np.pi) / 2
_DAMPING = 0.7
_LEAST_PRECISION = 1e-6


@dataclass(frozen=True)
class ProbitLabels:
    """Class codes, with the normal observations of the latent values that stand for them."""

    codes: np.ndarray
    targets: np.ndarray
    noise: np.ndarray
    size = 1.3  # the usual deviation of a latent function
    exact = False

    @classmethod
    def of(cls, codes: np.ndarray, classes: int) -> "ProbitLabels":
        """It starts as regression on the labels."""
        if classes == 2:
            return cls(codes, np.where(codes, 1.2, -1.2)[None], np.full((1, len(codes)), 1.6))
        is_own = codes == np.arange(classes)[:, None]
        return cls(codes, np.where(is_own, 2.0, -2 / (classes - 1)), np.where(is_own, 1.6, 1.6 + classes / 3))

    def part(self, rows: np.ndarray) -> "ProbitLabels":
        return ProbitLabels(self.codes[rows], self.targets[:, rows], self.noise[:, rows])

    def noise_under(self, covariance: Covariance) -> np.ndarray:
        return self.noise

    def updated(self, mean: np.ndarray, variance: np.ndarray) -> "ProbitLabels":
        """A damped step towards the observations that match moments, given each row's left-out law."""
        slope, curvature = (_two if len(mean) == 1 else _many)(self.codes, mean, variance)
        curvature = np.clip(curvature * (1 + variance), _LEAST_PRECISION, 1) / (1 + variance)
        share = _DAMPING / (1 - curvature * variance)
        precision = (1 - _DAMPING) / self.noise + share * curvature
        pull = (1 - _DAMPING) * self.targets / self.noise + share * (slope + curvature * mean)
        return ProbitLabels(self.codes, pull / precision, 1 / precision)


def _hazard(z: np.ndarray, log_cdf: np.ndarray) -> np.ndarray:
    return np.exp(-z * z / 2 - _LOG_ROOT_TAU - log_cdf)


def _two(labels: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of the label's log probability in `mean`, and minus its second derivative."""
    rate = (2 * labels - 1) / np.sqrt(1 + variance)
    z = rate * mean
    hazard = _hazard(z, log_ndtr(z))
    return rate * hazard, rate**2 * hazard * (z + hazard)


def _many(labels: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, from P = ∫ N(t; m_y, s_y²) Π_{j≠y} Φ((t − m_j)/s_j) dt, with s² = 1 + variance."""
    own, scale = (labels, np.arange(len(labels))), np.sqrt(1 + variance)
    # The nodes sit where the label's value is likely to be, given that it beat the others.
    rival = np.where(labels == np.arange(len(mean))[:, None], -np.inf, mean).max(axis=0)
    centre = np.logaddexp(0, (rival - mean[own]) / scale[own]) / 2
    t = centre + 0.8 * _NODES[:, None]
    z = ((mean[own] + scale[own] * t)[:, None] - mean) / scale
    log_cdf = log_ndtr(z)
    log_cdf[:, *own] = -t * t / 2
    log_mass = log_cdf.sum(axis=1) + (np.log(_NODE_WEIGHTS) + _NODES**2 / 2)[:, None]
    mass = np.exp(log_mass - log_mass.max(axis=0))
    mass /= mass.sum(axis=0)
    first = -_hazard(z, log_cdf)
    second = z * first
    first[:, *own], second[:, *own] = t, t * t - 1
    first, second = (np.einsum("qi,qci->ci", mass, terms) for terms in (first, second))
    return first / scale, (first**2 - second) / scale**2


def log_probs(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each class's log probability, (rows, classes).

    With more than two, the contests of pairs combine as a softmax's do: 1/p_c = Σⱼ odds(j beats c).
    """
    if len(mean) == 1:
        z = mean[0] / np.sqrt(1 + variance[0])
        return log_ndtr(np.column_stack([-z, z]))
    wins = log_ndtr((mean[:, None] - mean) / np.sqrt(2 + variance[:, None] + variance))
    scores = -np.logaddexp.reduce(wins.swapaxes(0, 1) - wins, axis=1)
    return (scores - np.logaddexp.reduce(scores, axis=0)).T
