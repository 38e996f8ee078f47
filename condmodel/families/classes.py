"""The logistic and softmax families, and the stable functions that they are made of."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from condmodel.families.protocol import Array, Family
from condmodel.predictive import Categorical


def softplus(t: Array, xp: Any = np) -> Array:
    """log(1 + eᵗ) without overflow. In this form its automatic derivative is right at 0 too."""
    size = xp.abs(t)
    return (t + size) * 0.5 + xp.log1p(xp.exp(-size))


def sigmoid(t: Array, xp: Any = np) -> Array:
    """1/(1 + e⁻ᵗ), to full relative precision in both tails."""
    return xp.exp(xp.minimum(t, 0)) / (1 + xp.exp(-xp.abs(t)))


def log_softmax(logits: Array, xp: Any = np) -> Array:
    """Normalise log weights along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


class ClassFamily(Family):
    """A family whose response is one of `n_classes` codes."""

    response = "class"
    n_classes: int

    def log_probs(self, eta: Array, xp: Any = np) -> Array:
        """The log probability of each class, (..., rows, n_classes)."""
        raise NotImplementedError

    def predictive(self, eta: np.ndarray) -> Categorical:
        return Categorical(self.log_probs(eta), np.arange(self.n_classes))


@dataclass(frozen=True)
class Logistic(ClassFamily):
    """P(y = 1) = sigmoid(eta)."""

    name, n_classes = "logistic", 2

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return -softplus((1.0 - 2.0 * y) * eta[..., 0], xp)

    def log_probs(self, eta: Array, xp: Any = np) -> Array:
        return -softplus(xp.concatenate([eta, -eta], axis=-1), xp)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        sign = (2.0 * y - 1.0)[..., None]
        with np.errstate(over="ignore"):
            return sign / (1.0 + xp.exp(sign * eta))

    def curvature(self, eta: Array, y: Array = None, xp: Any = np) -> Array:
        odds = xp.exp(-xp.abs(eta))
        return (odds / xp.square(1.0 + odds))[..., None]


@dataclass(frozen=True)
class Softmax(ClassFamily):
    """P(y = c) ∝ exp((eta @ contrasts)[c]), with K = n_classes − 1.

    The classes' coefficient vectors W = θ @ contrasts sum to zero, as they do at any penalised optimum,
    and ‖θ‖² = 2‖W‖². So λ‖θ‖² and N(0, τ²I) treat all classes alike, and two classes give `Logistic`.
    """

    n_classes: int
    name = "softmax"

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return self.n_classes - 1

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Helmert's contrasts, (K, n_classes), scaled so that any two columns are at distance 1."""
        k = np.arange(1, self.n_classes)[:, None]
        c = np.arange(self.n_classes)
        return (k * (c == k) - (c < k)) / np.sqrt(2 * k * (k + 1))

    def log_probs(self, eta: Array, xp: Any = np) -> Array:
        return log_softmax(eta @ self.contrasts.astype(eta.dtype), xp)

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        return xp.sum(self.log_probs(eta, xp) * self._is_class(y, xp), axis=-1)

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        observed = self._is_class(y, xp)
        others = xp.exp(self.log_probs(eta, xp)) * ~observed
        # Summing the other classes keeps 1 − p accurate when p is near 1.
        residual = observed * xp.sum(others, axis=-1, keepdims=True) - others
        return residual @ self.contrasts.T.astype(eta.dtype)

    def curvature(self, eta: Array, y: Array = None, xp: Any = np) -> Array:
        probs = xp.exp(self.log_probs(eta, xp))
        contrasts = self.contrasts.astype(eta.dtype)
        centred = contrasts - (probs @ contrasts.T)[..., None]
        return (centred * probs[..., None, :]) @ xp.swapaxes(centred, -1, -2)

    def _is_class(self, y: Array, xp: Any) -> Array:
        return y[..., None] == xp.arange(self.n_classes)


def class_family(n_classes: int) -> ClassFamily:
    """The family for this many classes."""
    return Logistic() if n_classes == 2 else Softmax(n_classes)
