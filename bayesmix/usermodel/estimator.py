"""The progressive mixture, Mourtada's (25), of a user's NumPyro model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmix.posteriors.posterior import Variables
from bayesmix.sampler.settings import MAX_DRAWS, Settings
from bayesmix.shell import MixtureEstimator
from bayesmix.usermodel.target import ModelTarget
from condmodel.blocks import row_blocks
from condmodel.errors import InputError
from condmodel.predictive import Predictive
from condmodel.usermodel.estimator import UserModelEstimator
from condmodel.usermodel.outline import sketch
from condmodel.usermodel.predictive import ModelMixture
from condmodel.usermodel.tiles import crossed, simulate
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
        """Axes have their plates' names. One that runs over X's columns, or a column's levels, has theirs."""
        schema, width = self._schema, self.n_features_in_
        names = getattr(self, "feature_names_in_", None) if schema is None else schema.names
        levels = {} if schema is None else dict(zip(schema.names, schema.levels, strict=True))
        # An axis that keeps its length when X gains a column has that of X by chance.
        wider = {} if names is None else getattr(sketch(self._function, self.site, [width + 1]), "shapes", {})
        variables, coords = {}, {}
        for site, value in self.model_.constrain(z).items():
            shape, axes = value.shape[z.ndim - 1 :], []
            over_columns = [
                k
                for k, size in enumerate(shape)
                if size == width and wider.get(site, [0] * len(shape))[k] != size
            ]
            for k, size in enumerate(shape):
                is_feature = names is not None and over_columns == [k]
                axis = self.model_.outline.plates[site].get(k, "feature" if is_feature else f"{site}_dim_{k}")
                labels = names if is_feature else levels.get(axis)
                axes.append(f"{axis}_dim" if axis in self.model_.outline.shapes else axis)
                coords[axes[-1]] = (
                    np.asarray(labels) if labels is not None and len(labels) == size else np.arange(size)
                )
            variables[site] = (tuple(axes), value)
        return variables, coords

    def _row_axis(self) -> str:
        return self.model_.outline.plates[self.site].get(0, "row")

    def _log_lik(self, z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A row's term is times its weight, as it is in the posterior."""
        return self._rows.weight[rows] * crossed(
            self.model_, "log_prob", z, self._rows.X[rows], self._rows.y[rows]
        )

    def _simulate(self, z: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        table = np.empty((len(z), len(rows)))
        for block in row_blocks(len(z), len(rows) * (z.shape[1] + self._X.shape[1])) if len(rows) else []:
            X = np.tile(self._X[rows], (len(z[block]), 1))
            table[block] = simulate(self.model_, z[block].repeat(len(rows), axis=0), X, rng).reshape(
                -1, len(rows)
            )
        return self._as_given(table)

    def _observed(self) -> tuple[str, np.ndarray]:
        return self.site, self._as_given(self._y)
