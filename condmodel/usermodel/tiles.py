"""Evaluate a user's model on arrays of any length, in tiles of one shape, so that each compiles once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from condmodel.errors import InputError
from condmodel.jaxenv import float64, run
from condmodel.usermodel.model import UserModel

TILE_DRAWS = 256
TILE_ROWS, _FEW_ROWS = 128, 8


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """A copy of `array` whose last row is repeated up to `length` rows: a model may not accept zeros."""
    return array[np.minimum(np.arange(length), len(array) - 1)]


def in_tiles(function: Callable[..., Any], size: int, *arrays: np.ndarray) -> Any:
    """Call `function` on `size` rows of each array at a time, and join its results as NumPy arrays."""
    count = len(arrays[0])
    with float64():
        parts = [
            jax.device_get(function(*(padded(array[first : first + size], size) for array in arrays)))
            for first in range(0, count, size)
        ]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)


def paired(model: UserModel, name: str, z: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`model.row[name]` at each (z[k], X[k], y[k]). A single z serves every row."""
    z = np.broadcast_to(z, (len(X), model.dim))
    return in_tiles(partial(run, _paired, (model, _defined(model, name))), 4 * TILE_DRAWS, z, X, y)


@np.errstate(all="ignore")
def simulate(model: UserModel, z: np.ndarray, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A response for each (z[k], X[k]), or NaN where the law's arguments are invalid."""
    table = paired(model, "sample", z, X, rng.integers(2**53, size=len(X)) * 1.0)
    if model.outline.sampler is None:
        return table[:, 0]
    valid, y = ~np.isnan(table).any(axis=1), np.full(len(X), np.nan)
    y[valid] = model.outline.sampler(rng, *table[valid].T)
    return y


def crossed(
    model: UserModel,
    name: str,
    z: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    tile: tuple[int, int] | None = None,
) -> np.ndarray:
    """`model.row[name]` for every draw at every row, of shape (draws, rows), in tiles of shape `tile`."""
    # A cdf is dear enough that padding costs more than calls do.
    draws, size = tile or (
        (1, 8 * TILE_ROWS) if len(z) == 1 else (TILE_DRAWS, _FEW_ROWS if name == "cdf" else TILE_ROWS)
    )
    table = np.empty((len(z), len(X)))
    for first in range(0, len(X), size):
        rows = slice(first, first + size)
        on_rows = partial(
            run, _crossed, (model, _defined(model, name)), padded(X[rows], size), padded(y[rows], size)
        )
        table[:, rows] = in_tiles(on_rows, draws, z)[:, : len(X[rows])]
    return table


def _defined(model: UserModel, name: str) -> str:
    if name not in model.row:
        raise InputError(f"NumPyro defines no `{name}` for the distribution of {model.program.site!r}.")
    return name


def _paired(model: UserModel, name: str, z: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
    return jax.vmap(model.row[name])(z, X, y)


def _crossed(model: UserModel, name: str, X: jax.Array, y: jax.Array, z: jax.Array) -> jax.Array:
    return jax.vmap(jax.vmap(model.row[name], (None, 0, 0)), (0, None, None))(z, X, y)
