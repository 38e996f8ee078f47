"""Virtual fits by steps that keep the base fit's Hessian, each fit stopping when its error bound allows.

A step from δ minimises, over δ', the virtual point's exact loss plus a model of the sample's:

    ℓ(offset + directions @ δ') + ∇F(δ)'(δ' − δ) + (stiffness/2)‖δ' − δ‖².

The stiffness is 1 at first, and then Barzilai and Borwein's estimate of F's curvature along the last step.
Arrays hold one fit in each column.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from improper.bound import Number
from improper.classes.gradients import GradientSource
from improper.classes.points import Points
from improper.classes.whitened import LOOSE_MISMATCH, STEP_ROUNDING, Base


class Iterates(NamedTuple):
    """The fits still going, and where they stand."""

    columns: np.ndarray  # their places among the fits that started
    points: Points
    margins: np.ndarray
    force: np.ndarray  # ℓ's gradient in the margins; zero until the first step
    delta: np.ndarray  # (D, fits)
    distance: np.ndarray  # ‖δ‖

    @classmethod
    def start(cls, points: Points, D: int) -> "Iterates":
        offset, count = points.offset, points.offset.shape[1]
        margins, zero = np.minimum(offset, 0) if len(offset) > 1 else offset, np.zeros((D, count))
        return cls(np.arange(count), points, margins, np.zeros_like(offset), zero, np.zeros(count))

    def take(self, kept: np.ndarray) -> "Iterates":
        return Iterates(
            self.columns[kept], self.points.take(kept), *(part.take(kept, -1) for part in self[2:])
        )


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("jb,jb->b", a, b)


def advance(
    fits: Iterates, gradient: np.ndarray, stiffness: Number
) -> tuple[Iterates, np.ndarray, np.ndarray]:
    """One step. Returns the new iterates, the move δ' − δ, and the norm of ∇ℓ at δ'."""
    delta = fits.delta - gradient / stiffness
    margins, force, pull = fits.points.solve(delta, stiffness, fits.margins)
    moved = Iterates(fits.columns, fits.points, margins, force, delta, np.sqrt(_dot(delta, delta)))
    return moved, delta - fits.delta, pull


def _mismatch(base: Base, before: np.ndarray, after: np.ndarray, stiffness: Number) -> np.ndarray:
    """A bound on ‖stiffness·I − ∇²F‖, averaged along a step between these distances from the base fit."""
    anywhere = np.maximum(base.ceiling - stiffness, stiffness)
    near = np.abs(1 - stiffness) + base.drift(before, after)
    return np.where(np.maximum(before, after) <= base.radius, np.minimum(near, anywhere), anywhere)


def _gap_before(base: Base, fits: Iterates, gradient: np.ndarray, error: Number) -> np.ndarray:
    """The distance to the minimiser from the point where the gradient was taken, which needs no ceiling."""
    residual = gradient + fits.points.back(fits.force)
    return base.convexity.gap(np.sqrt(_dot(residual, residual)) + error, fits.distance)


def _secant(base: Base, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The stiffness, from the change that the last move made in the gradient."""
    estimate = _dot(change, change) / _dot(move, change)
    return np.where(estimate > 0, np.minimum(estimate, base.ceiling), 1)


def solve(
    base: Base, fits: Iterates, sources: Iterable[GradientSource], tol: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """δ, ℓ there, and the mask of fits whose term of (34) is proved to be within its `tol`.

    `sources` go from cheap to exact. None is asked for once every fit has stopped.
    """
    delta, losses, proved = np.zeros_like(fits.delta), np.zeros(len(tol)), np.zeros(len(tol), bool)
    for source in sources:
        last: list[np.ndarray] = []
        for _ in range(source.steps):
            old, gradient, error = fits, source.gradient(fits.delta), source.error(fits.distance)
            stiffness = _secant(base, last[0], gradient - last[1]) if last else 1.0
            fits, move, pull = advance(old, gradient, stiffness)
            length = np.sqrt(_dot(move, move)) + STEP_ROUNDING * fits.distance
            mismatch = _mismatch(base, old.distance, fits.distance, stiffness)
            residual = error + mismatch * length
            gap = base.convexity.gap(residual, fits.distance)
            if source.steps > 1 and mismatch.mean() > LOOSE_MISMATCH:
                gap = np.fmin(gap, length + _gap_before(base, old, gradient, error + STEP_ROUNDING * pull))
            done = base.convexity.error(gap, fits.distance, pull + residual, base.size) <= tol[fits.columns]
            going = ~done & np.isfinite(length)
            count, last = np.count_nonzero(going), [move, gradient] if source.steps > 1 else []
            # Copying the others costs about ten rows of a pass each, so a few finished fits just go on.
            if (len(going) - count) * (base.problem.n + 50) > 10 * count:
                ended, kept = np.flatnonzero(done), np.flatnonzero(going)
                index = fits.columns[ended]
                delta[:, index], proved[index] = fits.delta.take(ended, 1), True
                losses[index] = fits.points.loss(fits.margins.take(ended, 1))
                if not count:
                    return delta, losses, proved
                fits, last = fits.take(kept), [array.take(kept, 1) for array in last]
            if 2 * np.count_nonzero(going & (length < source.resolution)) > count:
                break
    return delta, losses, proved
