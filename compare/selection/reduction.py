"""A least-squares problem with an intercept, reduced to a small triangle that holds every subset's fit.

Columns are centred and scaled to unit length. Each carries its *noise*: the length that rounding alone can
give it, which is larger when an offset has used up digits. A column whose residual is shorter than its noise
adds nothing to the rank.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

EPS = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Reduction:
    """The triangle R of [X y] = QR, after centring and scaling. The response comes last."""

    triangle: np.ndarray
    mean: np.ndarray
    length: np.ndarray
    noise: np.ndarray
    basis: list[int]
    """Independent columns that span all the others."""
    floor: float
    """A share of the total sum of squares below which a fit is exact."""

    def fit(self, support: np.ndarray | list[int]) -> tuple[np.ndarray, float]:
        """Coefficients of independent columns in the user's units, and the share of y's variance left."""
        factor = upper(np.c_[self.triangle[:, :-1][:, support], self.triangle[:, -1]])
        coef = np.zeros(len(self.mean) - 1)
        coef[support] = solve_triangular(factor[:-1, :-1], factor[:-1, -1])
        return coef * self.length[-1] / self.length[:-1], float(factor[-1, -1] ** 2)

    def distinct(self) -> np.ndarray:
        """The columns that are neither constant nor an affine function of one earlier column."""
        columns, noise = self.triangle[None, :, :-1], self.noise[None, :-1]
        alive = np.linalg.norm(columns[0], axis=0) > noise[0]
        for j in range(len(alive)):
            if alive[j]:
                rest, rest_noise = project_out(columns, noise, np.array([j]))
                alive[j + 1 :] &= (np.linalg.norm(rest, axis=1) > rest_noise)[0, j + 1 :]
        return np.flatnonzero(alive)


def upper(matrices: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of a matrix, or of each in a batch."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def project_out(columns: np.ndarray, noise: np.ndarray, pivot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Residuals of ``columns`` (batch, rows, m) on column ``pivot`` (batch,), with their noise (batch, m)."""
    batch = np.arange(len(pivot))
    direction = columns[batch, :, pivot]
    slopes = (direction[:, None] @ columns)[:, 0] / (direction**2).sum(1, keepdims=True)
    residuals = columns - direction[:, :, None] * slopes[:, None]
    return residuals, np.hypot(noise, slopes * noise[batch, pivot, None])


def _span(triangle: np.ndarray, noise: np.ndarray, most: int) -> tuple[list[int], float]:
    """Pivoted Gram-Schmidt: at most ``most`` independent columns, and the noise of the residual of y."""
    columns, noise = triangle[None], noise[None]
    basis: list[int] = []
    while len(basis) < most:
        clearance = (np.linalg.norm(columns, axis=1) / noise)[0, :-1]
        clearance[basis] = 0
        if clearance.max() <= 1:
            break
        basis.append(int(clearance.argmax()))
        columns, noise = project_out(columns, noise, np.array(basis[-1:]))
    return basis, float(noise[0, -1])


def reduce(X: np.ndarray, y: np.ndarray) -> Reduction:
    """Reduce X (n, p) and y (n,) in one pass of O(np²)."""
    data = np.empty((len(y), X.shape[1] + 1), order="F")
    data[:, :-1], data[:, -1] = X, y
    # Subtracting a row is exact for large offsets, and leaves a constant column exactly zero.
    first = data[0].copy()
    data -= first
    shift = data.mean(0)
    data -= shift
    peak = np.abs(data).max(0)
    peak[peak == 0] = 1
    data /= peak
    factor = upper(data)
    length = np.maximum(np.linalg.norm(factor, axis=0), 1)
    triangle = factor / length
    mean = first + shift
    offset = np.abs(mean / peak) * np.sqrt(len(y)) / length * triangle.any(0)
    noise = EPS * (1000 + 4 * offset)
    basis, residual_noise = _span(triangle, noise, len(y) - 1)
    return Reduction(triangle, mean, length * peak, noise, basis, residual_noise**2)
