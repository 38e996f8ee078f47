"""Settle λ, τ and σ: take the numbers that the user gave, and learn the "auto" ones from the training rows.

Every estimator gets the same shape of prior, intercept and search. Only the `Criterion` differs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from condmodel.errors import InputError, positive
from condmodel.families import Gaussian
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import triangle
from condmodel.fitting.leaveout import leave_out
from condmodel.fitting.newton import NewtonFit
from condmodel.problem import Problem
from condmodel.tuning.evidence import Spectrum, least_noise, least_squares_noise, weighted_mean
from condmodel.tuning.shapes import shapes

_INTERCEPT_SCALE = 2.5  # the least prior standard deviation of the intercept: in log odds, or in those of y
_STEP = math.log(2.5)  # between the precisions that are tried
_MAX_STEPS = 25
_LARGEST_RESPONSE = 1e120  # variances and precisions are its square, with room for a perfect fit


@dataclass(frozen=True)
class Criterion:
    """How an estimator judges a fit on its own training rows.

    `loss` is a total in nats, for classes. `variance` is the σ² that suits a Gaussian fit made with unit
    noise, or None for the posterior mean of σ². `widest` caps the prior's spread of a typical row's log odds,
    on standardised columns.
    """

    loss: Callable[[Problem, NewtonFit], float]
    variance: Callable[[Problem, NewtonFit], float] | None = None
    widest: float = math.inf


def _left_out_loss(problem: Problem, found: NewtonFit) -> float:
    return -leave_out(problem, found, lambda part: problem.family.log_prob(part.eta, part.y).sum())


def _left_out_variance(problem: Problem, found: NewtonFit) -> float:
    return leave_out(problem, found, lambda part: np.sum((part.y - part.eta[:, 0]) ** 2)) / len(problem.y)


def _evidence_loss(problem: Problem, found: NewtonFit) -> float:
    """Minus the log marginal likelihood, by Laplace's method: the total loss of the posteriors in turn."""
    fit = newton.objective(problem.family, problem.Z, problem.y, problem.precision, found.theta)
    return fit + np.log(np.diag(found.factor) * problem.prior_scale).sum()


PLUG_IN = Criterion(_left_out_loss, _left_out_variance)
# On separable classes the marginal likelihood is flat in τ, while the cost of sampling grows with it.
EVIDENCE = Criterion(_evidence_loss, widest=30.0)


def _at_precision(problem: Problem, precision: float, intercept_scale: float) -> Problem:
    """The problem at this precision, with a wide enough intercept. This overwrites that column of Z."""
    design = problem.design
    if design.intercept:
        design = replace(design, intercept=max(1.0, intercept_scale * math.sqrt(precision)))
        problem.Z[:, 0] = design.intercept
    return replace(problem, design=design, precision=precision)


def _search(problem: Problem, criterion: Criterion) -> tuple[float, Problem]:
    """The least loss found, and the problem at the chosen precision.

    Walks both ways from a middle precision, until the loss has clearly risen or is flat far out.
    """
    (n, d), first = problem.Z.shape, problem.design.first
    squares = np.einsum("ij,ij->j", problem.Z, problem.Z)[first:].sum() / n or 1.0
    columns = max(1, int(np.count_nonzero(problem.design.weight)))
    middle = math.log(squares / math.sqrt(columns))
    usual = math.log(squares / columns / 100), math.log(4 * squares * max(n / columns, 4))
    losses: dict[int, float] = {}
    thetas = {0: np.zeros((d, problem.family.outputs))}  # with the intercept in log odds
    for direction in (1, -1):
        for step in range(0 if direction > 0 else -1, direction * _MAX_STEPS, direction):
            log_precision = middle + step * _STEP
            posed = _at_precision(problem, math.exp(log_precision), _INTERCEPT_SCALE)
            units = np.append(np.full(first, posed.design.intercept), np.ones(d - first))[:, None]
            start = thetas[step - direction if step else 0]
            if step and step - 2 * direction in thetas:
                start = 2 * start - thetas[step - 2 * direction]
            found = newton.fit(posed.family, posed.Z, posed.y, posed.precision, start / units, tol=0.03)
            thetas[step], losses[step] = found.theta * units, criterion.loss(posed, found)
            flat = losses[step] > losses.get(step - direction, math.inf) - 0.1
            if losses[step] > min(losses.values()) + 3 or (flat and not usual[0] < log_precision < usual[1]):
                break
    best = weighted_mean(np.array(list(losses)), np.array(list(losses.values())))
    least = squares / criterion.widest**2 if problem.design.standardized else 0.0
    precision = max(math.exp(middle + best * _STEP), least)
    return min(losses.values()), _at_precision(problem, precision, _INTERCEPT_SCALE)


def _tune_classes(problem: Problem, criterion: Criterion) -> Problem:
    """The marginal likelihood chooses every estimator's shape, and its own criterion the precision."""
    problem, *others = shapes(problem, classes=True)
    if others:
        _, problem = min((_search(each, EVIDENCE) for each in (problem, *others)), key=lambda found: found[0])
        if criterion is EVIDENCE:
            return problem
    return _search(problem, criterion)[1]


def _tune_gaussian(problem: Problem, sigma: float | None, criterion: Criterion) -> Problem:
    """The ridge σ²/τ² comes from the marginal likelihood, and σ from the criterion."""
    upper, n = triangle(problem.Z, problem.y), len(problem.y)
    spectrum = Spectrum.of(problem, upper)
    ridge = spectrum.ridge(sigma)
    noise = spectrum.noise_at_ridge(ridge)
    spread = max(float(np.std(problem.y)), noise)
    unit = _at_precision(problem, ridge, _INTERCEPT_SCALE * spread / (sigma or noise))
    upper[:, 0] *= unit.design.intercept or 1.0
    unit = replace(unit, upper=upper)
    if sigma is None and criterion.variance is not None and n > 2:
        variance = criterion.variance(unit, newton.fit(unit.family, *unit.compressed(), ridge))
        # Log loss punishes too small a variance more than too large a one, as Student's law allows for.
        noise = max(math.sqrt(variance * (n + 2) / (n - 2)), least_noise(problem))
    sigma = sigma or noise
    return replace(unit, family=Gaussian(sigma), precision=ridge / sigma**2)


def _check_units(problem: Problem) -> None:
    size = float(np.abs(problem.y).max()) + abs(problem.offset)
    if size and not 1 / _LARGEST_RESPONSE <= size <= _LARGEST_RESPONSE:
        raise InputError(f"y is of size {size:.0e}, too extreme for its variance in float64. Rescale it.")


def _settle(problem: Problem, tune: bool, noise_scale: float | str, criterion: Criterion) -> Problem:
    if not isinstance(problem.family, Gaussian):
        return _tune_classes(problem, criterion) if tune else problem
    sigma = None if noise_scale == "auto" else positive("noise_scale", noise_scale, words=("auto",))
    if sigma is None and problem.design.intercept and len(problem.y) == 1:
        raise InputError("The noise cannot be estimated from 1 sample. Give `noise_scale`, or more rows.")
    if tune or sigma is None:
        _check_units(problem)
    if tune:
        return _tune_gaussian(shapes(problem, classes=False)[0], sigma, criterion)
    if sigma is None and problem.precision:
        sigma = Spectrum.of(problem, triangle(problem.Z, problem.y)).noise_at_precision(problem.precision)
    return replace(problem, family=Gaussian(sigma or least_squares_noise(problem)))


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


def settle_prior(problem: Problem, prior_scale: float | str, noise_scale: float | str = 1.0) -> Problem:
    """The problem under the prior N(0, τ²I), where τ is a number or "auto"."""
    if prior_scale != "auto":
        problem = replace(problem, precision=positive("prior_scale", prior_scale, words=("auto",)) ** -2)
    return _settle(problem, prior_scale == "auto", noise_scale, EVIDENCE)
