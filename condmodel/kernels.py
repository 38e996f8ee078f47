"""Kernels on the rows of two matrices: Matérn's, and an additive one.

`matern` and `additive` are functions k(A, B), with k(x, x) of order one on standardised columns. The other
functions are their parts, for callers that learn a scale for each column.

With a number for `lam` or `prior_scale`, "matern" is Matérn 5/2 of length √d. "additive" is the mean over
columns of ab + Σₖ 2 cos(πkΦ(a)) cos(πkΦ(b))/k², k ≤ 6. With "auto", the first learns a length for each
column, and the second a height for each column and one for the curves, by a Gaussian process's marginal
likelihood on up to 500 distinct rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

FREQUENCIES = 6
_KNOTS = 256


def _scaled_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """√5 ‖a − b‖, from one matrix product."""
    left = np.column_stack([A, np.vecdot(A, A), np.ones(len(A))])
    right = np.column_stack([-10 * B, np.full(len(B), 5), 5 * np.vecdot(B, B)])
    squares = left @ right.T
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def matern_and_slope(A: np.ndarray, B: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matérn 5/2 at unit length, k = (1 + r + r²/3)e⁻ʳ with r = √5‖a − b‖, and the slope (1 + r)e⁻ʳ.

    The derivative of k in ‖a − b‖² is −5/6 of the slope.
    """
    r = _scaled_distances(A, B)
    np.minimum(r, 200, out=r)  # subnormal numbers are slow
    slope = np.exp(-r)
    product = r * slope
    slope += product
    r *= product
    r /= 3
    r += slope
    return r, slope


def matern(A: np.ndarray, B: np.ndarray, length: float | np.ndarray | None = None) -> np.ndarray:
    """Matérn 5/2. `length` is one number or one for each column, and by default √columns."""
    length = np.sqrt(A.shape[1]) if length is None else length
    return matern_and_slope(A / length, B / length)[0]


def cosines(levels: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """√2 cos(πku)/k, at levels u in [0, 1]. Over k = 1, 2, … these make a Brownian motion less its mean."""
    return np.cos(levels * (np.pi * frequencies)) * (np.sqrt(2) / frequencies)


def additive_features(A: np.ndarray) -> np.ndarray:
    """The features whose inner product is `additive`."""
    curves = cosines(ndtr(A)[..., None], np.arange(1, FREQUENCIES + 1))
    return np.hstack([A, curves.reshape(len(A), A.shape[1] * FREQUENCIES)]) / np.sqrt(A.shape[1])


def additive(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """The mean over columns of ab + Σₖ 2 cos(πkΦ(a)) cos(πkΦ(b))/k²: a line and a curve in each column."""
    return additive_features(A) @ additive_features(B).T


@dataclass(frozen=True)
class Ranks:
    """Takes each column to its level in [0, 1] among the training rows. Ties share their middle level."""

    knots: tuple[np.ndarray, ...]
    levels: tuple[np.ndarray, ...]

    @classmethod
    def fit(cls, X: np.ndarray) -> "Ranks":
        columns = np.sort(X, axis=0).T
        picks = np.linspace(0, len(X) - 1, min(len(X), _KNOTS)).astype(int)
        knots = tuple(np.unique(column[picks]) for column in columns)
        levels = tuple(
            (column.searchsorted(at) + column.searchsorted(at, "right")) / (2 * len(X))
            for column, at in zip(columns, knots, strict=True)
        )
        return cls(knots, levels)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        levels = np.empty(X.shape)
        for column, table in enumerate(zip(self.knots, self.levels, strict=True)):
            levels[:, column] = np.interp(X[:, column], *table)
        return levels
