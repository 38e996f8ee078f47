"""How finely y was recorded.

A density can score without limit by putting spikes on whole numbers, or on a value that many rows share.
So no part of the aggregate's law is narrower than the width that a recorded value stands for.

Each deviation is at least half the step of y's grid, or half the width of a heap of tied values. A user's
experts are scored across that width.
"""

from dataclasses import dataclass

import numpy as np

_MOST_HEAPS, _LEAST_HEAP = 32, 3


@dataclass(frozen=True)
class Resolution:
    """The `step` of the grid that y lies on, if any, and the commonest `values` with their `widths`."""

    step: float
    values: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray) -> "Resolution":
        """A heap reaches as far as other rows half as many as its own, or half the deviation of y."""
        # Values that differ only by the rounding of arithmetic are one value.
        ordered = np.sort(y)
        starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > 1e-9 * y.std())
        values, counts = ordered[starts], np.diff(starts, append=len(y))
        step = np.diff(values).min() if len(values) < len(y) else float((y == np.round(y)).all())
        heaps = [at for at in np.argsort(-counts, kind="stable")[:_MOST_HEAPS] if counts[at] >= _LEAST_HEAP]
        reach = np.minimum(counts + counts // 2, (len(y) + counts) // 2)
        widths = [np.partition(np.abs(y - values[at]), reach[at])[reach[at]] for at in heaps]
        return cls(step, values[heaps], np.minimum(widths, y.std() / 2))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        """The width at each y. A heap's fades with the distance from it."""
        near = self.widths * np.exp(-np.minimum(((y[:, None] - self.values) / self.widths) ** 2, 200) / 2)
        return near.max(axis=1, initial=self.step)
