"""The progressive mixture (25) of the Gaussian model in closed form: each ρ̂ᵢ is normal."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from compare.baselines import rank_one
from condmodel.estimator import ConditionalRegressor
from condmodel.normal_mixture import NormalMixture
from condmodel.prefixes import first_prefix, generator, row_order
from condmodel.problem import Problem
from condmodel.rounds import PlaysRounds, Rounds, conjugate_log_probs
from condmodel.tuning.auto import settle_prior
from condmodel.validation import Sample

_ORDERS_AVERAGED = 16


@dataclass(frozen=True)
class NormalPath:
    """The means of ρ̂ᵢ for i = first, …, n, and their covariances in the form of `rank_one`."""

    means: np.ndarray
    falls: np.ndarray
    root: np.ndarray


def posteriors(problem: Problem, order: np.ndarray, first: int) -> NormalPath:
    """Update the prior with one row at a time. A weight is a power on its row's likelihood."""
    (n, d), sigma = problem.Z.shape, problem.noise_scale
    means, falls, root = np.zeros((n + 1, d)), np.empty((n, d)), np.eye(d) * problem.prior_scale
    precisions = problem.weigh(np.full(n, sigma**-2), order).tolist()
    for i, (z, y) in enumerate(zip(problem.Z[order], problem.y[order].tolist(), strict=True)):
        inner = z @ root
        surprise = (y - float(z @ means[i])) / math.sqrt(1 / precisions[i] + float(inner @ inner))
        falls[i] = rank_one.absorb(root, inner, precisions[i])
        means[i + 1] = means[i] + surprise * falls[i]
    return NormalPath(means[first:], falls[first:], root)


@dataclass(eq=False, repr=False)
class ExactMixtureRegressor(ConditionalRegressor, PlaysRounds):
    """(25) with no Monte Carlo error. Its settings are those of `ProgressiveMixtureRegressor`.

    The default is one order, and `order="average"` takes 16. `noise_scale="auto"` is a point estimate.
    """

    honours = ("sample_weight",)
    online_params: ClassVar[dict[str, Any]] = {"start": 1.0}

    prior_scale: float | str = "auto"
    order: str = "shuffle"
    start: float = 0.0
    noise_scale: float | str = "auto"
    fit_intercept: bool = True
    standardize: bool = True
    random_state: int | None = None

    def _fit(self, sample: Sample) -> None:
        problem = settle_prior(self._pose(sample), self.prior_scale, self.noise_scale)
        n, rng = len(problem.y), generator(self.random_state)
        orders = [
            row_order(self.order, n, rng) for _ in range(_ORDERS_AVERAGED if self.order == "average" else 1)
        ]
        self.design_, self.centre_, self.order_ = problem.design, problem.centre, orders[0]
        self.prior_scale_, self.noise_scale_ = problem.prior_scale, problem.noise_scale
        self.posteriors_ = [posteriors(problem, order, first_prefix(self.start, n)) for order in orders]

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        settled = settle_prior(self._pose(past, reduce=False), self.prior_scale, self.noise_scale)
        return conjugate_log_probs(Rounds.of(settled, ahead))

    def _predict(self, X: np.ndarray) -> NormalMixture:
        paths, centre, noise = self.posteriors_, self.centre_, self.noise_scale_

        def components(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            loc = np.hstack([Z @ path.means.T for path in paths])
            variance = np.hstack([rank_one.variances(Z, path.falls, path.root) for path in paths])
            return loc + centre, np.sqrt(noise**2 + variance)

        count = len(paths) * len(paths[0].means)
        return NormalMixture(self.design_.matrix(X), components, np.full(count, 1 / count))
