"""A user's NumPyro model, at given parameters, as the true law of a scenario."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from compare.scenarios.designs import Design
from condmodel.errors import InputError
from condmodel.families import Family, class_family, family_named
from condmodel.usermodel.model import UserModel, adapt
from condmodel.usermodel.predictive import ModelMixture
from condmodel.usermodel.screen import check_queries
from condmodel.usermodel.trace import unconstrained

_NODES = 16


class ModelTruth(ModelMixture):
    """The law of Y at each of some rows."""

    @property
    def entropy(self) -> np.ndarray:
        y, weights = self._rule
        return -np.sum(weights * np.where(weights > 0, self.log_prob(y), 0), axis=0)

    def rule(self, shifts: np.ndarray, refine: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Values of y and their weights, (nodes, rows): those of `entropy`, whatever the arguments."""
        return self._rule

    @cached_property
    def _rule(self) -> tuple[np.ndarray, np.ndarray]:
        """Every value if they are few. Else quantiles at randomly shifted levels, which crowd the tails."""
        if self.model.values is not None:
            y = np.broadcast_to(self.model.values[:, None], (len(self.model.values), len(self.X)))
            return y, np.exp(self.log_prob(y))
        shifts = np.random.default_rng(zlib.crc32(self.X.tobytes())).random(len(self.X))
        angles = 2 * np.pi * (np.arange(_NODES)[:, None] + shifts) / _NODES
        levels = np.clip((angles - np.sin(angles)) / (2 * np.pi), 1e-9, 1 - 1e-9)
        return self.icdf(levels), (1 - np.cos(angles)) / _NODES


@dataclass(frozen=True, eq=False)
class ModelLaw:
    """X from `design`, then Y from `model` at `parameters`. Excess risk is the KL from that law.

    Built-in methods are tuned as they are on a table, and no theorem's bound applies to them.

    Args:
        model: A NumPyro function `model(X, y=None)`.
        parameters: The true value of each of its latent sites.
        design: A design, or a function that takes (n, rng) to n rows.
        site: The name of the response's sample site.
        rivals: The family that built-in methods fit to counts.
    """

    model: Callable[..., Any]
    parameters: Mapping[str, Any]
    design: Design | Callable[[int, np.random.Generator], np.ndarray]
    site: str = "y"
    rivals: str = "negative-binomial"
    default_points = 128

    def __post_init__(self) -> None:
        _ = self._z

    @property
    def d(self) -> int:
        return self._model.program.columns

    @property
    def classes(self) -> np.ndarray | None:
        return self._model.values

    @property
    def family(self) -> Family:
        if self.classes is not None:
            return class_family(len(self.classes))
        return family_named(self.rivals if self._model.discrete else "gaussian")

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        X = self._rows(n, rng)
        y = self.truth(X).sample(rng)
        return X, y if self.classes is None else y.astype(int)

    def points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Evaluation points and their weights."""
        if isinstance(self.design, Design):
            return self.design.points(count, rng)
        return self._rows(count, rng), np.full(count, 1 / count)

    def truth(self, X: np.ndarray) -> ModelTruth:
        check_queries(self._model, X)
        return ModelTruth(self._model, X.copy(), self._z[None], np.ones(1))

    comparator = truth

    def _rows(self, n: int, rng: np.random.Generator) -> np.ndarray:
        X = np.asarray(getattr(self.design, "sample", self.design)(n, rng), dtype=float)  # type: ignore[operator]
        if X.ndim != 2 or len(X) != n or not np.isfinite(X).all():
            raise InputError(
                f"The design must give {n} rows of finite numbers, not an array of shape {X.shape}."
            )
        return X

    @cached_property
    def _example(self) -> np.ndarray:
        return self._rows(64, np.random.default_rng(0))

    @cached_property
    def _model(self) -> UserModel:
        return adapt(self.model, self.site, self._example, np.zeros(len(self._example)))

    @cached_property
    def _z(self) -> np.ndarray:
        sizes = {parameter.name: parameter.size for parameter in self._model.program.parameters}
        if sizes.keys() != self.parameters.keys():
            raise InputError(
                f"parameters must have exactly the sites {list(sizes)}, not {list(self.parameters)}."
            )
        return unconstrained(self.model, self.parameters, self._example[:1])
