"""The sampling keywords that every progressive mixture takes."""

from dataclasses import dataclass, fields
from typing import Any

from condmodel.errors import InputError, check_count, positive
from condmodel.prefixes import ORDERS

MAX_DRAWS = 200_000


@dataclass(frozen=True)
class Settings:
    """Which mixture to compute, and how accurately. `ProgressiveMixtureClassifier` describes each field."""

    order: str = "average"
    start: float = 0.0
    prefixes: str = "stratified"
    mc_tol: float = 0.002
    num_warmup: int | None = None
    target_accept: float = 0.8
    max_draws: int = MAX_DRAWS
    sampler: str = "auto"

    def __post_init__(self) -> None:
        _one_of("order", self.order, ORDERS)
        _one_of("prefixes", self.prefixes, ("stratified", "all"))
        _one_of("sampler", self.sampler, ("auto", "nuts"))
        if positive("start", self.start, or_zero=True) > 1:
            raise InputError(f"start must lie between 0 and 1, not {self.start!r}.")
        positive("mc_tol", self.mc_tol)
        if positive("target_accept", self.target_accept) >= 1:
            raise InputError(f"target_accept must lie strictly between 0 and 1, not {self.target_accept!r}.")
        if self.num_warmup is not None:
            check_count("num_warmup", self.num_warmup, 0)
        check_count("max_draws", self.max_draws, 1)

    @classmethod
    def of(cls, estimator: Any) -> "Settings":
        """The settings that an estimator holds as attributes."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})


def _one_of(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}.")
