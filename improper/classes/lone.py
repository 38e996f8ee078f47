"""The frozen steps of `chord` for a lone query between two classes, with their scalars in Python floats.

A step on arrays takes over a hundred NumPy calls, however few its fits. This one takes about fifteen.
"""

import math

import numpy as np

from improper.classes.margins import balance_float
from improper.classes.whitened import LOOSE_MISMATCH, STEP_ROUNDING, Base

_MAX_STEPS = 100
_FAR = 1e4  # a query with a larger squared length, or log odds, is left to `chord`


class Lone:
    """Keeps the training rows whitened, and signed by their labels."""

    def __init__(self, base: Base) -> None:
        problem, signs = base.problem, 2.0 * base.problem.y - 1
        self.base, self.lam = base, float(problem.lam)
        self.rows = base.whitener.T @ problem.Z.T * signs
        self.margins, self.weights = base.eta[:, 0] * signs, problem.weigh(np.ones(len(signs)))
        self.penalty = problem.precision * base.whitener.T @ base.whitener
        self.drag = problem.precision * base.theta @ base.whitener

    def terms(self, z: np.ndarray, shift: float, tol: float) -> list[float] | None:
        """The logarithms of both numerators of (34), whose errors add up to `tol` at most, or None."""
        direction = z.dot(self.base.whitener)
        eta, gram = float(z.dot(self.base.theta)) + shift, float(direction.dot(direction))
        if not gram + abs(eta) < _FAR:
            return None
        # The likely label moves the fit less, and passes on what it leaves of `tol`.
        toward = -direction if eta > 0 else direction
        if (likely := self._term(toward, gram, -abs(eta), tol / 2)) is None:
            return None
        if (unlikely := self._term(-toward, gram, abs(eta), tol - likely[1])) is None:
            return None
        return [unlikely[0], likely[0]] if eta > 0 else [likely[0], unlikely[0]]

    def _gradient(self, delta: np.ndarray) -> np.ndarray:
        tile = delta.dot(self.rows)
        tile += self.margins
        np.exp(tile, tile)
        tile += 1.0
        return self.penalty.dot(delta) + self.drag - self.rows.dot(np.divide(self.weights, tile, tile))

    def _term(
        self, direction: np.ndarray, gram: float, offset: float, tol: float
    ) -> tuple[float, float] | None:
        """The term of the point whose margin is offset + direction'δ, and the bound on its error."""
        base, convexity, norm = self.base, self.base.convexity, math.sqrt(gram)
        margin, force = balance_float(offset, gram, offset)
        delta, distance, stiffness = direction * -force, force * norm, 1.0
        gradient = self._gradient(delta)
        for _ in range(_MAX_STEPS):
            old, before, old_force = delta, distance, force
            free = delta - (gradient if stiffness == 1 else gradient / stiffness)
            margin, force = balance_float(offset + float(direction.dot(free)), gram / stiffness, margin)
            delta = free - direction * (force / stiffness)
            move, distance = delta - old, math.sqrt(delta.dot(delta))
            length, pull = math.sqrt(move.dot(move)) + STEP_ROUNDING * distance, force * norm
            if not length < math.inf:
                break
            mismatch = max(base.ceiling - stiffness, stiffness)
            if max(before, distance) <= base.radius:
                mismatch = min(mismatch, abs(1 - stiffness) + base.drift(before, distance))
            residual = mismatch * length
            if min(residual, length) * pull <= tol:  # no gap is smaller
                gap = convexity.gap(residual, distance)
                if mismatch > LOOSE_MISMATCH:
                    earlier = stiffness * length + abs(force - old_force) * norm + STEP_ROUNDING * pull
                    gap = np.fmin(gap, length + convexity.gap(earlier, before))
                if (error := convexity.error(float(gap), distance, pull + residual, base.size)) <= tol:
                    theta = base.theta + base.whitener.dot(delta)
                    loss = max(margin, 0) + math.log1p(math.exp(-abs(margin)))
                    return -loss - self.lam * theta.dot(theta), error
            gradient, last = self._gradient(delta), gradient
            change = gradient - last
            estimate = float(change.dot(change) / move.dot(change))
            stiffness = min(estimate, base.ceiling) if estimate > 1 / _FAR else 1.0
        return None
