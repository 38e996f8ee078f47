"""What an unknown cell may have held, given the rest of its row.

Its best guess is linear in the row's known cells, by a ridged covariance that EM fits to the training rows.
Its plausible values are that guess plus the errors that it makes on training rows, each left out in turn.
A level that training never saw is instead one more draw from the population of levels: see `_new_level`.

- A missing cell is guessed from the row's other cells, by a ridge regression fitted by EM to at most 2,000
  training rows. Its completions add the errors that the guess makes on those rows, each left out in turn.
  Past 400 encoded columns the guess is the column's mean.
- An unseen level is one more draw from the population of levels. With L levels whose effects have the
  standard deviation s, its effect varies as s·√(1 + 1/L) times Student's t on L − 1 degrees of freedom, and
  at least 3.
- Completions stand for slices of those errors, thinner in the tails. Where their laws are narrow and far
  apart they are blurred, so that no value between them is all but impossible.

A row gets a mixture of the laws at up to 20 completions. In training a gap takes its guess alone, as it does
in `leverage` and `virtual_fits`.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import ndtr
from scipy.stats import chi2

COMPLETIONS = 20
# Completions stand for slices of the errors, in the order of their effect on y. The tails' slices are thin.
_EDGES = np.r_[0, ndtr(np.linspace(-2.4, 2.4, COMPLETIONS - 1)), 1]
_EM_STEPS = 8
_MOST_PREDICTORS = 400  # in a wider matrix, a guess is the column's mean
_LEVEL_DRAWS = 1024
_LEAST_DEGREES = 3  # with fewer, a new level's effect would have no variance


def patterns(marks: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each distinct row of `marks` that is not all zero, and the rows at which it stands."""
    rows = np.flatnonzero(marks.any(axis=1))
    keys = np.ascontiguousarray(marks[rows]).view(f"V{marks.shape[1] * marks.itemsize}").ravel()
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1
    for same in np.split(rows[order], starts) if len(rows) else []:
        yield marks[same[0]], same


class Donors:
    """Training rows with NaN in their gaps. `source` is the user's column behind each of their columns."""

    def __init__(self, values: np.ndarray, y: np.ndarray, weights: np.ndarray, source: np.ndarray) -> None:
        self.y, self.weights, self.source = y, weights, source
        known = ~np.isnan(values)
        first = np.nan_to_num(values[known.argmax(axis=0), np.arange(values.shape[1])])
        Z = values - first  # so that a constant column is exactly zero
        reach = np.fmax.reduce(np.abs(Z), axis=0, initial=0)
        Z /= np.where(reach > 0, reach, 1)  # so that squares neither overflow nor vanish
        totals = np.maximum(weights @ known, np.finfo(float).tiny)
        mean = weights @ np.where(known, Z, 0) / totals
        spread = np.sqrt(weights @ np.where(known, Z - mean, 0) ** 2 / totals)
        self.centre, self.spread = first + mean * reach, np.where(spread > 0, spread * reach, 1)
        self.Z = (values - self.centre) / self.spread

    def guess(self, values: np.ndarray) -> np.ndarray:
        """Rows with each NaN replaced by its best guess."""
        guesses = _guess((values - self.centre) / self.spread, self._model[1], self.weights)[0]
        return np.where(np.isnan(values), self.centre + self.spread * guesses, values)

    def errors(self, unknown: np.ndarray, levels: dict[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Plausible errors of the guesses at the columns `unknown`, one a row, and their weights.

        For each source whose level is new, `levels` has the indicators of its known levels.
        """
        errors = self._left_out_errors(unknown) * self.spread[unknown]
        weights = self.weights / self.weights.sum()
        if levels:
            rng = np.random.default_rng(0)
            errors = errors[rng.choice(len(errors), _LEVEL_DRAWS, p=weights)]
            weights = np.full(_LEVEL_DRAWS, 1 / _LEVEL_DRAWS)
            for source, known in levels.items():
                errors[:, self.source[unknown] == source] = _new_level(known, rng)
        errors -= weights @ errors
        return _representatives(errors, weights, errors @ (self._effects / self.spread)[unknown])

    @cached_property
    def _model(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows with their gaps guessed, and the inverse of their ridged covariance."""
        (filled, missed), width, total = (
            _guess(self.Z, None, self.weights),
            self.Z.shape[1],
            self.weights.sum(),
        )
        if width > _MOST_PREDICTORS:
            return filled, None
        ridge = np.eye(width) * max(width / 2, 1e-8 * total)
        for _ in range(_EM_STEPS if np.isnan(self.Z).any() else 1):
            precision = total * np.linalg.inv((filled.T * self.weights) @ filled + missed + ridge)
            filled, missed = _guess(self.Z, precision, self.weights, learning=True)
        return filled, precision

    @cached_property
    def _effects(self) -> np.ndarray:
        """Rough slopes of y, which only put errors in order."""
        filled, precision = self._model
        slopes = (self.weights * (self.y - np.average(self.y, weights=self.weights))) @ filled
        slopes = slopes if precision is None else precision @ slopes
        return slopes / np.abs(slopes).max() if slopes.any() else np.ones(len(slopes))

    @cached_property
    def _pulls(self) -> tuple[np.ndarray, np.ndarray]:
        filled, precision = self._model
        pulls = filled @ precision
        return pulls, np.vecdot(pulls, filled)

    def _left_out_errors(self, unknown: np.ndarray) -> np.ndarray:
        filled, precision = self._model
        errors = filled[:, unknown]
        if precision is not None:
            pulls, lengths = self._pulls[0][:, unknown], self._pulls[1]
            errors = pulls @ np.linalg.inv(precision[np.ix_(unknown, unknown)])
            leverage = (lengths - np.vecdot(pulls, errors)) * np.minimum(self.weights, 1) / self.weights.sum()
            errors /= 1 - np.minimum(leverage, 0.9)[:, None]
        # A row that lacks a cell has no error of its own there, so it borrows one.
        sources = self.source[unknown]
        for source in np.unique(sources):
            own = np.flatnonzero(sources == source)
            lacks = np.isnan(self.Z[:, unknown[own[0]]])
            if lacks.any() and not lacks.all():
                shares = np.cumsum(self.weights * ~lacks)
                lenders = np.searchsorted(shares, shares[-1] * (np.arange(lacks.sum()) + 0.5) / lacks.sum())
                errors[np.ix_(lacks, own)] = errors[np.ix_(lenders, own)]
        return errors


def _guess(
    Z: np.ndarray, precision: np.ndarray | None, weights: np.ndarray, learning: bool = False
) -> tuple[np.ndarray, np.ndarray | float]:
    """Conditional means in the gaps and, if `learning`, the weighted sum of the conditional covariances."""
    gaps = np.isnan(Z)
    filled = np.where(gaps, 0, Z)
    if precision is None:
        return filled, 0.0
    missed = np.zeros(precision.shape)
    for pattern, rows in patterns(gaps):
        unknown = np.flatnonzero(pattern)
        lines = precision[unknown]
        covariance = np.linalg.inv(lines[:, unknown])
        filled[rows[:, None], unknown] = -filled[rows] @ lines.T @ covariance
        if learning:
            missed[unknown[:, None], unknown] += weights[rows].sum() * covariance
    return filled, missed


def _new_level(known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random blends of L known levels, less their mean.

    Whatever the levels' effects are, with standard deviation s, a blend's effect is s·√(1 + 1/L) times
    Student's t on L − 1 degrees of freedom: the law of one more draw from a normal population.
    """
    count, half = len(known), _LEVEL_DRAWS // 2
    degrees = max(count - 1, _LEAST_DEGREES)
    spread = chi2.ppf((np.arange(half) + 0.5) / half, degrees) / degrees
    # Whitened, so that the draws have the same variance in every direction.
    normal = np.linalg.qr(rng.standard_normal((half, count)))[0] * np.sqrt(half)
    blends = normal @ (known - known.mean(axis=0)) * np.sqrt((1 + 1 / count) / (count - 1) / spread)[:, None]
    return np.vstack([blends, -blends])


def _representatives(
    errors: np.ndarray, weights: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A few centred errors and their weights, whose effects have the quantiles and variance of all."""
    if len(errors) <= COMPLETIONS:
        return errors, weights
    order = np.argsort(effects, kind="stable")
    middles = np.searchsorted(np.cumsum(weights[order]), (_EDGES[1:] + _EDGES[:-1]) / 2)
    chosen, slot = np.unique(order[np.minimum(middles, len(order) - 1)], return_inverse=True)
    shares = np.bincount(slot, np.diff(_EDGES))
    kept = shares @ (effects[chosen] - shares @ effects[chosen]) ** 2
    wanted = weights @ effects**2
    stretch = np.sqrt(wanted / kept) if kept > wanted / 100 else 1.0
    return (errors[chosen] - shares @ errors[chosen]) * stretch, shares
