"""The posteriors of the built-in models, in the user's units and names."""

from functools import partial
from typing import Any

import numpy as np

from bayesmix.posteriors.posterior import MAX_VALUES, Variables
from bayesmix.sampler.chains import sample_path, sample_posterior
from bayesmix.shell import MixtureEstimator
from condmodel import limits
from condmodel.blocks import row_blocks
from condmodel.coefficients import UNGROUPED, Draws, LinearEstimator
from condmodel.validation import Sample


def _slopes(target: Any, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The slopes (..., columns, K) and intercepts (..., K) at z."""
    problem, design = target.problem, target.problem.design
    size = z[..., 0].size * len(design.centre) * problem.family.outputs
    limits.check("values of coef (draws × columns)", size, MAX_VALUES)
    slopes, intercept = design.coefficients(target.theta(z))
    if design.basis is not None:
        # The fit works in the span of the training rows. Outside it, every posterior is the prior.
        outside = rng.normal(scale=problem.prior_scale, size=slopes.shape)
        outside -= design.basis @ (design.basis.T @ outside)
        outside *= design.weight[:, None]
        slopes, intercept = slopes + outside, intercept - design.centre @ outside
    return slopes, intercept + problem.centre


def _last_slopes(target: Any, sampler: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    if target.summarised and sampler == "auto":
        z = sample_path(target, np.arange(target.n), np.array([target.n]), rng, 4000)
    else:
        z = sample_posterior(target, np.arange(target.n), target.n, rng).z
    return _slopes(target, z.reshape(-1, target.dim), rng)


class LinearMixture(MixtureEstimator, LinearEstimator):
    """The variables are `coef`, `intercept` if there is one, and `sigma` if it is sampled.

    With a kernel, `latent` replaces the first two: the predictor at each training row, less any offset.
    With more than two classes they have an axis `label`, along which they sum to zero.
    """

    honours = ("sample_weight", "offset")
    _kernel_budget = 300
    target_: Any
    design_effect_: float
    classes_: np.ndarray

    def _fit(self, sample: Sample) -> None:
        super()._fit(sample)
        self.prior_scale_, self.lam_ = self.target_.problem.prior_scale, self.target_.problem.lam
        grouped = ", widened by the groups' mean design effect" if self.design_effect_ > 1 else UNGROUPED
        kind = "credible, given all the rows" + grouped * (
            sample.groups is not None or self.design_effect_ > 1
        )
        seed = int(self._rng(None, 0).integers(2**63))
        self._coefficients = Draws(partial(_last_slopes, self.target_, self.sampler, seed), kind)

    def _predict(self, X: np.ndarray, offset: np.ndarray | None = None) -> Any:  # type: ignore[override]
        return self._under(self.mixture_.z, self.mixture_.weights, X, offset)  # type: ignore[call-arg]

    def __dir__(self) -> list[str]:
        """scikit-learn reads every listed attribute to show an estimator in a notebook, and these sample."""
        return [name for name in super().__dir__() if name not in ("coef_", "intercept_")]

    def _variables(self, z: np.ndarray, rng: np.random.Generator) -> tuple[Variables, dict[str, Any]]:
        problem, design = self.target_.problem, self.target_.problem.design
        variables: Variables
        coords: dict[str, Any]
        if design.linear:
            slopes, intercept = self._in_user_terms(*_slopes(self.target_, z, rng))
            coords = {"feature": np.asarray(self._term_names(), str)}
            variables = {"coef": (("feature",), slopes), "intercept": ((), intercept)}
            if not design.intercept:
                del variables["intercept"]
        else:
            size = z[..., 0].size * len(problem.y) * problem.family.outputs
            limits.check("values of latent (draws × rows)", size, MAX_VALUES)
            coords = {"training_row": np.arange(len(problem.y))}
            variables = {"latent": (("training_row",), problem.Z @ self.target_.theta(z) + problem.centre)}
        if problem.family.outputs > 1:
            coords["label"], contrasts = self.classes_, problem.family.contrasts
            variables = {key: ((*axes, "label"), each @ contrasts) for key, (axes, each) in variables.items()}
        else:
            variables = {key: (axes, each[..., 0]) for key, (axes, each) in variables.items()}
        if self.target_.samples_noise:
            variables["sigma"] = ((), self.target_.noise(z))
        return variables, coords

    def _log_lik(self, z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A row's term is times its weight, as it is in the posterior."""
        target, table = self.target_, np.empty((len(z), len(rows)))
        problem, theta = target.problem, target.theta(z)
        family = target.family_at(target.noise(z)[:, None])
        for block in row_blocks(len(rows), len(z) * family.outputs):
            own = rows[block]
            eta = np.tensordot(theta, problem.Z[own], (1, 1)).swapaxes(1, 2)
            eta = eta if problem.offset is None else eta + problem.offset[own, None]
            with np.errstate(over="ignore"):
                table[:, block] = problem.weigh(family.log_prob(eta, problem.y[own]).T, own).T
        return table

    def _simulate(self, z: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        target, table = self.target_, np.empty((len(z), len(rows)))
        problem = target.problem
        for block in row_blocks(len(z), len(rows) * problem.family.outputs) if len(rows) else []:
            eta = problem.Z[rows] @ target.theta(z[block])
            eta = eta if problem.offset is None else eta + problem.offset[rows, None]
            family = target.family_at(target.noise(z[block]).repeat(len(rows)))
            table[block] = family.predictive(eta.reshape(-1, eta.shape[2])).sample(rng).reshape(-1, len(rows))
        if problem.family.response == "class":
            return self.classes_[table.astype(int)]
        return table + (problem.observed - problem.y)[rows]

    def _observed(self) -> tuple[str, np.ndarray]:
        problem = self.target_.problem
        return "y", self.classes_[problem.y] if problem.family.response == "class" else problem.observed
