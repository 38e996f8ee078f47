"""How closely one column follows the target: a copy, a near copy, or no more than chance would.

A column that could be either a leak or the main predictor stops the run, until `--drop` or `--keep` names it.
That is one which:

- has a correlation of 0.99 with the target or on the log scale of either, or of 0.999 in ranks, unless it is
  a date, a year, or a factor with up to 20 repeated settings;
- equals the target in most rows, cuts it into bands that abut, or adds or multiplies up to it with other
  columns;
- alone gives the class of all or nearly all rows, by its values or by being filled in, or marks exactly one
  class;
- counts the rows or looks like a split's flag, while the target changes with it.

A table's only predictor is used without that question.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from compare.tables.target import TargetValues

Values: TypeAlias = np.ndarray | pd.Categorical

_FEWEST_ROWS = 12  # below this, agreement may well be chance
_MOST_ROWS = 5_000  # a random sample of this many shows any strong relation
_MOST_SETTINGS = 20
_MOST_SUMMANDS = 200  # in a wider table the search would cost more than the reading
_CORRELATION, _RANK_CORRELATION = 0.99, 0.999  # a steep law can keep the order of ranks, and be no copy
# A near copy of classes makes this share of the errors of always naming the commonest one. Measurements that
# all but separate classes are ordinary, as in Fisher's irises, so they have a higher bar than labels.
_ERRORS_OF_LABELS, _ERRORS_OF_MEASUREMENTS = 1 / 8, 1 / 50


@lru_cache(maxsize=1)
def _sample(rows: int) -> np.ndarray | slice:
    if rows <= _MOST_ROWS:
        return slice(None)
    return np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)


@lru_cache(maxsize=1)
def _partners(rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)


def _pairs(values: Values, y: np.ndarray) -> tuple[Values, np.ndarray]:
    present = ~pd.isna(values)
    return values[present], y[present]


def is_copy(values: Values, response: TargetValues) -> bool:
    """Whether the filled cells are the target's own numbers, or its classes under other names."""
    rows = _sample(len(values))
    return _copies(values[rows], response.y[rows], response) and _copies(values, response.y, response)


def _copies(values: Values, y: np.ndarray, response: TargetValues) -> bool:
    values, y = _pairs(values, y)
    if len(y) < _FEWEST_ROWS:
        return False
    if response.classes is None:
        return not isinstance(values, pd.Categorical) and np.abs(values - y).max() < 1e-6 * (
            y.max() - y.min()
        )
    if not isinstance(values, pd.Categorical) and _exceeds(values, len(response.classes)):
        return False
    codes, levels = pd.factorize(values)
    return (
        len(levels) <= len(response.classes)
        and _rare_rows(y) >= 5
        and np.array_equal(codes, pd.factorize(y)[0])
    )


def _exceeds(values: np.ndarray, count: int) -> bool:
    """A quick look at whether there are more than `count` different numbers."""
    return len(set(values[: 4 * count].tolist())) > count


def _rare_rows(codes: np.ndarray) -> int:
    """How many rows lack the commonest code."""
    return len(codes) - np.bincount(codes).max()


def chance(values: Values, response: TargetValues) -> float:
    """The p-value of no relation to the target: a χ² test on the ranks of numbers, and on levels."""
    rows = _sample(len(values))
    values, y = _pairs(values[rows], response.y[rows])
    first, second = _basis(values), _basis(y if response.classes is None else pd.Categorical(y))
    freedom = first.shape[1] * second.shape[1]
    return float(chdtrc(freedom, (len(y) - 1) * np.sum((first.T @ second) ** 2))) if freedom else 1.0


def _basis(values: Values) -> np.ndarray:
    """Orthonormal contrasts: among the levels of a column that has few, or else along its ranks."""
    codes, levels = pd.factorize(values)
    if isinstance(values, pd.Categorical) or len(levels) <= 10:
        columns = codes[:, None] == np.arange(1, len(levels))
    else:
        columns = _ranks(values)[:, None]
    return np.linalg.qr(columns - columns.mean(axis=0))[0]


def _ranks(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]


def near_copy(values: Values, response: TargetValues) -> str | None:
    """In words, how the column all but settles the target, or None if it does not."""
    rows = _sample(len(values))
    values, y = values[rows], response.y[rows]
    missing = pd.isna(values)
    if response.classes is not None and missing.any() and _names_classes(pd.Categorical(missing), y):
        return "is filled in for one class and hardly ever for the other"
    values, y = _pairs(values, y)
    if len(y) < _FEWEST_ROWS or y.min() == y.max():
        return None
    if response.classes is not None:
        if _names_classes(values, y):
            return "alone gives the class of all or nearly all rows"
        return "marks exactly the rows of one class" if _marks_one_class(values, y) else None
    if not isinstance(values, pd.Categorical) and _moves_with(values, y) and not _is_factor(values, y):
        telling = y != np.median(y)  # zeros that both columns share show little
        if telling.sum() >= _FEWEST_ROWS and np.mean(values[telling] == y[telling]) >= 0.8:
            return "equals the target in most rows"
        scales = [(values, y, _CORRELATION), (_ranks(values), _ranks(y), _RANK_CORRELATION)]
        scales += [(np.log(values), y, _CORRELATION)] if values.min() > 0 else []
        scales += [(values, np.log(y), _CORRELATION)] if y.min() > 0 else []
        for first, second, bar in scales:
            if (correlation := _correlation(first, second)) >= bar:
                return f"follows the target almost exactly (correlation {correlation:.4f})"
    return "divides the target's range into bands, or fixes its value" if _makes_bands(values, y) else None


def formula(columns: Mapping[str, Values], response: TargetValues) -> tuple[list[str], str]:
    """The columns that give the target up to rounding, and whether they "add" or "multiply" up to it."""
    rows = _sample(len(response.y))
    if response.classes is not None:
        return [], ""
    numbers = {
        name: values[rows] for name, values in columns.items() if not isinstance(values, pd.Categorical)
    }
    numbers = {name: values for name, values in numbers.items() if np.isnan(values).mean() < 0.1}
    if not 2 <= len(numbers) <= _MOST_SUMMANDS:
        return [], ""
    cells = np.column_stack([*numbers.values(), response.y[rows]])
    cells, names = cells[~np.isnan(cells).any(axis=1)], np.array(list(numbers))
    if len(cells) < len(numbers) + _FEWEST_ROWS:
        return [], ""
    if (terms := _terms(cells, 0.005)).any():
        return names[terms].tolist(), "adds"
    cells = cells[cells[:, -1] > 0]
    positive = (cells > 0).all(axis=0)
    if positive.sum() < 3 or len(cells) < positive.sum() + _FEWEST_ROWS:
        return [], ""
    return names[positive[:-1]][_terms(np.log(cells[:, positive]), 0.02)].tolist(), "multiplies"


def _terms(cells: np.ndarray, slack: float) -> np.ndarray:
    """Which columns make up the last: in whole multiples, within `slack` of its range, or else exactly."""
    cells = cells - cells.mean(axis=0)
    X, y, scale = cells[:, :-1], cells[:, -1], np.maximum(np.ptp(cells[:, :-1], axis=0), 1e-300)
    weights = np.linalg.lstsq(X / scale, y)[0] / scale
    for tried, bar in (np.clip(np.round(weights), -2, 2), slack), (weights, 1e-4):
        if np.ptp(y - X @ tried) < bar * np.ptp(y):
            return np.abs(tried) * scale > bar * np.ptp(y)
    return np.zeros(len(weights), bool)


def _moves_with(values: np.ndarray, y: np.ndarray) -> bool:
    """A quick look at Kendall's τ, on random pairs of rows, which rules out most columns."""
    other = _partners(len(y))
    signs = np.sign(values - values[other]) * np.sign(y - y[other])
    return abs(signs.sum()) >= 0.4 * np.count_nonzero(signs) and values.max() > values.min()


def _is_factor(values: np.ndarray, y: np.ndarray) -> bool:
    """A few settings, each tried several times, are too coarse to copy a finely varying target."""
    levels = len(pd.unique(values))
    return levels <= _MOST_SETTINGS and 2 * levels <= len(pd.unique(y))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    with np.errstate(invalid="ignore"):  # the logs of close numbers may be constant
        first, second = ((values - values.mean()) / np.ptp(values) for values in (first, second))
    return abs(first @ second) / np.sqrt((first @ first) * (second @ second))


def _makes_bands(values: Values, y: np.ndarray) -> bool:
    """Whether the column's levels are intervals of y that abut, or y is constant within each."""
    codes = pd.factorize(values)[0]
    if 2 * (codes.max() + 1) > len(y) or _rare_rows(codes) < _FEWEST_ROWS:
        return False
    if isinstance(values, pd.Categorical) and (y == y[np.unique(codes, return_index=True)[1]][codes]).all():
        return True
    order = np.argsort(y)
    changes = np.diff(codes[order]) != 0
    steps = np.diff(y[order])
    if changes.sum() != codes.max() or not steps[changes].all():
        return False
    # A cut leaves a step like its neighbours. A strong effect leaves a wide gap.
    steps, changes = steps[steps > 0], changes[steps > 0]
    near = np.convolve(steps * ~changes, np.ones(11))[5:-5][changes]
    count = np.convolve(~changes, np.ones(11))[5:-5][changes]
    return bool(np.mean(steps[changes] * count <= 5 * near) > 0.5)


def _names_classes(values: Values, y: np.ndarray) -> bool:
    """Whether the best rule on this column makes hardly any errors, each part of the rule counting as one."""
    baseline, classes = _rare_rows(y), np.count_nonzero(np.bincount(y))
    if baseline < 8:
        return False
    is_text = isinstance(values, pd.Categorical)
    # In the order of the values, each error changes the class twice at most. That rules out most columns.
    if not is_text and np.count_nonzero(np.diff(y[values.argsort()])) > baseline / 4 + 2 * classes:
        return False
    codes = np.unique(pd.factorize(values)[0] if is_text else values, return_inverse=True)[1]
    counts = np.zeros((codes.max() + 1, y.max() + 1), int)
    np.add.at(counts, (codes, y), 1)
    errors = len(y) - counts.max(axis=1).sum()
    if len(counts) <= 2 * classes:
        return errors <= _ERRORS_OF_LABELS * baseline
    if is_text:
        return errors + np.sum(counts.sum(axis=1) == 1) / 2 <= _ERRORS_OF_MEASUREMENTS * baseline
    thresholds = np.count_nonzero(np.diff(counts.argmax(axis=1)))
    return errors + max(int(thresholds - classes) + 1, 0) / 2 <= _ERRORS_OF_MEASUREMENTS * baseline


def _marks_one_class(values: Values, y: np.ndarray) -> bool:
    """Whether the column is a dummy of the target."""
    if not isinstance(values, pd.Categorical) and _exceeds(values, 2):
        return False
    codes, levels = pd.factorize(values)
    if len(levels) != 2 or _rare_rows(codes) < _FEWEST_ROWS:
        return False
    return any(np.array_equal(codes == code, y == y[np.argmax(codes == code)]) for code in (0, 1))
