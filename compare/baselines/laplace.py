"""The Laplace predictive: f_θ(y|x) averaged over N(θ̂, H⁻¹), the normal law at the last posterior's mode."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, logsumexp, ndtri, roots_hermitenorm
from scipy.stats import qmc

from condmodel.blocks import map_blocks, row_blocks
from condmodel.estimator import ConditionalClassifier, ConditionalRegressor
from condmodel.families import Family, Softmax, log_softmax, sigmoid, softplus
from condmodel.fitting import newton
from condmodel.fitting.sequence import minimisers, spreads
from condmodel.predictive import Categorical, Mixture, Normal, Predictive
from condmodel.problem import Problem
from condmodel.rounds import PlaysRounds, Rounds, conjugate_log_probs
from condmodel.tuning.auto import settle_prior
from condmodel.tuning.gaussian import posterior_variance
from condmodel.tuning.search import EVIDENCE
from condmodel.validation import Sample

_NARROW = 1.5  # the largest standard deviation that 24 Gauss-Hermite nodes integrate to 1e-6
_SOFTMAX_NODES = 1024
_MOST_GRID_NODES = 500


def _log_smaller_probability(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """log E sigmoid(mean + spread·N(0, 1)), for mean ≤ 0, with a small relative error however far out."""
    # sigmoid(t) = eᵗ sigmoid(−t), so tilting by eᵗ reflects the mean about −spread²/2.
    far = mean < -(spread**2) / 2
    result = np.where(far, mean + spread**2 / 2, 0.0)
    mean = np.where(far, -mean - spread**2, mean)
    narrow = spread <= _NARROW
    nodes, weights = _HERMITE
    result[narrow] += np.log(sigmoid(mean[narrow, None] + spread[narrow, None] * nodes) @ weights)
    if not narrow.all():
        # A wide normal is the smooth factor: integrate its cdf against the logistic density instead.
        grid = np.arange(-30, 30.1, 0.5)
        terms = log_ndtr((mean[~narrow, None] + grid) / spread[~narrow, None])
        result[~narrow] += logsumexp(terms + np.log(0.5) - softplus(grid) - softplus(-grid), axis=1)
    return result


_HERMITE = roots_hermitenorm(24)[0], roots_hermitenorm(24)[1] / np.sqrt(2 * np.pi)


def logistic_normal(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The log probabilities, (rows, 2), of the two classes when the log odds are N(mean, spread²)."""
    smaller = _log_smaller_probability(-np.abs(mean), spread)
    pair = np.column_stack([smaller, np.log1p(-np.exp(smaller))])
    return np.where(mean[:, None] > 0, pair, pair[:, ::-1])


def softmax_normal(family: Softmax, mean: np.ndarray, root: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The log probabilities, (rows, classes), when the predictor is N(mean, root·root')."""
    values, vectors = np.linalg.eigh(root @ root.swapaxes(1, 2))
    half = (vectors * np.sqrt(np.maximum(values, 0))[:, None, :]) @ vectors.swapaxes(1, 2)
    logits = (mean @ family.contrasts)[:, :, None] + (family.contrasts.T @ half) @ nodes.mT
    logits -= logits.max(axis=1, keepdims=True)
    top = logits.max(axis=2, keepdims=True)
    terms = np.exp(logits - top)
    terms /= np.exp(top).swapaxes(1, 2) @ terms
    return log_softmax(top[:, :, 0] + np.log(terms.sum(axis=2)))


def scalar_normal(family: Family, mean: np.ndarray, spread: np.ndarray) -> Mixture:
    """The family's law when its one predictor is N(mean, spread²), on a grid finer than that law's width."""
    with np.errstate(over="ignore"):
        sharpness = spread * np.sqrt(family.curvature((mean + 2 * spread)[:, None])[:, 0, 0])
    grid = np.linspace(-7, 7, 2 * int(np.clip(10 * sharpness.max(), 12, _MOST_GRID_NODES // 2)) + 1)
    return Mixture([family.predictive((mean + spread * z)[:, None]) for z in grid], np.exp(-(grid**2) / 2))


class _Laplace(PlaysRounds):
    honours = ("sample_weight", "offset")

    def _settled(self, problem: Problem) -> Problem:
        raise NotImplementedError

    def _law(self, family: Family, mean: np.ndarray, root: np.ndarray) -> Any:
        """Of a predictor with this mean, (rows, K), and this root of its covariance, (rows, K, dK)."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        found = newton.fit(problem := self._settled(self._pose(sample)))
        self.family_, self.design_, self.centre_ = problem.family, problem.design, problem.centre
        self.theta_, self.whitener_, self.prior_scale_ = found.theta, found.whitener(), problem.prior_scale

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Any:
        Z = self.design_.matrix(X)
        mean = Z @ self.theta_ + self.centre_ + (0 if offset is None else offset[:, None])
        return self._law(self.family_, mean, np.tensordot(Z, self.whitener_, 1))

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        rounds = Rounds.of(self._settled(self._pose(past, reduce=False)), ahead)
        if (family := rounds.problem.family).quadratic:
            return conjugate_log_probs(rounds)
        thetas = minimisers(rounds.problem, rounds.precisions)
        mean, root = rounds.predictors(thetas), spreads(rounds.problem, rounds.precisions, thetas)
        codes = rounds.y if family.response != "class" else self.classes_[rounds.y]  # type: ignore[attr-defined]
        blocks = row_blocks(len(mean), _SOFTMAX_NODES * family.outputs)
        return np.concatenate([self._law(family, mean[b], root[b]).log_prob(codes[b]) for b in blocks])


@cache
def normal_nodes(outputs: int) -> np.ndarray:
    """Quasi-random normal points, and then their opposites."""
    half = ndtri(qmc.Sobol(outputs, rng=0).random(_SOFTMAX_NODES // 2))
    return np.vstack([half, -half])


@dataclass(eq=False, repr=False)
class LaplaceClassifier(_Laplace, ConditionalClassifier):
    """The Laplace predictive under the prior N(0, prior_scale² I).

    Two classes are integrated by quadrature, and more by 1,024 fixed quasi-random points.
    """

    prior_scale: float | str = "auto"
    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    def _settled(self, problem: Problem) -> Problem:
        return settle_prior(problem, self.prior_scale)

    def _law(self, family: Family, mean: np.ndarray, root: np.ndarray) -> Categorical:
        if isinstance(family, Softmax):
            return Categorical(
                softmax_normal(family, mean, root, normal_nodes(family.outputs)), self.classes_
            )
        return Categorical(logistic_normal(mean[:, 0], np.linalg.norm(root[:, 0], axis=1)), self.classes_)

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Categorical:
        def on_block(block: slice) -> np.ndarray:
            return _Laplace._predict(self, X[block], None if offset is None else offset[block]).log_probs

        nodes = _SOFTMAX_NODES if self.family_.outputs > 1 else 32
        blocks = row_blocks(len(X), len(self.classes_) * (nodes + self.theta_.size))
        return Categorical(np.concatenate(map_blocks(on_block, blocks)), self.classes_)


@dataclass(eq=False, repr=False)
class LaplaceRegressor(_Laplace, ConditionalRegressor):
    """The Laplace predictive. For the Gaussian family it is the exact posterior predictive."""

    prior_scale: float | str = "auto"
    noise_scale: float | str = "auto"
    fit_intercept: bool = True
    standardize: bool = True
    family: str = "gaussian"

    def _settled(self, problem: Problem) -> Problem:
        criterion = replace(EVIDENCE, variance=posterior_variance)
        problem = settle_prior(problem, self.prior_scale, self.noise_scale, criterion)
        self.noise_scale_ = problem.noise_scale
        return problem

    def _law(self, family: Family, mean: np.ndarray, root: np.ndarray) -> Predictive:
        variance = np.einsum("ijk,ijk->i", root, root)
        if family.quadratic:
            return Normal(mean[:, 0], np.sqrt(family.scale**2 + variance))
        return scalar_normal(family, mean[:, 0], np.sqrt(variance))
