"""What is asked of the NumPyro distribution of a response, in a form that is right for every float y."""

import copy
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, xlog1py, xlogy
from numpyro.distributions import Beta, Cauchy, Distribution, GammaPoisson, StudentT, constraints

from condmodel import limits
from condmodel.usermodel.draws import recipe

_STIRLING = 2000.0  # from here on, the next term of the series is under 10⁻¹²
_EVEN, _BERNOULLI = np.arange(12, 0, -2), np.array([-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6])


def layers(law: Distribution) -> list[Distribution]:
    """A distribution and all those that it wraps."""
    inner = getattr(law, "base_dist", None)
    return [law, *layers(inner)] if isinstance(inner, Distribution) else [law]


def arguments(law: Distribution) -> list[tuple[str, Any, constraints.Constraint]]:
    """The name, value and constraint of each argument of a distribution and of those that it wraps."""
    return [(k, v, layer.arg_constraints[k]) for layer in layers(law) for k, v in layer.get_args().items()]


def _checked(law: Distribution, value: jax.Array, overflowed: float) -> jax.Array:
    """`value`, but NaN if the law's arguments are invalid, and `overflowed` for NaN if they overflow.

    NumPyro cannot validate traced arguments, and gives a negative Poisson rate a probability above 1.
    """
    valid, any_extreme = jnp.array(True), jnp.array(False)
    for _, argument, rule in arguments(law):
        if not constraints.is_dependent(rule) and rule is not constraints.real:
            extreme = jnp.any(jnp.isinf(argument) | (argument == 0), axis=tuple(range(-rule.event_dim, 0)))
            if rule is constraints.simplex:  # one probability of zero excuses no others
                extreme = jnp.any(jnp.isinf(argument), axis=-1)
            valid, any_extreme = valid & (extreme | rule(argument)), any_extreme | extreme
    return jnp.where(valid, jnp.where(any_extreme & jnp.isnan(value), overflowed, value), jnp.nan)


def _log_prob(law: Distribution, y: jax.Array) -> jax.Array:
    if type(law).log_prob is GammaPoisson.log_prob:
        value = _negative_binomial(law.concentration, law.rate, y)  # type: ignore[attr-defined]
    elif type(law).log_prob is Beta.log_prob:
        value = _beta(law.concentration1, law.concentration0, y)  # type: ignore[attr-defined]
    else:
        value = law.log_prob(y.astype(int) if law.support.is_discrete else y)
    return jnp.where(law.support(y), _checked(law, value, -math.inf), -jnp.inf)


def _negative_binomial(shape: Any, rate: Any, y: jax.Array) -> jax.Array:
    """NumPyro's density, with one log gamma for each pair of a draw and a row where its `betaln` has four.

    If the shape or the count is large, two log gammas nearly cancel. Stirling's series gives what is left.
    """
    shape = jnp.asarray(shape, float)
    of_shape, of_count, by_shape = gammaln(shape), gammaln(y + 1), shape > y + 1
    large, gap = jnp.where(by_shape, shape, y + 1), jnp.where(by_shape, y, shape - 1)
    x = jnp.maximum(large, _STIRLING)
    rising = (x + gap - 0.5) * jnp.log1p(gap / x) + gap * (jnp.log(x) - 1) - gap / x / (x + gap) / 12
    ways = jnp.where(
        large > _STIRLING,
        rising - jnp.where(by_shape, of_count, of_shape),
        gammaln(shape + y) - of_shape - of_count,
    )
    return ways - shape * jnp.log1p(1 / rate) - xlog1py(y, rate)


def _beta(a: Any, b: Any, y: jax.Array) -> jax.Array:
    """NumPyro's density, without the stacked arrays of its Dirichlet law, which compile to slow code."""
    a, b = jnp.asarray(a, float), jnp.asarray(b, float)
    return xlogy(a - 1, y) + xlog1py(b - 1, -y) + _log_gamma(a + b) - _log_gamma(a) - _log_gamma(b)


@jax.custom_jvp
def _log_gamma(x: jax.Array) -> jax.Array:
    """For x > 0, by Stirling's series at x + 8. JAX's also pays for the sine that negative x need."""
    r = 1 / (x + 8)
    series = jnp.polyval(_BERNOULLI / (_EVEN * (_EVEN - 1)), r * r)
    steps = math.prod((x + k) * r for k in range(8))
    return (0.5 - x) * jnp.log(r) - (x + 8) + math.log(2 * math.pi) / 2 + r * series - jnp.log(steps)


@_log_gamma.defjvp
def _log_gamma_slope(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    (x,), (dx,) = primals, tangents
    r = 1 / (x + 8)
    series = r * r * jnp.polyval(_BERNOULLI / _EVEN, r * r)
    return _log_gamma(x), dx * (-jnp.log(r) - r / 2 - series - sum(1 / (x + k) for k in range(8)))


def _mean(law: Distribution, y: jax.Array) -> jax.Array:
    """Student's law has a mean only above one degree of freedom. Its centre of symmetry stands in."""
    return _checked(law, law.loc if isinstance(law, StudentT | Cauchy) else law.mean, math.inf)


def _variance(law: Distribution, y: jax.Array) -> jax.Array:
    return _checked(law, jnp.where(jnp.isnan(law.variance), jnp.inf, law.variance), math.inf)


def _sample(law: Distribution, seed: jax.Array) -> jax.Array:
    """A draw or, where `recipe` has a sampler, the arguments of that."""
    if given := recipe(law)[1]:
        return jnp.stack([_checked(law, jnp.asarray(value, float), math.nan).reshape(()) for value in given])
    return _checked(law, _whole(law).sample(jax.random.key(seed.astype(int))), math.inf)


def _whole(law: Any) -> Any:
    """A binomial's count is a float if it comes from X, which NumPyro's sampler cannot take."""
    law = copy.copy(law)
    if "total_count" in vars(law) and law.has_enumerate_support:
        law.total_count = jnp.asarray(law.total_count).astype(int)
    if "base_dist" in vars(law):
        law.base_dist = _whole(law.base_dist)
    return law


def ends(law: Distribution) -> tuple[Any, Any]:
    """The least and the greatest value of the support."""
    if law.support is constraints.boolean:
        return 0, 1
    return getattr(law.support, "lower_bound", -math.inf), getattr(law.support, "upper_bound", math.inf)


def _cdf(law: Distribution, y: jax.Array) -> jax.Array:
    lower, upper = ends(law)
    inside = _checked(law, law.cdf(jnp.floor(y) if law.support.is_discrete else y), 0)
    return jnp.where(law.support(y) | (y > lower), jnp.where(y >= upper, 1, inside), 0)


ROW_FUNCTIONS: dict[str, Callable[[Any, jax.Array], Any]] = {
    "log_prob": _log_prob,
    "allows": lambda law, y: law.support(y),
    "lower": lambda law, y: ends(law)[0],
    "upper": lambda law, y: ends(law)[1],
    "mean": _mean,
    "variance": _variance,
    "cdf": _cdf,
    "sample": _sample,
}


def finite_support(law: Distribution) -> np.ndarray | None:
    """The values of a discrete law, if they are few and the same for every row."""
    if not law.support.is_discrete or any(isinstance(end, jax.core.Tracer) for end in ends(law)):
        return None
    lower, upper = (np.asarray(end).item() for end in ends(law))
    return np.arange(int(lower), int(upper) + 1) if upper - lower < limits.MAX_CLASSES else None
