"""The rivals of SMP and the progressive mixture, as scikit-learn estimators with `predict_dist`."""

from compare.baselines.aioli import AIOLIClassifier
from compare.baselines.ball import BallClassifier, BallRegressor
from compare.baselines.conjugate import ExactMixtureRegressor
from compare.baselines.firth import FirthClassifier
from compare.baselines.laplace import LaplaceClassifier, LaplaceRegressor
from compare.baselines.plugin import MLEClassifier, MLERegressor, RidgeClassifier, RidgeRegressor
from compare.baselines.star import StarClassifier
from compare.baselines.surrogates import FOLKLOREClassifier, GAFClassifier

__all__ = [
    "AIOLIClassifier",
    "BallClassifier",
    "BallRegressor",
    "ExactMixtureRegressor",
    "FOLKLOREClassifier",
    "FirthClassifier",
    "GAFClassifier",
    "LaplaceClassifier",
    "LaplaceRegressor",
    "MLEClassifier",
    "MLERegressor",
    "RidgeClassifier",
    "RidgeRegressor",
    "StarClassifier",
]
