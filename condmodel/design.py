"""The map from a user's columns X to the design matrix Z on which the equations work."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import qr

from condmodel.blocks import row_blocks

_ROUNDING = 8 * float(np.finfo(float).eps)
_FEW_COPIES = 250


def freeze(*arrays: np.ndarray | None) -> None:
    """Make a record's arrays read-only, so that records can share them."""
    for array in arrays:
        if array is not None:
            array.setflags(write=False)


@dataclass(frozen=True)
class ColumnMap:
    """Z = [intercept, (X − centre) × weight], the first column being absent if `intercept` is 0.

    Penalties and priors are isotropic in Z, so a larger `intercept` is a wider prior on the intercept.
    `mixing`, if present, multiplies the scaled columns, which gives their coefficients a correlated prior.

    With more columns than rows, the scaled columns are replaced by their coordinates in `basis`, which
    spans the training rows, and one last column: the norm of what is left. An isotropic penalty or prior
    gives the same predictions from those, at the cost that the rows need.

    A column of weight 0 was constant in training, and has no unit. It is `novelty` where it differs.
    A map learnt from y has seen every row, so left-out squared errors are `optimism` times too small.
    """

    centre: np.ndarray
    weight: np.ndarray
    intercept: float
    standardized: bool
    basis: np.ndarray | None = None
    mixing: np.ndarray | None = None
    novelty: float = 0.0
    optimism: float = 1.0
    linear: ClassVar[bool] = True  # in the user's columns

    def __post_init__(self) -> None:
        freeze(self.centre, self.weight, self.basis, self.mixing)

    @classmethod
    def learn(
        cls,
        X: np.ndarray,
        fit_intercept: bool,
        standardize: bool,
        reduce: bool = True,
        weights: np.ndarray | None = None,
    ) -> "ColumnMap":
        """Learn the map from training rows. Without an intercept, columns are scaled but not centred."""
        rows, columns = X.shape
        n = rows if weights is None else weights.sum()
        centre, spread = np.zeros(columns), np.ones(columns)
        if standardize:
            counts = np.ones(rows) if weights is None else weights
            low, high = X.min(axis=0), X.max(axis=0)
            if fit_intercept:
                centre = np.where(low == high, low, X.mean(axis=0) if weights is None else weights / n @ X)
            reach = np.maximum(high - centre, centre - low)
            unit = np.where(reach > 0, reach, 1)  # squares in this unit neither overflow nor vanish
            squares = sum(
                counts[block].copy() @ ((X[block] - centre) / unit) ** 2 for block in row_blocks(*X.shape)
            )
            spread = unit * np.sqrt(squares / n)
            # A column that varies by rounding alone, like 0.3 beside 0.1 + 0.2, gets the weight 0.
            spread[(reach > 0) & (reach <= _ROUNDING * np.abs(centre))] = np.inf
        design = cls(centre, 1 / np.where(spread > 0, spread, 1), float(fit_intercept), standardize)
        # While it costs little, weighted rows get the very coordinates that their copies would.
        if reduce and columns > 2 * max(rows, min(n, _FEW_COPIES)):
            scaled = (X - centre) * design.weight
            return replace(design, basis=qr(scaled.T, mode="economic", check_finite=False)[0])
        return design

    @property
    def first(self) -> int:
        """The index in Z of the first column that is not the intercept."""
        return int(self.intercept > 0)

    def columns(self, Z: np.ndarray) -> np.ndarray:
        """The user's columns, scaled, from the Z of the training rows."""
        features = Z[:, self.first :]
        return features if self.basis is None else features[:, :-1] @ self.basis.T

    def centred(self, Z: np.ndarray, means: np.ndarray) -> tuple["ColumnMap", np.ndarray]:
        """The unscaled design less these means of Z's columns, and the training rows' new Z."""
        means = np.append(0, means[1:])
        return replace(self, centre=self.columns(means[None])[0]), Z - means

    def reweighted(self, Z: np.ndarray, factors: np.ndarray) -> tuple["ColumnMap", np.ndarray]:
        """The design with each of the user's columns multiplied by a factor, and the training rows' new Z."""
        if (factors == 1).all() and self.basis is None:
            return self, Z
        design, first = replace(self, weight=self.weight * factors), self.first
        if self.basis is None:
            return design, Z * np.append(np.ones(first), factors)
        basis, upper = qr((self.columns(Z) * factors).T, mode="economic", check_finite=False)
        return replace(design, basis=basis), np.column_stack([Z[:, :first], upper.T, Z[:, -1]])

    def weights_at(self, X: np.ndarray) -> np.ndarray:
        """What multiplies these rows' X − centre: `weight`, but for each row's novel cells."""
        if not self.novelty:
            return self.weight
        gap = X - self.centre
        novel = (self.weight == 0) & (np.abs(gap) > _ROUNDING * np.abs(self.centre) + 1e-300)
        return np.divide(self.novelty, gap, out=np.tile(self.weight, (len(X), 1)), where=novel)

    def matrix(self, X: np.ndarray) -> np.ndarray:
        """Z for these rows, as a new array."""
        first = self.first
        Z = np.empty((len(X), first + (X.shape[1] if self.basis is None else self.basis.shape[1] + 1)))
        Z[:, :first] = self.intercept
        for block in row_blocks(len(X), X.shape[1], cells=2**15 if self.basis is None else 2**21):
            scaled = X[block] - self.centre
            scaled *= self.weights_at(X[block])
            if self.basis is None:
                Z[block, first:] = scaled if self.mixing is None else scaled @ self.mixing
            else:
                Z[block, first:-1] = inside = scaled @ self.basis
                scaled -= inside @ self.basis.T
                Z[block, -1] = np.linalg.norm(scaled, axis=1)
                # Left in, the projection's rounding would pass for directions that the rows span.
                part = Z[block, first:]
                part[np.abs(part) < 64 * _ROUNDING * np.linalg.norm(part, axis=1, keepdims=True)] = 0
        return Z

    def coefficients(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ of shape (..., d, K) in the user's units: slopes (..., columns, K) and intercepts (..., K).

        With a `basis`, the part of θ outside the span of the training rows is left out.
        """
        first = self.first
        slopes = theta[..., first:, :] if self.basis is None else self.basis @ theta[..., first:-1, :]
        slopes = (slopes if self.mixing is None else self.mixing @ slopes) * self.weight[:, None]
        return slopes, self.intercept * theta[..., 0, :] - self.centre @ slopes
