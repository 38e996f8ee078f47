"""A Gaussian process given normal observations of it: left-out predictions, and predictions of new rows.

A system holds the training rows under one covariance, and `solve` takes targets (outputs, rows) that share a
noise variance (rows,). Its `basis` is all that predictions need to keep. `slopes` are those of the log
marginal likelihood, in the logarithms of the covariance's scales.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from aggregate.columns import Views
from aggregate.covariance import Covariance, Parts
from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.kernels import matern_and_slope

_BLOCK_CELLS = 2**20
_GROUP_FOLDS = 10


class Moments(NamedTuple):
    """Each of shape (outputs, rows)."""

    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Solution:
    """`coefficients`, (outputs, width), give the mean from a basis, and the triangle `root` the variance."""

    coefficients: np.ndarray
    root: np.ndarray


def inverse_root(K: np.ndarray, diagonal: np.ndarray | float) -> np.ndarray:
    """The lower triangular R with R'R = (K + diag(diagonal))⁻¹."""
    total = K.copy()
    total.ravel()[:: len(K) + 1] += diagonal
    factor, failed = lapack.dpotrf(total.T, lower=1, overwrite_a=1)
    if failed:
        raise FitError("An expert's covariance is not positive definite in float64.")
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def _whitened(basis: np.ndarray, root: np.ndarray) -> np.ndarray:
    return blas.dtrmm(1.0, root, basis.T, lower=1).T


def _squares(basis: np.ndarray, root: np.ndarray) -> np.ndarray:
    products = (_whitened(basis[rows], root) for rows in row_blocks(len(basis), len(root), _BLOCK_CELLS))
    return np.concatenate([np.vecdot(product, product) for product in products])


def _means(solutions: list[Solution], basis: np.ndarray) -> np.ndarray:
    return np.vstack([solution.coefficients for solution in solutions]) @ basis.T


def _members(groups: np.ndarray | None) -> list[np.ndarray]:
    if groups is None:
        return []
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


@dataclass(frozen=True)
class RowBasis:
    """The kernel functions of all the training rows."""

    covariance: Covariance
    parts: Parts

    def predict(self, solutions: list[Solution], views: Views) -> Moments:
        covariance, parts = self.covariance, self.covariance.parts(views)
        cross = covariance.between(parts, self.parts)
        prior = np.vecdot(parts[0], parts[0]) + covariance.height**2 + covariance.shared**2
        explained = np.array([_squares(cross, solution.root) for solution in solutions])
        return Moments(_means(solutions, cross), np.maximum(prior - explained, 0))


class Exact:
    """Time is cubic in the rows."""

    def __init__(self, covariance: Covariance, views: Views, groups: np.ndarray | None) -> None:
        self.basis = RowBasis(covariance, covariance.parts(views))
        F, Z = self.basis.parts
        self.K = F @ F.T
        if covariance.height:
            self._smooth, self._slope = matern_and_slope(Z, Z)
            self._smooth *= covariance.height**2
            self.K += self._smooth
        if covariance.shared and groups is not None:
            self._shared = covariance.shared**2 * (groups[:, None] == groups)
            self.K += self._shared

    def solve(
        self, targets: np.ndarray, noise: np.ndarray, groups: np.ndarray | None = None
    ) -> tuple[Solution, Moments]:
        """The solution, and the latent law at each row without that row, or without its group."""
        root = inverse_root(self.K, noise)
        alpha = targets @ root.T @ root
        variance = 1 / np.vecdot(root.T, root.T)
        errors = alpha * variance
        for rows in _members(groups):
            block = np.linalg.inv(root[:, rows].T @ root[:, rows])
            errors[:, rows], variance[rows] = alpha[:, rows] @ block, np.diag(block)
        return Solution(alpha, root), Moments(targets - errors, np.maximum(variance - noise, 0)[None])

    def slopes(self, solutions: list[Solution], targets: np.ndarray) -> np.ndarray:
        """With W = αα' − (K + noise)⁻¹, each is tr(W ∂K)/2: a product of W with a thin matrix."""
        covariance, (F, Z) = self.basis.covariance, self.basis.parts
        alpha = np.vstack([solution.coefficients for solution in solutions])
        W = blas.dgemm(1.0, alpha, alpha, trans_a=1).T
        for solution in solutions:
            W -= solution.root.T @ solution.root
        by_rates, by_height = np.empty(0), 0.0
        if covariance.height:
            V = W * self._slope
            by_rates = 5 / 3 * covariance.height**2 * (np.vecdot((V @ Z).T, Z.T) - V.sum(axis=0) @ Z**2)
            by_height = float(np.vdot(W, self._smooth))
        by_shared = np.vdot(W, self._shared) if covariance.shared else 0
        singles = np.array([by_height, by_shared, covariance.noise**2 * np.trace(W)])
        return np.concatenate([np.vecdot((W @ F).T, F.T), by_rates, singles])


@dataclass(frozen=True)
class FeatureBasis:
    """The features, and the Matérn term's projection on the kernel functions of some rows, the anchors."""

    covariance: Covariance
    anchors: np.ndarray
    whitener: np.ndarray

    @classmethod
    def through(cls, covariance: Covariance, anchors: Views) -> "FeatureBasis":
        if not covariance.height:
            return cls(covariance, np.empty((0, 0)), np.empty((0, 0)))
        Z = np.unique(covariance.parts(anchors)[1], axis=0)
        return cls(covariance, Z, inverse_root(matern_and_slope(Z, Z)[0], 1e-9))

    def at(self, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """The basis at each row, and the variance that it misses."""
        (F, Z), height = self.covariance.parts(views), self.covariance.height
        if not height:
            return F, np.full(len(F), self.covariance.shared**2)
        matrix = np.empty((len(F), F.shape[1] + len(self.anchors)))
        matrix[:, : F.shape[1]], smooth = F, matrix[:, F.shape[1] :]
        for rows in row_blocks(len(F), len(self.anchors), _BLOCK_CELLS):
            smooth[rows] = height * _whitened(matern_and_slope(Z[rows], self.anchors)[0], self.whitener)
        return matrix, np.maximum(height**2 - np.vecdot(smooth, smooth), 0) + self.covariance.shared**2

    def predict(self, solutions: list[Solution], views: Views) -> Moments:
        matrix, missed = self.at(views)
        variance = missed + np.array([_squares(matrix, solution.root) for solution in solutions])
        return Moments(_means(solutions, matrix), variance)


class LowRank:
    """Time is linear in the rows. What the basis misses, and the groups' effect, count as noise."""

    def __init__(self, covariance: Covariance, views: Views, anchors: Views) -> None:
        self.basis = FeatureBasis.through(covariance, anchors)
        self.matrix, self.missed = self.basis.at(views)

    def solve(
        self, targets: np.ndarray, noise: np.ndarray, groups: np.ndarray | None = None
    ) -> tuple[Solution, Moments]:
        """As `Exact.solve`, but groups are left out in ten folds."""
        matrix, precision = self.matrix, 1 / (noise + self.missed)
        folds = [np.arange(len(matrix))] if groups is None else _members(groups % _GROUP_FOLDS)
        grams, pulls = np.zeros((len(folds), *2 * matrix.shape[1:])), []
        for gram, fold in zip(grams, folds, strict=True):
            pulls.append(np.zeros((len(targets), len(gram))))
            for block in row_blocks(len(fold), len(gram), _BLOCK_CELLS):
                rows, roots = fold[block], np.sqrt(precision[fold[block]])
                weighted = matrix[rows] * roots[:, None]
                gram += weighted.T @ weighted
                pulls[-1] += (targets[:, rows] * roots) @ weighted

        def without(out: int | None) -> Solution:
            kept = [fold for fold in range(len(folds)) if fold != out]
            root = inverse_root(sum((grams[fold] for fold in kept), np.zeros(grams.shape[1:])), 1)
            return Solution(sum((pulls[fold] for fold in kept), 0 * pulls[0]) @ root.T @ root, root)

        solution = without(None)
        if groups is None:
            variance = _squares(matrix, solution.root)
            free = np.maximum(1 - variance * precision, 1e-12)
            mean, variance = targets - (targets - _means([solution], matrix)) / free, variance / free
        else:
            mean, variance = np.empty(targets.shape), np.empty(len(matrix))
            for out, rows in enumerate(folds):
                rest = without(out)
                mean[:, rows], variance[rows] = (
                    _means([rest], matrix[rows]),
                    _squares(matrix[rows], rest.root),
                )
        return solution, Moments(mean, (variance + self.missed)[None])

    def slopes(self, solutions: list[Solution], targets: np.ndarray) -> np.ndarray:
        """For features alone. A feature's slope is the second moment of its standard coefficient, less 1."""
        covariance = self.basis.covariance
        spare = sum(1 - np.vecdot(solution.root.T, solution.root.T) for solution in solutions)
        by_scales = sum(solution.coefficients[0] ** 2 for solution in solutions) - spare
        errors = np.sum((targets - _means(solutions, self.matrix)) ** 2) / covariance.noise_variance
        by_noise = (errors + np.sum(spare) - targets.size) * covariance.noise**2 / covariance.noise_variance
        return np.append(by_scales, [0, 0, by_noise])
