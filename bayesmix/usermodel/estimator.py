"""The progressive mixture, Mourtada's (25), of a user's NumPyro model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.posteriors.posterior import Variables
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.sampler.target import Probe, Target
from bayesmix.shell import MixtureEstimator
from condmodel.errors import InputError
from condmodel.families import Array
from condmodel.predictive import Predictive
from condmodel.usermodel.estimator import UserModelEstimator
from condmodel.usermodel.model import UserModel
from condmodel.usermodel.predictive import mixture
from condmodel.usermodel.tiles import crossed, paired
from condmodel.validation import Sample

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
        return self.model.log_lik(z, *rows)


class ModelTarget(Target):
    """A user's model with its training rows."""

    def __init__(self, model: UserModel, X: np.ndarray, y: np.ndarray) -> None:
        self.model = model
        super().__init__(ModelDensity(model), (X, y), model.dim)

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


class ProgressiveMixture(MixtureEstimator, UserModelEstimator):
    """The mean over i = 0, …, n of the posterior predictive given the first i rows, for any model.

    The sampling keywords and the attributes are those of `ProgressiveMixtureClassifier`.

    Args:
        model: A NumPyro function `model(X, y=None)` whose likelihood factors over rows.
        site: The name of the response's sample site.
        classes: The labels that stand, in this order, for the values 0, 1, … of the response.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        site: str = "y",
        order: str = "shuffle",
        start: float = 0.0,
        prefixes: str = "stratified",
        mc_tol: float = 0.002,
        classes: ArrayLike | None = None,
        random_state: Any = None,
        num_warmup: int | None = None,
        target_accept: float = 0.8,
        max_draws: int = MAX_DRAWS,
    ) -> None:
        self.model, self.site, self.classes, self.random_state = model, site, classes, random_state
        self.order, self.start, self.prefixes, self.mc_tol = order, start, prefixes, mc_tol
        self.num_warmup, self.target_accept, self.max_draws = num_warmup, target_accept, max_draws

    def _target(self, sample: Sample, settings: Settings) -> ModelTarget:
        rows, response = self._adapt(sample)
        if settings.start < 1:
            self._refuse_flat(f"the mixture with start={settings.start:g}", ", or pass start=1")
        return ModelTarget(self.model_, rows, response)

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray) -> Predictive:
        return mixture(self.model_, X, z, weights, self.classes_)

    def _refuse_flat(self, what: str, remedy: str = "") -> None:
        if self.model_.flat:
            raise InputError(
                f"The prior of {', '.join(map(repr, self.model_.flat))} is flat, which is improper, so "
                f"{what} does not exist. Give every parameter a proper prior{remedy}."
            )

    def _check_prefix(self, i: Any) -> int:
        prefix = super()._check_prefix(i)
        if prefix < sum(parameter.size for parameter in self.model_.program.parameters if parameter.flat):
            self._refuse_flat(f"the posterior of {prefix} rows")
        return prefix

    def _first_prefix(self) -> int:
        """Flat priors need many rows before the posterior is proper."""
        return self.target_.n // 2 if self.model_.flat else 0

    def _variables(self, z: np.ndarray, rng: np.random.Generator) -> tuple[Variables, dict[str, Any]]:
        """An axis as long as X is wide is taken to run over its columns, if they have names."""
        names = getattr(self, "feature_names_in_", ())
        variables, coords = {}, {}
        for site, value in self.model_.constrain(z).items():
            shape = value.shape[z.ndim - 1 :]
            axes = [f"{site}_dim_{k}" for k in range(len(shape))]
            if shape.count(len(names)) == 1:
                axes[shape.index(len(names))] = "feature"
            for axis, size in zip(axes, shape, strict=True):
                coords[axis] = np.asarray(names, str) if axis == "feature" else np.arange(size)
            variables[site] = (tuple(axes), value)
        return variables, coords

    def _log_lik(self, z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return crossed(self.model_, "log_prob", z, *(array[rows] for array in self.target_.rows))

    def _observed(self) -> tuple[str, np.ndarray]:
        y = self.target_.rows[1]
        if self._labels is not None:
            return self.site, self.classes_[y.astype(int)]
        return self.site, y.astype(int) if self.model_.discrete else y
