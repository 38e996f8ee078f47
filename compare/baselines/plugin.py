"""Proper estimators, which predict with f_θ at one fitted θ: maximum likelihood (23) and ridge."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from condmodel.errors import FitError
from condmodel.estimator import ConditionalClassifier, ConditionalEstimator, ConditionalRegressor
from condmodel.families import class_family
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import RowSpan
from condmodel.fitting.sequence import minimisers
from condmodel.predictive import Categorical, Predictive
from condmodel.problem import Problem
from condmodel.rounds import PlaysRounds, Rounds
from condmodel.tuning.auto import settle_lam
from condmodel.validation import Sample


@dataclass(frozen=True)
class PointFit:
    """θ, and the span in which it is determined: None for everywhere."""

    theta: np.ndarray
    span: RowSpan | None = None


def on_independent_columns(problem: Problem, solve: Callable[[Problem], np.ndarray]) -> PointFit:
    """Fit without a penalty. Columns that the others determine get the coefficient 0."""
    n, d = problem.Z.shape
    span = RowSpan.of(problem.triangle()[:d, :d], n)
    if not len(span.dependent):
        return PointFit(solve(problem))
    theta = np.zeros((d, problem.family.outputs))
    if len(span.kept):
        theta[span.kept] = solve(replace(problem, Z=problem.Z[:, span.kept]))
    return PointFit(theta, span)


def minimise(problem: Problem) -> PointFit:
    """The minimiser of the problem's objective."""

    def solve(posed: Problem) -> np.ndarray:
        return newton.fit(posed).theta

    return PointFit(solve(problem)) if problem.precision else on_independent_columns(problem, solve)


class PluginEstimator(ConditionalEstimator):
    """Keeps one θ, and shows it in the user's units as `coef_` and `intercept_`."""

    honours = ("sample_weight", "offset")

    def _keep(self, problem: Problem, estimate: PointFit) -> None:
        self.design_, self.estimate_, self.centre_ = problem.design, estimate, problem.centre
        self.family_ = problem.family
        theta = estimate.theta @ getattr(problem.family, "contrasts", np.eye(1))
        slopes, intercept = self._in_user_terms(*problem.design.coefficients(theta))
        self.coef_, self.intercept_ = slopes.T, intercept + problem.centre
        if problem.family.response != "class":
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
            self.noise_scale_ = problem.noise_scale

    def _predictor(self, X: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        Z, span = self.design_.matrix(X), self.estimate_.span
        if span is not None and not span.contains(Z).all():
            raise FitError("The training design is singular, so the fit is not determined at every query.")
        return Z @ self.estimate_.theta + self.centre_ + (0 if offset is None else offset[:, None])


class PluginClassifier(PluginEstimator, ConditionalClassifier):
    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Categorical:
        """The fitted model's law of the label, for each row of X."""
        eta = self._predictor(X, offset)
        return Categorical(class_family(len(self.classes_)).log_probs(eta), self.classes_)


class PluginRegressor(PluginEstimator, ConditionalRegressor):
    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Predictive:
        """The fitted model's law of the response, for each row of X."""
        return self.family_.predictive(self._predictor(X, offset))


@dataclass(eq=False, repr=False)
class MLEClassifier(PluginClassifier):
    """Unpenalised logistic or softmax regression. Separated classes raise FitError."""

    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True

    def _fit(self, sample: Sample) -> None:
        problem = self._pose(sample)
        self._keep(problem, minimise(problem))


@dataclass(eq=False, repr=False)
class MLERegressor(PluginRegressor):
    """Maximum likelihood. But for the Gaussian family `noise_scale="auto"` is √(RSS/(n − rank))."""

    noise_scale: float | str = "auto"
    fit_intercept: bool = True
    standardize: bool = True
    family: str = "gaussian"

    def _fit(self, sample: Sample) -> None:
        problem = settle_lam(self._pose(sample), 0.0, None, self.noise_scale)
        self._keep(problem, minimise(problem))


class _Ridge(PluginEstimator, PlaysRounds):
    lam: float | str
    x_bound: float | None

    def _settled(self, problem: Problem) -> Problem:
        return settle_lam(problem, self.lam, self.x_bound, getattr(self, "noise_scale", 1.0))

    def _fit(self, sample: Sample) -> None:
        problem = self._settled(self._pose(sample))
        self.lam_ = problem.lam
        self._keep(problem, minimise(problem))

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        rounds = Rounds.of(self._settled(self._pose(past, reduce=False)), ahead, self.lam)
        eta = rounds.predictors(minimisers(rounds.problem, rounds.precisions))
        return rounds.problem.family.log_prob(eta, rounds.y)


@dataclass(eq=False, repr=False)
class RidgeClassifier(_Ridge, PluginClassifier):
    """Minimises Σᵢ ℓᵢ(θ)/(n+1) + λ‖θ‖², the base fit of SMP. Its settings are those of `SMPClassifier`."""

    lam: float | str = "auto"
    x_bound: float | None = None
    classes: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True


@dataclass(eq=False, repr=False)
class RidgeRegressor(_Ridge, PluginRegressor):
    """Minimises Σᵢ ℓᵢ(θ)/(n+1) + λ‖θ‖², the base fit of SMP. Its settings are those of `SMPRegressor`."""

    lam: float | str = "auto"
    x_bound: float | None = None
    noise_scale: float | str = "auto"
    fit_intercept: bool = True
    standardize: bool = True
    family: str = "gaussian"
