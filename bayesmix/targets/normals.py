"""The predictive of weighted draws of the Gaussian model.

Its density costs one exponential for each draw and value. XLA's is several times as fast as NumPy's, so large
jobs go through one compiled tile.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from condmodel.blocks import map_blocks, row_blocks
from condmodel.families import Array
from condmodel.jaxenv import float64, run
from condmodel.normal_mixture import NormalMixture, Scale
from condmodel.predictive import per_row

_LARGE = 2**20  # values × draws
_NEAR = 1e-15  # above this sum, float32 exponentials change a log density by less than 1e-5
_VALUES, _BLOCKS, _DRAWS = 256, 32, 128  # a tile holds _VALUES values and up to _BLOCKS blocks of _DRAWS


@dataclass(frozen=True)
class SampledNormals(NormalMixture):
    """Σₘ weights[m] N(offset + Z @ theta[:, m], scale[m]²)."""

    theta: np.ndarray
    offset: float
    scale: Scale

    @classmethod
    def of(
        cls, Z: np.ndarray, theta: np.ndarray, offset: float, scale: Scale, weights: np.ndarray
    ) -> "SampledNormals":
        return cls(Z, partial(_components, theta, offset, scale), weights, theta, offset, scale)

    def log_prob(self, y: ArrayLike) -> np.ndarray:
        values = per_row("y", y, len(self.Z))
        if values.size * len(self.weights) < _LARGE or values.size < _VALUES:
            return super().log_prob(values)
        flat, heights = values.ravel(), self.weights / self.scale
        sums = self._kernel_sums(flat - self.offset, heights / heights.max())
        near = sums > _NEAR
        logs = np.log(np.where(near, sums, 1)) + math.log(heights.max() / math.sqrt(2 * math.pi))
        if not near.all():
            far = np.flatnonzero(~near)
            logs[far] = NormalMixture.log_prob(replace(self, Z=self.Z[far % len(self.Z)]), flat[far])
        return logs.reshape(values.shape)

    def _kernel_sums(self, y: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Σₘ heights[m] exp(−(y − Zθₘ)² / 2σₘ²) for each of y, which cycles through the rows."""
        (d, draws), span = self.theta.shape, _BLOCKS * _DRAWS
        width = 8 * math.ceil((d + 1) / 8)
        # The residual is itself a product, of (Z, y) with (θ, −1) / σ√2. The last line holds the heights.
        table = np.zeros((width + 1, math.ceil(draws / span) * span))
        table[:d, :draws], table[d, :draws] = self.theta, -1
        table[:, :draws] /= math.sqrt(2) * self.scale
        table[width, :draws] = heights
        chunks = table.reshape(width + 1, -1, _BLOCKS, _DRAWS).transpose(1, 2, 0, 3)
        used = np.minimum(_BLOCKS, math.ceil(draws / _DRAWS) - _BLOCKS * np.arange(len(chunks)))

        def on_tile(block: slice) -> np.ndarray:
            pairs = np.arange(block.start, block.stop)
            tile = np.zeros((_VALUES, width))
            tile[: len(pairs), :d], tile[: len(pairs), d] = self.Z[pairs % len(self.Z)], y[block]
            with float64():
                sums = [
                    np.asarray(run(_tile_sums, (), tile, *each)) for each in zip(placed, used, strict=True)
                ]
            return np.sum(sums, axis=0)[: len(pairs)]

        with float64():
            placed = jax.device_put([np.ascontiguousarray(chunk) for chunk in chunks])
        first, *rest = row_blocks(len(y), 1, cells=_VALUES)
        return np.concatenate([on_tile(first), *map_blocks(on_tile, rest)])  # compile before threads start


def _components(theta: np.ndarray, offset: float, scale: Scale, Z: np.ndarray) -> tuple[np.ndarray, Scale]:
    loc = Z @ theta
    loc += offset
    return loc, scale


def _tile_sums(tile: Array, chunk: Array, used: Array) -> Array:
    def add_block(index: Array, total: Array) -> Array:
        # The residual needs float64, as it is a difference. Its exponential does not.
        residual = (tile @ chunk[index, :-1]).astype(jnp.float32)
        return total + (jnp.exp(-(residual**2)) @ chunk[index, -1].astype(jnp.float32)).astype(float)

    return jax.lax.fori_loop(0, used, add_block, jnp.zeros(len(tile)))
