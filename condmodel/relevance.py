"""Column weights for the "auto" settings: a lighter penalty on columns plainly related to the class."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from condmodel.families import Gaussian
from condmodel.problem import Problem

_LARGEST_RATIO = 20.0
_RISE = 3.0


def _association(problem: Problem, columns: np.ndarray) -> tuple[np.ndarray, int]:
    """n·R² of the class with each standardised column, and its χ² degrees of freedom if unrelated."""
    y = problem.y
    members = [y == label for label in np.unique(y)]
    return sum((member @ columns) ** 2 / member.sum() for member in members), max(1, len(members) - 1)


def weigh_columns(problem: Problem) -> Problem:
    """Rescale the columns of a standardised design. The result owns its Z.

    A column constant in training has no unit, so it gets the weight 0. For classes, with an intercept,
    another gets 1 + (n·R² − t)/3, kept between 1 and 20, where t is what the best of as many unrelated
    columns would reach. That threshold keeps noise from being favoured, however wide the table.
    """
    design = problem.design
    if not design.standardized:
        return replace(problem, Z=problem.Z.copy())
    columns = design.columns(problem.Z)
    factors = (np.einsum("ij,ij->j", columns, columns) > 0.5).astype(float)  # the sums are 0 or n
    if design.intercept and factors.any() and not isinstance(problem.family, Gaussian):
        association, freedom = _association(problem, columns)
        count = factors.sum()
        factors *= np.clip(1 + (association - chdtri(freedom, 1 / count)) / _RISE, 1, _LARGEST_RATIO)
        factors *= np.sqrt(count / (factors @ factors))
    design, Z = design.reweighted(problem.Z, factors)
    return replace(problem, design=design, Z=Z)
