"""The "auto" settings of a quadratic family: the ridge a = σ²/τ², and a σ whose intervals cover.

σ² is the mean, over left-out rows, of the squared error over the estimator's own variance at σ = 1. For SMP
that variance is taken at the power 1.75 of 1 + q, not 2, since errors grow only as 1 + q and central queries
would be left too narrow.

With n near d those n errors are worth only a few independent ones. So σ is then multiplied by the ratio of
Student's 98.5% quantile to the normal one, at Satterthwaite's degrees of freedom for the ridge residuals. The
factor is 1.01 with 100 spare rows, 1.2 with 10, and 9.8 with one. The law stays normal, and is exactly SMP at
`lam_` and `noise_scale_`.

With a number for `lam` or `prior_scale`, σ maximises the marginal likelihood. With no row to spare that can
be 0, so it is kept above 0.84 of the left-out σ and of the posterior σ at a learnt τ: at that share a 95%
interval covers 90%. At `lam=0` it is the classical √(RSS/(n − rank)). A constant y says nothing of σ, and is
refused.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from condmodel.errors import InputError
from condmodel.fitting import newton
from condmodel.fitting.leaveout import LeftOut, leave_out
from condmodel.problem import Problem
from condmodel.tuning.evidence import Spectrum, least_noise, least_squares_noise, weighted_mean
from condmodel.tuning.groups import copies, effective_rows, group_sums
from condmodel.tuning.search import INTERCEPT_SCALE, Criterion, at_precision, at_scale, search
from condmodel.tuning.shapes import shapes

_LARGEST_RESPONSE = 1e120  # variances and precisions are its square, with room for a perfect fit
_RAISES, _FEW_ROWS = math.log(3) * np.arange(6), 300  # with more rows, raising the ridge gains nothing
_MATCHED_LEVEL = 0.985  # the quantile at which the normal law is widened to Student's
_LEAST_SHARE = ndtri(0.95) / ndtri(0.975)  # of the left-out σ: a 95% interval then covers 90%


def _check(problem: Problem, sigma: float | None) -> None:
    """Refuse a sample that says nothing of σ, or whose variance float64 cannot hold."""
    if sigma is None and problem.n <= problem.design.first * (1 + 1e-9):
        rows = "1 sample" if problem.weights is None else f"weights that add up to {problem.n:g} samples"
        raise InputError(f"The noise cannot be estimated from {rows}. Give `noise_scale`, or more rows.")
    spread = float(np.abs(problem.y).max())
    size = spread + abs(problem.centre)
    if size and not 1 / _LARGEST_RESPONSE <= size <= _LARGEST_RESPONSE:
        raise InputError(f"y is of size {size:.0e}, too extreme for its variance in float64. Rescale it.")
    if sigma is None and spread <= 1e-15 * size:
        raise InputError(
            f"y is constant, at {problem.centre:g}, so the noise cannot be estimated. Give `noise_scale`."
        )


def _freedom(shares: np.ndarray, whole: float) -> float:
    """Satterthwaite's degrees of freedom, for independent squares with these means and `whole` of mean 1."""
    return (whole + shares.sum()) ** 2 / (whole + shares @ shares)


def _left_out_noise(unit: Problem, spectrum: Spectrum, criterion: Criterion) -> float:
    """The σ that best predicts the left-out rows of a fit with unit noise, widened by its own uncertainty.

    With n near d, the n residuals are worth only a few independent ones.
    """
    found, variance = newton.fit(unit), criterion.variance or posterior_variance

    def squares(part: LeftOut) -> float:
        return part.total((part.y - part.eta[:, 0]) ** 2 / variance(part.spread[:, 0, 0], unit.n))

    if unit.groups is None:
        values = spectrum.values[: int(spectrum.rows)]
        freedom = _freedom(unit.precision / (unit.precision + values), spectrum.rows - len(values))
    else:
        sizes = group_sums(unit, np.ones((len(unit.y), 1)))
        fitted = np.linalg.svdvals(group_sums(unit, unit.Z) @ found.whitener()[:, 0] / np.sqrt(sizes)) ** 2
        between = _freedom(np.maximum(1 - fitted, 1e-15), len(sizes) - len(fitted))
        freedom = between * max(effective_rows(unit), unit.n**2 / np.vdot(sizes, sizes)) / len(sizes)
    widening = stdtrit(max(freedom, 1), _MATCHED_LEVEL) / ndtri(_MATCHED_LEVEL)
    mean_square = unit.design.optimism * leave_out(unit, found, squares) / unit.n
    return max(widening * math.sqrt(mean_square), least_noise(unit))


def posterior_variance(spread: np.ndarray, n: float) -> np.ndarray:
    """The `Criterion.variance` of the posterior predictive."""
    return 1 + spread


def _left_out_ridge(problem: Problem) -> float:
    """The ridge that best predicts whole groups, which the marginal likelihood takes for many rows."""

    def loss(unit: Problem, found: newton.NewtonFit) -> float:
        squares = leave_out(unit, found, lambda part: part.total((part.y - part.eta[:, 0]) ** 2))
        return unit.n / 2 * math.log(squares + least_noise(unit) ** 2)

    return search(problem, Criterion(loss)).precision


def _raised_ridge(problem: Problem, ridge: float, rows: float, criterion: Criterion) -> float:
    """This ridge or a larger one, by the left-out loss under the criterion's own variance.

    On few rows a kernel's marginal likelihood can take all the noise for roughness, and so σ for nearly 0.
    """
    variance = criterion.variance or posterior_variance

    def sums(part: LeftOut) -> np.ndarray:
        relative = variance(part.spread[:, 0, 0], problem.n) * np.ones(len(part.y))
        return part.total(np.stack([(part.y - part.eta[:, 0]) ** 2 / relative, np.log(relative)]))

    def loss(log_factor: float) -> float:
        unit = at_precision(problem, ridge * math.exp(log_factor), 1e3)
        squares, widths = leave_out(unit, newton.fit(unit), sums)
        return rows / 2 * (math.log(squares + least_noise(unit) ** 2) + widths / unit.n)

    return ridge * math.exp(weighted_mean(_RAISES, np.array([loss(each) for each in _RAISES])))


def settle(problem: Problem, tune: bool, sigma: float | None, criterion: Criterion) -> Problem:
    """The problem at its σ and, with `tune`, at its precision."""
    if tune or sigma is None:
        _check(problem, sigma)
    if not tune and (sigma or not problem.precision):
        return at_scale(problem, sigma or least_squares_noise(problem))
    problem = shapes(problem)[0] if tune else problem
    problem = replace(problem, upper=problem.triangle())
    spectrum = distinct = Spectrum.of(problem)
    groups = problem.groups
    if groups is None and (groups := copies(problem)) is not None:
        distinct = replace(spectrum, rows=groups.max() + 1 - problem.design.first)
    if not tune:
        # With no row to spare, the marginal likelihood at a given τ is flat down to σ = 0.
        least = _LEAST_SHARE * spectrum.noise_at_ridge(distinct.ridge(None))
        noise = max(spectrum.noise_at_precision(problem.precision), least)
        free = (np.arange(problem.Z.shape[1]) >= problem.design.first)[:, None]  # centring has seen each row
        unit = replace(problem, precision=problem.precision * noise**2, stiffness=free, groups=groups)
        return at_scale(problem, max(noise, _LEAST_SHARE * _left_out_noise(unit, spectrum, criterion)))
    ridge = distinct.ridge(sigma) if problem.groups is None else _left_out_ridge(problem)
    if not problem.design.linear and criterion.variance and sigma is None and distinct.rows < _FEW_ROWS:
        ridge = _raised_ridge(replace(problem, groups=groups), ridge, float(distinct.rows), criterion)
    noise = spectrum.noise_at_ridge(ridge)
    spread = max(math.sqrt(problem.mean((problem.y - problem.mean(problem.y)) ** 2)), noise)
    unit = at_precision(problem, ridge, INTERCEPT_SCALE * spread / (sigma or noise))
    if sigma is None:
        left_out = _left_out_noise(replace(unit, groups=groups), spectrum, criterion)
        sigma = left_out if criterion.variance else max(noise, _LEAST_SHARE * left_out)
        if problem.groups is not None:  # without a large group, the fit may be too vague to show the noise
            sigma = max(sigma, noise)
    return replace(at_scale(unit, sigma), precision=ridge / sigma**2)
