"""What every progressive mixture does as an estimator, whatever its model."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bayesmix.posteriors.posterior import Posteriors
from bayesmix.sampler.sampling import sample_mixture
from bayesmix.sampler.settings import Settings
from bayesmix.sampler.target import Target
from condmodel.estimator import ConditionalEstimator
from condmodel.validation import Sample


class MixtureEstimator(Posteriors, ConditionalEstimator):
    """A subclass gives `_target`, and `_under`, the law of y under weighted draws."""

    random_state: Any

    def _target(self, sample: Sample, settings: Settings) -> Target:
        raise NotImplementedError

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray) -> Any:
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        settings = Settings.of(self)
        target = self._target(sample, settings)
        self.mixture_ = sample_mixture(target, settings, self.random_state)
        self.target_, self.order_, self.diagnostics_ = target, self.mixture_.order, self.mixture_.diagnostics

    def _predict(self, X: np.ndarray) -> Any:
        return self._under(self.mixture_.z, self.mixture_.weights, X)

    def predict_parts(self, X: ArrayLike, offset: ArrayLike | None = None) -> list[Any]:
        """Independent estimates of the mixture. Their mean is `predict_dist(X)`; their spread, its error."""
        check_is_fitted(self)
        return [self.predictive(X, z, weights, offset) for z, weights in self.mixture_.parts()]

    def predictive(self, X: Any, z: np.ndarray, weights: np.ndarray, offset: ArrayLike | None = None) -> Any:
        """The law of y under other draws of the sampler, (draws, dim), with weights that sum to 1."""
        return self._answer(X, offset, partial(self._under, z, weights))
