"""What a fit would say at each training row had that row been left out, from the one fit.

The other rows' losses are taken as quadratic about the fit, which is exact for the Gaussian family.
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


def leave_out(problem: Problem, found: NewtonFit, score: Callable[[LeftOut], Any]) -> Any:
    """Leave out each row in turn, and add up `score` over blocks of rows."""
    family, (d, K) = problem.family, found.theta.shape
    whitener = found.whitener().reshape(d, -1)

    def on_block(rows: slice) -> Any:
        Z, y = problem.Z[rows], problem.y[rows]
        eta, root = problem.predictor(found.theta, rows), (Z @ whitener).reshape(len(Z), K, -1)
        if K == 1:
            spread = np.einsum("ikj,ikj->ik", root, root)[:, None]
            spread /= np.maximum(1 - spread * family.curvature(eta, y), 1e-15)
        else:
            spread = root @ root.swapaxes(1, 2)
            spread = np.linalg.solve(np.eye(K) - spread @ family.curvature(eta, y), spread)
        return score(LeftOut(y, eta - np.einsum("ikl,il->ik", spread, family.gradient(eta, y)), spread))

    return sum_blocks(on_block, row_blocks(len(problem.y), d * K * K, cells=2**19))
