"""The frozen steps of `chord` for a lone query between two classes, with their scalars in Python floats.

A step on arrays takes over a hundred NumPy calls, however few its fits. This one takes a dozen. It serves
only while the steps shrink quickly at the stiffness 1, and leaves any other query to `chord`.
"""

import math

import numpy as np

from improper.classes.margins import TAME_GRAM, balance_float
from improper.classes.whitened import STEP_ROUNDING, Base

_MAX_STEPS = 12
_SHRINKAGE = 0.4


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
        if not (gram < TAME_GRAM and abs(eta) < 500):
            return None
        # The likely label moves the fit less, and passes on what it leaves of `tol`.
        sign, size = -math.copysign(1, eta), abs(eta)
        likely = self._term(sign * direction, gram, -size, tol / 2)
        unlikely = likely and self._term(-sign * direction, gram, size, tol - likely[1])
        if likely is None or unlikely is None:
            return None
        return [likely[0], unlikely[0]] if sign > 0 else [unlikely[0], likely[0]]

    def _descended(self, delta: np.ndarray) -> np.ndarray:
        """δ − ∇F(δ)."""
        tile = delta.dot(self.rows)
        tile += self.margins
        np.exp(tile, tile)
        tile += 1.0
        return (
            self.rows.dot(np.divide(self.weights, tile, tile)) + delta - self.penalty.dot(delta) - self.drag
        )

    def _term(
        self, direction: np.ndarray, gram: float, offset: float, tol: float
    ) -> tuple[float, float] | None:
        """The term of the point whose margin is offset + direction'δ, and the bound on its error."""
        base, norm = self.base, math.sqrt(gram)
        margin, force = balance_float(offset, gram, offset)
        delta, distance = direction * -force, force * norm
        longest = math.inf
        for _ in range(_MAX_STEPS):
            old, before, old_force, free = delta, distance, force, self._descended(delta)
            margin, force = balance_float(offset + float(direction.dot(free)), gram, margin)
            delta = free - direction * force
            move, distance = delta - old, math.sqrt(delta.dot(delta))
            length, pull = math.sqrt(move.dot(move)) + STEP_ROUNDING * distance, force * norm
            mismatch = base.drift(before, distance) if max(before, distance) <= base.radius else math.inf
            residual = min(mismatch, base.ceiling) * length
            if min(residual, length) * pull <= tol:  # no gap is smaller
                if mismatch < 2:
                    gap = base.convexity.gap(residual, distance)
                else:
                    earlier = length + abs(force - old_force) * norm + STEP_ROUNDING * pull
                    gap = length + base.convexity.gap(earlier, before)
                if (error := base.convexity.error(float(gap), distance, pull + residual, base.size)) <= tol:
                    theta = base.theta + base.whitener.dot(delta)
                    loss = max(margin, 0) + math.log1p(math.exp(-abs(margin)))
                    return -loss - self.lam * theta.dot(theta), error
            if not length < longest:
                break
            longest = _SHRINKAGE * length
        return None
