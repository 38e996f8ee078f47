"""One stage of BlackJAX's SMC on the logistic model, as both of its benchmarks run it."""

from typing import Any

import blackjax
import jax
import jax.numpy as jnp
from blackjax.smc import base, resampling


def advance(
    signed: jax.Array, tau: float, key: Any, state: Any, low: Any, high: Any, seen: int, new: int
) -> tuple[Any, jax.Array]:
    """Move the particles under the first `low` rows, and weigh them by the rows up to `high`.

    Also returns each particle's cumulative log likelihood of those rows. `seen` and `new` are padded lengths.
    """

    def log_density(theta: jax.Array) -> jax.Array:
        terms = jnp.where(jnp.arange(seen) < low, jax.nn.log_sigmoid(signed[:seen] @ theta), 0)
        return terms.sum() - 0.5 * theta @ theta / tau**2

    def gains(thetas: jax.Array) -> jax.Array:
        rows = low + jnp.arange(new)
        return jnp.where(rows < high, jax.nn.log_sigmoid(thetas @ signed[rows].T), 0).cumsum(axis=1)

    def move(key: Any, theta: jax.Array) -> tuple[jax.Array, tuple[()]]:
        return kernel.step(key, kernel.init(theta))[0].position, ()

    kernel = blackjax.hmc(log_density, 0.5, jnp.cov(state.particles.T, aweights=state.weights), 3)
    update = lambda keys, thetas, _: jax.vmap(move)(keys, thetas)  # noqa: E731
    state, _ = base.step(key, state, update, lambda thetas: gains(thetas)[:, -1], resampling.systematic)
    return state, gains(state.particles)
