"""A sequence of covariances Sᵢ₊₁⁻¹ = Sᵢ⁻¹ + wᵢzᵢzᵢ', kept as n vectors rather than n matrices."""

import math

import numpy as np


def absorb(root: np.ndarray, inner: np.ndarray, weight: float) -> np.ndarray:
    """Add weight·zz' to S⁻¹, where S = root·root' and inner = z'root, by updating `root` in place.

    Returns the vector v by which S fell: S − vv'. This is Potter's update, which keeps S positive.
    """
    total, direction = 1 + weight * float(inner @ inner), root @ inner
    root -= direction[:, None] * (inner * (weight / (total + math.sqrt(total))))
    return direction * math.sqrt(weight / total)


def variances(Z: np.ndarray, falls: np.ndarray, root: np.ndarray) -> np.ndarray:
    """z'Sᵢz for each row z and each i, (rows, n+1), from the n falls and the last root.

    Summing back from the last covariance adds only positive terms.
    """
    terms = np.empty((len(Z), len(falls) + 1))
    terms[:, :-1] = (Z @ falls.T) ** 2
    terms[:, -1] = np.sum((Z @ root) ** 2, axis=1)
    return np.cumsum(terms[:, ::-1], axis=1)[:, ::-1]
