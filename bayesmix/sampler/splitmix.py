"""SplitMix64 (Steele, Lea and Flood, 2014) as a JAX random number generator.

NUTS splits a key at every leapfrog step. On a CPU, JAX's default generator makes each split a loop of its
own, which costs more to compile and to run than the gradient of a small model. This one is ten operations.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mix(state: jax.Array) -> jax.Array:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def _state(key: jax.Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(key, np.uint64)


def _key(state: jax.Array) -> jax.Array:
    return jax.lax.bitcast_convert_type(state, np.uint32)


def _stream(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The first outputs of the generator whose state is `key`. A key is either split or drawn from."""
    offsets = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * _GOLDEN
    return _mix(_state(key) + offsets.reshape(shape))


def _bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    return _stream(key, shape).astype(f"uint{width}")


SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _key(seed.astype(jnp.uint64)),
    split=lambda key, shape: _key(_stream(key, shape)),
    random_bits=_bits,
    fold_in=lambda key, data: _key(_mix(_state(key) ^ _mix(jnp.uint64(data) + _GOLDEN))),
    name="splitmix64",
    tag="smx",
)
