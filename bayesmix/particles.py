"""The posterior predictive of every round, by sequential Monte Carlo on a linear model.

Particles are reweighted row by row, and renewed when half their effective number is gone. If a normal
approximation serves as an importance proposal, they are drawn afresh from it. If not, they are resampled and
moved by Metropolis steps. A row that would take half on its own enters by fractional powers.
"""

import math
import warnings
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning

from bayesmix.targets.linear import relative_noise
from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.families import Logistic
from condmodel.fitting.objective import Objective
from condmodel.fitting.sequence import row_weights
from condmodel.problem import Problem

_KEPT = 0.5  # the share of the effective size at which particles are renewed, and at which a proposal serves
_MOST_MOVES = 1_000
_CURVATURES = 8  # the particles over which the Hessian is averaged


@dataclass(frozen=True)
class Model:
    """A particle is θ, flat. With `noise`, the median of σ and the deviation of its log, s comes first."""

    problem: Problem
    noise: tuple[float, float] | None = None

    @property
    def prior_scales(self) -> np.ndarray:
        scales = np.full(self.problem.Z.shape[1] * self.problem.family.outputs, self.problem.prior_scale)
        return scales if self.noise is None else np.append(self.noise[1], scales)

    def _parts(self, z: np.ndarray) -> tuple[Any, np.ndarray]:
        family: Any = self.problem.family
        if self.noise is not None:
            family, z = replace(family, scale=self.noise[0] * relative_noise(z[:, :1])), z[:, 1:]
        return family, z.reshape(len(z), self.problem.Z.shape[1], -1)

    @np.errstate(all="ignore")
    def log_lik(self, z: np.ndarray, rows: slice) -> np.ndarray:
        """(particles, rows)."""
        (family, theta), problem = self._parts(z), self.problem
        eta = (theta.mT.reshape(-1, theta.shape[1]) @ problem.Z[rows].T).reshape(*theta.mT.shape[:2], -1).mT
        eta = eta if problem.offset is None else eta + problem.offset[rows, None]
        return np.fmax(family.log_prob(eta, problem.y[rows]), -1e200)

    def log_posterior(self, z: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Up to a constant, with these powers on the likelihoods of the first rows."""
        total, problem = -0.5 * np.sum((z / self.prior_scales) ** 2, axis=1), self.problem
        if isinstance(problem.family, Logistic) and len(powers) > 100 and powers.max() <= 100:
            return total + self._logistic(z, powers)
        for rows in (
            row_blocks(len(powers), len(z) * problem.family.outputs, cells=2**15) if len(powers) else []
        ):
            total += self.log_lik(z, rows) @ powers[rows]
        return total

    def _logistic(self, z: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """log f = (y − ½)·eta − |eta|/2 − log(1 + exp(−|eta|)), in float32 about the particles' mean."""
        problem, n, mean = self.problem, len(powers), z.mean(axis=0)
        table = np.column_stack([problem.Z[:n], problem.predictor(mean[:, None], slice(n))]).astype(
            np.float32
        )
        gaps, short = (
            np.column_stack([z - mean, np.ones(len(z))]).T.astype(np.float32),
            powers.astype(np.float32),
        )
        total = z @ (powers * (problem.y[:n] - 0.5) @ problem.Z[:n])
        for rows in row_blocks(n, len(z), cells=2**16):
            eta = table[rows] @ gaps
            total += short[rows] @ np.negative(np.abs(eta, out=eta), out=eta) / 2
            total -= short[rows] @ np.log1p(np.exp(eta, out=eta), out=eta)
        return total

    @np.errstate(over="ignore")
    def covariance(self, z: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """The inverse of the mean Hessian at a few of these unweighted particles, and s's variance."""
        (family, theta), problem = self._parts(z[:: max(len(z) // _CURVATURES, 1)]), self.problem
        n, size = len(powers), theta[0].size
        eta = problem.predictor(theta, slice(n))
        if self.noise is not None:
            family = replace(family, scale=float(np.median(family.scale)))
        mean = _Curvature(
            family.outputs, np.minimum(family.curvature(eta, problem.y[:n]), 1e100).mean(axis=0)
        )
        hessian = Objective(mean, problem.Z[:n], np.arange(n), problem.precision, powers).hessian(eta[0])  # type: ignore[arg-type]
        covariance = np.zeros((z.shape[1], z.shape[1]))
        covariance[0, 0], covariance[-size:, -size:] = z[:, 0].var(), np.linalg.inv(hessian)
        return covariance


@dataclass(frozen=True)
class _Curvature:
    """Stands for a family in `Objective.hessian`, with each row's curvature given. Its y number the rows."""

    outputs: int
    table: np.ndarray

    def curvature(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.table[y]


def _log_sum_and_size(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of the total weight, and the effective number of particles, which lie along the first axis."""
    top = log_weights.max(axis=0)
    weights = np.exp(log_weights - top)
    total = weights.sum(axis=0)
    return top + np.log(total), total**2 / np.einsum("i...,i...->...", weights, weights)


def _root(covariance: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(covariance + 1e-12 * np.diag(np.diag(covariance)))
    except np.linalg.LinAlgError:
        raise FitError("The particles have collapsed. Narrow the prior, or standardise.") from None


class _Cloud:
    """Weighted particles, which follow the posterior."""

    def __init__(self, model: Model, count: int, rng: np.random.Generator) -> None:
        self.model, self.rng, self.count, self.stride = model, rng, count, 0.5
        self.z, self.log_weights = (
            self._normals(len(model.prior_scales)) * model.prior_scales,
            np.zeros(count),
        )
        self.is_stuck = False

    def _normals(self, dim: int) -> np.ndarray:
        """Standard normal draws, each beside its opposite."""
        return (self.rng.standard_normal((self.count // 2, 1, dim)) * [[1], [-1]]).reshape(-1, dim)

    def propose(self, mean: np.ndarray, covariance: np.ndarray, powers: np.ndarray) -> bool:
        """Draw afresh from a Student law, whose tails bound the weights, if that loses less than half."""
        dim = len(mean)
        freedom = 10 + 5 * dim
        u = (
            self._normals(dim)
            * np.sqrt(freedom / self.rng.chisquare(freedom, self.count // 2).repeat(2))[:, None]
        )
        z = mean + u @ _root(covariance).T
        log_weights = self.model.log_posterior(z, powers) + (freedom + dim) / 2 * np.log1p(
            np.vecdot(u, u) / freedom
        )
        if serves := _log_sum_and_size(log_weights)[1] >= _KEPT * self.count:
            self.z, self.log_weights = z, log_weights
        return bool(serves)

    def renew(self, powers: np.ndarray) -> None:
        weights = np.exp(self.log_weights - _log_sum_and_size(self.log_weights)[0])
        places = (np.arange(self.count) + self.rng.random()) / self.count
        z = self.z[np.minimum(np.searchsorted(weights.cumsum(), places), self.count - 1)]
        covariance = self.model.covariance(z, powers)
        if not self.propose(weights @ self.z, covariance, powers):
            self.z, self.log_weights = self._moved(z, covariance, powers), np.zeros(self.count)

    def _moved(self, z: np.ndarray, guess: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """Crank-Nicolson steps, until the particles have forgotten where they began.

        Each half takes its reference law from the other, since one fitted to itself would bias the evidence.
        """
        dim, halves = z.shape[1], z.reshape(2, -1, z.shape[1])
        share = self.count / (self.count + 40 * dim)
        mean = halves[::-1].mean(axis=1, keepdims=True)
        roots = np.stack([_root(share * np.cov(half.T) + (1 - share) * guess) for half in halves[::-1]])
        u = start = np.stack(
            [solve_triangular(r, g.T, lower=True).T for r, g in zip(roots, halves - mean, strict=True)]
        )

        def height(u: np.ndarray) -> np.ndarray:
            log_posterior = self.model.log_posterior((mean + u @ roots.mT).reshape(-1, dim), powers)
            return log_posterior.reshape(2, -1) + np.vecdot(u, u) / 2

        here = height(u)
        for _ in range(_MOST_MOVES):
            trial = math.sqrt(1 - self.stride**2) * u + self.stride * self.rng.standard_normal(u.shape)
            there = height(trial)
            taken = there - here > -self.rng.exponential(size=here.shape)
            u, here = np.where(taken[..., None], trial, u), np.where(taken, there, here)
            self.stride = min(1.0, self.stride * math.exp(taken.mean() - 0.3))
            if np.mean((u - start).var(axis=1) / (u.var(axis=1) + start.var(axis=1))) > 0.8:
                break
        else:
            self.is_stuck = True
        return (mean + u @ roots.mT).reshape(-1, dim)

    def follow(self, t: int, powers: np.ndarray, found: np.ndarray) -> int:
        """Reweight by the rows from t on, filling in `found`. Returns the first that takes too much."""
        least, width = _KEPT * _log_sum_and_size(self.log_weights)[1], min(2 + t // (4 * self.z.shape[1]), 64)
        for block in range(t, len(powers), width):
            rows = slice(block, block + width)
            terms = self.model.log_lik(self.z, rows)
            path = np.cumsum(np.column_stack([self.log_weights, terms * powers[rows]]), axis=1)
            totals, sizes = _log_sum_and_size(path)
            is_plain = (powers[rows] == 1).all()
            ahead, own = (totals[1:], sizes[1:]) if is_plain else _log_sum_and_size(path[:, :-1] + terms)
            found[rows], spent = ahead - totals[:-1], np.flatnonzero(np.minimum(own, sizes[1:]) < least)
            self.log_weights = path[:, spent[0] if len(spent) else -1]
            if len(spent):
                return block + int(spent[0])
        return len(powers)

    def temper(self, first: int, powers: np.ndarray) -> float:
        """Take in the rows from `first`, by fractions of their powers. Returns the log evidence's rise."""
        reached, growth = 0.0, 0.0
        while reached < 1:
            blocks = row_blocks(len(powers) - first, self.count, cells=2**16)
            spans = [slice(first + block.start, first + block.stop) for block in blocks]
            terms = np.sum([self.model.log_lik(self.z, rows) @ powers[rows] for rows in spans], axis=0)
            (before, size), step = _log_sum_and_size(self.log_weights), 1 - reached
            while _log_sum_and_size(self.log_weights + step * terms)[1] < _KEPT * size and step > 1e-250:
                step *= 0.7
            reached = 1.0 if step == 1 - reached else reached + step
            self.log_weights = self.log_weights + step * terms
            growth += _log_sum_and_size(self.log_weights)[0] - before
            self.renew(np.append(powers[:first], reached * powers[first:]))
        return growth


def log_predictives(
    model: Model, first: int, count: int, rng: np.random.Generator, mode: np.ndarray | None = None
) -> np.ndarray:
    """log ∫ f_θ(y_t | x_t) dρ̂_t for each row t from `first` on, with about `count` particles.

    ρ̂_first is reached by a proposal at its `mode`, or else by tempering from the prior.
    """
    cloud, powers = _Cloud(model, 4 * math.ceil(count / 4), rng), row_weights(model.problem)
    found, t, seen = np.empty(len(powers)), first, powers[:first]
    if first and (mode is None or not cloud.propose(mode, model.covariance(mode[None], seen), seen)):
        cloud.temper(0, seen)
    while (reached := cloud.follow(t, powers, found)) < len(powers):
        if reached > t:
            cloud.renew(powers[:reached])
        elif powers[t] == 1:
            found[t] = cloud.temper(t, powers[: t + 1])
        else:
            found[t] = copy(cloud).temper(t, np.append(powers[:t], 1))
            cloud.temper(t, powers[: t + 1])
        t = max(reached, t + 1)
    if cloud.is_stuck:
        message = "The particles did not mix in some rounds, whose losses may be too high. Narrow the prior."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return found[first:]
