"""Virtual fits by Newton's method with a line search, for those that the frozen Hessian cannot settle.

Each step whitens by the sample's Hessian at the current θ, and keeps the virtual point's loss exact. The
error bound is that of the frozen steps, centred there. Here θ has one fit in each row: (fits, d, K).
"""

import numpy as np

from condmodel.errors import FitError
from condmodel.fitting import newton
from condmodel.problem import Problem
from improper.bound import Convexity
from improper.classes.chord import Iterates, advance
from improper.classes.margins import loss

_MAX_STEPS = 300
_MAX_HALVINGS = 200


def _objective(problem: Problem, theta: np.ndarray, margins: np.ndarray) -> np.ndarray:
    fit = problem.family.log_prob(problem.Z @ theta, problem.y).sum(axis=1)
    return problem.precision / 2 * np.sum(theta**2, axis=(1, 2)) - fit + loss(margins)


def _step(
    problem: Problem, theta: np.ndarray, directions: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The full step's move in θ, its margins, its length in the Hessian's norm, and its error bound."""
    Z, count = problem.Z, len(theta)
    eta, flat = Z @ theta, theta.reshape(count, -1, 1)
    hessians = np.stack([newton.hessian(problem.family, Z, one, problem.precision) for one in eta])
    inverse = np.linalg.inv(np.linalg.cholesky(hessians))  # the transpose of each whitener
    gradient = problem.precision * flat - (Z.T @ problem.family.gradient(eta, problem.y)).reshape(flat.shape)
    fits = Iterates.start((inverse @ directions).transpose(2, 1, 0), (flat * directions).sum(axis=1).T)
    fits, _, pull = advance(fits._replace(margins=margins), (inverse @ gradient)[:, :, 0].T, 1.0)
    whiteners, length = inverse.swapaxes(1, 2), fits.distance
    reach = np.array([newton.reach(Z, whitener.reshape(theta.shape[1], -1)) for whitener in whiteners])
    rate = np.sqrt(np.minimum(problem.lam * np.sum(inverse**2, axis=(1, 2)), 0.5 / (len(Z) + 1)))
    convexity = Convexity(reach, problem.precision / np.einsum("bjj->b", hessians), rate)
    size = np.sqrt(problem.lam * np.sum(theta**2, axis=(1, 2)))
    residual = np.expm1(reach * length) * length / 2
    error = convexity.error(convexity.gap(residual, length), length, pull + residual, size)
    return (whiteners @ fits.delta.T[:, :, None]).reshape(theta.shape), fits.margins, length, error


def solve(
    problem: Problem, start: np.ndarray, directions: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """θ (D, fits) and the margins (K, fits), where margins = θ @ directions[fit], of shape (fits, D, K)."""
    theta = np.tile(start.reshape(problem.Z.shape[1], -1), (len(directions), 1, 1))
    margins, todo = (start @ directions).T.copy(), np.arange(len(directions))
    for steps in range(_MAX_STEPS):
        here, old = theta[todo], margins[:, todo]
        move, new, length, error = _step(
            problem, here, directions[todo], old if steps else np.minimum(old, 0)
        )
        done, share = error <= tol, np.ones(len(todo))
        allowed = _objective(problem, here, old) * (1 + 1e-12) + 1e-15 * len(problem.y)  # room for rounding
        for _ in range(_MAX_HALVINGS):
            theta[todo], margins[:, todo] = (
                here + share[:, None, None] * move,
                (1 - share) * old + share * new,
            )
            lower = _objective(problem, theta[todo], margins[:, todo]) <= allowed - 1e-4 * share * length**2
            if (lower | done).all():
                break
            share[~(lower | done)] /= 2
        todo = todo[~done]
        if not len(todo):
            return theta.reshape(len(theta), -1).T, margins
    raise FitError("A virtual fit cannot be brought within tol in float64. Raise lam or tol, or standardise.")
