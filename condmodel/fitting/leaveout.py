"""What a fit would say at each training row had that row been left out, from the one fit.

The other rows' losses are taken as quadratic about the fit, which is exact for the Gaussian family.
Of a row of weight k, one copy is left out, or all of it if k < 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.fitting.newton import NewtonFit
from condmodel.problem import Problem


@dataclass(frozen=True)
class LeftOut:
    """A block's responses, and its predictors, (rows, K), and z'H⁻¹z, (rows, K, K), without their own row."""

    y: np.ndarray
    eta: np.ndarray
    spread: np.ndarray
    weights: np.ndarray | None

    def total(self, terms: np.ndarray) -> Any:
        """The weighted sum of these rows' terms, along the last axis."""
        return terms.sum(axis=-1) if self.weights is None else terms @ self.weights


def leave_out(problem: Problem, found: NewtonFit, score: Callable[[LeftOut], Any]) -> Any:
    """Leave out each row in turn, and add up `score` over blocks of rows."""
    family, (d, K) = problem.family, found.theta.shape
    whitener = found.whitener().reshape(d, -1)

    def on_block(rows: slice) -> Any:
        Z, y = problem.Z[rows], problem.y[rows]
        eta, root = problem.predictor(found.theta, rows), (Z @ whitener).reshape(len(Z), K, -1)
        slope, curvature = family.gradient(eta, y), family.curvature(eta, y)
        if (weights := None if problem.weights is None else problem.weights[rows]) is not None:
            share = np.minimum(weights, 1)[:, None]
            slope, curvature = slope * share, curvature * share[..., None]
        if K == 1:
            spread = np.einsum("ikj,ikj->ik", root, root)[:, None]
            spread /= np.maximum(1 - spread * curvature, 1e-15)
        else:
            spread = root @ root.swapaxes(1, 2)
            spread = np.linalg.solve(np.eye(K) - spread @ curvature, spread)
        return score(LeftOut(y, eta - np.einsum("ikl,il->ik", spread, slope), spread, weights))

    return sum_blocks(on_block, row_blocks(len(problem.y), d * K * K, cells=2**19))
