"""NumPyro models and samples that the tests of users' models share, so that each compiles once."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

# The sample and queries of the worked values.
X = np.array([(1, 0.5), (-1, 0.25), (0.5, -1), (2, 1), (-0.5, -0.5)])
LABELS = np.array([1, 0, 0, 1, 1])
RESPONSES = np.array([1.2, -0.7, 0.1, 2.9, -1])
QUERIES = np.array([(1.0, 1), (-3, 2)])


def flat(shape=(), support=dist.constraints.real):
    return dist.ImproperUniform(support, (), shape)


def coefficients(X, scale):
    """Independent normal priors, or flat ones if `scale` is None."""
    prior = flat((X.shape[1],)) if scale is None else dist.Normal(0, scale).expand([X.shape[1]]).to_event(1)
    return numpyro.sample("coef", prior)


def logistic(X, y=None, scale=2.0):
    coef = coefficients(X, scale)
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Bernoulli(logits=X @ coef), obs=y)


def gaussian(X, y=None, scale=2.0, noise=None):
    """`noise` is the prior of σ; None fixes σ at 1."""
    coef = coefficients(X, scale)
    sigma = 1.0 if noise is None else numpyro.sample("sigma", noise)
    numpyro.sample("y", dist.Normal(X @ coef, sigma), obs=y)


def poisson(X, y=None):
    """The base rate is constrained, so a Jacobian in the wrong place shows."""
    base = numpyro.sample("base", dist.Gamma(2.0, 1.0))
    slope = numpyro.sample("slope", dist.Normal(0, 0.5))
    numpyro.deterministic("ratio", jnp.exp(slope))
    rate = numpyro.deterministic("rate", base * jnp.exp(slope * X[:, 0]))
    numpyro.sample("y", dist.Poisson(rate), obs=y)


def counts(n=20):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, size=(n, 1))
    return x, rng.poisson(2 * np.exp(0.7 * x[:, 0]))


def binary(n, d, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    return x, (rng.logistic(size=n) < x @ rng.normal(size=d)).astype(int)
