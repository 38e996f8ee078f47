"""SMP's "auto" settings and its calibration, from its own leave-one-out predictions.

Leaving a row out and adding it back with its true label gives the base fit, so one fit serves every row.

The calibration is the factor on the log odds, between 0.5 and 6, that best predicts the left-out rows. It has
a log-normal prior with median 1.3.
"""

from typing import cast

import numpy as np

from condmodel.errors import InputError
from condmodel.families import Family, Softmax, log_softmax
from condmodel.fitting import newton
from condmodel.fitting.leaveout import LeftOut, leave_out
from condmodel.fitting.newton import NewtonFit
from condmodel.problem import Problem
from condmodel.tuning.auto import settle_lam
from condmodel.tuning.groups import effective_rows
from condmodel.tuning.search import Criterion
from improper.classes import labels, margins

_ACCURACY = 0.01  # of a left-out logit, which is itself an approximation
_FACTORS = np.geomspace(0.5, 6, 41)
_USUAL_FACTOR, _FACTOR_SPREAD = 1.3, 0.5  # a log-normal prior on the calibration factor


def _virtual_log_probs(family: Family, part: LeftOut) -> np.ndarray:
    """Each class's log probability, (rows, classes), from virtual fits with the other rows' loss quadratic.

    That is the first of the frozen steps, taken from the left-out fit.
    """
    with np.errstate(all="ignore"):
        if family.outputs == 1:
            free = np.concatenate([part.eta.T, -part.eta.T], axis=1)
            found = margins.balance(free, np.tile(part.spread.T, 2), np.minimum(free, 0))[0]
            return log_softmax(-margins.loss(found).reshape(2, -1).T)
        softmax = cast(Softmax, family)
        maps = labels.centred_contrasts(softmax.contrasts, log_probs := softmax.log_probs(part.eta))
        fits = labels.Labels.of(log_probs, maps @ part.spread @ maps.mT)
        found = fits.balance(fits.offset, 1.0, fits.offset, _ACCURACY)[0]
        return log_softmax(-labels.loss(found).reshape(log_probs.shape))


def _loss(problem: Problem, found: NewtonFit) -> float:
    """SMP's left-out loss, blended with ridge's as far as the groups lower the sample's effective size.

    SMP hedges against the pull of one row, which makes up for too little shrinkage only if rows come singly.
    """
    share = effective_rows(problem) / problem.n

    def observed(part: LeftOut) -> float:
        own = _virtual_log_probs(problem.family, part)[np.arange(len(part.y)), part.y]
        if share < 1:
            own += (1 - share) * (problem.family.log_prob(part.eta, part.y) - own)
        return part.total(own)

    return -leave_out(problem, found, observed)


def _count_loss(problem: Problem, found: NewtonFit) -> float:
    """SMP's left-out loss in its Gaussian form: the deviance over k², plus log k, for k = 1 + q·curvature.

    As for classes, the hedge counts only as far as rows come singly.
    """
    family, share = problem.family, effective_rows(problem) / problem.n

    def observed(part: LeftOut) -> float:
        best = family.log_prob(np.log(np.maximum(part.y, 1e-12))[:, None], part.y)
        eta = np.minimum(part.eta, 300)
        k = 1 + share * part.spread[:, 0, 0] * family.curvature(eta)[:, 0, 0]
        return part.total((best - family.log_prob(eta, part.y)) / k**2 + np.log(k) - best)

    return leave_out(problem, found, observed)


def _variance(spread: np.ndarray, n: float) -> np.ndarray:
    """A little under SMP's variance over σ², which is at least (1 + q)²/(1 + q/(n + 1)) for q = `spread`.

    Errors grow only as 1 + q. With the power 2, σ would be too small for queries of low leverage.
    """
    return (1 + spread) ** 2 / np.sqrt(np.sqrt(1 + spread)) / (1 + spread / (n + 1))


def settle(
    problem: Problem, lam: float | str, x_bound: float | None, noise_scale: float | str = 1.0
) -> Problem:
    """The problem at SMP's λ and σ."""
    if lam == 0 and not (problem.design.linear or problem.family.quadratic):
        raise InputError('With a kernel, classes and counts need a penalty. Give a positive lam, or "auto".')
    loss = _count_loss if problem.family.response == "count" else _loss
    return settle_lam(problem, lam, x_bound, noise_scale, Criterion(loss, _variance))


def calibration(problem: Problem, found: NewtonFit | None = None) -> float:
    """The factor on SMP's log odds that best predicts the left-out rows, shrunk towards a usual one."""
    found = found or newton.fit(problem, tol=1e-4)

    def losses(part: LeftOut) -> np.ndarray:
        log_probs = _virtual_log_probs(problem.family, part).T
        below = np.ascontiguousarray(log_probs - log_probs.max(axis=0))
        normalisers = [part.total(np.log(np.exp(factor * below).sum(axis=0))) for factor in _FACTORS]
        return normalisers - _FACTORS * part.total(below[part.y, np.arange(len(part.y))])

    prior = np.log(_FACTORS / _USUAL_FACTOR) ** 2 / (2 * _FACTOR_SPREAD**2)
    return float(
        _FACTORS[np.argmin(prior + leave_out(problem, found, losses) * (effective_rows(problem) / problem.n))]
    )
