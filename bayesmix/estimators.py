"""The progressive mixture of the built-in models, as scikit-learn estimators."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bayesmix.posteriors.linear import LinearPosteriors
from bayesmix.sampler.sampling import sample_mixture
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.targets.gaussian import GaussianTarget
from bayesmix.targets.linear import ClassTarget
from bayesmix.targets.noise import NoiseTarget
from bayesmix.targets.normals import SampledNormals
from bayesmix.targets.predict import class_log_probs
from condmodel.estimator import ConditionalClassifier, ConditionalEstimator, ConditionalRegressor
from condmodel.predictive import Categorical
from condmodel.tuning.auto import settle_prior
from condmodel.validation import Sample


class _LinearMixture(LinearPosteriors, ConditionalEstimator):
    """What the classifier and the regressor share."""

    random_state: Any
    target_: Any

    def _sample(self, target: ClassTarget | GaussianTarget, settings: Settings) -> None:
        self.mixture_ = sample_mixture(target, settings, self.random_state)
        self.target_, self.order_, self.diagnostics_ = target, self.mixture_.order, self.mixture_.diagnostics
        self.prior_scale_, self.lam_ = target.problem.prior_scale, target.problem.lam

    def _predictive(self, Z: np.ndarray, z: np.ndarray, weights: np.ndarray) -> Any:
        raise NotImplementedError

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray) -> Any:
        return self._predictive(self.target_.problem.design.matrix(X), z, weights)

    def _predict(self, X: np.ndarray) -> Any:
        return self._under(self.mixture_.z, self.mixture_.weights, X)

    def predict_parts(self, X: ArrayLike, offset: ArrayLike | None = None) -> list[Any]:
        """Independent estimates of the mixture. Their mean is `predict_dist(X)`; their spread, its error."""
        check_is_fitted(self)
        return [self.predictive(X, z, weights, offset) for z, weights in self.mixture_.parts()]

    def predictive(
        self, X: ArrayLike, z: np.ndarray, weights: np.ndarray, offset: ArrayLike | None = None
    ) -> Any:
        """The law of y under other draws of the sampler, (draws, dim), with weights that sum to 1."""
        return self._answer(X, offset, partial(self._under, z, weights))


class ProgressiveMixtureClassifier(_LinearMixture, ConditionalClassifier):
    """The mean over i = 0, …, n of the posterior predictive given the first i rows: Mourtada's (25).

    The model is logistic, or softmax for more than two classes, with the prior θ ~ N(0, τ²I).

    Args:
        prior_scale: τ, or "auto" to choose it from the training rows.
        order: "shuffle" for one seeded permutation of the rows, "given", or "average" over permutations.
        start: Keep the posteriors with i ≥ ⌈start × n⌉. 0 is (25), and 1 is the last posterior alone.
        prefixes: "stratified" samples i, and "all" runs chains on every posterior.
        mc_tol: Sample until the estimated mean KL from the exact mixture is under mc_tol × min(1, d/n).
        classes: Every possible label, if the training rows may lack some.
        fit_intercept: Add a constant column.
        standardize: Scale the columns, and centre them if there is an intercept.
        random_state: The seed of the permutation and of the chains.
        num_warmup: The least number of warm-up transitions of a chain. None leaves it to the diagnostics.
        target_accept: The acceptance rate to which step sizes adapt.
        max_draws: Stop, with a warning, rather than refine the mixture beyond this many draws.

    Attributes:
        diagnostics_: The Monte Carlo error and the sampler's checks.
        order_: The permutation of the rows.
        prior_scale_: The τ used, and `lam_` the λ of SMP that matches it.
    """

    def __init__(
        self,
        prior_scale: float | str = "auto",
        order: str = "shuffle",
        start: float = 0.0,
        prefixes: str = "stratified",
        mc_tol: float = 0.002,
        classes: ArrayLike | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        random_state: Any = None,
        num_warmup: int | None = None,
        target_accept: float = 0.8,
        max_draws: int = MAX_DRAWS,
    ) -> None:
        self.prior_scale, self.classes = prior_scale, classes
        self.order, self.start, self.prefixes, self.mc_tol = order, start, prefixes, mc_tol
        self.fit_intercept, self.standardize, self.random_state = fit_intercept, standardize, random_state
        self.num_warmup, self.target_accept, self.max_draws = num_warmup, target_accept, max_draws

    def _fit(self, sample: Sample) -> None:
        """Sample the mixture."""
        settings = Settings.of(self)
        self._sample(ClassTarget(settle_prior(self._pose(sample), self.prior_scale)), settings)

    def _predictive(self, Z: np.ndarray, z: np.ndarray, weights: np.ndarray) -> Categorical:
        family, theta = self.target_.problem.family, self.target_.theta(z)
        return Categorical(class_log_probs(family, Z, theta, weights), self.classes_)


class ProgressiveMixtureRegressor(_LinearMixture, ConditionalRegressor):
    """Mourtada's (25) for the Gaussian linear model. The other keywords are the classifier's.

    Args:
        noise_scale: σ, or "auto" to give it a log-normal prior and sample it with the coefficients.

    Attributes:
        noise_scale_: σ, or its median over the mixture.
    """

    def __init__(
        self,
        prior_scale: float | str = "auto",
        order: str = "shuffle",
        start: float = 0.0,
        prefixes: str = "stratified",
        mc_tol: float = 0.002,
        fit_intercept: bool = True,
        standardize: bool = True,
        random_state: Any = None,
        noise_scale: float | str = "auto",
        num_warmup: int | None = None,
        target_accept: float = 0.8,
        max_draws: int = MAX_DRAWS,
    ) -> None:
        self.prior_scale, self.noise_scale = prior_scale, noise_scale
        self.order, self.start, self.prefixes, self.mc_tol = order, start, prefixes, mc_tol
        self.fit_intercept, self.standardize, self.random_state = fit_intercept, standardize, random_state
        self.num_warmup, self.target_accept, self.max_draws = num_warmup, target_accept, max_draws

    def _fit(self, sample: Sample) -> None:
        """Sample the mixture."""
        settings = Settings.of(self)
        problem = settle_prior(self._pose(sample), self.prior_scale, self.noise_scale)
        self._sample(
            NoiseTarget(problem) if self.noise_scale == "auto" else GaussianTarget(problem), settings
        )
        noise, weights = self.target_.noise(self.mixture_.z), self.mixture_.weights
        self.noise_scale_ = float(np.quantile(noise, 0.5, weights=weights, method="inverted_cdf"))

    def _predictive(self, Z: np.ndarray, z: np.ndarray, weights: np.ndarray) -> SampledNormals:
        target = self.target_
        theta = np.ascontiguousarray(target.theta(z)[..., 0].T)
        scale = target.noise(z) if target.samples_noise else self.noise_scale_
        return SampledNormals.of(Z, theta, target.problem.centre, scale, weights)
