"""The posteriors of a few rows, by reweighting draws from the prior's neighbourhood in stages.

With about as many rows as parameters, a posterior can have no mode, a funnel or steep walls, and NUTS finds
it harder than any later one. But it is near the prior. So each chain gets a population from a Student law q
fitted to the prior, and carries it along q^(1−t) × posterior^t by sequential Monte Carlo (Del Moral, Doucet
and Jasra, 2006). Each stage keeps half of the effective sample size, resamples, and spreads the copies by
Metropolis moves.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Target
from condmodel.families import Array
from condmodel.jaxenv import run

MAX_DIM, MAX_ROWS = 40, 256
_ROWS = 8  # of each chain, in one call
_FREEDOM = 6
_MAX_STAGES = 60
# A move's gain is its mean squared length over that of a fresh draw. For a stage, and for the last one:
_GAIN, _MOVES = (0.35, 0.7), (10, 40)

Density = Callable[[np.ndarray], np.ndarray]
Move = Callable[[Density, np.ndarray, np.random.Generator], np.ndarray]


def from_prior(
    target: Target,
    data: Data,
    seen: np.ndarray,
    draws: int,
    rng: np.random.Generator,
    last: Sequence[Move],
    tilt: Density | None = None,
) -> np.ndarray | None:
    """`draws` of the posterior of each line of `seen`, or None if this is beyond the method.

    `last` has moves of the target's own, which preserve the posteriors. These are multiplied by exp(`tilt`).
    """
    if target.dim > MAX_DIM or seen.sum(axis=1).max() > MAX_ROWS:
        return None
    prior = target.frames(data, np.zeros((len(seen), 1), bool), target.initial(rng, len(seen)))
    centre, factor = prior.centre[0], prior.factor[0]
    size, plain = 64 * math.ceil(max(target.dim, 4) / 2), _log_posterior(target, data, seen)
    log_posterior = plain if tilt is None else lambda z: plain(z) + tilt(z)
    parts = []
    for _ in range(math.ceil(draws / size)):
        u = _anneal(lambda u: log_posterior(centre[:, None] + factor @ u), (len(seen), target.dim, size), rng)
        if u is None:
            return None
        z = centre[:, None] + factor @ u
        for move in last:
            z = move(log_posterior, z, rng)
        parts.append(z.mT[:, rng.permutation(size)])
    return np.concatenate(parts, axis=1)[:, :draws]


def _log_posterior(target: Target, data: Data, seen: np.ndarray) -> Density:
    """A function of each chain's population, (chains, dim, size), which visits only that chain's rows."""
    counts = seen.sum(axis=1)
    width = _ROWS * max(1, math.ceil(counts.max() / _ROWS))
    index, masks = np.zeros((len(seen), width), int), np.arange(width) < counts[:, None]
    index[masks] = seen.nonzero()[1]
    blocks = [
        (tuple(array[index[:, part]] for array in data.host), masks[:, part])
        for part in map(slice, range(0, width, _ROWS), range(_ROWS, width + 1, _ROWS))
    ]

    def log_posterior(z: np.ndarray) -> np.ndarray:
        padded = (
            np.pad(z, ((0, 0), (0, target.width - target.dim), (0, 0))) if target.width > target.dim else z
        )
        terms = [run(_terms, (target.density,), target.constants, *block, padded) for block in blocks]
        total = sum((np.asarray(log_lik) for _, log_lik in terms), np.asarray(terms[0][0]))
        return np.where(np.isfinite(total), total, -np.inf)

    return log_posterior


def _terms(
    density: Any, constants: Any, rows: tuple[Array, ...], masks: Array, z: Array
) -> tuple[Array, Array]:
    def one(rows: tuple[Array, ...], mask: Array, z: Array) -> tuple[Array, Array]:
        terms = jax.vmap(lambda z: density.log_lik(z, rows, constants), 1, 1)(z)
        prior = jax.vmap(lambda z: density.log_prior(z, constants), 1)(z)
        return prior, jnp.where(mask[:, None], terms, 0).sum(axis=0)

    return jax.vmap(one)(rows, masks, z)


def _squares(u: np.ndarray) -> np.ndarray:
    """Each particle's squared length. Particles lie along the last axis, where NumPy is fastest."""
    return np.einsum("...ip,...ip->...p", u, u)


def _log_student(squares: np.ndarray, dim: int) -> np.ndarray:
    return -(_FREEDOM + dim) / 2 * np.log(_FREEDOM + squares)


@np.errstate(invalid="ignore", over="ignore")
def _anneal(
    log_posterior: Density, shape: tuple[int, int, int], rng: np.random.Generator
) -> np.ndarray | None:
    chains, dim, size = shape
    u = rng.standard_normal(shape) / np.sqrt(rng.chisquare(_FREEDOM, (chains, 1, size)) / _FREEDOM)
    ratio, t = log_posterior(u) - _log_student(_squares(u), dim), np.zeros((chains, 1))
    if (np.isfinite(ratio).sum(axis=1) < 4 * dim).any():
        return None
    for _ in range(_MAX_STAGES):
        rise, weights = _next_rise(ratio, 1 - t)
        t = np.where(rise == 1 - t, 1, t + rise)
        # Systematic resampling keeps copies side by side, so the two halves share almost no ancestor.
        counts = np.diff(
            np.floor(size * np.minimum(weights.cumsum(axis=1), 1) + rng.random(t.shape)), prepend=0
        )
        counts[:, -1] += size - counts.sum(axis=1)
        chosen = np.arange(ratio.size).repeat(counts.astype(int).ravel()).reshape(ratio.shape)
        u, ratio = np.take_along_axis(u, chosen[:, None] % size, axis=2), ratio.ravel()[chosen]
        last = bool((t == 1).all())
        u, ratio, gain = _spread(log_posterior, u, ratio, t, _GAIN[last], _MOVES[last], rng)
        if last:
            return u if gain > _GAIN[last] / 4 else None
    return None


def _next_rise(ratio: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest rise in t that keeps half of each effective sample size, and the weights that it gives."""
    shifted, wanted = (
        ratio - ratio.max(axis=1, keepdims=True),
        np.isfinite(ratio).sum(axis=1, keepdims=True) / 2,
    )

    def weigh(rise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.exp(np.maximum(rise, 1e-300) * shifted)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights, np.sum(weights**2, axis=1, keepdims=True) * wanted <= 1

    low, high = np.full(most.shape, -100.0), np.zeros(most.shape)
    for _ in range(10):
        enough = weigh(most * np.exp(middle := (low + high) / 2))[1]
        low, high = np.where(enough, middle, low), np.where(enough, high, middle)
    rise = np.where(weigh(most)[1], most, most * np.exp(low))
    return rise, weigh(rise)[0]


def _spread(
    log_posterior: Density,
    u: np.ndarray,
    ratio: np.ndarray,
    t: np.ndarray,
    goal: float,
    moves: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Move each half of a population by steps that preserve a Student law with the other half's moments.

    The steps are autoregressive, of every length from a fresh draw down, so that some suit a funnel's neck.
    """
    chains, dim, size = u.shape

    def halved(points: np.ndarray) -> np.ndarray:
        return points.reshape(chains, dim, 2, -1).swapaxes(1, 2)

    def joined(halves: np.ndarray) -> np.ndarray:
        return halves.swapaxes(1, 2).reshape(chains, dim, size)

    halves = halved(u)
    mean = halves.mean(axis=3, keepdims=True)
    covariance = (halves - mean) @ (halves - mean).mT / (size / 2)
    covariance += 1e-9 * covariance * np.eye(dim) + 1e-200 * np.eye(dim)
    mean, root = mean[:, ::-1], np.linalg.cholesky(covariance[:, ::-1])
    v = first = joined(np.linalg.inv(root) @ (halves - mean))
    squares, trial, gain = _squares(v), np.empty(u.shape), 0.0
    value, before = _log_student(_squares(u), dim) + t * ratio - _log_student(squares, dim), squares.sum()
    # The two chains of a repeat take the same random numbers, with opposite signs.
    pairs, signs = (chains // 2, 1, 1, size), np.array([1, -1])[:, None, None]
    for _ in range(moves):
        length = np.minimum(np.exp(rng.uniform(-2.5, 0.5, pairs)), 1)
        scale = np.sqrt((_FREEDOM + squares.reshape(-1, 2, 1, size)) / rng.chisquare(_FREEDOM + dim, pairs))
        new = rng.standard_normal((chains // 2, 1, dim, size)) * (signs * length * scale)
        new += np.sqrt(1 - length**2) * v.reshape(new.shape)
        new = new.reshape(u.shape)
        np.add(root @ halved(new), mean, out=halved(trial))
        start, new_squares = _log_student(_squares(trial), dim), _squares(new)
        trial_ratio = log_posterior(trial) - start
        trial_value = start + t * trial_ratio - _log_student(new_squares, dim)
        taken = trial_value - value > -rng.standard_exponential(ratio.shape)
        v, squares = np.where(taken[:, None], new, v), np.where(taken, new_squares, squares)
        ratio, value = np.where(taken, trial_ratio, ratio), np.where(taken, trial_value, value)
        if (gain := float(1 - 2 * np.vdot(v, first) / (squares.sum() + before))) > goal:
            break
    return joined(root @ halved(v) + mean), ratio, gain
