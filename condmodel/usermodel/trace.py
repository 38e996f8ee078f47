"""Run a user's NumPyro ``model(X, y=None)`` once, and read its sites.

Everything here runs while JAX traces. What can be told from the shapes and kinds of the
sites is refused here; what needs numbers is refused in :mod:`condmodel.usermodel.model`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from condmodel.errors import InputError
from condmodel.jaxenv import float64
from condmodel.usermodel.law import layers

NOT_FACTORED = "The likelihood must factor over rows, each row's law depending on that row of X alone"


@dataclass(frozen=True)
class Parameter:
    """A latent site: its name, its number of unconstrained entries, and the kind of its prior."""

    name: str
    size: int
    flat: bool
    normal: bool


@dataclass(frozen=True)
class Run:
    """One execution of the model. ``log_prior`` is the density in the declared coordinates.

    ``plates`` has, for each site, the name of the plate along each axis that has one, counted from the left.
    """

    parameters: tuple[Parameter, ...]
    values: dict[str, jax.Array]
    derived: dict[str, jax.Array]
    log_prior: jax.Array
    log_jacobian: jax.Array
    law: dist.Distribution
    observed: jax.Array | None
    plates: dict[str, dict[int, str]]
    ordered: bool  # whether a parameter is an increasing vector, as the cutpoints of an ordinal model are


def run(
    model: Callable[..., Any], site: str, standard: bool, z: jax.Array, X: jax.Array, y: jax.Array | None
) -> Run:
    """Execute ``model(X, y)`` at the flat unconstrained vector ``z``. Sites past its end get zeros.

    With ``standard``, each entry of z is measured from its prior's location, in units of its prior's scale.
    """
    parameters: list[Parameter] = []
    log_jacobians = [jnp.zeros(())]

    def fill(message: dict[str, Any]) -> jax.Array | None:
        if message["type"] != "sample" or message["is_observed"]:
            return None
        name, prior = message["name"], message["fn"]
        if name == site:
            return jnp.zeros(prior.shape(), int if prior.support.is_discrete else float)
        if prior.support.is_discrete:
            raise InputError(
                f"The site {name!r} is discrete and unobserved, but NUTS and Newton's method need continuous "
                f"parameters. Sum it out of the likelihood, or pass site={name!r} if it is the response."
            )
        transform = biject_to(prior.support)
        shape = transform.inverse_shape(prior.shape(message["kwargs"].get("sample_shape", ())))
        first, size = sum(parameter.size for parameter in parameters), math.prod(shape)
        parameters.append(Parameter(name, size, _is_flat(prior), type(_core(prior)) is dist.Normal))
        free = jnp.zeros(shape) if first + size > len(z) else z[first : first + size].reshape(shape)
        if standard:
            free, log_slope = _placed(prior, free)
            log_jacobians.append(jnp.sum(jnp.broadcast_to(log_slope, shape)))
        value = transform(free)
        log_jacobians.append(jnp.sum(transform.log_abs_det_jacobian(free, value)))
        return value

    try:
        sites = handlers.trace(handlers.substitute(model, substitute_fn=fill)).get_trace(X, y)
    except InputError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".") + "."
        raise InputError(
            f"model(X, {'None' if y is None else 'y'}) failed on a traced X of shape {X.shape}: "
            f"{reason} The model must take any number of rows, with y or without, and use jax.numpy on X "
            "and y, not NumPy or Python's `if`."
        ) from error
    _refuse_other_sites(sites, site)
    priors = [s for s in sites.values() if s["type"] == "sample" and s["name"] != site]
    return Run(
        parameters=tuple(parameters),
        values={parameter.name: sites[parameter.name]["value"] for parameter in parameters},
        derived={name: jnp.asarray(s["value"]) for name, s in sites.items() if s["type"] == "deterministic"},
        log_prior=sum((jnp.sum(s["fn"].log_prob(s["value"])) for s in priors), jnp.zeros(())),
        log_jacobian=sum(log_jacobians[1:], log_jacobians[0]),
        law=_row_law(sites[site], len(X)),
        observed=sites[site]["value"] if sites[site]["is_observed"] else None,
        plates={name: _plates(s) for name, s in sites.items() if s["type"] in ("sample", "deterministic")},
        ordered=any(s["fn"].support is constraints.ordered_vector for s in priors),
    )


def unconstrained(model: Callable[..., Any], values: Mapping[str, Any], X: np.ndarray) -> np.ndarray:
    """The z at which `run`, without ``standard``, gives the latent sites these values."""
    parts = []

    def fill(message: dict[str, Any]) -> jax.Array | None:
        name = message["name"]
        if message["type"] != "sample" or name not in values:
            return None
        prior, value = message["fn"], jnp.array(values[name], float)
        shape = prior.shape(message["kwargs"].get("sample_shape", ()))
        free = biject_to(prior.support).inv(value) if value.shape == shape else np.nan
        if not (np.isfinite(free).all() and np.all(prior.support(value))):
            raise InputError(f"The value of {name!r} must have the shape {shape}, and be inside its support.")
        parts.append(np.ravel(free))
        return value

    with float64():
        handlers.substitute(model, substitute_fn=fill)(jnp.array(X), jnp.zeros(len(X)))
    return np.concatenate(parts)


def _core(prior: dist.Distribution) -> dist.Distribution:
    """The distribution that was expanded or made an event."""
    return (
        _core(prior.base_dist) if isinstance(prior, dist.ExpandedDistribution | dist.Independent) else prior
    )


def _placed(prior: dist.Distribution, u: jax.Array) -> tuple[jax.Array, Any]:
    """NumPyro's unconstrained value for the standard value u, and the log slope of that map.

    This writes every hierarchy in its non-centred form, and gives power-law tails an exponential decay. In
    these coordinates the prior has no funnel, so nor have the posteriors of a few rows on its account.
    """
    prior = _core(prior)
    if type(prior) in (dist.Normal, dist.LogNormal, dist.Laplace, dist.Logistic):
        return prior.loc + prior.scale * u, jnp.log(prior.scale)
    if type(prior) in (dist.Cauchy, dist.StudentT):
        return prior.loc + prior.scale * jnp.sinh(u), jnp.log(prior.scale * jnp.cosh(u))
    if type(prior) in (dist.HalfNormal, dist.HalfCauchy):
        return jnp.log(prior.scale) + u, 0.0
    if type(prior) is dist.MultivariateNormal:
        slopes = jnp.diagonal(prior.scale_tril, axis1=-2, axis2=-1)
        return prior.loc + jnp.einsum("...ij,...j->...i", prior.scale_tril, u), jnp.log(slopes)
    return u, 0.0


def _plates(message: dict[str, Any]) -> dict[int, str]:
    """A deterministic site does not say which of its axes are a batch, so a plate's size must fit."""
    shape = jnp.shape(message["value"])
    batch = len(shape) - (message["fn"].event_dim if message["type"] == "sample" else 0)
    frames = {batch + frame.dim: frame for frame in message.get("cond_indep_stack", ())}
    return {axis: frame.name for axis, frame in frames.items() if axis >= 0 and shape[axis] == frame.size}


def _is_flat(prior: dist.Distribution) -> bool:
    """Whether the prior has constant density on an unbounded set."""
    support = getattr(prior.support, "base_constraint", prior.support)
    if isinstance(support, constraints.interval) or support is constraints.simplex:
        return False
    return any(isinstance(layer, dist.ImproperUniform | dist.MaskedDistribution) for layer in layers(prior))


def _refuse_other_sites(sites: dict[str, dict[str, Any]], site: str) -> None:
    samples = {name: s for name, s in sites.items() if s["type"] == "sample"}
    if site not in samples:
        raise InputError(
            f"The model has no sample site named {site!r}; it has {list(samples)}. "
            "Pass the name of the response's site as site=."
        )
    for name, message in sites.items():
        if message["type"] in ("param", "mutable"):
            raise InputError(
                f"The site {name!r} has no prior, so it would stay at its initial value. "
                "Declare it with numpyro.sample."
            )
        if message["type"] == "sample" and message["scale"] is not None:
            raise InputError(
                f"The density of {name!r} is scaled, so it is not normalised. "
                "Remove handlers.scale and any subsample_size."
            )


def _row_law(message: dict[str, Any], rows: int) -> dist.Distribution:
    """The response's distribution, which must be scalar with at most one batch axis, the rows."""
    law, name = message["fn"], message["name"]
    if any(isinstance(layer, dist.MaskedDistribution) for layer in layers(law)):
        raise InputError(
            f"The likelihood {name!r} is masked, so it is not a density. "
            "Remove the mask, and leave the unwanted rows out of X and y."
        )
    if law.event_shape:
        raise InputError(
            f"{NOT_FACTORED}, but {name!r} is one joint event of shape {law.event_shape}. "
            "Remove .to_event() and use a scalar distribution."
        )
    if law.batch_shape not in ((), (1,), (rows,)):
        raise InputError(
            f"{NOT_FACTORED}, but {name!r} has shape {law.batch_shape} when X has shape ({rows}, ...). "
            "Take sizes from X.shape, and pass per-row quantities such as offsets as columns of X."
        )
    while isinstance(law, dist.ExpandedDistribution):
        law = law.base_dist
    return law
