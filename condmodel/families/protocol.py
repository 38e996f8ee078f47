"""What a family is: the law of one response given its linear predictor, written once for NumPy and JAX."""

from typing import Any, Literal, Protocol

import numpy as np

from condmodel.predictive import Predictive

Array = Any  # a NumPy or a JAX array


class Family(Protocol):
    """A frozen dataclass that subclasses this. Under JAX, pass `xp=jax.numpy`.

    The predictor `eta` = Zθ has shape (..., rows, K), with K = `outputs`. A class is a code 0, …, C−1.
    """

    name: str
    response: Literal["real", "class", "count"]
    outputs: int = 1
    quadratic: bool = False  # the loss is ((y − eta)/scale)²/2, so closed forms apply
    scale: Any = None  # a field, if the law has a positive parameter beside eta: `noise_scale`

    def log_prob(self, eta: Array, y: Array, xp: Any = np) -> Array:
        """The normalised log density or log probability, (..., rows)."""

    def gradient(self, eta: Array, y: Array, xp: Any = np) -> Array:
        """Its derivative in eta, (..., rows, K)."""

    def curvature(self, eta: Array, y: Array = None, xp: Any = np) -> Array:
        """Minus its second derivative, (..., rows, K, K), never negative. Without y, the mean of that."""

    def predictive(self, eta: np.ndarray) -> Predictive:
        """The law of the response at each row of eta, (rows, K)."""
