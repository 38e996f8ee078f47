"""The progressive mixture of the built-in models, as scikit-learn estimators."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.posteriors.linear import LinearMixture
from bayesmix.rounds import MixtureRounds
from bayesmix.sampler.sampling import WeightedDraws, sample_mixture
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.targets.conjugate import ConjugateMixture, Normals, solve_mixture
from bayesmix.targets.gaussian import GaussianTarget
from bayesmix.targets.glm import ClassTarget
from bayesmix.targets.linear import LinearTarget
from bayesmix.targets.noise import NoiseTarget
from bayesmix.targets.response import ResponseTarget
from bayesmix.tempering import settle
from condmodel.estimator import ConditionalClassifier, ConditionalRegressor
from condmodel.kernelmap import Kernel
from condmodel.predictive import Categorical, Normal, Predictive
from condmodel.validation import Sample


class ProgressiveMixtureClassifier(LinearMixture, ConditionalClassifier, MixtureRounds):
    """The mean over i = 0, …, n of the posterior predictive given the first i rows: Mourtada's (25).

    The model is logistic, or softmax for more than two classes, with the prior θ ~ N(0, τ²I).

    Args:
        prior_scale: τ, or "auto" to choose it from the training rows.
        order: "average" over all orders of the rows, "shuffle" for one seeded order, or "given".
        start: Keep the posteriors with i ≥ ⌈start × n⌉. 0 is (25), and 1 is the last posterior alone.
        prefixes: "stratified" samples i, and "all" runs chains on every posterior.
        mc_tol: Sample until the estimated mean KL from the exact mixture is under mc_tol × min(1, d/n).
        classes: Every possible label, if the training rows may lack some.
        fit_intercept: Add a constant column.
        standardize: Scale the columns, and centre them if there is an intercept.
        random_state: The seed of the orders and of the chains.
        num_warmup: The least number of warm-up transitions of a chain. None leaves it to the diagnostics.
        target_accept: The acceptance rate to which step sizes adapt.
        max_draws: Stop, with a warning, rather than refine the mixture beyond this many draws.
        sampler: "nuts" runs NUTS on every posterior. "auto" uses closed forms and the prior where it can.
        kernel: "matern", "additive" or a function k(A, B). The prior is then the Gaussian process of τ²k.

    Attributes:
        coef_: The mean slopes given all the rows, and `intercept_` the intercept. First use samples them.
        design_effect_: With `groups`, the number of rows that were counted as one. Otherwise 1.
        diagnostics_: The Monte Carlo error and the sampler's checks.
        kernel_: The kernel used, as a function of the scaled columns, or None.
        order_: The order of the rows in `posterior(i)` and `path()`; unless averaged, in the mixture too.
        prior_scale_: The τ used, and `lam_` the λ of SMP that matches it.
    """

    def __init__(
        self,
        prior_scale: float | str = "auto",
        order: str = "average",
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
        sampler: str = "auto",
        kernel: str | Kernel | None = None,
    ) -> None:
        self.prior_scale, self.classes = prior_scale, classes
        self.order, self.start, self.prefixes, self.mc_tol = order, start, prefixes, mc_tol
        self.fit_intercept, self.standardize, self.random_state = fit_intercept, standardize, random_state
        self.num_warmup, self.target_accept, self.max_draws = num_warmup, target_accept, max_draws
        self.sampler, self.kernel = sampler, kernel

    def _target(self, sample: Sample, settings: Settings) -> ClassTarget:
        problem, self.design_effect_ = settle(self._posed(sample, self.prior_scale), self.prior_scale)
        return ClassTarget(problem)

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray, offset: Any = None) -> Categorical:
        Z = self.target_.problem.design.matrix(X)
        return Categorical(self.target_.log_probs(Z, z, weights, offset), self.classes_)


class ProgressiveMixtureRegressor(LinearMixture, ConditionalRegressor, MixtureRounds):
    """Mourtada's (25) for a linear model of numbers or counts. The other keywords are the classifier's.

    The prior of σ is log-normal. Its median is an estimate of σ from the training rows, or a third of the
    root mean square of the centred y if that is more. log σ has standard deviation 0.5, rising to 1 as the
    estimate falls below the median. σ never goes under a millionth of the median, so that data without noise
    can be fitted.

    For counts, y's coefficient of variation takes the place of its root mean square.

    Args:
        family: "gaussian", or "poisson" or "negative-binomial" for counts, with the log link.
        noise_scale: σ, or "auto" to give it a log-normal prior. A negative binomial's variance is μ + σ²μ².

    Attributes:
        noise_scale_: σ, or its median over the mixture.
    """

    def __init__(
        self,
        prior_scale: float | str = "auto",
        order: str = "average",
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
        sampler: str = "auto",
        family: str = "gaussian",
        kernel: str | Kernel | None = None,
    ) -> None:
        self.prior_scale, self.noise_scale = prior_scale, noise_scale
        self.order, self.start, self.prefixes, self.mc_tol = order, start, prefixes, mc_tol
        self.fit_intercept, self.standardize, self.random_state = fit_intercept, standardize, random_state
        self.num_warmup, self.target_accept, self.max_draws = num_warmup, target_accept, max_draws
        self.sampler, self.family, self.kernel = sampler, family, kernel

    def predict(self, X: ArrayLike, return_std: bool = False, offset: ArrayLike | None = None) -> Any:
        """The mean of the predicted law and, with `return_std`, its standard deviation.

        The prior makes a count's mean and variance enormous, however little weight it has. So for counts this
        is the median, over the mixture, of the expected count, with a standard deviation to match.

        That is the family's at this count, with half of the expected count's central 68% range added in
        quadrature.
        """
        if self._family().response != "count":
            return super().predict(X, return_std, offset)

        def typical(X: np.ndarray, offset: np.ndarray | None = None) -> Normal:
            return Normal(*self._predict(X, offset).typical())

        law = self._answer(X, offset, typical)
        return (law.mean, np.sqrt(law.variance)) if return_std else law.mean

    def _target(self, sample: Sample, settings: Settings) -> LinearTarget:
        posed = self._posed(sample, self.prior_scale)
        problem, self.design_effect_ = settle(posed, self.prior_scale, self.noise_scale)
        if not problem.family.quadratic:
            return ResponseTarget(problem, self.noise_scale == "auto")
        return NoiseTarget(problem) if self.noise_scale == "auto" else GaussianTarget(problem)

    def _integrate(
        self, target: Any, settings: Settings, order: np.ndarray, rng: np.random.Generator
    ) -> WeightedDraws:
        solved = target.summarised and settings.sampler == "auto"
        mixture = (solve_mixture if solved else sample_mixture)(target, settings, order, rng)
        noise = mixture.z.noise if solved else target.noise(mixture.z)
        self.noise_scale_ = float(np.quantile(noise, 0.5, weights=mixture.weights, method="inverted_cdf"))
        return mixture

    def _under(self, z: Any, weights: np.ndarray, X: np.ndarray, offset: Any = None) -> Predictive:
        Z = self.target_.problem.design.matrix(X)
        if isinstance(z, Normals):
            return ConjugateMixture(Z, z.components, weights, z)
        return self.target_.predictive(Z, z, weights, offset)
