"""What is asked of the NumPyro distribution of a response, in a form that is right for every float y."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints

from condmodel import limits


def _log_prob(law: Distribution, y: jax.Array) -> jax.Array:
    """−∞ outside the support, or if the law's arguments overflow; NaN if they are invalid.

    NumPyro cannot validate traced arguments, and gives a negative Poisson rate a probability above 1.
    """
    value = law.log_prob(y.astype(int) if law.support.is_discrete else y)
    for name, argument in law.get_args().items():
        rule = law.arg_constraints[name]
        if not constraints.is_dependent(rule) and rule is not constraints.real:
            extreme = jnp.any(jnp.isinf(argument) | (argument == 0), axis=tuple(range(-rule.event_dim, 0)))
            value = jnp.where(extreme & jnp.isnan(value), -jnp.inf, value)
            value = jnp.where(extreme | rule(argument), value, jnp.nan)
    return jnp.where(law.support(y), value, -jnp.inf)


def _ends(law: Distribution) -> tuple[Any, Any]:
    if law.support is constraints.boolean:
        return 0, 1
    return getattr(law.support, "lower_bound", -math.inf), getattr(law.support, "upper_bound", math.inf)


def _cdf(law: Distribution, y: jax.Array) -> jax.Array:
    lower, upper = _ends(law)
    inside = law.cdf(jnp.floor(y) if law.support.is_discrete else y)
    return jnp.where(law.support(y) | (y > lower), jnp.where(y >= upper, 1, inside), 0)


ROW_FUNCTIONS: dict[str, Callable[[Any, jax.Array], Any]] = {
    "log_prob": _log_prob,
    "allows": lambda law, y: law.support(y),
    "lower": lambda law, y: _ends(law)[0],
    "upper": lambda law, y: _ends(law)[1],
    "mean": lambda law, y: law.mean,
    "variance": lambda law, y: law.variance,
    "cdf": _cdf,
    "sample": lambda law, seed: law.sample(jax.random.key(seed.astype(int))),
}


def finite_support(law: Distribution) -> np.ndarray | None:
    """The values of a discrete law, if they are few and the same for every row."""
    if not law.support.is_discrete or any(isinstance(end, jax.core.Tracer) for end in _ends(law)):
        return None
    lower, upper = (np.asarray(end).item() for end in _ends(law))
    return np.arange(int(lower), int(upper) + 1) if upper - lower < limits.MAX_CLASSES else None
