"""The conjugate form of a sampled mixture, against which its Monte Carlo error can be measured.

`mc_excess` is the jackknife's estimate of bias over a fit's independent parts. The parts cannot show a tail
that all of them lack, so beyond 4 nats below the predictive's peak the error is measured against the
conjugate form. One trial's value may therefore be slightly negative.
"""

from typing import Any

import numpy as np

from compare.baselines import ExactMixtureRegressor
from condmodel.predictive import Predictive

_SHARED = ("prior_scale", "start", "noise_scale", "fit_intercept", "standardize")


def exact_predictive(mixture: Any, X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> Predictive | None:
    """What `mixture`, fitted to X and y, would predict with unlimited draws, if that has a closed form."""
    from bayesmix import ProgressiveMixtureRegressor  # loads JAX, which only the mixture's trials need

    if type(mixture) is not ProgressiveMixtureRegressor:
        return None
    if mixture.noise_scale == "auto" or mixture.order == "average":
        return None
    exact = ExactMixtureRegressor(order="given", **{name: getattr(mixture, name) for name in _SHARED})
    return exact.fit(X[mixture.order_], y[mixture.order_]).predict_dist(queries)
