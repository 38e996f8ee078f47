"""The progressive Bayesian mixture, Mourtada's (25), sampled with NUTS."""

from bayesmix.estimators import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from bayesmix.shifted.estimator import ShiftedMixtureClassifier
from bayesmix.usermodel.estimator import ProgressiveMixture

__all__ = [
    "ProgressiveMixture",
    "ProgressiveMixtureClassifier",
    "ProgressiveMixtureRegressor",
    "ShiftedMixtureClassifier",
]
