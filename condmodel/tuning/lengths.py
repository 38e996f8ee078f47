"""The named kernels with a scale for each column, and those scales under the "auto" settings.

The scales are the mode of a Gaussian process's marginal likelihood, under log-normal priors, on a few hundred
distinct rows. Classes and counts enter it as numbers. The amplitude is left to the search for λ or τ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from condmodel import kernels
from condmodel.families import sigmoid
from condmodel.problem import Problem

_ROWS, _STEPS = 500, 20
_FARTHEST = 1e50  # in lengths; its square is finite
_LEAST_NOISE = 1e-6  # a variance, as a share of the kernel's
_LENGTH = 3.0  # the usual one, over the rows' spread
_SMOOTHER = 4.0  # labels level off where log odds keep rising, so those have longer lengths
# Prior deviations of logarithms: the common scale, a column's own, the amplitude, the noise and the groups'.
_COMMON, _OWN, _SPREADS = 1.0, 0.5, np.array([1.5, 1.5, 1.0])
_USUAL = np.array([1.5, 0.5, 0.3])

# From W to the slopes of ½ΣW∘K in the logarithms of the common scale's parts, and of each column's.
Slopes = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Matern:
    """Matérn 5/2, with a length for each column."""

    lengths: np.ndarray

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        # Distances come from inner products, which lose digits far from the origin.
        A, B = (np.clip((rows - B[0]) / self.lengths, -_FARTHEST, _FARTHEST) for rows in (A, B))
        return kernels.matern(A, B, 1.0)

    @classmethod
    def at(cls, rows: np.ndarray, common: float, own: np.ndarray) -> "Matern":
        return cls(_LENGTH * math.sqrt(rows.var(axis=0).sum() or 1.0) / (common * own))

    def gram(self, rows: np.ndarray) -> tuple[np.ndarray, Slopes]:
        A = (rows - rows.mean(axis=0)) / self.lengths
        K, slope = kernels.matern_and_slope(A, A)

        def slopes(W: np.ndarray) -> tuple[float, np.ndarray]:
            V = W * slope
            own = 5 / 3 * (np.einsum("ij,ij->j", V @ A, A) - V.sum(axis=0) @ A**2)
            return own.sum(), own

        return K, slopes


@dataclass(frozen=True)
class Additive:
    """A line and a curve in each column, times its height. `bend` multiplies every curve."""

    heights: np.ndarray
    bend: float

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self._features(A) @ self._features(B).T

    @classmethod
    def at(cls, rows: np.ndarray, common: float, own: np.ndarray) -> "Additive":
        return cls(own, common / 2)

    def gram(self, rows: np.ndarray) -> tuple[np.ndarray, Slopes]:
        F, d = self._features(rows), len(self.heights)

        def slopes(W: np.ndarray) -> tuple[float, np.ndarray]:
            each = np.einsum("ij,ij->j", W @ F, F)
            return each[d:].sum(), each[:d] + each[d:].reshape(d, -1).sum(axis=1)

        return F @ F.T, slopes

    def _features(self, A: np.ndarray) -> np.ndarray:
        curves = self.bend * self.heights.repeat(kernels.FREQUENCIES)
        return kernels.additive_features(A) * np.append(self.heights, curves)


def _as_numbers(problem: Problem) -> np.ndarray:
    """(rows, any): the response, about as the predictor would give it."""
    y, offset = problem.y[:, None], 0.0 if problem.offset is None else problem.offset[:, None]
    if problem.family.response != "class":
        return (np.log(y + 0.5) if problem.family.response == "count" else y) - offset
    return y - sigmoid(offset) if problem.family.outputs == 1 else (y == np.unique(y)).astype(float)


def _distinct(problem: Problem) -> tuple[Any, ...]:
    """Some distinct rows, their standardised mean responses, weights and groups; and how many there are."""
    groups = np.zeros(len(problem.y)) if problem.groups is None else problem.groups
    table = np.column_stack([problem.Z[:, problem.design.first :], groups])
    table, places = np.unique(table, axis=0, return_inverse=True)
    kept = np.random.default_rng(0).permutation(len(table))[:_ROWS]
    weights = np.bincount(places, problem.weights)
    Y = np.column_stack([np.bincount(places, y) / weights for y in problem.weigh(_as_numbers(problem)).T])
    Y = Y[kept] - Y[kept].mean(axis=0)
    Y /= np.abs(Y).max() or 1.0
    weights = np.clip(weights[kept] / np.median(weights), 0.01, 100)
    return table[kept, :-1], Y / (Y.std() or 1.0), weights, table[kept, -1], len(table)


class Learnt(NamedTuple):
    """`noise` is a variance, over the kernel's. `optimism` is Mallows' factor on left-out squared errors."""

    kernel: Matern | Additive
    noise: float
    optimism: float


def learn(problem: Problem, form: type[Matern] | type[Additive]) -> Learnt:
    """The kernel for a linear problem's columns."""
    rows, Y, weights, groups, count = _distinct(problem)
    same = None if problem.groups is None else groups == groups[:, None]
    spreads = np.concatenate([_SPREADS, [_COMMON], np.full(rows.shape[1], _OWN)])

    def unpacked(theta: np.ndarray) -> tuple[Matern | Additive, np.ndarray]:
        scales = np.exp(spreads * theta)
        return form.at(rows, scales[3], scales[4:]), (_USUAL * scales[:3]) ** 2

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        kernel, (height, noise, shared) = unpacked(theta)
        K, slopes = kernel.gram(rows)
        K.flat[:: len(K) + 1] *= 1 + _LEAST_NOISE
        C = height * K + 1 if same is None else height * K + 1 + shared * same
        C.flat[:: len(K) + 1] += noise / weights
        factor = dpotrf(C, lower=True)[0]
        inverse = dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        alpha = inverse @ Y
        W = Y.shape[1] * inverse - alpha @ alpha.T
        common, own = slopes(W)
        of_groups = 0.0 if same is None else shared * W.sum(where=same)
        direct = height * np.vdot(W, K), noise * W.diagonal() @ (1 / weights), of_groups, height * common
        value = np.vdot(alpha, Y) / 2 + Y.shape[1] * np.log(factor.diagonal()).sum()
        return value + theta @ theta / 2, spreads * np.append(direct, height * own) + theta

    start, options = np.zeros(len(spreads)), {"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 1e-4}
    theta = minimize(loss, start, jac=True, bounds=[(-6, 6)] * len(start), options=options).x
    # Rounded, the scales do not follow the rounding errors of the rows.
    kernel, (height, noise, _) = unpacked(theta := np.round(theta, 2))
    if isinstance(kernel, Matern) and problem.family.response == "class":
        kernel, height = Matern(_SMOOTHER * kernel.lengths), height * _SMOOTHER**2
    # Under the prior, a mode's mean square is the share of that scale's variance that the rows have removed.
    fitted = np.minimum(theta[3:] ** 2, 1).sum()
    return Learnt(kernel, noise / height, 1 + 2 * fitted / count)
