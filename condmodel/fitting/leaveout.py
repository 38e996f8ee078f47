"""What a fit would say at each training row had that row, or its whole group, been left out.

It all comes from the one fit. The other rows' losses are taken as quadratic about it, which is exact for the
Gaussian family. Without groups, one copy is left out of a row of weight k, or all of it if k < 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from condmodel.blocks import row_blocks, sum_blocks
from condmodel.errors import InputError
from condmodel.fitting.newton import NewtonFit
from condmodel.fitting.products import Spreads, whitened
from condmodel.problem import Problem

_CELLS = 2**19


@dataclass(frozen=True)
class LeftOut:
    """Some rows' responses, and their predictors, (rows, K), and z'H⁻¹z, (rows, K, K), when left out."""

    y: np.ndarray
    eta: np.ndarray
    spread: np.ndarray
    weights: np.ndarray | None

    def total(self, terms: np.ndarray) -> Any:
        """The weighted sum of these rows' terms, along the last axis."""
        return terms.sum(axis=-1) if self.weights is None else terms @ self.weights


def _each_row(spread: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each row has pulled its own predictor, and its spread, from that in the whole fit."""
    if spread.shape[1] == 1:
        spread /= np.maximum(1 - spread * curvature, 1e-15)
        return spread[:, 0] * slope, spread
    spread = np.linalg.solve(np.eye(spread.shape[1]) - spread @ curvature, spread)
    return np.einsum("ikl,il->ik", spread, slope), spread


def _each_group(
    root: np.ndarray, slope: np.ndarray, curvature: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same for each `size` whitened rows: A(I − A'WA)⁻¹ is (I − AA'W)⁻¹A. The smaller is solved."""
    _, K, D = root.shape
    A, WA = root.reshape(-1, size * K, D), (curvature @ root).reshape(-1, size * K, D)
    identity = np.eye(min(size * K, D)) * (1 + 1e-14)
    gain = (
        np.linalg.solve(identity - A @ WA.mT, A) if size * K < D else A @ np.linalg.inv(identity - A.mT @ WA)
    )
    pull = gain @ (A.mT @ slope.reshape(len(A), -1, 1))
    spread = np.einsum("ikj,ilj->ikl", gain.reshape(root.shape), root)
    return pull.reshape(slope.shape), np.maximum(spread, 0) if K == 1 else spread


def _runs(groups: np.ndarray, width: int) -> list[tuple[np.ndarray, int]]:
    """Blocks of whole groups of one size: their rows, group after group, and that size."""
    sizes = np.bincount(groups)
    if np.count_nonzero(sizes) < 2:
        raise InputError("`groups` holds one group, so none can be left out. Omit it, or give the settings.")
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(sizes) - sizes
    runs = []
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = order[starts[sizes == size, None] + np.arange(size)]
        runs += [(rows[block].ravel(), size) for block in row_blocks(len(rows), size * width, _CELLS)]
    return runs


def leave_out(problem: Problem, found: NewtonFit, score: Callable[[LeftOut], Any]) -> Any:
    """Leave out each row or group in turn, and add up `score` over blocks of rows."""
    family, (d, K) = problem.family, found.theta.shape
    spreads = Spreads(whitener := found.whitener())

    def on_block(block: tuple[Any, int]) -> Any:
        rows, size = block
        y, eta = problem.y[rows], problem.predictor(found.theta, rows)
        slope, curvature = family.gradient(eta, y), family.curvature(eta, y)
        if (weights := None if problem.weights is None else problem.weights[rows]) is not None:
            share = (np.minimum(weights, 1) if problem.groups is None else weights)[:, None]
            slope, curvature = slope * share, curvature * share[..., None]
        if size == 1:
            pull, spread = _each_row(spreads(problem.Z[rows]), slope, curvature)
        else:
            pull, spread = _each_group(whitened(problem.Z[rows], whitener), slope, curvature, size)
        return score(LeftOut(y, eta - pull, spread, weights))

    if problem.groups is not None:
        return sum_blocks(on_block, _runs(problem.groups, d * K * K))
    return sum_blocks(on_block, [(rows, 1) for rows in row_blocks(len(problem.y), spreads.width, _CELLS)])
