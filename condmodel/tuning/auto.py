"""Settle λ, τ and σ: take the numbers that the user gave, and learn the "auto" ones from the training rows.

Every estimator gets the same shape of prior, intercept and search. Only the `Criterion` differs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from condmodel.errors import InputError, positive
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import RowSpan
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
    return -leave_out(problem, found, lambda part: part.total(problem.family.log_prob(part.eta, part.y)))


def _left_out_variance(problem: Problem, found: NewtonFit) -> float:
    return leave_out(problem, found, lambda part: part.total((part.y - part.eta[:, 0]) ** 2)) / problem.n


def _evidence_loss(problem: Problem, found: NewtonFit) -> float:
    """Minus the log marginal likelihood, by Laplace's method: the total loss of the posteriors in turn."""
    volume = np.diag(found.factor).reshape(found.theta.shape) * problem.prior_scale / problem.stiffness**0.5
    return float(problem.value(found.theta) + np.log(volume).sum())


PLUG_IN = Criterion(_left_out_loss, _left_out_variance)
# On separable classes the marginal likelihood is flat in τ, while the cost of sampling grows with it.
EVIDENCE = Criterion(_evidence_loss, widest=30.0)


def _units(problem: Problem, precision: float, intercept_scale: float = _INTERCEPT_SCALE) -> np.ndarray:
    """The factors on Z's columns that leave the intercept's prior wide enough at this precision."""
    units = np.ones(problem.Z.shape[1])
    units[: problem.design.first] = max(1.0, intercept_scale * math.sqrt(precision))
    return units


def _at_precision(problem: Problem, precision: float, intercept_scale: float = _INTERCEPT_SCALE) -> Problem:
    """The problem at this precision, with a wide enough intercept."""
    units = _units(problem, precision, intercept_scale)
    if units[0] == 1:
        return replace(problem, precision=precision)
    upper = None if problem.upper is None else problem.upper * np.append(units, 1)
    design = replace(problem.design, intercept=units[0])
    return replace(problem, design=design, Z=problem.Z * units, upper=upper, precision=precision)


def _search(problem: Problem, criterion: Criterion) -> tuple[float, float]:
    """The least loss found, and the chosen precision.

    Walks both ways from a middle precision, until the loss has clearly risen or is flat far out.
    """
    n, d, first = problem.n, problem.Z.shape[1], problem.design.first
    squares = problem.mean_squares(problem.Z)[first:].sum() or 1.0
    columns = max(1, int(np.count_nonzero(problem.design.weight)))
    middle = math.log(squares / math.sqrt(columns))
    usual = math.log(squares / columns / 100), math.log(4 * squares * max(n / columns, 4))
    losses: dict[int, float] = {}
    thetas = {0: np.zeros((d, problem.family.outputs))}
    for direction in (1, -1):
        for step in range(0 if direction > 0 else -1, direction * _MAX_STEPS, direction):
            log_precision = middle + step * _STEP
            precision = math.exp(log_precision)
            posed = replace(problem, precision=precision, stiffness=_units(problem, precision)[:, None] ** -2)
            start = thetas[step - direction if step else 0]
            if step and step - 2 * direction in thetas:
                start = 2 * start - thetas[step - 2 * direction]
            found = newton.fit(posed, start, tol=0.03)
            thetas[step], losses[step] = found.theta, criterion.loss(posed, found)
            flat = losses[step] > losses.get(step - direction, math.inf) - 0.1
            if losses[step] > min(losses.values()) + 3 or (flat and not usual[0] < log_precision < usual[1]):
                break
    best = weighted_mean(np.array(list(losses)), np.array(list(losses.values())))
    least = squares / criterion.widest**2 if problem.design.standardized else 0.0
    return min(losses.values()), max(math.exp(middle + best * _STEP), least)


def _tune_precision(problem: Problem, criterion: Criterion) -> Problem:
    """The marginal likelihood chooses every estimator's shape, and its own criterion the precision."""
    problem, *others = tried = shapes(problem)
    if others:
        (_, precision), problem = min(((_search(each, EVIDENCE), each) for each in tried), key=lambda p: p[0])
    if not others or criterion is not EVIDENCE:
        precision = _search(problem, criterion)[1]
    return _at_precision(problem, precision)


def _at_scale(problem: Problem, scale: float) -> Problem:
    return replace(problem, family=replace(problem.family, scale=scale))  # type: ignore[type-var]


def _likeliest_scale(problem: Problem) -> float:
    """The scale of greatest marginal likelihood or, with no penalty, of greatest likelihood."""
    if not problem.precision:
        kept = RowSpan.of(problem.triangle()[:-1, :-1], len(problem.y)).kept
        problem = replace(problem, Z=problem.Z[:, kept])
    start = None

    def loss(log_scale: float) -> float:
        nonlocal start
        found = newton.fit(posed := _at_scale(problem, math.exp(log_scale)), start)
        start = found.theta
        return _evidence_loss(posed, found) if posed.precision else float(posed.value(start))

    unit = math.log(np.std(problem.y) or 1.0) if problem.family.response == "real" else 0.0
    bounds = min(unit, 0) - 7, max(unit, 0) + 3
    return math.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-7}).x)


def _settle_by_newton(problem: Problem, tune: bool, scale: float | None, criterion: Criterion) -> Problem:
    """A scale that is not given is estimated at the precision that suits a scale of 1."""
    if problem.family.scale is not None:
        scale = scale or _likeliest_scale(_tune_precision(problem, EVIDENCE) if tune else problem)
        problem = _at_scale(problem, scale)
    elif scale not in (None, 1):
        raise InputError(f"The {problem.family.name} family has no scale, so `noise_scale` cannot be set.")
    return _tune_precision(problem, criterion) if tune else problem


def _tune_gaussian(problem: Problem, sigma: float | None, criterion: Criterion) -> Problem:
    """The ridge σ²/τ² comes from the marginal likelihood, and σ from the criterion."""
    problem, n = replace(problem, upper=problem.triangle()), problem.n
    spectrum = Spectrum.of(problem)
    ridge = spectrum.ridge(sigma)
    noise = spectrum.noise_at_ridge(ridge)
    spread = max(math.sqrt(problem.mean((problem.y - problem.mean(problem.y)) ** 2)), noise)
    unit = _at_precision(problem, ridge, _INTERCEPT_SCALE * spread / (sigma or noise))
    if sigma is None and criterion.variance is not None and n > 2:
        variance = criterion.variance(unit, newton.fit(unit))
        # Log loss punishes too small a variance more than too large a one, as Student's law allows for.
        noise = max(math.sqrt(variance * (n + 2) / (n - 2)), least_noise(problem))
    sigma = sigma or noise
    return replace(_at_scale(unit, sigma), precision=ridge / sigma**2)


def _check_units(problem: Problem) -> None:
    size = float(np.abs(problem.y).max()) + abs(problem.centre)
    if size and not 1 / _LARGEST_RESPONSE <= size <= _LARGEST_RESPONSE:
        raise InputError(f"y is of size {size:.0e}, too extreme for its variance in float64. Rescale it.")


def _settle(problem: Problem, tune: bool, noise_scale: float | str, criterion: Criterion) -> Problem:
    sigma = None if noise_scale == "auto" else positive("noise_scale", noise_scale, words=("auto",))
    if not problem.family.quadratic:
        return _settle_by_newton(problem, tune, sigma, criterion)
    if sigma is None and problem.n <= problem.design.first * (1 + 1e-9):
        size = "1 sample" if problem.weights is None else f"weights that add up to {problem.n:g} samples"
        raise InputError(f"The noise cannot be estimated from {size}. Give `noise_scale`, or more rows.")
    if tune or sigma is None:
        _check_units(problem)
    if tune:
        return _tune_gaussian(shapes(problem)[0], sigma, criterion)
    if sigma is None and problem.precision:
        sigma = Spectrum.of(problem).noise_at_precision(problem.precision)
    return _at_scale(problem, sigma or least_squares_noise(problem))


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
