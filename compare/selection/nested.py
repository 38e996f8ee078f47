"""Two ways to use the nested Gaussian models "the first D columns", D = 0, …, d: choose one, or mix them all.

An intercept, if there is one, is in every model.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from compare.selection.penalties import choose, cp_penalty
from compare.selection.reduction import EPS, project_out
from condmodel import limits
from condmodel.errors import FitError, InputError, positive
from condmodel.estimator import ConditionalRegressor
from condmodel.fitting.leastsquares import triangle
from condmodel.normal_mixture import NormalMixture
from condmodel.predictive import Normal, Seed
from condmodel.prefixes import generator, row_order
from condmodel.problem import Problem
from condmodel.validation import Sample

# The mixture keeps a d × d factor for each prefix of the rows.
MAX_FACTOR_CELLS = 100_000_000
# Components lighter than this, within their prefix, are left out.
NEGLIGIBLE = 1e-16


def _independent(R: np.ndarray) -> np.ndarray:
    """The columns that the columns before them do not span."""
    columns, noise = R[None], 1000 * EPS * np.linalg.norm(R, axis=0)[None]
    kept = []
    for j in range(R.shape[1]):
        if np.linalg.norm(columns[0, :, j]) > noise[0, j]:
            kept.append(j)
            columns, noise = project_out(columns, noise, np.array([j]))
    return np.array(kept, dtype=int)


class NestedCpRegressor(ConditionalRegressor):
    """Least squares on the first D columns, with D minimising RSS + Kσ²·rank. It predicts N(fit, σ²).

    Args:
        constant: K; 2 is Mallows' Cp.
        noise_scale: σ, taken as known.

    Attributes:
        size_: The chosen D.
    """

    def __init__(
        self,
        constant: float = 2.0,
        noise_scale: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.constant = constant
        self.noise_scale = noise_scale
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def _fit(self, sample: Sample) -> None:
        """One QR factorisation gives the RSS of every model."""
        self.noise_scale_ = positive("noise_scale", self.noise_scale)
        problem = self._pose(sample, reduce=False)
        (n, d), first = problem.Z.shape, problem.design.first
        R, kept = problem.triangle(), np.arange(d)
        if (np.diag(R) <= np.sqrt(EPS) * np.linalg.norm(R, axis=0))[:-1].any():
            kept = _independent(R[:, :-1])
            R = triangle(R[:, kept], R[:, -1])
        rss = np.cumsum(R[::-1, -1] ** 2)[::-1]
        penalty = cp_penalty(np.arange(len(rss)), n, self.noise_scale_, self.constant)
        rank = first + int(choose(rss[first:] / n, penalty[first:]))
        self._theta = np.zeros(d)
        self._theta[kept[:rank]] = solve_triangular(R[:rank, :rank], R[:rank, -1], check_finite=False)
        self._design, self._centre = problem.design, problem.centre
        self.size_ = int(kept[rank - 1]) + 1 - first if rank else 0

    def _predict(self, X: np.ndarray) -> Normal:
        """The plug-in law of the chosen model."""
        return Normal(self._design.matrix(X) @ self._theta + self._centre, self.noise_scale_)


@dataclass(frozen=True)
class _Posteriors:
    """With Z_i'Z_i/σ² + I/τ² = LL' for the first i rows, model D's factor is the leading block of L.

    So for w = L⁻¹z and b = L⁻¹Z_i'y/σ², model D predicts N(Σ_{j≤D} wⱼbⱼ, σ² + Σ_{j≤D} wⱼ²).
    """

    whiteners: np.ndarray  # L⁻¹ of each prefix, (d, n+1, d)
    scores: np.ndarray  # b, (d, n+1, 1)
    used: np.ndarray  # the components that have weight, as indices into (d+1, n+1)
    noise_scale: float
    centre: float

    def __call__(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        d, prefixes = self.whiteners.shape[:2]
        w = (self.whiteners.reshape(-1, d) @ Z.T).reshape(d, prefixes, len(Z))
        moments = np.empty((2, d + 1, prefixes, len(Z)))
        moments[0, 0], moments[1, 0] = self.centre, self.noise_scale**2
        moments[0, 1:], moments[1, 1:] = w * self.scores, w**2
        for j in range(d):  # Several times faster than cumsum along this axis.
            moments[:, j + 1] += moments[:, j]
        loc, variance = moments.reshape(2, -1, len(Z))[:, self.used].transpose(0, 2, 1).copy()
        return loc, np.sqrt(variance)


class NestedMixtureRegressor(ConditionalRegressor):
    """Mourtada's progressive mixture (25) over all the nested models, in closed form.

    The prior is uniform on D, and N(0, τ²I) within each model. The prediction is the mean over i = 0, …, n of
    the posterior predictive given the first i rows, in which each model is weighted by its evidence.

    Args:
        prior_scale: τ.
        noise_scale: σ, taken as known.
        order: "shuffle" permutes the rows once, by `random_state`; "given" keeps their order.

    Attributes:
        model_weights_: (n+1, d+1), the posterior probability of each D after i rows.
        order_: The permutation of the rows.
    """

    def __init__(
        self,
        prior_scale: float = 1.0,
        noise_scale: float = 1.0,
        order: str = "shuffle",
        fit_intercept: bool = True,
        standardize: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.prior_scale = prior_scale
        self.noise_scale = noise_scale
        self.order = order
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.random_state = random_state

    def _solve(self, problem: Problem, order: np.ndarray) -> tuple[np.ndarray, ...]:
        """One Cholesky factorisation a prefix gives each model's posterior and log relative evidence."""
        tau, sigma = positive("prior_scale", self.prior_scale), positive("noise_scale", self.noise_scale)
        n, d = problem.Z.shape
        limits.check("cells (rows × columns²)", (n + 1) * d**2, MAX_FACTOR_CELLS)
        Z = np.vstack([np.zeros(d), problem.Z[order] / sigma])
        response = np.r_[0, problem.y[order] / sigma]
        precisions = np.cumsum(Z[:, :, None] * Z[:, None], axis=0) + np.eye(d) / tau**2
        if precisions[-1].max() * tau**2 * EPS > 1e-4:
            raise FitError(
                "The prior is too wide for these columns to be computed soundly. Lower prior_scale."
            )
        whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(precisions)))
        scores = (whiteners @ np.cumsum(Z * response[:, None], axis=0)[..., None])[..., 0]
        gains = scores**2 / 2 + np.log(np.einsum("ijj->ij", whiteners) / tau)
        return whiteners, scores, np.c_[np.zeros(n + 1), gains.cumsum(axis=1)][:, problem.design.first :]

    def _rounds(self, past: Sample, ahead: Sample) -> np.ndarray:
        """A posterior predictive is the ratio of two evidences."""
        problem = self._pose(past, reduce=False).extended(ahead.X, ahead.y)
        gains = np.diff(logsumexp(self._solve(problem, np.arange(len(problem.y)))[2], axis=1))
        return (gains + Normal(0 * problem.y, self.noise_scale).log_prob(problem.y))[len(past.y) :]

    def _fit(self, sample: Sample) -> None:
        if self.order not in ("shuffle", "given"):
            raise InputError(f"order must be 'shuffle' or 'given', not {self.order!r}.")
        problem = self._pose(sample, reduce=False)
        n, first = len(problem.y), problem.design.first
        self.order_ = row_order(self.order, n, generator(self.random_state))
        whiteners, scores, evidences = self._solve(problem, self.order_)
        tau, sigma = float(self.prior_scale), float(self.noise_scale)
        self.model_weights_ = softmax(evidences, axis=1)

        weights = np.c_[np.zeros((n + 1, first)), self.model_weights_].T.ravel()
        used = np.flatnonzero(weights > NEGLIGIBLE)
        self._weights, self._design = weights[used] / weights[used].sum(), problem.design
        self._posteriors = _Posteriors(
            whiteners.transpose(1, 0, 2).copy(), scores.T[..., None].copy(), used, sigma, problem.centre
        )
        self.prior_scale_, self.noise_scale_ = tau, sigma

    def _predict(self, X: np.ndarray) -> NormalMixture:
        """A mixture of up to (n+1)(d+1) normal laws for each row."""
        return NormalMixture(self._design.matrix(X), self._posteriors, self._weights)
