"""Look at each row as the model sees it, and refuse those that it would misread or cannot explain."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from condmodel.errors import InputError
from condmodel.families import Array
from condmodel.jaxenv import run
from condmodel.usermodel.model import UserModel, trial_points
from condmodel.usermodel.tiles import in_tiles

_TILE = 256


class ModelRows(NamedTuple):
    """Rows to fit, each with the power to which its likelihood is raised."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray


class Screened(NamedTuple):
    """What holds for each pair (x, y), whatever the parameters."""

    misread: Array  # (rows, model.misreadings)
    lower: Array  # the ends of the response's support at x
    upper: Array
    fixed: Array  # y can only be `lower`, as with an exposure of zero
    allowed: Array
    log_probs: Array  # (rows, trial points)


def screen(model: UserModel, X: np.ndarray, y: np.ndarray) -> Screened:
    """Evaluate the model on each row at a few trial points."""
    return in_tiles(partial(run, _screen, (model,), trial_points(model.dim)), _TILE, X, y)


def _screen(model: UserModel, points: jax.Array, X: jax.Array, y: jax.Array) -> Screened:
    def one(x: jax.Array, y: jax.Array) -> Screened:
        def at_points(name: str) -> jax.Array:
            return jax.vmap(model.row[name], (0, None, None))(points, x, y)

        lower, upper, allows = (model.row[name](points[-1], x, y) for name in ("lower", "upper", "allows"))
        fixed = jnp.all(at_points("mean") == lower) if model.discrete and "mean" in model.row else False
        allowed = (allows > 0) & jnp.isfinite(y) & jnp.where(fixed, y == lower, True)
        misread = jnp.array(model.misread(points[-1], x), bool)
        return Screened(misread, lower, upper, fixed, allowed, at_points("log_prob"))

    return jax.vmap(one)(X, y)


def check_queries(model: UserModel, X: np.ndarray) -> None:
    """Refuse rows at which the model would misread an index."""
    if model.misreadings:
        _refuse_misread(model, X, screen(model, X, np.zeros(len(X))))


def training_rows(model: UserModel, X: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> ModelRows:
    """Refuse rows that the model cannot fit, and return copies of the others.

    A row whose response is certain has likelihood 1, but NumPyro's gradient there is 0/0. Another row takes
    its place, with no weight.
    """
    found, site = screen(model, X, y), model.program.site
    _refuse_misread(model, X, found)
    for bad, fault in (
        (found.fixed & ~found.allowed, f"{site!r} cannot occur, as with events in an exposure of zero"),
        (~found.allowed, f"y is outside the support of {site!r} (labels go in `classes`)"),
        (
            np.isnan(found.log_probs).all(axis=1) & ~found.fixed,
            f"{site!r} has invalid arguments, such as a negative exposure or a fractional count",
        ),
        (
            (~np.any(np.isfinite(found.log_probs), 1) | np.any(np.isposinf(found.log_probs), 1))
            & ~found.fixed,
            f"the density of {site!r} is zero or infinite, as Gamma's and Beta's are at y = 0",
        ),
    ):
        if bad.any():
            raise InputError(f"{_sentence(fault, bad, X)} and y = {y[bad.argmax()]:g}.")
    source = np.where(found.fixed, found.fixed.argmin(), np.arange(len(y)))
    if found.fixed.all():
        raise InputError(f"No row says anything about the parameters: {site!r} is certain in all of them.")
    return ModelRows(X[source], y[source], ~found.fixed * (1.0 if weight is None else weight))


def check_gradients(model: UserModel, rows: ModelRows) -> None:
    """Name a row that spoils the gradient, if there is one. This compiles, so it is kept for failed fits."""
    points = trial_points(model.dim)
    bad = in_tiles(partial(run, _spoils_gradient, (model,), points), _TILE, rows.X, rows.y)
    if bad.any():
        raise InputError(
            f"{_sentence('the likelihood has no gradient', bad, rows.X)}. The logarithm or the root of 0 "
            "does this, even in the unused branch of jnp.where. Keep such values out of those functions."
        ) from None


def _spoils_gradient(model: UserModel, points: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
    gradients = jax.vmap(jax.vmap(jax.grad(model.row["log_prob"]), (0, None, None)), (None, 0, 0))(
        points, X, y
    )
    return ~jnp.isfinite(gradients).all(axis=2).any(axis=1)


def _refuse_misread(model: UserModel, X: np.ndarray, found: Screened) -> None:
    for words, bad in zip(model.misreadings, found.misread.T, strict=True):
        if bad.any():
            cause, _, remedy = words.partition(". ")
            raise InputError(f"{_sentence(f'the model {cause}', bad, X)}. {remedy}")


def _sentence(cause: str, bad: np.ndarray, X: np.ndarray) -> str:
    shown = np.array2string(X[bad.argmax()], precision=4, threshold=8)
    return (
        f"In {bad.sum():,} of {len(bad):,} rows, {cause}; the first is row {bad.argmax()}, with x = {shown}"
    )
