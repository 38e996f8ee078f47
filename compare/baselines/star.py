"""Audibert's star estimator for the logistic or softmax model on the ball ‖θ‖ ≤ B.

With θ̂ the maximum likelihood estimate on the ball, it is the likeliest (1−α)·f_θ̂ + α·f_θ, over α in [0, 1]
and θ in the ball. That likelihood is not concave. EM climbs it from many starts, and SLSQP finishes the best
few, so the optimum found is not proved to be the global one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from compare.baselines.ball import minimise_on_ball
from condmodel import limits
from condmodel.errors import check_count, positive
from condmodel.estimator import ConditionalClassifier
from condmodel.predictive import Categorical
from condmodel.problem import Problem
from condmodel.validation import Sample

MAX_DIM = 500
_EM_STEPS, _FINISHED = 25, 3
_MAX_LOG_RATIO = 300.0


def _into_ball(theta: np.ndarray, radius: float) -> np.ndarray:
    return theta / np.maximum(1, np.linalg.norm(theta, axis=(-2, -1), keepdims=True) / radius)


@dataclass(frozen=True)
class _Star:
    """The segments from θ̂, which gives the rows the log probabilities `selected`. `shares` sum to 1."""

    problem: Problem
    radius: float
    selected: np.ndarray
    shares: np.ndarray

    def log_ratios(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log(f_θ/f_θ̂) at each row, and its slopes in the predictor, for θ of shape (..., d, K)."""
        eta, family, y = self.problem.predictor(theta), self.problem.family, self.problem.y
        return np.minimum(family.log_prob(eta, y) - self.selected, _MAX_LOG_RATIO), family.gradient(eta, y)

    def climb(self, theta: np.ndarray) -> np.ndarray:
        """EM from each start and its best α. The M step is a projected gradient step, kept if it gains."""
        Z, odds = self.problem.Z, logit(np.clip([[self.profile(each)[2]] for each in theta], 1e-3, 0.9))
        step = np.full((len(theta), 1, 1), 4 / (self.shares @ np.vecdot(Z, Z) or 1.0))
        log_ratios, slopes = self.log_ratios(theta)
        for _ in range(_EM_STEPS):
            owned = self.shares * expit(odds + log_ratios) + 1e-300
            share = owned.sum(axis=1, keepdims=True)
            odds, owned = logit(np.minimum(share, 1 - 1e-9)), owned / share
            trial = _into_ball(theta + step * (Z.T @ (owned[..., None] * slopes)), self.radius)
            tried, tried_slopes = self.log_ratios(trial)
            gains = np.vecdot(owned, tried - log_ratios) > 0
            theta[gains], log_ratios[gains], slopes[gains] = trial[gains], tried[gains], tried_slopes[gains]
            step *= np.where(gains, 1.5, 0.3)[:, None, None]
        return theta

    def profile(self, theta: np.ndarray) -> tuple[float, np.ndarray, float]:
        """The mean gain in log likelihood at the best α, its gradient in θ, and α.

        Where α is 0 the gain is continued below zero, by the log of the mean ratio, to give a way uphill.
        """
        log_ratios, slopes = self.log_ratios(theta)
        ratios = np.exp(np.maximum(log_ratios, -_MAX_LOG_RATIO))

        def slope(alpha: float) -> float:
            return self.shares @ ((ratios - 1) / (1 - alpha + alpha * ratios))

        if slope(0) <= 0:
            alpha, total = 0.0, self.shares @ ratios
            gain, owned = np.log(total), ratios / total
        else:
            alpha = 1.0 if slope(1) >= 0 else brentq(slope, 0, 1, xtol=1e-14, disp=False)
            mixed = 1 - alpha + alpha * ratios
            gain, owned = self.shares @ np.log(mixed), alpha * ratios / mixed
        return float(gain), self.problem.Z.T @ ((self.shares * owned)[:, None] * slopes), alpha

    def finish(self, start: np.ndarray) -> np.ndarray:
        """A nearby maximum of the profile."""
        unit = max(abs(self.profile(start)[0]), 1e-6)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            gain, gradient, _ = self.profile(self.radius * point.reshape(start.shape))
            return -gain / unit, -self.radius / unit * gradient.ravel()

        ball = {"type": "ineq", "fun": lambda point: 1 - point @ point, "jac": lambda point: -2 * point}
        first = start.ravel() / self.radius
        end = minimize(loss, first, jac=True, method="SLSQP", constraints=ball, tol=1e-10).x
        return (
            _into_ball(self.radius * end.reshape(start.shape), self.radius)
            if np.isfinite(end).all()
            else start
        )


def star(problem: Problem, radius: float, starts: int) -> tuple[np.ndarray, np.ndarray]:
    """θ̂ and θ, (2, d, K), and their weights. The starts are fixed, and at all distances from θ̂."""
    centre = minimise_on_ball(problem, radius).theta
    selected = problem.family.log_prob(problem.predictor(centre), problem.y)
    segments = _Star(problem, radius, selected, problem.weigh(np.ones(len(selected))) / problem.n)
    ways = np.random.default_rng(0).standard_normal(((starts + 1) // 2, *centre.shape))
    ways *= (np.geomspace(16, 0.1, len(ways)) * radius / np.sqrt(centre.size))[:, None, None]
    begun = _into_ball(centre + np.concatenate([ways, -ways])[:starts], radius)
    groups = np.array_split(begun, min(starts, 1 + starts * selected.size * centre.shape[1] // 2**20))

    def gain(theta: np.ndarray) -> float:
        return segments.profile(theta)[0]

    climbed = sorted((theta for group in groups for theta in segments.climb(group)), key=gain)
    best = max([climbed[-1], *map(segments.finish, climbed[-_FINISHED:])], key=gain)
    alpha = segments.profile(best)[2]
    return np.stack([centre, best]), np.array([1 - alpha, alpha])


@dataclass(eq=False, repr=False)
class StarClassifier(ConditionalClassifier):
    """The likeliest mixture of the fit on the ball ‖θ‖ ≤ `radius` with one other θ of that ball.

    It is sought by EM from `starts` points, and is not proved to be the global optimum. `weights_` are those
    of the two models, and `thetas_` their coefficients on the scaled columns.
    """

    radius: float = 1.0
    starts: int = 32
    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    honours = ("sample_weight", "offset")

    def _fit(self, sample: Sample) -> None:
        check_count("starts", self.starts, 1)
        limits.check("starts", self.starts, 10_000)
        problem = self._pose(sample)
        limits.check("coefficients", problem.Z.shape[1] * problem.family.outputs, MAX_DIM)
        self.design_ = problem.design
        self.thetas_, self.weights_ = star(problem, positive("radius", self.radius), self.starts)

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Categorical:
        kept = self.weights_ > 0
        eta = self.design_.matrix(X) @ self.thetas_[kept] + (0 if offset is None else offset[:, None])
        terms = self._family().log_probs(eta) + np.log(self.weights_[kept])[:, None, None]  # type: ignore[attr-defined]
        return Categorical(np.logaddexp.reduce(terms, axis=0), self.classes_)
