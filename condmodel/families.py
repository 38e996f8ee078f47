"""The law of one response given its linear predictor, written once for NumPy and JAX.

The predictor `eta` = Zθ has shape (..., rows, K), with K = `outputs`. A class is a code 0, …, C−1.
`log_prob` is normalised and has shape (..., rows); `gradient` is its derivative in eta, (..., rows, K);
`curvature` is minus its second derivative, (..., rows, K, K). Pass `xp=jax.numpy` under JAX.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Array = Any  # a NumPy or a JAX array


def softplus(t: Array, xp: Any = np) -> Array:
    """log(1 + eᵗ) without overflow. In this form its automatic derivative is right at 0 too."""
    size = xp.abs(t)
    return (t + size) / 2 + xp.log1p(xp.exp(-size))


def sigmoid(t: Array, xp: Any = np) -> Array:
    """1/(1 + e⁻ᵗ), to full relative precision in both tails."""
    return xp.exp(xp.minimum(t, 0)) / (1 + xp.exp(-xp.abs(t)))


def log_softmax(logits: Array, xp: Any = np) -> Array:
    """Normalise log weights along the last axis."""
    shifted = logits - xp.max(logits, axis=-1, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))


@dataclass(frozen=True)
class Gaussian:
    """y ~ N(eta, scale²): Mourtada's (29), with its constant."""

    scale: float = 1.0
    outputs = 1
    name = "gaussian"

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        residual = (y - eta[..., 0]) / self.scale
        return -0.5 * (residual**2 + math.log(2 * math.pi)) - xp.log(self.scale)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return (y[..., None] - eta) / self.scale**2

    def curvature(self, eta: Array, xp: Any = np) -> Array:
        return xp.ones_like(eta)[..., None] / self.scale**2


@dataclass(frozen=True)
class Logistic:
    """P(y = 1) = sigmoid(eta)."""

    outputs = 1
    n_classes = 2
    name = "logistic"

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return -softplus((1 - 2 * y) * eta[..., 0], xp)

    def log_probs(self, eta: Array, xp: Any = np) -> Array:
        """The log probability of each class, (..., rows, 2)."""
        return -softplus(xp.concatenate([eta, -eta], axis=-1), xp)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        sign = (2 * y - 1)[..., None]
        return sign * sigmoid(-sign * eta, xp)

    def curvature(self, eta: Array, xp: Any = np) -> Array:
        odds = xp.exp(-xp.abs(eta))
        return (odds / (1 + odds) ** 2)[..., None]


@dataclass(frozen=True)
class Softmax:
    """P(y = c) ∝ exp((eta @ contrasts)[c]), with K = n_classes − 1.

    The classes' coefficient vectors W = θ @ contrasts sum to zero, as they do at any penalised optimum,
    and ‖θ‖² = 2‖W‖². So λ‖θ‖² and N(0, τ²I) treat all classes alike, and two classes give `Logistic`.
    """

    n_classes: int
    name = "softmax"

    @property
    def outputs(self) -> int:
        return self.n_classes - 1

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Helmert's contrasts, (K, n_classes), scaled so that any two columns are at distance 1."""
        k = np.arange(1, self.n_classes)[:, None]
        c = np.arange(self.n_classes)
        return (k * (c == k) - (c < k)) / np.sqrt(2 * k * (k + 1))

    def log_probs(self, eta: Array, xp: Any = np) -> Array:
        """The log probability of each class, (..., rows, n_classes)."""
        return log_softmax(eta @ self.contrasts.astype(eta.dtype), xp)

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return xp.sum(self.log_probs(eta, xp) * self._is_class(y, xp), axis=-1)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        observed = self._is_class(y, xp)
        others = xp.exp(self.log_probs(eta, xp)) * ~observed
        # Summing the other classes keeps 1 − p accurate when p is near 1.
        residual = observed * xp.sum(others, axis=-1, keepdims=True) - others
        return residual @ self.contrasts.T.astype(eta.dtype)

    def curvature(self, eta: Array, xp: Any = np) -> Array:
        probs = xp.exp(self.log_probs(eta, xp))
        contrasts = self.contrasts.astype(eta.dtype)
        centred = contrasts - (probs @ contrasts.T)[..., None]
        return (centred * probs[..., None, :]) @ xp.swapaxes(centred, -1, -2)

    def _is_class(self, y: Array, xp: Any) -> Array:
        return y[..., None] == xp.arange(self.n_classes)


ClassFamily = Logistic | Softmax
Family = Gaussian | Logistic | Softmax


def class_family(n_classes: int) -> ClassFamily:
    """The family for this many classes."""
    return Logistic() if n_classes == 2 else Softmax(n_classes)
