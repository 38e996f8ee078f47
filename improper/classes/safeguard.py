"""Virtual fits by Newton's method with a line search, for those that the frozen Hessian cannot settle.

Each step whitens by the sample's Hessian at the current θ, and keeps the virtual point's loss exact. The
error bound is that of the frozen steps, centred there. Here θ has one fit in each row: (fits, d, K).
"""

import numpy as np

from condmodel.errors import FitError
from condmodel.fitting import newton
from condmodel.fitting.descent import Proposal, descend
from condmodel.problem import Problem
from improper.bound import Convexity
from improper.classes.chord import Iterates, advance
from improper.classes.margins import loss
from improper.classes.points import Separate


def _step(
    problem: Problem, theta: np.ndarray, directions: np.ndarray, free: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The full step's move in θ, its margins, its length in the Hessian's norm, and its error bound."""
    Z, count = problem.Z, len(theta)
    eta = problem.predictor(theta)
    hessians = np.stack([problem.hessian(one) for one in eta])
    inverse = np.linalg.inv(np.linalg.cholesky(hessians))  # the transpose of each whitener
    gradient = problem.gradient(theta, eta).reshape(count, -1, 1)
    fits = Iterates.start(Separate.of((inverse @ directions).transpose(2, 1, 0), free), gradient.shape[1])
    fits, _, pull = advance(fits._replace(margins=margins), (inverse @ gradient)[:, :, 0].T, 1.0)
    whiteners, length = inverse.swapaxes(1, 2), fits.distance
    reach = np.array([newton.reach(Z, whitener.reshape(theta.shape[1], -1)) for whitener in whiteners])
    rate = np.sqrt(np.minimum(problem.lam * np.sum(inverse**2, axis=(1, 2)), 0.5 / (problem.n + 1)))
    convexity = Convexity(reach, problem.precision / np.einsum("bjj->b", hessians), rate)
    size = np.sqrt(problem.lam * np.sum(theta**2, axis=(1, 2)))
    residual = np.expm1(reach * length) * length / 2
    error = convexity.error(convexity.gap(residual, length), length, pull + residual, size)
    return (whiteners @ fits.delta.T[:, :, None])[:, :, 0], fits.margins, length, error


def solve(
    problem: Problem, start: np.ndarray, directions: np.ndarray, offset: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """θ (D, fits) and the margins (K, fits): offset + (θ − start) @ directions[fit], of (fits, D, K)."""
    D, shape = len(start), (-1, problem.Z.shape[1], problem.family.outputs)
    # The margins travel beside θ, from which a far query would get them only with cancellation.
    first = np.column_stack([np.tile(start, (len(directions), 1)), offset.T])
    shift = offset - (start @ directions).T

    def losses(points: np.ndarray, _: np.ndarray) -> np.ndarray:
        return problem.value(points[:, :D].reshape(shape)) + loss(points[:, D:].T)

    def propose(points: np.ndarray, todo: np.ndarray, _: np.ndarray) -> Proposal:
        theta, old = points[:, :D].reshape(shape), points[:, D:].T
        guess = np.minimum(old, 0) if np.array_equal(points, first) else old
        free = shift[:, todo] + np.einsum("bj,bjk->kb", points[:, :D], directions[todo])
        move, new, length, error = _step(problem, theta, directions[todo], free, guess)
        margins[:, todo] = new
        return np.column_stack([move, (new - old).T]), length**2, error <= tol

    margins = np.empty((shape[2], len(directions)))
    points, converged = descend(losses, propose, first, 300, 1e-15 * problem.n)
    if converged.all():
        return points[:, :D].T, margins
    raise FitError("A virtual fit cannot be brought within tol in float64. Raise lam or tol, or standardise.")
