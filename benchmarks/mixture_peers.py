"""What a careful user of NumPyro, `particles`, BlackJAX or `polyagamma` would write for the same models."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, log_likelihood
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy
from scipy.linalg.lapack import dpotrf, dtrtrs

Draws = tuple[np.ndarray, np.ndarray]  # θ of shape (draws, d), and weights


def model(X: Any, y: Any, tau: float, gaussian: bool = False) -> None:
    eta = X @ numpyro.sample("theta", dist.Normal(0, tau).expand([X.shape[1]]).to_event(1))
    numpyro.sample("y", dist.Normal(eta, 1) if gaussian else dist.Bernoulli(logits=eta), obs=y)


def first_run(X: np.ndarray, y: np.ndarray, tau: float) -> np.ndarray:
    """One posterior through `MCMC.run`, which compiles on every call."""
    mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, progress_bar=False)
    mcmc.run(jax.random.key(0), X, y, tau)
    return np.asarray(mcmc.get_samples()["theta"])


def _nuts(model: Any, arguments: tuple[Any, ...], start: dict[str, Any]) -> jax.Array:
    init, step = hmc(partial(potential_energy, model, arguments, {}), algo="NUTS")
    state = init(start, 1000, rng_key=jax.random.key(0))
    return jax.lax.scan(lambda s, _: (new := step(s), new.z["theta"]), state, length=2000)[1][1000:]


@partial(jax.jit, static_argnums=3)
def compiled_posterior(X: Any, y: Any, tau: float, gaussian: bool) -> jax.Array:
    """One posterior of 1,000 + 1,000 draws, compiled once."""
    return _nuts(model, (X, y, tau, gaussian), {"theta": jnp.zeros(X.shape[1])})


@jax.jit
def compiled_regression(Z: Any, y: Any, tau: float, median: float, deviation: float) -> jax.Array:
    """The same for the default regressor's model, in which σ is log-normal."""

    def regression() -> None:
        eta = Z @ numpyro.sample("theta", dist.Normal(0, tau).expand([Z.shape[1]]).to_event(1))
        sigma = numpyro.sample("sigma", dist.LogNormal(jnp.log(median), deviation))
        numpyro.sample("y", dist.Normal(eta, sigma), obs=y)

    return _nuts(regression, (), {"theta": jnp.zeros(Z.shape[1]), "sigma": jnp.log(median)})


@partial(jax.jit, static_argnums=3)
def _block_log_predictive(theta: Any, X: Any, y: Any, gaussian: bool) -> jax.Array:
    table = log_likelihood(model, {"theta": theta}, X, y, 1.0, gaussian, parallel=True)["y"]
    return jax.nn.logsumexp(table, axis=0) - jnp.log(len(theta))


def log_predictive(theta: np.ndarray, X: np.ndarray, y: np.ndarray, gaussian: bool) -> np.ndarray:
    """NumPyro's `log_likelihood` averaged in log space, in blocks of queries that fit the cache."""
    draws = jnp.asarray(theta)
    blocks = [slice(start, start + 250) for start in range(0, len(X), 250)]
    return np.concatenate([_block_log_predictive(draws, X[rows], y[rows], gaussian) for rows in blocks])


def ibis(X: np.ndarray, y: np.ndarray, tau: float, count: int) -> Callable[[], Draws]:
    """A function that runs waste-free IBIS. Between two moves, the particles' weights are summed over i."""
    import particles
    from particles import distributions, smc_samplers

    signed = X * (2 * y - 1)[:, None]

    class Logistic(smc_samplers.StaticModel):
        def logpyt(self, theta: np.ndarray, t: int) -> np.ndarray:
            return -np.logaddexp(0, -theta["theta"] @ self.data[t])

        def loglik(self, theta: np.ndarray, t: int) -> np.ndarray:
            margin = theta["theta"] @ self.data[: t + 1].T
            return np.sum(np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin))), axis=1)

    prior = distributions.StructDist({"theta": distributions.MvNormal(scale=tau, cov=np.eye(X.shape[1]))})
    length = 2 * X.shape[1]

    def run() -> Draws:
        np.random.seed(0)  # noqa: NPY002 (`particles` draws from the global generator)
        smc = particles.SMC(
            fk=smc_samplers.IBIS(Logistic(signed, prior), len_chain=length), N=count // length
        )
        thetas, weights = [], []
        for t, _ in enumerate(smc):
            if t == 0 or smc.rs_flag:
                thetas.append(smc.X.theta["theta"].copy())
                weights.append(np.full(len(smc.W), (t == 0) / len(smc.W)))
            weights[-1] += smc.W
        return np.concatenate(thetas), np.concatenate(weights) / (len(y) + 1)

    return run


def gibbs(X: np.ndarray, y: np.ndarray, tau: float, count: int) -> Callable[[], Draws]:
    """A function that runs one Pólya-Gamma chain of `count` sweeps, spread evenly over the prefixes."""
    from polyagamma import random_polyagamma

    d, prefixes = X.shape[1], ((np.arange(count) + 0.5) * (len(y) + 1) / count).astype(int)

    def run() -> Draws:
        rng, thetas = np.random.default_rng(0), np.zeros((count, d))
        pulls = np.vstack([np.zeros(d), np.cumsum(X * (y - 0.5)[:, None], axis=0)])
        prior, noise = np.eye(d) / tau**2, rng.standard_normal((count, d))
        for t, i in enumerate(prefixes.tolist()):
            omega = random_polyagamma(1, X[:i] @ thetas[t - 1], random_state=rng) if i else np.zeros(0)
            upper = dpotrf(prior + (X[:i].T * omega) @ X[:i])[0]
            thetas[t] = dtrtrs(upper, dtrtrs(upper, pulls[i], trans=1)[0] + noise[t])[0]
        return thetas, np.full(count, 1 / count)

    return run


def blackjax_smc(X: np.ndarray, y: np.ndarray, tau: float, count: int) -> Callable[[], Draws]:
    """SMC over prefixes, with HMC moves preconditioned by the particles. Returns a function that runs it."""
    from blackjax.smc import base

    from benchmarks.smc_stage import advance

    n, d = X.shape
    signed = jnp.asarray(X * (2 * y - 1)[:, None])
    edges = np.unique(np.rint(np.geomspace(d, n + d, round(d * np.log(n / d) / 1.5))).astype(int)) - d

    @partial(jax.jit, static_argnums=(4, 5))
    def stage(key: Any, state: Any, low: Any, high: Any, seen: int, new: int) -> tuple[Any, jax.Array]:
        state, gains = advance(signed, tau, key, state, low, high, seen, new)
        return state, jax.nn.softmax(gains, axis=0) @ (low + jnp.arange(new) < high)

    def run() -> Draws:
        keys = jax.random.split(jax.random.key(0), len(edges))
        state = base.init(tau * jax.random.normal(keys[0], (count, d)), {})
        thetas, weights = [state.particles], [np.full(count, 1 / count)]
        for key, (low, high) in zip(keys[1:], pairwise(edges), strict=True):
            seen = min(size for size in (n // 8, n // 2, n) if size >= low)
            state, weight = stage(key, state, low, high, seen, int(np.diff(edges).max()))
            thetas.append(state.particles)
            weights.append(weight)
        return np.concatenate(thetas, dtype=float), np.concatenate(weights, dtype=float) / (n + 1)

    return run
