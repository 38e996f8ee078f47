"""What can be told of a user's model without data: the kind of its response, and its plates."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from condmodel.errors import InputError
from condmodel.jaxenv import float64
from condmodel.usermodel.draws import Sampler, recipe
from condmodel.usermodel.indices import misreadings, reached
from condmodel.usermodel.law import arguments, ends, finite_support
from condmodel.usermodel.trace import Run, run

_SPREADS = {"scale", "variance", "concentration", "concentration0"}
_WIDTHS = range(1, 101)


@dataclass(frozen=True)
class Outline:
    """The response of a model, and the plates of its sites as `Run.plates` has them."""

    discrete: bool
    values: np.ndarray | None  # of the response, if they are few and fixed
    ordinal: bool  # whether the model may give a meaning to the order of three or more such values
    learns_noise: bool  # whether the spread of a continuous response depends on the parameters
    sampler: Sampler | None  # NumPy's, if it has one for the response
    plates: dict[str, dict[int, str]]
    shapes: dict[str, tuple[int, ...]]


def inspect(
    execute: Callable[[Any, Any], Run], z: np.ndarray, x: np.ndarray
) -> tuple[Outline, Callable[[Any, Any], Iterator[tuple[str, jax.Array]]]]:
    """Trace a model on one row. Return its outline, and its `misreadings` as a function of (z, x)."""
    runs: list[Run] = []
    samplers: list[Sampler | None] = []

    def watched(z: jax.Array, x: jax.Array) -> list[Any]:
        runs.append(execute(z, x))
        law = runs[0].law
        samplers.append(recipe(law)[0])
        return [*ends(law), *(value for name, value, _ in arguments(law) if name in _SPREADS)]

    with jax.disable_jit():  # which writes out every inner function and loop
        traced = jax.make_jaxpr(watched)(z, x)
    one, from_z = runs[0], reached(traced.jaxpr, traced.jaxpr.invars[:1])
    moves = [id(variable) in from_z for variable in traced.jaxpr.outvars]
    if any(moves[:2]):
        raise InputError(
            "The range of the response depends on the parameters, as that of Uniform(0, θ) does. The "
            "likelihood then jumps, and neither NUTS nor Newton's method can follow it. Use a fixed range."
        )
    discrete, values = bool(one.law.support.is_discrete), finite_support(one.law)
    is_nominal = type(one.law) is dist.CategoricalLogits and not one.ordered
    outline = Outline(
        discrete=discrete,
        values=values,
        ordinal=values is not None and len(values) > 2 and not is_nominal,
        learns_noise=not discrete and any(moves[2:]),
        sampler=samplers[0],
        plates=one.plates,
        shapes={name: value.shape for name, value in (one.values | one.derived).items()},
    )
    return outline, lambda z, x: misreadings(traced.jaxpr, traced.consts, [z, x], [False, True])


def sketch(function: Callable[..., Any], site: str, widths: Any = _WIDTHS) -> Outline | None:
    """The outline at the first number of columns that the model accepts, or None if it accepts none."""

    def execute(z: jax.Array, x: jax.Array) -> Run:
        return run(function, site, False, z, x[None], None)

    with float64():
        for width in widths:
            with suppress(InputError):
                return inspect(execute, np.zeros(1_000), np.ones(width))[0]
    return None
