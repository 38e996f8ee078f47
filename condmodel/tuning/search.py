"""The search for a precision, which every estimator makes alike but for its `Criterion`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from condmodel.fitting import newton
from condmodel.fitting.leaveout import leave_out
from condmodel.fitting.newton import NewtonFit
from condmodel.problem import Problem
from condmodel.tuning.evidence import weighted_mean
from condmodel.tuning.groups import effective_rows
from condmodel.tuning.shapes import shapes

INTERCEPT_SCALE = 2.5  # the least prior standard deviation of the intercept: in log odds, or in those of y
_STEP = math.log(2.5)  # between the precisions that are tried
_MAX_STEPS = 25


@dataclass(frozen=True)
class Criterion:
    """How an estimator judges a fit on its own training rows.

    `loss` is a total in nats. `variance` is its predicted variance for a Gaussian response, over σ², from a
    query's z'H⁻¹z and n; it is None if σ is left to the marginal likelihood. `widest` caps the prior's spread
    of a typical row's predictor, on standardised columns.
    """

    loss: Callable[[Problem, NewtonFit], float]
    variance: Callable[[np.ndarray, float], np.ndarray | float] | None = None
    widest: float = math.inf


def _left_out_loss(problem: Problem, found: NewtonFit) -> float:
    return -leave_out(problem, found, lambda part: part.total(problem.family.log_prob(part.eta, part.y)))


def evidence_loss(problem: Problem, found: NewtonFit) -> float:
    """Minus the log marginal likelihood, by Laplace's method: the total loss of the posteriors in turn."""
    volume = np.diag(found.factor).reshape(found.theta.shape) * problem.prior_scale / problem.stiffness**0.5
    return float(problem.value(found.theta) + np.log(volume).sum())


def _evidence_or_left_out_loss(problem: Problem, found: NewtonFit) -> float:
    """The marginal likelihood takes the rows of a group for independent, and so their likeness for signal."""
    return (evidence_loss if problem.groups is None else _left_out_loss)(problem, found)


PLUG_IN = Criterion(_left_out_loss, lambda spread, n: 1.0)
# On separable classes the marginal likelihood is flat in τ, while the cost of sampling grows with it.
EVIDENCE = Criterion(_evidence_or_left_out_loss, widest=30.0)


def _units(problem: Problem, precision: float, intercept_scale: float = INTERCEPT_SCALE) -> np.ndarray:
    """The factors on Z's columns that leave the intercept's prior wide enough at this precision."""
    units = np.ones(problem.Z.shape[1])
    units[: problem.design.first] = max(1.0, intercept_scale * math.sqrt(precision))
    return units


def at_precision(problem: Problem, precision: float, intercept_scale: float = INTERCEPT_SCALE) -> Problem:
    """The problem at this precision, with a wide enough intercept."""
    units = _units(problem, precision, intercept_scale)
    if units[0] == 1:
        return replace(problem, precision=precision)
    upper = None if problem.upper is None else problem.upper * np.append(units, 1)
    design = replace(problem.design, intercept=units[0])
    return replace(problem, design=design, Z=problem.Z * units, upper=upper, precision=precision)


def search(
    problem: Problem, criterion: Criterion, known: dict[int, np.ndarray] | None = None
) -> tuple[float, float]:
    """The least loss found, and the chosen precision.

    Walks both ways from a middle precision, until the loss has clearly risen or is flat far out. With groups,
    the loss is scaled to the number of independent rows that they are worth. `known` keeps the fits, by
    step, for another search on the same problem.
    """
    n, d, first = effective_rows(problem), problem.Z.shape[1], problem.design.first
    squares = problem.mean_squares(problem.Z)[first:].sum() or 1.0
    columns = max(1, int(np.count_nonzero(problem.design.weight)))
    unit = squares * (problem.n / n)
    middle = math.log(unit / math.sqrt(columns))
    usual = math.log(unit / columns / 100), math.log(4 * unit * max(n / columns, 4))
    losses: dict[int, float] = {}
    known = {} if known is None else known
    thetas = {0: np.zeros((d, problem.family.outputs))}
    found: NewtonFit | None = None
    for direction in (1, -1):
        for step in range(0 if direction > 0 else -1, direction * _MAX_STEPS, direction):
            log_precision = middle + step * _STEP
            precision = math.exp(log_precision)
            posed = replace(problem, precision=precision, stiffness=_units(problem, precision)[:, None] ** -2)
            start = thetas[step - direction if step else 0]
            if step and step - 2 * direction in thetas:
                start = 2 * start - thetas[step - 2 * direction]
            found = newton.fit(posed, known.get(step, start), 0.03, found)
            known[step] = found.theta
            thetas[step], losses[step] = found.theta, criterion.loss(posed, found) * (n / problem.n)
            flat = losses[step] > losses.get(step - direction, math.inf) - 0.1
            if losses[step] > min(losses.values()) + 3 or (flat and not usual[0] < log_precision < usual[1]):
                break
    best = weighted_mean(np.array(list(losses)), np.array(list(losses.values())))
    least = squares / criterion.widest**2 if problem.design.standardized else 0.0
    return min(losses.values()), max(math.exp(middle + best * _STEP), least)


def tune_precision(problem: Problem, criterion: Criterion) -> Problem:
    """The marginal likelihood chooses every estimator's shape, and its own criterion the precision."""
    tried = shapes(problem)
    fits: list[dict[int, np.ndarray]] = [{} for _ in tried]
    best = 0
    if len(tried) > 1:
        (_, precision), best = min((search(each, EVIDENCE, fits[k]), k) for k, each in enumerate(tried))
    problem = tried[best]
    if len(tried) == 1 or criterion.loss is not EVIDENCE.loss:
        precision = search(problem, criterion, fits[best])[1]
    return at_precision(problem, precision)


def at_scale(problem: Problem, scale: float) -> Problem:
    return replace(problem, family=replace(problem.family, scale=scale))  # type: ignore[type-var]
