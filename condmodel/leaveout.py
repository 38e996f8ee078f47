"""What a fit would say at each training row had that row been left out, from the one fit.

The other rows' losses are taken as quadratic about the fit, which is exact for the Gaussian family.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from condmodel.blocks import row_blocks
from condmodel.newton import NewtonFit
from condmodel.problem import Problem


@dataclass(frozen=True)
class LeftOut:
    """For a block of rows: the predictor, (rows, K), and z'H⁻¹z, (rows, K, K), each without its own row."""

    rows: slice
    eta: np.ndarray
    spread: np.ndarray


def leave_out(problem: Problem, found: NewtonFit) -> Iterator[LeftOut]:
    """Leave out each row in turn, a block of rows at a time."""
    family, (d, K) = problem.family, found.theta.shape
    whitener = found.whitener().reshape(d, -1)
    for rows in row_blocks(len(problem.y), d * K * K):
        Z = problem.Z[rows]
        eta, root = Z @ found.theta, (Z @ whitener).reshape(len(Z), K, -1)
        if K == 1:
            spread = np.einsum("ikj,ikj->ik", root, root)[:, None]
            spread /= np.maximum(1 - spread * family.curvature(eta), 1e-15)
        else:
            spread = root @ root.swapaxes(1, 2)
            spread = np.linalg.solve(np.eye(K) - spread @ family.curvature(eta), spread)
        pull = np.einsum("ikl,il->ik", spread, family.gradient(eta, problem.y[rows]))
        yield LeftOut(rows, eta - pull, spread)
