"""Sums and forms that are quadratic in a row z, for a model with K outputs.

With few columns beside K², each is one matrix product with the rows' pairwise products zⱼzₗ.
"""

from functools import cache

import numpy as np
from scipy.linalg.blas import dtrmm


def by_pairs(d: int, K: int) -> bool:
    return K > 1 and d <= K * K


@cache
def _pairs(d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each j ≤ l, and the (d, d) table of their places."""
    first, second = np.triu_indices(d)
    places = np.empty((d, d), int)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places


def _products(Z: np.ndarray) -> np.ndarray:
    """(pairs, rows)."""
    (first, second, _), columns = _pairs(Z.shape[1]), np.ascontiguousarray(Z.T)
    return columns[first] * columns[second]


def weighted_gram(Z: np.ndarray, weights: np.ndarray, single: bool = False) -> np.ndarray:
    """Σᵢ zᵢzᵢ' ⊗ weights[i], as (dK, dK), for positive semi-definite weights of shape (rows, K, K).

    `single` allows float32, which halves the time if K is 1.
    """
    (rows, d), K = Z.shape, weights.shape[1]
    if K == 1:
        scaled = np.multiply(Z, np.sqrt(weights[:, 0]), dtype=np.float32 if single else float)
        return (scaled.T @ scaled).astype(float, copy=False)
    if by_pairs(d, K):
        sums = (_products(Z) @ weights.reshape(rows, K * K)).reshape(-1, K, K)
        return sums[_pairs(d)[2]].swapaxes(1, 2).reshape(d * K, d * K)
    total = np.empty((d, K, d, K))
    for k in range(K):
        weighted = Z[:, :, None] * weights[:, None, k, k:]
        total[:, k, :, k:] = (Z.T @ weighted.reshape(rows, d * (K - k))).reshape(d, d, K - k)
        total[:, k, :, :k] = total[:, :k, :, k].transpose(2, 0, 1)
    return total.reshape(d * K, d * K)


class Spreads:
    """z ↦ the (K, K) covariance of its predictor, from an upper triangular root (d, K, dK) of θ's."""

    def __init__(self, whitener: np.ndarray) -> None:
        d, K, _ = whitener.shape
        self.whitener, self.table = whitener, None
        if by_pairs(d, K):
            (first, second, _), flat = _pairs(d), whitener.reshape(d * K, -1)
            blocks = (flat @ flat.T).reshape(d, K, d, K)[first, :, second]
            blocks = (blocks + blocks.mT) * np.where(first == second, 0.5, 1)[:, None, None]
            self.table = blocks.reshape(len(first), -1)
        # The workspace of one row, in numbers.
        self.width = d * K * K if self.table is None else len(self.table) + 4 * K * K

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        K = self.whitener.shape[1]
        if self.table is not None:
            return (_products(Z).T @ self.table).reshape(-1, K, K)
        root = whitened(Z, self.whitener)
        return np.vecdot(root, root)[:, None] if K == 1 else root @ root.mT


def whitened(Z: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    """Each row's map from whitened coordinates to its predictor, (rows, K, dK)."""
    d, K, D = whitener.shape
    if K == 1 and d > 64:
        return dtrmm(1.0, whitener[:, 0], Z.T, trans_a=True).T[:, None]
    return (Z @ whitener.reshape(d, -1)).reshape(len(Z), K, D)
