"""The families: each is the law of one response given its linear predictor."""

from condmodel.errors import InputError
from condmodel.families.classes import (
    ClassFamily,
    Logistic,
    Softmax,
    class_family,
    log_softmax,
    sigmoid,
    softplus,
)
from condmodel.families.counts import NegativeBinomial, Poisson
from condmodel.families.gaussian import Gaussian
from condmodel.families.protocol import Array, Family

__all__ = [
    "FAMILIES",
    "Array",
    "ClassFamily",
    "Family",
    "Gaussian",
    "Logistic",
    "NegativeBinomial",
    "Poisson",
    "Softmax",
    "class_family",
    "family_named",
    "log_softmax",
    "sigmoid",
    "softplus",
]

# What a regressor's `family` may name. Classes get theirs from `class_family`.
FAMILIES: dict[str, Family] = {family.name: family for family in [Gaussian(), Poisson(), NegativeBinomial()]}


def family_named(name: str) -> Family:
    """A registered family, at a scale of 1 if it has one."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}.")
    return FAMILIES[name]
