"""The shape of the penalty or prior under the "auto" settings, learnt from the training rows.

For classes, it is lighter on columns plainly related to the class, and may be along directions in which they
vary together. It is a linear map of the columns, so that the equations keep their isotropic form.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from condmodel.fitting.products import weighted_gram
from condmodel.problem import Problem
from condmodel.tuning.groups import group_sums

_LARGEST_RATIO = 20.0
_MANY_COLUMNS = 160  # from here the correlations are taken in float32
NOVELTY = 4.0  # standard deviations: about the step of a dummy that is 1 in one row of fifteen
_ISOTROPIC_SHARE = 0.1  # keeps directions that the training rows do not explore uncertain


def _relevance(problem: Problem, columns: np.ndarray, count: int) -> np.ndarray:
    """1 + (n·R² − t)/3 for each standardised column, kept between 1 and 20.

    R² is that of the column with the class, and t is the n·R² that the best of `count` unrelated columns
    would reach. That threshold keeps noise from being favoured, however wide the table. With groups,
    n·R² is divided by the factor by which they raise it for an unrelated column.
    """
    members = [problem.weigh(problem.y == label) for label in np.unique(problem.y)]
    association = sum((member @ columns) ** 2 / member.sum() for member in members)
    if problem.groups is not None:
        squares = np.zeros(columns.shape[1])
        for member in members:
            share = member.sum() / problem.n
            squares += np.sum(group_sums(problem, columns, (member > 0) - share) ** 2, axis=0) / share
        association /= np.maximum(squares / (problem.n * max(1, len(members) - 1)), 1)
    return np.clip(1 + (association - chdtri(max(1, len(members) - 1), 1 / count)) / 3, 1, _LARGEST_RATIO)


def _correlated(problem: Problem, count: int) -> Problem:
    """The problem with a prior covariance proportional to C + 0.1·I, C being that of the columns."""
    shares = problem.weigh(np.full((len(problem.y), 1, 1), 1 / problem.n))
    values, vectors = np.linalg.eigh(weighted_gram(problem.Z[:, 1:], shares, count >= _MANY_COLUMNS))
    variances = values + _ISOTROPIC_SHARE
    mixing = (vectors * np.sqrt(variances * count / (values @ variances))) @ vectors.T
    Z = np.empty_like(problem.Z)
    Z[:, 0] = problem.Z[:, 0]
    np.matmul(problem.Z[:, 1:], mixing, out=Z[:, 1:])
    return replace(problem, design=replace(problem.design, mixing=mixing), Z=Z)


def _varying(problem: Problem, columns: np.ndarray) -> np.ndarray:
    """1 for each standardised column that is not constant, else 0."""
    return (problem.mean_squares(columns) > 0.5).astype(float)


def _reweighted(problem: Problem, factors: np.ndarray) -> Problem:
    design, Z = problem.design.reweighted(problem.Z, factors)
    if problem.family.quadratic and not factors.all():
        design = replace(design, novelty=NOVELTY)
    return replace(problem, design=design, Z=Z)


def without_constants(problem: Problem) -> Problem:
    """The problem on standardised columns, with the weight 0 on those that are constant."""
    return _reweighted(problem, _varying(problem, problem.design.columns(problem.Z)))


def shapes(problem: Problem) -> list[Problem]:
    """The problem on each design that is worth trying. Each keeps its columns' mean square.

    A column constant in training has no unit, so it gets the weight 0. The rest needs centred columns.
    Correlations are too noisy with fewer rows than half the columns, and idle with a hundred rows a column.
    """
    design = problem.design
    classes = problem.family.response == "class"
    if classes and design.intercept and problem.offset is not None:
        problem = problem.centred_at(-float(problem.mean(problem.offset)))
    if not (design.standardized and design.linear):
        if not design.intercept:
            return [problem]
        design, Z = design.centred(problem.Z, problem.mean(problem.Z))  # the intercept's prior is about there
        return [replace(problem, design=design, Z=Z)]
    columns = design.columns(problem.Z)
    factors = _varying(problem, columns)
    count = int(factors.sum())
    shaped = classes and design.intercept and count > 1
    if shaped:
        variances = factors * _relevance(problem, columns, count)
        factors = np.sqrt(variances * count / variances.sum())
    weighted = _reweighted(problem, factors)
    if shaped and design.basis is None and len(factors) / 2 <= problem.n <= 100 * count:
        return [weighted, _correlated(weighted, count)]
    return [weighted]
