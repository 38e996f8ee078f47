"""The progressive Bayesian mixture, Mourtada's (25), sampled with NUTS."""

from bayesmix.estimators import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor

__all__ = ["ProgressiveMixtureClassifier", "ProgressiveMixtureRegressor"]
