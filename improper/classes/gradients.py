"""∇F(δ) by a pass over the rows, for many δ at once: one in each column of a (D, fits) array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from condmodel.blocks import row_blocks
from condmodel.families import Softmax, sigmoid
from improper.bound import Number
from improper.classes.margins import margin_maps
from improper.classes.whitened import Base, largest_eigenvalue, whitened_rows

ROUNDOFF = 2.0**-24  # float32's unit roundoff
_LARGEST_EXPONENT = 60  # leaves float32 clear of overflow, and of any underflow that could matter
_FEW_CLASSES = 7
_TILE_ROWS, _TILE_FITS, _LEAST_TILE = 512, 64, 1024
_TILE_BYTES = 2**18  # a tile stays in a core's own cache


@dataclass(frozen=True)
class GradientSource:
    """One way to get ∇F(δ), with a bound on the norm of its error as a function of ‖δ‖.

    It serves at most `steps` steps, and gives way to the next once most steps are below `resolution`.
    """

    gradient: Callable[[np.ndarray], np.ndarray]
    error: Callable[[np.ndarray], Number]
    steps: int = 1
    resolution: float = 0.0


def _tiles(rows: int, fits: int, cell_bytes: int) -> list[tuple[slice, slice]]:
    """Cut the table of rows × fits into pieces that fit the cache."""
    height = min(max(rows, 1), max(_TILE_ROWS, _TILE_BYTES // (cell_bytes * fits)))
    columns = row_blocks(fits, height * cell_bytes, cells=max(_TILE_BYTES, 16 * height * cell_bytes))
    return [(block, some) for block in row_blocks(rows, 1, cells=height) for some in columns]


def _pass_limit(base: Base) -> int:
    """About as many passes as cost what the safeguarded Newton method does."""
    return 40 + 2 * len(base.theta)


def exact(base: Base) -> GradientSource:
    """A pass in float64."""
    gradient = (
        _with_penalty(base, _logistic(base)) if base.family.outputs == 1 else _softmax(base, np.float64)
    )
    return GradientSource(gradient, lambda distance: 0.0, _pass_limit(base))


def rough_softmax(base: Base) -> GradientSource:
    """A pass in float32 that promises nothing: it only brings a fit near enough for one exact pass."""
    return GradientSource(_softmax(base, np.float32), lambda distance: np.inf, _pass_limit(base), 3e-4)


def _with_penalty(base: Base, likelihood: Callable[[np.ndarray], np.ndarray]) -> Callable[..., np.ndarray]:
    def gradient(delta: np.ndarray) -> np.ndarray:
        theta = base.theta[:, None] + base.whitener @ delta
        return base.whitener.T @ (likelihood(theta) + base.problem.precision * theta)

    return gradient


def _logistic(base: Base) -> Callable[[np.ndarray], np.ndarray]:
    """The gradient in θ of the rows' summed loss."""
    Z, offset, signs = base.problem.Z, base.problem.offset, 2.0 * base.problem.y - 1
    pulls = base.problem.weigh(signs)

    def gradient(theta: np.ndarray) -> np.ndarray:
        total = np.zeros(theta.shape[::-1])
        for rows, fits in _tiles(len(Z), theta.shape[1], 8):
            tile = theta[:, fits].T @ Z[rows].T
            if offset is not None:
                tile += offset[rows]
            tile *= signs[rows]
            np.exp(tile, out=tile)
            tile += 1
            total[fits] -= np.divide(pulls[rows], tile, out=tile) @ Z[rows]
        return total.T

    return gradient


def _softmax(base: Base, dtype: type) -> Callable[[np.ndarray], np.ndarray]:
    """∇F for three or more classes. Overflow gives NaN, which ends the fit's steps."""
    few = base.family.n_classes <= _FEW_CLASSES
    return _with_penalty(base, _by_margins(base, dtype)) if few else _by_logits(base, dtype)


def _by_margins(base: Base, dtype: type) -> Callable[[np.ndarray], np.ndarray]:
    """As `_logistic`, from the margins of each label's rows. That saves an exponential, for C³d more."""
    problem, d, K = base.problem, base.problem.Z.shape[1], base.family.outputs
    members = [problem.y == label for label in range(K + 1)]
    by_label = [problem.Z[member].astype(dtype, copy=False) for member in members]
    weighted: list[np.ndarray] = [
        problem.weigh(*pair).astype(dtype, copy=False) for pair in zip(by_label, members, strict=True)
    ]
    maps = margin_maps(K + 1)

    def gradient(theta: np.ndarray) -> np.ndarray:
        outputs = np.ascontiguousarray(theta.reshape(d, K, -1).transpose(1, 2, 0))  # (K, fits, d)
        total = np.zeros((K, outputs[0].size))
        for Z, pulls, to_margins in zip(by_label, weighted, maps, strict=True):
            slopes = (to_margins @ outputs.reshape(K, -1)).astype(dtype, copy=False).reshape(outputs.shape)
            sums = np.zeros_like(slopes)
            for rows, fits in _tiles(len(Z), slopes.shape[1], K * Z.itemsize // 2):
                tile = slopes[:, fits] @ Z[rows].T
                if dtype is np.float32:
                    np.minimum(tile, _LARGEST_EXPONENT, out=tile)
                np.exp(tile, out=tile)
                tile *= 1 / tile.sum(axis=0, initial=1)
                sums[:, fits] += tile @ pulls[rows]
            total += to_margins.T @ sums.reshape(K, -1)
        return total.reshape(outputs.shape).transpose(2, 0, 1).reshape(theta.shape)

    return gradient


def _by_logits(base: Base, dtype: Any) -> Callable[[np.ndarray], np.ndarray]:
    """∇F, from each class's own slopes."""
    problem, contrasts = base.problem, cast(Softmax, base.family).contrasts
    (n, d), C = problem.Z.shape, contrasts.shape[1]
    # The last column takes each row's largest logit under the base fit from all of its logits.
    Z = np.column_stack([problem.Z, -(base.eta @ contrasts).max(axis=1)]).astype(dtype)
    pulls = problem.weigh(problem.Z).astype(dtype, copy=False)
    centre = (base.theta.reshape(d, -1) @ contrasts).T[..., None].astype(dtype)
    maps = (
        np.tensordot(contrasts, base.whitener.reshape(d, C - 1, -1), (0, 1)).reshape(C * d, -1).astype(dtype)
    )
    cells = max(_TILE_BYTES // (C * Z.itemsize), _LEAST_TILE)

    def likelihood(slopes: np.ndarray) -> np.ndarray:
        total, fits = np.zeros((C, d, slopes.shape[2]), dtype), slopes.shape[2]
        for rows in row_blocks(n, fits, cells):
            tile, own = Z[rows] @ slopes, (problem.y[rows], np.arange(rows.stop - rows.start))
            if dtype is np.float32:
                np.minimum(tile, _LARGEST_EXPONENT, out=tile)
            np.exp(tile, out=tile)
            observed, tile[own] = tile[own], 0
            others = tile.sum(axis=0)  # which keeps 1 − p accurate
            tile[own] = -others
            observed += others
            tile *= np.reciprocal(observed, out=observed)
            total += pulls[rows].T @ tile
        return total

    def gradient(delta: np.ndarray) -> np.ndarray:
        slopes = np.ones((C, d + 1, delta.shape[1]), dtype)
        np.add(centre, (maps @ delta.astype(dtype, copy=False)).reshape(C, d, -1), out=slopes[:, :d])
        total = slopes[:, :d] * (2 * problem.precision)  # ‖θ‖² is twice the slopes' sum of squares
        for fits in row_blocks(delta.shape[1], 1, cells=_TILE_FITS):
            total[..., fits] += likelihood(np.ascontiguousarray(slopes[..., fits]))
        return (maps.T @ total.reshape(C * d, -1)).astype(float, copy=False)

    return gradient


def single_precision(base: Base) -> GradientSource:
    """A logistic pass in float32, with a worst-case allowance for its rounding.

    With t = a'δ for a whitened row a, signed so that its probability p is at most ½, and w = weight·p(1 − p):

        ∇F(δ) = ∇F(0) + δ + Σ w·a·(g/(1 + pg) − t),   g = exp(t) − 1.

    Only the last sum, which is of second order in δ, is computed in float32.
    """
    n, d = base.problem.Z.shape
    whitened, weighted = np.empty((2, n, d), np.float32)
    smaller = sigmoid(-np.abs(base.eta[:, 0]))
    inflated, mass, safe = np.zeros((d, d)), 0.0, np.inf
    for rows, maps, reach, envelope in whitened_rows(base):
        whitened[rows] = signed = maps * np.where(base.eta[rows] > 0, -1, 1)
        weighted[rows] = signed * base.problem.weigh(smaller[rows] * (1 - smaller[rows]), rows)[:, None]
        inflated += signed.T @ (signed * envelope[:, None])
        mass, safe = mass + envelope.sum(), min(safe, _LARGEST_EXPONENT / reach.max())
    inflation, p = largest_eigenvalue(inflated), smaller.astype(np.float32)

    def gradient(delta: np.ndarray) -> np.ndarray:
        short, total = np.ascontiguousarray(delta.T, np.float32), np.zeros(delta.shape[::-1])
        far = np.einsum("bj,bj->b", short, short).max() > safe**2
        for rows in row_blocks(n, 1, cells=_TILE_ROWS):
            for fits in row_blocks(len(short), 4 * min(n, _TILE_ROWS), cells=_TILE_BYTES):
                t = short[fits] @ whitened[rows].T
                g = np.exp(np.minimum(t, _LARGEST_EXPONENT) if far else t)
                g -= 1
                below = g * p[rows]
                below += 1
                g /= below
                g -= t
                total[fits] += g @ weighted[rows]
        return delta + total.T + base.gradient[:, None]

    # In turn: exp, which NumPy gives to 3 ulp; the quotient; the two matrix products.
    constant = 7 * ROUNDOFF * np.sqrt(inflation * mass)
    linear = 8 * ROUNDOFF * inflation + base.defect
    quadratic = ROUNDOFF * base.steepness * (d + 3 + (min(n, _TILE_ROWS) + 5) / 2)

    def error(distance: np.ndarray) -> np.ndarray:
        inside = constant + distance * (linear + distance * quadratic)
        return np.where(distance <= min(base.radius, safe), inside, np.inf)

    return GradientSource(gradient, error, _pass_limit(base), resolution=4 * constant)
