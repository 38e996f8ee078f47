"""The design of a kernel: coordinates in the span of the training rows, and one direction for each query.

With K = VΛV' the kernel's matrix on the landmark rows, a row's coordinates are φ = k(x, landmarks) V/√Λ, and
its last column is √(k(x, x) − ‖φ‖²). While the landmarks span the training rows, every inner product that a
fit needs is exact. Past that, φ is Nyström's low-rank form.

There are 1,000 landmarks, and a query far from them still gets a wide law. A tuned, named kernel also drops
directions too weak for the rows to show. The mixture integrates a query's own direction in closed form for
numbers, by quadrature for counts, and over its draws for classes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from condmodel.blocks import row_blocks
from condmodel.design import ColumnMap, freeze
from condmodel.errors import InputError
from condmodel.problem import Problem

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]

MAX_LANDMARKS = 1_000
_SLACK = 1e-6  # a relative asymmetry, or a negative eigenvalue, that a function's rounding can explain
_IN_SPAN = 1e-10  # of k(x, x): a smaller remainder is rounding
_USUAL_SHARE = 0.9  # of the training rows, whose remainders count as noise
_NOT_DEFINITE = "`kernel` is not positive semi-definite, so it is no inner product: "
NO_COEFFICIENTS = (
    "With a kernel, the fit is not linear in the columns, so it has no coefficients. "
    "Compare predictions at rows of your choice, or set kernel=None."
)


def _evaluated(kernel: Kernel, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """k(A, B), of the right shape and finite."""
    wanted = f"`kernel` must take arrays of shapes {A.shape} and {B.shape} to a matrix of {len(A), len(B)}"
    try:
        with np.errstate(all="ignore"):
            K = np.asarray(kernel(A.copy(), B.copy()))
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{wanted}, but it raised {type(error).__name__}: {error}") from error
    if K.shape != (len(A), len(B)):
        raise InputError(f"{wanted}, but its result has the shape {K.shape}.")
    if K.dtype.kind not in "biuf":
        raise InputError(f"`kernel` must give real numbers, not {K.dtype}.")
    if not np.isfinite(K).all():
        raise InputError("`kernel` gave NaN or infinity. Check its formula, and the units of the rows.")
    return K


def _spectrum(kernel: Kernel, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of k(rows, rows) that are above rounding, from the largest, and their vectors."""
    K = _evaluated(kernel, rows, rows)
    rounding = float(np.finfo(K.dtype if K.dtype.kind == "f" else float).eps)
    K, slack = K.astype(float), max(_SLACK, math.sqrt(rounding))
    size, few = np.abs(K).max(), (len(rows) + 2) // 3
    if np.abs(_evaluated(kernel, rows[:few], rows) - K[:few]).max() > slack * size:
        raise InputError(
            "`kernel` gives one pair of rows different values in different calls. "
            "Fix its settings beforehand, so that k(a, b) depends on a and b alone."
        )
    if (gap := np.abs(K - K.T).max()) > slack * size:
        raise InputError(f"`kernel` is not symmetric: k(a, b) and k(b, a) differ by up to {gap:.3g}.")
    values, vectors = np.linalg.eigh(K)
    if values[0] < -slack * values[-1]:
        raise InputError(f"{_NOT_DEFINITE}on the training rows, it has the eigenvalue {values[0]:.3g}.")
    noise = max(max(len(rows), 64) * np.finfo(float).eps * values[-1], rounding * values[-1], -8 * values[0])
    kept = np.flatnonzero(values > noise)[::-1]
    return values[kept], vectors[:, kept]


@dataclass(frozen=True, kw_only=True)
class KernelMap(ColumnMap):
    """Z = [intercept, φ − `means`, the norm of what is left], where the kernel sees the scaled columns.

    `basis` is V/√Λ. `absorbed` is the part of each row's squared remainder that the fit has taken for noise.
    """

    kernel: Kernel
    landmarks: np.ndarray
    basis: np.ndarray
    means: np.ndarray
    absorbed: float = 0.0
    linear = False

    def __post_init__(self) -> None:
        freeze(self.centre, self.weight, self.basis, self.landmarks, self.means)

    def centred(self, Z: np.ndarray, means: np.ndarray) -> tuple["KernelMap", np.ndarray]:
        means = np.append(0, means[1:])
        return replace(self, means=self.means + means[1:-1]), Z - means

    def matrix(self, X: np.ndarray) -> np.ndarray:
        if not np.isfinite(X).all():
            raise InputError("Input X contains NaN or infinity.")
        return self.of_scaled((X - self.centre) * self.weights_at(X))

    def of_scaled(self, scaled: np.ndarray) -> np.ndarray:
        """Z, from the scaled columns."""
        first = self.first
        Z = np.empty((len(scaled), first + len(self.means) + 1))
        Z[:, :first] = self.intercept
        for block in row_blocks(len(scaled), len(self.landmarks) + scaled.shape[1]):
            inside = _evaluated(self.kernel, scaled[block], self.landmarks) @ self.basis
            whole = self._diagonal(scaled[block])
            left = whole - np.vecdot(inside, inside)
            if (left < -0.05 * whole - _SLACK * self._unit).any():
                raise InputError(f"{_NOT_DEFINITE}a row's k(x, x) is less than its other values allow.")
            left -= self.absorbed
            Z[block, first:-1] = inside - self.means
            Z[block, -1] = np.sqrt(np.where(left > _IN_SPAN * np.abs(whole), left, 0))
        return Z

    def coefficients(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise InputError(NO_COEFFICIENTS)

    @property
    def _unit(self) -> float:
        """The largest eigenvalue."""
        return 1 / (self.basis[:, 0] @ self.basis[:, 0]) if len(self.means) else 0.0

    def _diagonal(self, rows: np.ndarray) -> np.ndarray:
        some = (rows[block] for block in row_blocks(len(rows), 1, cells=64))
        return np.concatenate([_evaluated(self.kernel, part, part).diagonal() for part in some])


def _spanning(
    columns: ColumnMap, kernel: Kernel, landmarks: np.ndarray, rank: int, floor: float
) -> KernelMap:
    """The map to at most `rank` directions, along which the landmarks' mean squares are over `floor`."""
    values, vectors = _spectrum(kernel, landmarks)
    rank = min(rank, int(np.count_nonzero(values > floor * len(landmarks))))
    settings: dict[str, Any] = vars(columns) | {"basis": vectors[:, :rank] / np.sqrt(values[:rank])}
    return KernelMap(**settings, means=np.zeros(rank), kernel=kernel, landmarks=landmarks)


def _landmarks(columns: ColumnMap, kernel: Kernel, rows: np.ndarray) -> np.ndarray:
    """All the rows if they are few. Otherwise some by lot, and some by what a first few leave of each."""
    if len(rows) <= MAX_LANDMARKS:
        return rows
    rng, extra = np.random.default_rng(0), MAX_LANDMARKS // 4
    order = rng.permutation(len(rows))
    usual, others = order[: MAX_LANDMARKS - extra], order[MAX_LANDMARKS - extra :]
    first = _spanning(columns, kernel, rows[usual[:extra]], extra, 0.0)
    left = np.concatenate(
        [first.of_scaled(rows[others[block]])[:, -1] for block in row_blocks(len(others), extra)]
    )
    return rows[np.append(usual, others[np.argsort(-(left**2) / rng.exponential(size=len(left)))[:extra]])]


def in_span(problem: Problem, kernel: Kernel, rank: int, floor: float, absorbs: bool) -> Problem:
    """A linear problem, moved to at most `rank` directions of the kernel's space.

    Directions along which the rows' summed squares are under `floor` are dropped too. With `absorbs`, the
    fit will take what the training rows lose for noise, so a query keeps only the remainder beyond theirs.
    """
    columns = problem.design
    rows, places = np.unique(problem.Z[:, columns.first :], axis=0, return_inverse=True)
    design = _spanning(columns, kernel, _landmarks(columns, kernel, rows), rank, floor / problem.n)
    Z = design.of_scaled(rows)[places]
    if absorbs:
        usual = np.quantile(Z[:, -1], _USUAL_SHARE, weights=problem.weights, method="inverted_cdf")
        design = replace(design, absorbed=float(usual) ** 2)
    Z[:, -1] = 0
    return replace(problem, design=design, Z=Z)
