"""Least squares by QR, which keeps the digits that the normal equations lose, and the span of the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr, solve_triangular, svd
from scipy.linalg.lapack import dtpqrt

from condmodel.blocks import row_blocks

_EPSILON = float(np.finfo(float).eps)


def triangle(
    Z: np.ndarray, y: np.ndarray, ridge: float | np.ndarray = 0.0, weights: np.ndarray | None = None
) -> np.ndarray:
    """The (d+1, d+1) upper triangle [[R, b], [0, r]] of the QR factorisation of [[Z, y], [√ridge I, 0]].

    So R'R = Z'Z + ridge·I, and ‖y − Zθ‖² + ridge‖θ‖² = ‖b − Rθ‖² + r². The diagonal is not negative.
    Each row of [Z, y] is first multiplied by the root of its weight.
    """
    side = Z.shape[1] + 1
    upper = np.zeros((side, side))
    upper.ravel()[: -1 : side + 1] = np.sqrt(ridge)
    upper = extend_triangle(upper, Z, y, None, weights)
    return upper * np.where(upper.diagonal() < 0, -1.0, 1.0)[:, None]


def extend_triangle(
    upper: np.ndarray,
    Z: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """A `triangle`, up to its rows' signs, with these rows of [Z, y] added. Z may be padded on the right."""
    d = len(upper) - 1
    for block in row_blocks(len(Z if rows is None else rows), d + 1, cells=max(2**15, 4 * d * d)):
        chosen = block if rows is None else rows[block]
        stack = np.empty((block.stop - block.start, d + 1), order="F")
        stack[:, :d], stack[:, d] = Z[chosen, :d], y[chosen]
        if weights is not None:
            stack *= np.sqrt(weights[chosen, None])
        if len(stack):
            upper = dtpqrt(0, min(d + 1, max(8, d // 8)), upper, stack, overwrite_b=True)[0]
    return upper


def thin_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s and V'. LAPACK's fast driver can fail to converge on nearly dependent columns."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return svd(matrix, full_matrices=False, lapack_driver="gesvd")


def above_rounding(sizes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which singular values of a matrix of this shape count towards its numerical rank."""
    return sizes > max(shape) * _EPSILON * sizes.max(initial=0)


@dataclass(frozen=True)
class RowSpan:
    """The span of a design's rows: those z with z[dependent] = z[kept] @ relation."""

    kept: np.ndarray
    dependent: np.ndarray
    relation: np.ndarray
    sizes: np.ndarray  # root mean square of each column

    @classmethod
    def of(cls, R: np.ndarray, rows: int) -> "RowSpan":
        """From the design, or the R of its QR factorisation. The rank found ignores the columns' units."""
        norms = np.linalg.norm(R, axis=0)
        unit = np.where(norms > 0, norms, 1)
        upper, order = qr(R / unit, mode="r", pivoting=True, check_finite=False)
        noise = 32 * _EPSILON * np.sqrt(max(rows, len(norms)))
        rank = min(rows, int(np.sum(np.abs(np.diag(upper)) > noise)))
        kept, dependent = order[:rank], order[rank:]
        relation = solve_triangular(upper[:rank, :rank], upper[:rank, rank:], check_finite=False)
        return cls(kept, dependent, relation * norms[dependent] / unit[kept, None], norms / np.sqrt(rows))

    def contains(self, Z: np.ndarray) -> np.ndarray:
        """Whether each row lies in the span, up to rounding."""
        if not len(self.dependent):
            return np.ones(len(Z), dtype=bool)
        gap = Z[:, self.dependent] - Z[:, self.kept] @ self.relation
        length = np.linalg.norm(Z[:, self.kept] / self.sizes[self.kept], axis=1, keepdims=True)
        return np.all(np.abs(gap) <= np.sqrt(_EPSILON) * length * self.sizes[self.dependent], axis=1)
