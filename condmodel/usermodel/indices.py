"""Find the indices that JAX would misread in silence.

JAX clamps an index past the end of an array, counts a negative one from the end, and drops the fraction of a
number made into one. `one_hot` gives zeros for an unknown code. Each leaves a recognisable step in the traced
model, so the trace is replayed with the inputs of those steps as its outputs.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

_CODES = "Codes run from 0, in whole numbers, and must not be scaled."
_FRACTION = f"turns a fraction into a whole number, such as an index. {_CODES} To round, use jnp.floor."
_NEGATIVE = f"takes a negative index, which would count from the end. {_CODES}"


def reached(jaxpr: Any, sources: Iterable[Any]) -> set[int]:
    """The ids of the variables of `jaxpr` that are computed from `sources`."""
    found = set(map(id, sources))
    for step in jaxpr.eqns:
        if not found.isdisjoint(map(id, step.invars)):
            found.update(map(id, step.outvars))
    return found


def misreadings(
    jaxpr: Any, constants: list[Any], arguments: list[Any], is_data: list[bool]
) -> Iterator[tuple[str, jax.Array]]:
    """What the model might do wrongly, in words, and whether it does. Trace it under `jax.disable_jit`."""
    data = reached(jaxpr, (v for v, flag in zip(jaxpr.invars, is_data, strict=True) if flag))
    maker = {id(v): step.primitive.name for step in jaxpr.eqns for v in step.outvars}
    steps = [step for step in jaxpr.eqns if _is_suspect(step, data, maker)]
    wanted = jaxpr.replace(outvars=[v for step in steps for v in step.invars])
    values = iter(jax.core.eval_jaxpr(wanted, constants, *arguments))
    for step in steps:
        first, *rest = (next(values) for _ in step.invars)
        match step.primitive.name:
            case "convert_element_type":
                yield _FRACTION, jnp.any(first != jnp.floor(first))
            case "select_n":
                yield _NEGATIVE, jnp.any(first)
            case "eq":
                yield _past(rest[0].shape), jnp.any((first < 0) | (first > rest[0].max()) | (first % 1 != 0))
            case "cond":
                for k, branch in enumerate(step.params["branches"]):
                    flags = [id(v) in data for v in step.invars[1:]]
                    for words, wrong in misreadings(branch.jaxpr, branch.consts, rest, flags):
                        yield words, wrong & (first == k)
            case name:
                last = jnp.array(first.shape) - jnp.array(step.params["slice_sizes"])
                if name == "gather":
                    index, last = rest[0], last[jnp.array(step.params["dimension_numbers"].start_index_map)]
                else:
                    index = jnp.array(rest)
                yield _past(first.shape), jnp.any((index < 0) | (index > last))


def _past(shape: tuple[int, ...]) -> str:
    return f"takes an index that is out of range for an array of shape {shape}. {_CODES}"


def _is(variable: Any, kind: type) -> bool:
    return jnp.issubdtype(variable.aval.dtype, kind)


def _is_suspect(step: Any, data: set[int], maker: dict[int, str]) -> bool:
    made = [maker.get(id(v)) for v in step.invars]
    from_data = bool(step.invars) and id(step.invars[0]) in data
    match step.primitive.name:
        case "convert_element_type":
            return from_data and _is(step.invars[0], jnp.floating) and _is(step.outvars[0], jnp.integer)
        case "select_n":  # i + length if i < 0, else i
            return from_data and _is(step.outvars[0], jnp.integer) and made[0] == "lt" and made[2:] == ["add"]
        case "eq":  # one_hot
            return from_data and made[1] == "iota" and step.invars[1].aval.ndim > 1
        case "gather":
            return step.params["mode"] != jax.lax.GatherScatterMode.CLIP
        case name:
            return name in ("dynamic_slice", "cond")
