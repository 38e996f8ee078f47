"""Experts that are Gaussian processes.

Leaving a row out of a Gaussian process is exact and free, but scales learnt on all rows have still seen it.
So an expert has three members. Each learns its scales without one fold, is then conditioned on every row, and
gives the left-out predictions of that fold alone. New rows get the mean of the members.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregate.columns import Training, Views
from aggregate.covariance import Covariance, Ingredients, Prior
from aggregate.posterior import Exact, FeatureBasis, LowRank, Moments, RowBasis, Solution
from aggregate.probit import ProbitLabels
from condmodel import limits

RECIPES = {
    "linear": Ingredients(plain=0.7),
    "additive": Ingredients(even=0.5, curves=0.3, relevance=0.7),
    "kernel": Ingredients(plain=0.35, even=0.35, curves=0.17, smooth=0.6, relevance=0.6),
}
SEARCH_ROWS = 600  # from which a member learns its scales; five times as many where features suffice
_MEMBERS = 3
_RATE = 0.5
_FIRST_PASSES, _LATER_PASSES = 7, 3  # of expectation propagation
_RANK, _RANK_FOR_LABELS, _LEAST_RANK = 2000, 900, 150
_BASIS_CELLS = 70_000_000


@dataclass(frozen=True)
class Numbers:
    """Standardised forms of y, (forms, rows). Scales are learnt from the first, and serve all."""

    targets: np.ndarray
    size = 1.0
    exact = True

    def part(self, rows: np.ndarray) -> "Numbers":
        return Numbers(self.targets[:1, rows])

    def noise_under(self, covariance: Covariance) -> np.ndarray:
        return np.full((1, self.targets.shape[1]), covariance.noise_variance)

    def updated(self, mean: np.ndarray, variance: np.ndarray) -> "Numbers":
        return self


Seen = Numbers | ProbitLabels


def condition(
    system: Exact | LowRank, seen: Seen, groups: np.ndarray | None = None
) -> tuple[list[Solution], Moments]:
    """A solution for each noise, and the latent law at each row without it or its group."""
    noises = seen.noise_under(system.basis.covariance)
    targets = seen.targets.reshape(len(noises), -1, noises.shape[1])
    solutions, moments = zip(*map(system.solve, targets, noises, [groups] * len(noises)), strict=True)
    return list(solutions), Moments(*map(np.concatenate, zip(*moments, strict=True)))


def prior_of(recipe: Ingredients, training: Training, seen: Seen) -> Prior:
    return Prior.of(recipe, training.columns, seen.size, seen.exact, training.groups is not None)


def _features_suffice(prior: Prior, training: Training) -> bool:
    return not prior.recipe.smooth and training.groups is None and prior.features < 0.75 * len(training)


def search(prior: Prior, training: Training, seen: Seen, steps: int) -> np.ndarray:
    """Climb the posterior of θ from its prior mode, by Adam.

    For labels, a pass of expectation propagation shares each step's factorisation.
    """
    theta, drift, power = np.zeros((3, prior.dimension))
    views, by_features = training.views, _features_suffice(prior, training)
    for step in range(1, steps + 1):
        covariance = prior.at(theta)
        system = (
            LowRank(covariance, views, views) if by_features else Exact(covariance, views, training.groups)
        )
        solutions, left_out = condition(system, seen)
        slope = prior.pulled_back(system.slopes(solutions, seen.targets)) - theta
        seen = seen.updated(*left_out)
        drift, power = 0.6 * drift + 0.4 * slope, 0.8 * power + 0.2 * slope**2
        rate = _RATE * min(1, 2 * (steps + 1 - step) / steps)
        theta = theta + rate * drift / (1 - 0.6**step) / (np.sqrt(power / (1 - 0.8**step)) + 0.3)
    return theta


@dataclass(frozen=True)
class Process:
    """A fitted expert."""

    members: tuple[tuple[RowBasis | FeatureBasis, list[Solution]], ...]

    def predict(self, views: Views) -> list[Moments]:
        """Each member's law of the latent values, with the noise of numbers."""
        return [
            _with_noise(basis.predict(solutions, views), basis.covariance)
            for basis, solutions in self.members
        ]


def _with_noise(latent: Moments, covariance: Covariance) -> Moments:
    return Moments(
        latent.mean, np.broadcast_to(latent.variance + covariance.noise_variance, latent.mean.shape)
    )


def rank(seen: Seen) -> int:
    """The most rows that are solved exactly, and past that the number of anchors."""
    latents, rows = seen.targets.shape
    wanted = _RANK if seen.exact else int(_RANK_FOR_LABELS / np.sqrt(latents))
    return max(_LEAST_RANK, min(wanted, _BASIS_CELLS // rows))


def fit(recipe: Ingredients, training: Training, seen: Seen) -> tuple[Process, Moments]:
    """The expert, and its left-out law of each training row."""
    prior, n = prior_of(recipe, training, seen), len(training)
    limits.check("features of an expert", min(n, prior.features), limits.MAX_COEFFICIENTS)
    everything = np.ones(n, dtype=bool)
    # More rows, and more classes, take the scales further from their prior.
    steps = 12 if n <= SEARCH_ROWS * 2 / 3 and (seen.exact or len(seen.targets) == 1) else 20
    folds = training.folds(_MEMBERS) if recipe.relevance else [everything]
    most = SEARCH_ROWS * (5 if _features_suffice(prior, training) else 1)
    samples = [training.some(~fold if recipe.relevance else fold, most) for fold in folds]
    thetas = [search(prior, training.part(rows), seen.part(rows), steps) for rows in samples]
    exact = n <= max(rank(seen), prior.features) and not _features_suffice(prior, training)
    if n > rank(seen):  # a few scales cannot overfit so many rows, and one member is a third of the work
        thetas, folds = [np.mean(thetas, axis=0)], [everything]

    members, left_out = list[Any](), Moments(*np.empty((2, *seen.targets.shape)))
    for theta, fold in zip(thetas, folds, strict=True):
        covariance, views = prior.at(theta), training.views
        anchors = views[training.some(everything, rank(seen))]
        system = Exact(covariance, views, training.groups) if exact else LowRank(covariance, views, anchors)
        for _ in range(0 if seen.exact else _LATER_PASSES - 1 if members else _FIRST_PASSES - 1):
            seen = seen.updated(*condition(system, seen)[1])
        solutions, latent = condition(system, seen, training.groups)
        members.append((system.basis, solutions))
        for whole, part in zip(left_out, _with_noise(latent, covariance), strict=True):
            whole[:, fold] = part[:, fold]
    return Process(tuple(members)), left_out
