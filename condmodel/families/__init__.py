"""The families: each is the law of one response given its linear predictor."""

from condmodel.families.classes import (
    ClassFamily,
    Logistic,
    Softmax,
    class_family,
    log_softmax,
    sigmoid,
    softplus,
)
from condmodel.families.gaussian import Gaussian
from condmodel.families.protocol import Array, Family

__all__ = [
    "Array",
    "ClassFamily",
    "Family",
    "Gaussian",
    "Logistic",
    "Softmax",
    "class_family",
    "log_softmax",
    "sigmoid",
    "softplus",
]
