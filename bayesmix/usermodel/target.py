"""A user's model as the sampler sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix.sampler.target import Probe, Target
from condmodel.families import Array
from condmodel.usermodel.model import UserModel
from condmodel.usermodel.screen import Rows
from condmodel.usermodel.tiles import crossed, paired

_CLASS_PAIRS, _RESPONSE_PAIRS = 256, 512  # the size of a probe
_PROBE_TILE = (32, 256)
_LARGEST_COUNT = 1e12  # beyond it, rounding swamps a log probability


@dataclass(frozen=True)
class ModelDensity:
    """The posterior's two factors in unconstrained coordinates."""

    model: UserModel

    def log_prior(self, z: Array, constants: Any) -> Array:
        density, log_jacobian = self.model.log_prior(z)
        return density + log_jacobian

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        X, y, weight = rows
        return weight * self.model.log_lik(z, X, y)


class ModelTarget(Target):
    """A user's model with its training rows."""

    def __init__(self, model: UserModel, rows: Rows) -> None:
        self.model = model
        super().__init__(ModelDensity(model), tuple(rows), model.dim)

    def probe(self, z: np.ndarray, rng: np.random.Generator) -> Probe:
        """Every value of y if they are few, else one simulated from a random draw for each x."""
        values, weights = self.model.values, None
        count = _RESPONSE_PAIRS if values is None else min(self.n, max(16, _CLASS_PAIRS // len(values)))
        X = self.rows[0][rng.choice(self.n, count, replace=self.n < count)]
        if values is None:
            seeds = rng.integers(2**53, size=count).astype(float)
            y = paired(self.model, "sample", z[rng.integers(len(z), size=count)], X, seeds)
            usable = np.abs(y) < (_LARGEST_COUNT if self.model.discrete else np.inf)
            X, y = X[usable], y[usable]
        else:
            X, y = X.repeat(len(values), axis=0), np.tile(values, count).astype(float)
            weights = np.full(len(y), 1 / count)
        return Probe(lambda z: np.exp(crossed(self.model, "log_prob", z, X, y, _PROBE_TILE)), weights)
