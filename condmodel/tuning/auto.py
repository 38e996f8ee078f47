"""Settle λ, τ and σ: take the numbers that the user gave, and learn the "auto" ones from the training rows.

Every estimator gets the same shape of prior, intercept and search. Only the `Criterion` differs.

1. Constant columns have no unit, and get no slope. In the Gaussian model a query that differs in one counts
   as 4 standard deviations away in it, which widens its law.
2. The shape of the prior, for classes. A column's prior variance is multiplied by 1 + (n·R² − t)/3, kept
   between 1 and 20. R² is that of the column with the class, and t is the n·R² that the best of as many
   unrelated columns would reach. The prior may also follow the columns' covariance C, as C + 0.1·I; the
   marginal likelihood decides. This step needs `standardize=True` and an intercept. It is a linear map of the
   columns, so `SMPClassifier()` is exactly (34) on the mapped columns, and coefficients are reported in
   yours.
3. The intercept gets a prior standard deviation of at least 2.5, in log odds or in standard deviations of y.
4. The strength, for classes, is the mean of log λ weighted by exp(−loss), over a grid. The loss is SMP's or
   ridge's own approximate leave-one-out loss. For the mixture and Laplace it is minus the log marginal
   likelihood, and the prior's standard deviation of a typical row's log odds is at most 30.
5. For the Gaussian model, the ratio σ²/τ² comes from the marginal likelihood, at your σ if you give one. If
   not, SMP, ridge and Laplace take σ from the left-out rows (see `gaussian`). The mixture gives it a prior.

With a number for `lam` or `prior_scale`, none of steps 1 to 4 applies.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from condmodel.errors import InputError, positive
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import RowSpan
from condmodel.problem import Problem
from condmodel.tuning import gaussian
from condmodel.tuning.search import EVIDENCE, PLUG_IN, Criterion, at_scale, tune_precision


def _likeliest_scale(problem: Problem) -> float:
    """The scale of greatest marginal likelihood (with groups, left-out), or with no penalty of likelihood."""
    if not problem.precision:
        kept = RowSpan.of(problem.triangle()[:-1, :-1], len(problem.y)).kept
        problem = replace(problem, Z=problem.Z[:, kept])
    start = None

    def loss(log_scale: float) -> float:
        nonlocal start
        found = newton.fit(posed := at_scale(problem, math.exp(log_scale)), start)
        start = found.theta
        return EVIDENCE.loss(posed, found) if posed.precision else float(posed.value(start))

    unit = math.log(np.std(problem.y) or 1.0) if problem.family.response == "real" else 0.0
    least = min(unit, 0) - 7
    if problem.family.response == "count":  # the least scale adds next to nothing to the Poisson variance
        least = min(least, -3 - math.log(problem.y.max() or 1) / 2)
    bounds = least, max(unit, 0) + 3
    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-7}).x)


def _settle_by_newton(problem: Problem, tune: bool, scale: float | None, criterion: Criterion) -> Problem:
    """A scale that is not given is estimated at the precision that suits a scale of 1."""
    if problem.family.scale is not None:
        scale = scale or _likeliest_scale(tune_precision(problem, EVIDENCE) if tune else problem)
        problem = at_scale(problem, scale)
    elif scale not in (None, 1):
        raise InputError(f"The {problem.family.name} family has no scale, so `noise_scale` cannot be set.")
    return tune_precision(problem, criterion) if tune else problem


def _settle(problem: Problem, tune: bool, noise_scale: float | str, criterion: Criterion) -> Problem:
    sigma = None if noise_scale == "auto" else positive("noise_scale", noise_scale, words=("auto",))
    settle = gaussian.settle if problem.family.quadratic else _settle_by_newton
    return settle(problem, tune, sigma, criterion)


def settle_lam(
    problem: Problem,
    lam: float | str,
    x_bound: float | None,
    noise_scale: float | str = 1.0,
    criterion: Criterion = PLUG_IN,
) -> Problem:
    """The problem at the λ of (33): a number, "theory" or "auto"."""
    if lam != "auto":
        problem = problem.with_lam(lam, x_bound)
    return _settle(problem, lam == "auto", noise_scale, criterion)


def settle_prior(
    problem: Problem,
    prior_scale: float | str,
    noise_scale: float | str = 1.0,
    criterion: Criterion = EVIDENCE,
) -> Problem:
    """The problem under the prior N(0, τ²I), where τ is a number or "auto"."""
    if prior_scale != "auto":
        problem = replace(problem, precision=positive("prior_scale", prior_scale, words=("auto",)) ** -2)
    return _settle(problem, prior_scale == "auto", noise_scale, criterion)
