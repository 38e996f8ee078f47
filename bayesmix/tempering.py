"""The prior's tuning, and a likelihood that does not count the rows of one subject as independent.

The design effect is the ratio of the clustered sandwich variance of the fitted values to that of independent
rows, and at least 1. It is k for k copies of each row, and it is one number for all the coefficients. Exact
copies of rows with a real response are taken for groups unasked.
"""

from dataclasses import replace

import numpy as np

from condmodel import limits
from condmodel.fitting import newton
from condmodel.limits import MAX_SAMPLED
from condmodel.problem import Problem
from condmodel.tuning.auto import settle_prior
from condmodel.tuning.groups import copies, group_sums


def design_effect(problem: Problem) -> float:
    """The factor, at least 1, by which the groups raise the variance of the fitted values.

    It is the ratio of the clustered sandwich to that of independent rows: k, for k copies of each row.
    """
    found = newton.fit(problem)
    slopes = problem.family.gradient(problem.predictor(found.theta), problem.y)
    scores = (problem.Z[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)
    scores = scores @ found.whitener().reshape(scores.shape[1], -1)
    apart = problem.weigh(np.sum(scores**2, axis=1)).sum()
    return max(1.0, float(np.sum(group_sums(problem, scores) ** 2) / apart)) if apart > 0 else 1.0


def settle(
    problem: Problem, prior_scale: float | str, noise_scale: float | str = 1.0
) -> tuple[Problem, float]:
    """The problem under its prior, and the design effect by which its weights were divided.

    With a number for `prior_scale`, the likelihood is left as it is.
    """
    limits.check(
        "parameters to sample", problem.Z.shape[1] * problem.family.outputs, MAX_SAMPLED
    )  # before tuning
    settled, groups = settle_prior(problem, prior_scale, noise_scale), problem.groups
    if prior_scale != "auto":
        return settled, 1.0
    if groups is None and problem.family.response == "real" and problem.weights is None:
        groups = copies(problem)
    if groups is None or (effect := design_effect(replace(settled, groups=groups))) == 1:
        return settled, 1.0
    weights = problem.weigh(np.full(len(problem.y), 1 / effect))
    return settle_prior(replace(problem, weights=weights, groups=groups), prior_scale, noise_scale), effect
