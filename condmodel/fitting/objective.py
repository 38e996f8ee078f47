"""The weighted, penalised loss Σᵢ −wᵢ log f(yᵢ | Zᵢθ + offsetᵢ) + (precision/2)‖θ‖².

Z is (rows, d) and θ is (d, K). Matrices in θ are indexed as `theta.ravel()`: θ[j, k] is at jK + k.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.families import Family
from condmodel.fitting.leastsquares import triangle
from condmodel.fitting.products import weighted_gram

_ROUGHNESS = 100 * 2.0**-24  # a rounding of the whole trace is then 1% of the penalty at most


@dataclass(frozen=True)
class Objective:
    """A row of weight k counts as k copies. A method that takes `eta` needs `predictor(theta)` there."""

    family: Family
    Z: np.ndarray
    y: np.ndarray
    precision: float = 0.0
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    stiffness: np.ndarray | float = 1.0  # (d, 1): a factor on each coefficient's precision

    @cached_property
    def n(self) -> float:
        """The sample's size: its total weight."""
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def weigh(self, terms: np.ndarray, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Each of these rows' terms, along the first axis, times its weight."""
        return terms if self.weights is None else (terms.T * self.weights[rows]).T

    def mean(self, terms: np.ndarray) -> np.ndarray:
        """The weighted mean of the rows' terms, along the first axis."""
        return terms.mean(axis=0) if self.weights is None else self.weights @ terms / self.n

    def mean_squares(self, columns: np.ndarray) -> np.ndarray:
        """`mean(columns**2)`, with no array of that size."""
        if self.weights is None:
            return np.einsum("ij,ij->j", columns, columns) / self.n
        return np.einsum("ij,ij,i->j", columns, columns, self.weights) / self.n

    def predictor(self, theta: np.ndarray, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """eta, (..., rows, K), from θ of shape (..., d, K)."""
        eta = self.Z[rows] @ theta
        return eta if self.offset is None else eta + self.offset[rows, None]

    def triangle(self, ridge: float | np.ndarray = 0.0) -> np.ndarray:
        """The `leastsquares.triangle` of the weighted rows, with the offset taken from y."""
        y = self.y if self.offset is None else self.y - self.offset
        return triangle(self.Z, y, ridge, self.weights)

    def value(self, theta: np.ndarray, eta: np.ndarray | None = None) -> np.ndarray:
        """The loss, for θ of shape (..., d, K)."""
        terms = self.family.log_prob(self.predictor(theta) if eta is None else eta, self.y)
        fit = terms.sum(axis=-1) if self.weights is None else terms @ self.weights
        flat = (*theta.shape[:-2], -1)
        return (
            self.precision / 2 * np.vecdot((self.stiffness * theta).reshape(flat), theta.reshape(flat)) - fit
        )

    def gradient(self, theta: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The loss's gradient, of θ's shape."""
        score = self.family.gradient(eta, self.y)
        score = score if self.weights is None else score * self.weights[:, None]
        return self.precision * self.stiffness * theta - self.Z.T @ score

    def hessian(self, eta: np.ndarray, rough: bool = False) -> np.ndarray:
        """The (dK, dK) Hessian, at one θ. A `rough` one is in float32, if the penalty dwarfs its error."""
        d, K = self.Z.shape[1], self.family.outputs

        def part(block: slice) -> np.ndarray:
            curvature = self.family.curvature(eta[block], self.y[block])
            return weighted_gram(self.Z[block], self.weigh(curvature, block), rough)

        matrix = sum_blocks(part, row_blocks(len(eta), (d + K) * K, cells=max(2**18, 8 * (d * K) ** 2)))
        if rough and not 1e-20 < _ROUGHNESS * matrix.trace() < self.precision:
            return self.hessian(eta)
        diagonal = matrix.reshape(-1)[:: d * K + 1].reshape(d, K)
        diagonal += self.precision * self.stiffness
        return matrix
