"""Minus the log posterior of any subset of the rows, from one compiled program.

Rows are padded to one of a few capacities and visited in blocks. The number of blocks is a run-time value,
so a short prefix costs what its rows need, and neither the prefix nor n changes any shape.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from condmodel.blocks import row_blocks
from condmodel.families import Array
from condmodel.jaxenv import run

# Capacity: rows in a block. Past the last, capacities grow by a quarter, to bound the memory wasted.
_CAPACITIES = {256: 32, 2048: 128, 16384: 256, 131072: 256}
_ALIGNMENT = 64  # bytes; on a CPU, JAX uses an array so aligned without copying it

RowFormat = tuple[tuple[int, ...], np.dtype]


@dataclass(frozen=True)
class Data:
    """Training rows in sampling order: `blocks` on the device, (blocks, rows in a block, ...)."""

    blocks: tuple[jax.Array, ...]
    host: tuple[np.ndarray, ...]  # the same rows, (capacity, ...)
    n: int

    def masks(self, seen: np.ndarray) -> tuple[np.ndarray, np.int32]:
        """Masks (chains, rows) as (chains, blocks, rows in a block), and the number of blocks in use."""
        blocks, size = self.blocks[0].shape[:2]
        padded = np.zeros((len(seen), blocks * size), bool)
        padded[:, : seen.shape[1]] = seen
        return padded.reshape(len(seen), blocks, size), np.int32(math.ceil(seen.shape[1] / size))

    def only(self, seen: np.ndarray) -> tuple["Data", np.ndarray]:
        """The rows that any chain sees and the masks of those, if that leaves out many. No shape changes."""
        rows = np.flatnonzero(seen.any(axis=0)) if seen.any() else np.zeros(1, int)
        if len(rows) > 0.6 * self.n:
            return self, seen
        formats = [(array.shape[1:], array.dtype) for array in self.host]
        return load(self.host, formats, rows, room=self.n), seen[:, rows]


def load(rows: tuple[np.ndarray, ...], formats: list[RowFormat], order: np.ndarray, room: int = 0) -> Data:
    """Put `rows` on the device in this order. Spare rows repeat the first, so they are valid input."""
    n, room = len(order), max(room, len(order))
    capacity = min((size for size in _CAPACITIES if size >= room), default=max(_CAPACITIES))
    block = _CAPACITIES[capacity]
    while capacity < room:
        capacity = math.ceil(1.25 * capacity / block) * block
    host = []
    for array, (shape, dtype) in zip(rows, formats, strict=True):
        padded = _aligned_zeros((capacity, *shape), dtype)
        inner = padded[(slice(math.ceil(n / block) * block), *map(slice, array.shape[1:]))]
        for part in row_blocks(n, math.prod(shape)):
            inner[part] = array[order[part]]
        inner[n:] = inner[0]
        host.append(padded)
    blocks = [array.reshape(-1, block, *array.shape[1:]) for array in host]
    return Data(tuple(jax.device_put(blocks)), tuple(host), n)


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    skip = -memory.ctypes.data % _ALIGNMENT
    return memory[skip : skip + size].view(dtype).reshape(shape)


def energy_and_gradient(
    density: Any, guarded: bool, constants: Any, blocks: tuple[Array, ...], seen: Array, used: Array, z: Array
) -> tuple[Array, Array]:
    """U(z) = −log prior − Σ log likelihood of the rows that `seen` marks, and its gradient, for one chain.

    An overflow on a masked row makes the gradient NaN. `guarded` first replaces such rows by one that is
    seen, which is slower, as chains then share no matrix product.
    """

    def loss(z: Array, rows: tuple[Array, ...], mask: Array) -> Array:
        if guarded:
            rows = tuple(array[jnp.where(mask, jnp.arange(len(mask)), mask.argmax())] for array in rows)
        return -jnp.where(mask, density.log_lik(z, rows, constants), 0).astype(z.dtype).sum()

    def add_block(index: Array, total: tuple[Array, Array]) -> tuple[Array, Array]:
        take = partial(
            jax.lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False
        )
        mask = take(seen)
        value, gradient = jax.value_and_grad(loss)(z, tuple(map(take, blocks)), mask)
        return total[0] + value, total[1] + (jnp.where(mask.any(), gradient, 0) if guarded else gradient)

    prior = jax.value_and_grad(lambda z: -density.log_prior(z, constants))(z)
    return jax.lax.fori_loop(np.int32(0), used, add_block, prior)


def autodiff(
    density: Hashable, constants: Any, data: Data, seen: np.ndarray
) -> Callable[[np.ndarray], tuple[np.ndarray, ...]]:
    """A function from points (chains, dim) to each chain's U, its gradient and its Hessian."""
    (masks, used), lowest = data.masks(seen), np.full(len(seen), np.inf)

    def derivatives(z: np.ndarray) -> tuple[np.ndarray, ...]:
        for guarded in (False, True):
            value, gradient, hessian = map(
                np.array, run(_derivatives, (density, guarded), constants, data.blocks, masks, used, z)
            )
            if np.isfinite(hessian[value < lowest]).all():  # a point that is no better needs no derivatives
                break
        np.fmin(lowest, value, out=lowest)
        return value, gradient, hessian

    return derivatives


def _derivatives(
    density: Any, guarded: bool, constants: Any, blocks: tuple[Array, ...], seen: Array, used: Array, z: Array
) -> tuple[Array, Array, Array]:
    def one_chain(seen: Array, z: Array) -> tuple[Array, Array, Array]:
        def gradient(z: Array) -> tuple[Array, tuple[Array, Array]]:
            both = energy_and_gradient(density, guarded, constants, blocks, seen, used, z)
            return both[1], both

        hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(z)
        return value, slope, hessian

    return jax.vmap(one_chain)(seen, z)
