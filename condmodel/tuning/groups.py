"""Rows that are not independent: how many independent ones they are worth, and which are copies.

With `groups`, the settings are tuned for a new group:

- Whole groups are left out, in the search, in σ and in the calibration. It still takes one fit for each λ.
- The marginal likelihood takes rows for independent, so ridge's left-out loss replaces it.
- Losses are divided by the design effect, which is the factor by which the groups raise the variance of y's
  mean. SMP's loss is blended with ridge's, with the weight 1 over that factor on its own.
- In the shape of the prior, n·R² is divided by its own design effect.

On labels of pure noise with five near copies of each subject, the loss on new subjects is then that of one
row a subject.

A real response does not repeat by chance. So where equal rows of X never differ in y, and there are under 50
distinct values of y for each column, the copies of a row are left out together and count once in the marginal
likelihood.
"""

import numpy as np
from scipy.sparse import csc_array

from condmodel.problem import Problem

_ROWS_A_COLUMN = 50  # with more distinct rows than this, a row's copies hardly help to predict it


def group_sums(problem: Problem, terms: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
    """Each group's weighted sum of its rows' terms, (rows, columns), each times its factor."""
    rows = len(terms)
    entries = problem.weigh(np.ones(rows) if factors is None else factors)
    return csc_array((entries, problem.groups, np.arange(rows + 1))) @ terms


def effective_rows(problem: Problem) -> float:
    """n over the design effect: the factor by which the groups raise the variance of the response's mean."""
    if problem.groups is None:
        return problem.n
    y = problem.y[:, None]
    values = (y == np.unique(y) if problem.family.response == "class" else y).astype(float)
    values -= problem.mean(values)
    apart, together = problem.n * problem.mean_squares(values).sum(), np.sum(group_sums(problem, values) ** 2)
    return problem.n * apart / together if together > apart else problem.n


def copies(problem: Problem) -> np.ndarray | None:
    """Group codes that join equal rows, if some rows repeat and never with another response.

    A real response does not repeat by chance. Taken for new rows, the copies would show that it has no noise.
    """
    most = _ROWS_A_COLUMN * problem.Z.shape[1]
    distinct = np.count_nonzero(np.diff(np.sort(problem.y[: 2 * most]))) + 1
    if distinct > most or (distinct == len(problem.y) and problem.weights is None):
        return None
    keys = problem.Z @ np.sin(np.arange(1, problem.Z.shape[1] + 1) ** 2)
    order = np.argsort(keys)
    new = np.diff(keys[order]) > 1e-12 * np.abs(keys).max()
    if new.all() and (problem.weights is None or problem.weights.max() <= 1):
        return None
    if not new.any() or np.diff(problem.y[order])[~new].any() or len(np.unique(problem.y)) > most:
        return None
    codes = np.empty(len(keys), int)
    codes[order] = np.append(0, np.cumsum(new))
    return codes
