"""Textbook NumPyro models, written as their users write them, each with a true parameter and a design."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from compare.scenarios.usermodel import ModelLaw
from condmodel.families import Array

GROUPS = 8


def _line(X: Array, name: str = "", scale: float = 2.5) -> Array:
    intercept = numpyro.sample(f"{name}intercept", dist.Normal(0, 2 * scale))
    return intercept + X @ numpyro.sample(
        f"{name}coef", dist.Normal(0, scale).expand([X.shape[1]]).to_event(1)
    )


def _observe(X: Array, law: dist.Distribution, y: Array) -> None:
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", law, obs=y)


def normal(X: Array, y: Array = None) -> None:
    _observe(X, dist.Normal(_line(X), numpyro.sample("sigma", dist.Exponential(1.0))), y)


def student(X: Array, y: Array = None) -> None:
    nu = numpyro.sample("nu", dist.Gamma(2.0, 0.1))
    sigma = numpyro.sample("sigma", dist.HalfNormal(2.0))
    _observe(X, dist.StudentT(nu, _line(X), sigma), y)


def centred(X: Array, y: Array = None) -> None:
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfNormal(2.0))
    with numpyro.plate("group", GROUPS):
        effect = numpyro.sample("effect", dist.Normal(mu, tau))
    slope, sigma = numpyro.sample("slope", dist.Normal(0, 2.5)), numpyro.sample("sigma", dist.HalfNormal(2.0))
    _observe(X, dist.Normal(effect[X[:, 1].astype(int)] + slope * X[:, 0], sigma), y)


def non_centred(X: Array, y: Array = None) -> None:
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfNormal(2.0))
    with numpyro.plate("group", GROUPS):
        effect = numpyro.deterministic("effect", mu + tau * numpyro.sample("raw", dist.Normal(0, 1)))
    slope, sigma = numpyro.sample("slope", dist.Normal(0, 2.5)), numpyro.sample("sigma", dist.HalfNormal(2.0))
    _observe(X, dist.Normal(effect[X[:, 1].astype(int)] + slope * X[:, 0], sigma), y)


def binomial(X: Array, y: Array = None) -> None:
    _observe(X, dist.Binomial(X[:, -1], logits=_line(X[:, :-1])), y)


def negative_binomial(X: Array, y: Array = None) -> None:
    concentration = numpyro.sample("concentration", dist.Gamma(2.0, 0.5))
    _observe(X, dist.NegativeBinomial2(X[:, -1] * jnp.exp(_line(X[:, :-1], scale=1)), concentration), y)


def zero_inflated(X: Array, y: Array = None) -> None:
    gate = numpyro.sample("gate", dist.Beta(2.0, 2.0))
    _observe(X, dist.ZeroInflatedPoisson(gate, jnp.exp(_line(X, scale=1))), y)


def ordinal(X: Array, y: Array = None) -> None:
    coef = numpyro.sample("coef", dist.Normal(0, 2.5).expand([X.shape[1]]).to_event(1))
    cuts = dist.TransformedDistribution(dist.Normal(0, 1).expand([3]), dist.transforms.OrderedTransform())
    _observe(X, dist.OrderedLogistic(X @ coef, numpyro.sample("cuts", cuts)), y)


def gamma(X: Array, y: Array = None) -> None:
    shape = numpyro.sample("shape", dist.Gamma(2.0, 0.5))
    _observe(X, dist.Gamma(shape, shape / jnp.exp(_line(X, scale=1))), y)


def beta(X: Array, y: Array = None) -> None:
    mean, precision = jax.nn.sigmoid(_line(X, scale=1)), numpyro.sample("precision", dist.Gamma(2.0, 0.1))
    _observe(X, dist.Beta(mean * precision, (1 - mean) * precision), y)


def heteroscedastic(X: Array, y: Array = None) -> None:
    _observe(X, dist.Normal(_line(X), jnp.exp(_line(X, "spread_", 0.5))), y)


def cauchy_priors(X: Array, y: Array = None) -> None:
    intercept = numpyro.sample("intercept", dist.Cauchy(0, 10))
    coef = numpyro.sample("coef", dist.Cauchy(0, 2.5).expand([X.shape[1]]).to_event(1))
    _observe(X, dist.Bernoulli(logits=intercept + X @ coef), y)


def horseshoe(X: Array, y: Array = None) -> None:
    tau = numpyro.sample("tau", dist.HalfCauchy(1.0))
    with numpyro.plate("column", X.shape[1]):
        local = numpyro.sample("local", dist.HalfCauchy(1.0))
        coef = numpyro.deterministic("coef", tau * local * numpyro.sample("raw", dist.Normal(0, 1)))
    _observe(X, dist.Normal(X @ coef, numpyro.sample("sigma", dist.HalfNormal(2.0))), y)


def plain(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(n, 2))


def wide(n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=(n, 6))


def grouped(n: int, rng: np.random.Generator) -> np.ndarray:
    return np.column_stack([rng.normal(size=n), rng.integers(GROUPS, size=n)])


def with_trials(n: int, rng: np.random.Generator) -> np.ndarray:
    return np.column_stack([plain(n, rng), rng.integers(5, 30, size=n)])


def with_exposure(n: int, rng: np.random.Generator) -> np.ndarray:
    return np.column_stack([plain(n, rng), rng.uniform(0.5, 3, size=n)])


class Member(NamedTuple):
    model: Callable[..., Any]
    parameters: dict[str, Any]
    design: Callable[[int, np.random.Generator], np.ndarray] = plain


_LINE = {"intercept": 0.5, "coef": [0.6, -0.3]}
_RAW = np.linspace(-1.5, 1.5, GROUPS)
_LEVELS = {"mu": 1.0, "tau": 0.7, "slope": 0.5, "sigma": 1.0}
GALLERY = {
    member.model.__name__: member
    for member in (
        Member(normal, _LINE | {"sigma": 0.8}),
        Member(student, _LINE | {"nu": 4.0, "sigma": 0.8}),
        Member(centred, _LEVELS | {"effect": 1 + 0.7 * _RAW}, grouped),
        Member(non_centred, _LEVELS | {"raw": _RAW}, grouped),
        Member(binomial, _LINE, with_trials),
        Member(negative_binomial, _LINE | {"concentration": 3.0}, with_exposure),
        Member(zero_inflated, _LINE | {"intercept": 1.0, "gate": 0.3}),
        Member(ordinal, {"coef": [1.0, -0.5], "cuts": [-1.0, 0.2, 1.5]}),
        Member(gamma, _LINE | {"shape": 3.0}),
        Member(beta, _LINE | {"precision": 15.0}),
        Member(heteroscedastic, _LINE | {"spread_intercept": -0.3, "spread_coef": [0.4, 0.0]}),
        Member(cauchy_priors, _LINE | {"coef": [1.5, -0.8]}),
        Member(
            horseshoe, {"tau": 1.0, "local": np.ones(6), "raw": [1.5, -1, 0, 0, 0, 0], "sigma": 1.0}, wide
        ),
    )
}


def law(n: int, name: str) -> ModelLaw:
    """A member as the true law of a scenario."""
    return ModelLaw(*GALLERY[name])
