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
_CLEAR = 3.0  # nats
_KEPT_CELLS = 2**20  # a larger factor is computed again, to spare memory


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


@dataclass(frozen=True)
class Walk:
    """The least loss found, its step, and the chosen precision."""

    loss: float
    step: int
    precision: float


def search(
    problem: Problem,
    criterion: Criterion,
    known: dict[int, NewtonFit] | None = None,
    last: Walk | None = None,
) -> Walk:
    """Choose the precision.

    Walks both ways from a middle precision, until the loss has clearly risen or is flat far out. With groups,
    the loss is scaled to the number of independent rows that they are worth. `known` keeps the fits, by
    step, for another search on the same problem. Where fits are dear, the walk starts where the `last` did
    best, and does not go back past a start that is clearly worse than the best.
    """
    n, first = effective_rows(problem), problem.design.first
    squares = problem.mean_squares(problem.Z)[first:].sum() or 1.0
    columns = max(1, int(np.count_nonzero(problem.design.weight)))
    unit = squares * (problem.n / n)
    middle = math.log(unit / math.sqrt(columns))
    usual = math.log(unit / columns / 100), math.log(4 * unit * max(n / columns, 4))
    losses: dict[int, float] = {}
    known = {} if known is None else known
    thetas: dict[int, np.ndarray] = {}
    low, high = ((end - middle) / _STEP for end in usual)
    origin = int(min(max(last.step, low), high)) if last and newton.is_dear(problem) else 0
    found: NewtonFit | None = None
    for direction in (1, -1):
        if losses and newton.is_dear(problem) and losses[origin] > min(losses.values()) + _CLEAR:
            break
        for step in range(origin if direction > 0 else origin - 1, direction * _MAX_STEPS, direction):
            precision = math.exp(middle + step * _STEP)
            posed = replace(problem, precision=precision, stiffness=_units(problem, precision)[:, None] ** -2)
            start = thetas.get(step - direction)
            if step - 2 * direction in thetas:
                start = 2 * thetas[step - direction] - thetas[step - 2 * direction]
            if (kept := known.get(step)) and kept.factor.size:
                found = kept
            else:
                found = newton.fit(posed, kept.theta if kept else start, 0.03, found)
            known[step] = found if found.factor.size <= _KEPT_CELLS else NewtonFit(found.theta, np.empty(0))
            thetas[step], losses[step] = found.theta, criterion.loss(posed, found) * (n / problem.n)
            flat = losses[step] > losses.get(step - direction, math.inf) - 0.1
            if losses[step] > min(losses.values()) + _CLEAR or (flat and not low < step < high):
                break
    best = weighted_mean(np.array(list(losses)), np.array(list(losses.values())))
    least = squares / criterion.widest**2 if problem.design.standardized else 0.0
    loss, step = min((loss, step) for step, loss in losses.items())
    return Walk(loss, step, max(math.exp(middle + best * _STEP), least))


def tune_precision(problem: Problem, criterion: Criterion) -> Problem:
    """The marginal likelihood chooses every estimator's shape, and its own criterion the precision."""
    tried = shapes(problem)
    fits: list[dict[int, NewtonFit]] = [{} for _ in tried]
    if len(tried) == 1:
        return at_precision(tried[0], search(tried[0], criterion).precision)
    walks: list[Walk] = []
    for each, known in zip(tried, fits, strict=True):
        walks.append(search(each, EVIDENCE, known, walks[-1] if walks else None))
    walk = walks[best := int(np.argmin([each.loss for each in walks]))]
    if criterion.loss is not EVIDENCE.loss:
        walk = search(tried[best], criterion, fits[best], walk)
    return at_precision(tried[best], walk.precision)


def at_scale(problem: Problem, scale: float) -> Problem:
    if scale == problem.family.scale:
        return problem
    return replace(problem, family=replace(problem.family, scale=scale))  # type: ignore[type-var]
