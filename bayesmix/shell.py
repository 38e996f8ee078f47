"""What every progressive mixture does as an estimator, whatever its model."""

import warnings
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bayesmix.posteriors.loo import left_out
from bayesmix.posteriors.posterior import Posteriors
from bayesmix.sampler.sampling import WeightedDraws, sample_mixture
from bayesmix.sampler.settings import Settings
from bayesmix.sampler.target import Target
from condmodel import limits
from condmodel.incremental import Incremental
from condmodel.loo import refitted
from condmodel.prefixes import first_prefix, generator, row_order
from condmodel.validation import Sample


def warn_if_stopped(found: Any, max_draws: int) -> None:
    """Warn if these diagnostics show more Monte Carlo error than was asked for."""
    if not found.converged:
        warnings.warn(
            f"Sampling stopped at {found.draws:,} draws (max_draws is {max_draws:,}) with a "
            f"Monte Carlo error of {found.mc_kl:.2g} nats, above the {found.tolerance:.2g} that mc_tol "
            "asks for. Raise max_draws or mc_tol, or narrow the prior.",
            ConvergenceWarning,
            stacklevel=4,
        )


_MOST_RETUNED = 1_000  # rows. With more, one of them moves the tuned prior too little to repay a refit


class MixtureEstimator(Posteriors, Incremental):
    """A subclass gives `_target`, and `_under`, the law of y under weighted draws."""

    random_state: Any
    order: str
    start: float
    online_params: ClassVar[dict[str, Any]] = {"start": 1.0}

    def _target(self, sample: Sample, settings: Settings) -> Target:
        raise NotImplementedError

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray) -> Any:
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        settings = Settings.of(self)
        target = self._target(sample, settings)
        limits.check("parameters to sample", target.dim, limits.MAX_SAMPLED)
        rng = generator(self.random_state)
        order = row_order(settings.order, target.n, rng)
        self.mixture_ = self._integrate(target, settings, order, rng)
        self.target_, self.order_, self.diagnostics_ = target, order, self.mixture_.diagnostics
        warn_if_stopped(self.diagnostics_, settings.max_draws)

    def _integrate(
        self, target: Any, settings: Settings, order: np.ndarray, rng: np.random.Generator
    ) -> WeightedDraws:
        return sample_mixture(target, settings, order, rng)

    def _predict(self, X: np.ndarray, *offset: np.ndarray) -> Any:
        return self._under(self.mixture_.z, self.mixture_.weights, X, *offset)

    def _left_out(self, X: Any, y: Any, offset: Any) -> np.ndarray:
        """Reweight new draws, but refit for a row that sways them, or that a tuned prior has seen."""
        if getattr(self, "prior_scale", None) == "auto" and len(y) <= _MOST_RETUNED:
            return refitted(self, X, y, offset, range(len(y)))
        order, low = (
            None if self.order == "average" else self.order_,
            first_prefix(self.start, self.target_.n),
        )
        log_probs = left_out(self.target_, self._log_lik, order, low, self._rng(None, 0))
        doubtful = np.flatnonzero(np.isnan(log_probs))
        log_probs[doubtful] = refitted(self, X, y, offset, doubtful)
        return log_probs

    def predict_parts(self, X: ArrayLike, offset: ArrayLike | None = None) -> list[Any]:
        """Independent estimates of the mixture. Their mean is `predict_dist(X)`; their spread, its error."""
        check_is_fitted(self)
        return [self.predictive(X, z, weights, offset) for z, weights in self.mixture_.parts()]

    def predictive(self, X: Any, z: np.ndarray, weights: np.ndarray, offset: ArrayLike | None = None) -> Any:
        """The law of y under other draws of the sampler, (draws, dim), with weights that sum to 1."""
        return self._answer(X, offset, partial(self._under, z, weights))
