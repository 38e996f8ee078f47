"""The shifted mixture of the logistic or softmax model, as a scikit-learn estimator."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bayesmix.sampler.settings import MAX_DRAWS
from bayesmix.shell import warn_if_stopped
from bayesmix.shifted.potential import ShiftedRows
from bayesmix.shifted.sampling import Sampler
from condmodel import limits
from condmodel.errors import InputError, check_count, positive
from condmodel.estimator import ConditionalClassifier
from condmodel.families import Array
from condmodel.incremental import Incremental
from condmodel.predictive import Categorical
from condmodel.prefixes import generator, row_order, usual_smoothing
from condmodel.problem import Problem
from condmodel.tuning.auto import settle_prior
from condmodel.validation import Sample

MAX_DIM = 500  # the particles are moved about 5 × dim times


class ShiftedMixtureClassifier(Incremental, ConditionalClassifier):
    """A progressive mixture whose excess risk is small with high probability, not only on average.

    The logistic or softmax model is smoothed, p̃_θ = (1−μ)p_θ + μ/C. From ρ₀ = N(0, τ²I), each row gives
    ρₜ₊₁ ∝ ρₜ·(p̃_θ + qₜ)/2, where qₜ = ∫ p̃_θ dρₜ. The prediction is the mean of q₀, …, qₙ (van der Hoeven,
    Zhivotovskiy and Cesa-Bianchi, "High-probability risk bounds via sequential predictors").

    It takes no `sample_weight`, and has no `coef_` or `posterior`, since ρₜ is not a posterior. Nor is ρₜ
    log-concave, and nothing proves that its particles mix. A prior far too wide for noisy labels (τ‖x‖ in the
    hundreds, from five columns) makes them slow, and they can miss `mc_tol`, with a warning.

    Args:
        prior_scale: τ, or "auto" to choose it as the progressive mixture does.
        smoothing: μ, from 0 up to 1, or "auto" for d/(2(n + d)) with d coefficients. Online, n is the
            number of rows before each round.
        order: "shuffle" for one seeded order of the rows, or "given".
        mc_tol: Sample until the estimated mean KL from the exact mixture is under mc_tol × min(1, d/n).
        classes: Every possible label, if the training rows may lack some.
        fit_intercept: Add a constant column.
        standardize: Scale the columns, and centre them if there is an intercept.
        random_state: The seed of the order and of the particles.
        max_draws: Stop, with a warning, rather than refine the mixture beyond this many draws.

    Attributes:
        diagnostics_: The Monte Carlo error. Its `chains` are the particles.
        order_: The order of the rows.
        prior_scale_: The τ used, and `lam_` the λ of SMP that matches it.
        smoothing_: The μ used.
    """

    honours = ("offset",)

    def __init__(
        self,
        prior_scale: float | str = "auto",
        smoothing: float | str = "auto",
        order: str = "shuffle",
        mc_tol: float = 0.002,
        classes: ArrayLike | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        random_state: Any = None,
        max_draws: int = MAX_DRAWS,
    ) -> None:
        self.prior_scale, self.smoothing, self.order, self.mc_tol = prior_scale, smoothing, order, mc_tol
        self.classes, self.fit_intercept, self.standardize = classes, fit_intercept, standardize
        self.random_state, self.max_draws = random_state, max_draws

    def predict_parts(self, X: ArrayLike, offset: ArrayLike | None = None) -> list[Categorical]:
        """Independent estimates of the mixture. Their mean is `predict_dist(X)`; their spread, its error."""
        check_is_fitted(self)
        parts = zip(*self._draws, strict=True)
        return [self._answer(X, offset, partial(self._under, z, weights)) for z, weights in parts]

    def _fit(self, sample: Sample) -> None:
        (problem, self._sampler), rng = self._settled(sample), generator(self.random_state)
        self.design_, self.prior_scale_, self.lam_ = problem.design, problem.prior_scale, problem.lam
        self.smoothing_, self.order_ = self._sampler.smoothing, row_order(self.order, len(problem.y), rng)
        cloud, self.diagnostics_ = self._sampler.run(ShiftedRows.of(problem).part(self.order_), rng)
        self._draws = cloud.mean_law()
        warn_if_stopped(self.diagnostics_, self.max_draws)

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        problem, sampler = self._settled(past, reduce=False)
        rows = ShiftedRows.of(problem.extended(ahead.X, ahead.y, None, ahead.offset))
        d = problem.Z.shape[1] * problem.family.outputs
        smoothing = self._smoothing(np.arange(len(rows.objective.y)), d)
        return sampler.play(rows, smoothing, generator(self.random_state))[len(past.y) :]

    def _settled(self, sample: Sample, reduce: bool = True) -> tuple[Problem, Sampler]:
        if not isinstance(self.order, str) or self.order not in ("shuffle", "given"):
            raise InputError(f"order must be 'shuffle' or 'given', not {self.order!r}.")
        check_count("max_draws", self.max_draws, 1)
        problem, outputs = self._pose(sample, reduce), len(self.classes_) - 1
        limits.check("parameters to sample", problem.Z.shape[1] * outputs, MAX_DIM)
        smoothing = self._smoothing(len(sample.y), (sample.X.shape[1] + problem.design.first) * outputs)
        sampler = Sampler(smoothing, positive("mc_tol", self.mc_tol), self.max_draws)
        return settle_prior(problem, self.prior_scale), sampler

    def _smoothing(self, n: Array, d: int) -> Array:
        if isinstance(self.smoothing, str) and self.smoothing == "auto":
            return usual_smoothing(n, d)
        if (smoothing := positive("smoothing", self.smoothing, or_zero=True, words=("auto",))) >= 1:
            raise InputError(f"smoothing must be less than 1, not {self.smoothing!r}.")
        return smoothing

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Categorical:
        z, weights = self._draws
        return self._under(z.reshape(weights.size, -1), weights.ravel() / len(z), X, offset)

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray, offset: Any = None) -> Categorical:
        log_probs = self._sampler.log_probs(self._family(), self.design_.matrix(X), z, weights, offset)
        return Categorical(log_probs, self.classes_)
