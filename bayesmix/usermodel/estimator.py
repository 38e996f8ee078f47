"""The progressive mixture, Mourtada's (25), of a user's NumPyro model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.posteriors.posterior import Variables
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.shell import MixtureEstimator
from bayesmix.usermodel.target import ModelTarget
from condmodel.errors import InputError
from condmodel.predictive import Predictive
from condmodel.usermodel.estimator import UserModelEstimator
from condmodel.usermodel.predictive import ModelMixture
from condmodel.usermodel.tiles import crossed
from condmodel.validation import Sample


class ProgressiveMixture(MixtureEstimator, UserModelEstimator):
    """The mean over i = 0, …, n of the posterior predictive given the first i rows, for any model.

    The sampling keywords and the attributes are those of `ProgressiveMixtureClassifier`.

    Args:
        model: A NumPyro function `model(X, y=None)` whose likelihood factors over rows.
        site: The name of the response's sample site.
        classes: The labels that stand, in this order, for the values 0, 1, … of the response.
        columns: Names of a frame's columns, or "all". The model then reads them as `X["name"]`.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        site: str = "y",
        order: str = "average",
        start: float = 0.0,
        prefixes: str = "stratified",
        mc_tol: float = 0.002,
        classes: ArrayLike | None = None,
        random_state: Any = None,
        num_warmup: int | None = None,
        target_accept: float = 0.8,
        max_draws: int = MAX_DRAWS,
        columns: Sequence[str] | str | None = None,
        sampler: str = "auto",
    ) -> None:
        self.columns = columns
        self.model, self.site, self.classes, self.random_state = model, site, classes, random_state
        self.order, self.start, self.prefixes, self.mc_tol = order, start, prefixes, mc_tol
        self.num_warmup, self.target_accept, self.max_draws = num_warmup, target_accept, max_draws
        self.sampler = sampler

    def _fit(self, sample: Sample) -> None:
        self._X, self._y = sample.X.copy(), sample.y.copy()
        with self._adapted(sample, standard=True) as self._rows:
            super()._fit(sample)

    def _target(self, sample: Sample, settings: Settings) -> ModelTarget:
        if settings.start < 1:
            self._refuse_flat(f"the mixture with start={settings.start:g}", ", or pass start=1")
        return ModelTarget(self.model_, self._rows)

    def _under(self, z: np.ndarray, weights: np.ndarray, X: np.ndarray) -> Predictive:
        law, values = ModelMixture(self.model_, X.copy(), z, weights, sampled=True), self.model_.values
        if values is None:
            return law
        return self._on_classes(law.log_prob(np.broadcast_to(values[:, None], (len(values), len(X)))).T)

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
        return crossed(self.model_, "log_prob", z, self._X[rows], self._y[rows])

    def _observed(self) -> tuple[str, np.ndarray]:
        return self.site, self._as_given(self._y)
