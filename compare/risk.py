"""The risk of a predictive distribution under a known law.

With ℓ(f, x) = −E[log f(Y|x) | x], integrated over y, and evaluation points xⱼ with weights wⱼ:

    log_loss = Σ wⱼ ℓ(f, xⱼ)
    excess_risk = Σ wⱼ (ℓ(f, xⱼ) − ℓ(f_θ*, xⱼ))
    kl_to_truth = Σ wⱼ (ℓ(f, xⱼ) − ℓ(truth, xⱼ))

The integral is a sum for a discrete y, a closed form for a normal predictive, and a quadrature otherwise.

That is a trapezoid rule with a random shift at each point, which is unbiased however rough the density. Two
more nodes carry the mass and variance of the tails. Normal noise takes 13 nodes.

The comparator's loss is subtracted point by point, so the noise shrinks with the excess risk. Norms are
stratified, so rare high-leverage rows are always present, with their true weight. A small finite support is
summed exactly. The risk of counts is summed as far as a tail of 10⁻¹², which must come before 20,000.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from compare.scenarios.law import Law
from compare.scenarios.responses import RealTruth, Truth
from condmodel.errors import FitError, InputError
from condmodel.montecarlo import jackknife_loss, log_mean
from condmodel.predictive import Normal, Predictive

TAIL_DEPTH = 4.0  # nats below its peak at which a predictive's tails begin


class Risk(NamedTuple):
    """In nats. `kl_to_truth` is infinite where the true law has a point mass."""

    log_loss: float
    excess_risk: float
    kl_to_truth: float


@dataclass(frozen=True)
class Evaluation:
    """The points on which every method of one replicate is scored."""

    X: np.ndarray
    weights: np.ndarray
    truth: Truth
    comparator: Predictive
    shifts: np.ndarray  # of each point's rule over y
    refine: int = 1  # multiplies the nodes of that rule

    @classmethod
    def draw(cls, law: Law, rng: np.random.Generator, points: int | None = None) -> "Evaluation":
        points = law.default_points if points is None else points
        if points < 1:
            raise InputError(f"The number of evaluation points must be at least 1; got {points}.")
        X, weights = law.points(points, rng)
        return cls(X, weights, law.truth(X), law.comparator(X), rng.random(len(X)))

    def score(self, predictive: Predictive) -> Risk:
        """The risk of `predictive`, which is a method's prediction at `X`."""
        if isinstance(predictive, Normal) and isinstance(self.truth, RealTruth):
            return self._risk(_normal_loss(predictive, self.truth) - self._comparator_loss)
        return self._risk(self._excess(self._log_prob(predictive)))

    def score_parts(self, parts: Sequence[Predictive], exact: Predictive | None = None) -> tuple[Risk, float]:
        """The risk of the mean of independent, equally good `parts`, and what their Monte Carlo error adds.

        The second is the jackknife's estimate of bias, from leaving out one part at a time. That cannot see
        tails which every part lacks, so there the `exact` mixture, if it is known, gives the error directly.
        """
        if len(parts) == 1:
            return self.score(parts[0]), np.nan
        log_probs = np.stack([self._log_prob(part) for part in parts])
        whole = log_mean(log_probs)
        risk = self._risk(self._excess(whole))
        if not np.isfinite(risk.excess_risk):
            return risk, np.nan
        added = jackknife_loss(log_probs)
        if exact is not None:
            limit = self._log_prob(exact)
            added = np.where(limit < limit.max(axis=0) - TAIL_DEPTH, limit - whole, added)
        return risk, float((self._rule[1] * added).sum(axis=0) @ self.weights)

    @cached_property
    def _rule(self) -> tuple[np.ndarray, np.ndarray]:
        return self.truth.rule(self.shifts, self.refine)

    @cached_property
    def _comparator_log_prob(self) -> np.ndarray:
        return self._log_prob(self.comparator)

    @cached_property
    def _comparator_loss(self) -> np.ndarray:
        if isinstance(self.comparator, Normal) and isinstance(self.truth, RealTruth):
            return _normal_loss(self.comparator, self.truth)
        return -(self._rule[1] * self._comparator_log_prob).sum(axis=0)

    def _log_prob(self, predictive: Predictive) -> np.ndarray:
        """At the nodes. A label that cannot occur costs nothing, even if it was given probability zero."""
        y, weights = self._rule
        return np.where(weights > 0, predictive.log_prob(y), 0.0)

    def _excess(self, log_prob: np.ndarray) -> np.ndarray:
        """Subtracting the comparator node by node leaves the rule a small, slowly growing integrand."""
        return (self._rule[1] * (self._comparator_log_prob - log_prob)).sum(axis=0)

    def _risk(self, excess: np.ndarray) -> Risk:
        if np.isnan(excess).any():
            raise FitError("The predictive's log probability is NaN at some evaluation points.")
        if np.isposinf(excess).any():  # whatever the sign of that point's weight
            return Risk(np.inf, np.inf, np.inf)
        loss = self._comparator_loss + excess
        divergence = np.maximum(self._comparator_loss - self.truth.entropy, 0) + excess
        kl = np.inf if np.isposinf(divergence).any() else self.weights @ divergence
        return Risk(float(self.weights @ loss), float(self.weights @ excess), float(kl))


def _normal_loss(predictive: Normal, truth: RealTruth) -> np.ndarray:
    squares = ((truth.mean - predictive.loc) / predictive.scale) ** 2 + (truth.scale / predictive.scale) ** 2
    return np.log(predictive.scale) + 0.5 * (np.log(2 * np.pi) + squares)
