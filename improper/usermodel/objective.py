"""The objective of SMP's virtual fits for a user's model, and its derivatives in the unconstrained z:

    F(z) = −Σᵢ log f(yᵢ | xᵢ, θ) − log f(y | x, θ) − log π(θ),   θ = θ(z).

It is n + 1 times Mourtada's (33), with −log π(θ)/(n+1) as the penalty. π is the density in the model's
declared coordinates: there is no Jacobian, so the minimiser does not depend on how θ is unconstrained.
In the weights of (34) the penalty is counted from its value at z = 0, as λ‖θ‖² is.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from condmodel.jaxenv import float64, run
from condmodel.usermodel.model import UserModel
from condmodel.usermodel.screen import ModelRows
from condmodel.usermodel.tiles import in_tiles, padded


class Virtual(NamedTuple):
    """Virtual points, one for each fit. A `weight` of 0 leaves the point out.

    `dropped` is a row of the sample that the fit leaves out, or −1.
    """

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    dropped: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Virtual":
        return Virtual(*(field[index] for field in self))


class Value(NamedTuple):
    """F, its gradient, the numerator of (34) as a logarithm, and the log Jacobian of z ↦ θ."""

    objective: np.ndarray
    gradient: np.ndarray
    log_weight: np.ndarray
    log_jacobian: np.ndarray


@dataclass(frozen=True)
class VirtualLoss:
    """F for one sample. Rows are padded to a power of two, so that other sizes compile nothing."""

    model: UserModel
    X: np.ndarray
    y: np.ndarray
    counted: np.ndarray  # each row's weight
    n: float  # the total weight, with that of rows whose response is certain

    @classmethod
    def of(cls, model: UserModel, rows: ModelRows, n: float) -> "VirtualLoss":
        X, y, weight = rows
        capacity = max(32, 1 << (len(y) - 1).bit_length())
        return cls(model, padded(X, capacity), padded(y, capacity), np.pad(weight, (0, capacity - len(y))), n)

    def nothing(self, count: int) -> Virtual:
        """Virtual points that leave the sample as it is."""
        return Virtual(self.X[[0] * count], self.y[[0] * count], np.zeros(count), np.full(count, -1))

    def value(self, z: np.ndarray, virtual: Virtual) -> Value:
        tile = np.clip(2**16 // len(self.y), 1, 64)
        return in_tiles(partial(run, _values, (self.model,), self._sample()), tile, z, *virtual)

    def hessian(self, z: np.ndarray, virtual: Virtual) -> np.ndarray:
        tile = np.clip(2**17 // (len(self.y) * self.model.dim), 1, 32)
        return in_tiles(partial(run, _hessians, (self.model,), self._sample()), tile, z, *virtual)

    def _sample(self) -> tuple[jax.Array, ...]:
        with float64():
            return jax.device_put((self.X, self.y, self.counted, np.float64(self.n)))


def _objective(
    model: UserModel,
    sample: tuple[jax.Array, ...],
    z: jax.Array,
    x: jax.Array,
    y: jax.Array,
    weight: jax.Array,
    dropped: jax.Array,
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    rows, responses, counted, n = sample
    counted, n = jnp.where(jnp.arange(len(counted)) == dropped, 0, counted), n - (dropped >= 0)
    log_prior, log_jacobian = model.log_prior(z)
    virtual = weight * model.row["log_prob"](z, x, y)
    total = model.log_lik(z, rows, responses) @ counted + virtual + log_prior
    penalty = (model.log_prior(jnp.zeros_like(z))[0] - log_prior) / (n + 1)
    return -total, (virtual - penalty, log_jacobian)


def _values(model: UserModel, sample: tuple[jax.Array, ...], *points: jax.Array) -> Value:
    function = jax.value_and_grad(partial(_objective, model, sample), has_aux=True)
    (objective, others), gradient = jax.vmap(function)(*points)
    return Value(objective, gradient, *others)


def _hessians(model: UserModel, sample: tuple[jax.Array, ...], *points: jax.Array) -> jax.Array:
    return jax.vmap(jax.hessian(partial(_objective, model, sample), has_aux=True))(*points)[0]
