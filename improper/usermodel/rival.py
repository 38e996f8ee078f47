"""A second start for virtual fits whose likelihood is not log-concave, such as Student's.

Such a fit can treat its virtual point as an outlier, or move to fit it. At a query of high leverage both are
local minima. Descent from the base fit finds the first, and the second lies further along the same ray.
"""

from collections.abc import Callable

import numpy as np

from condmodel.usermodel.tiles import paired
from improper.usermodel.objective import Virtual, VirtualLoss

_CONVEX = 1e-8  # a second difference of the log density that rounding cannot explain
_LOG_LENGTHS = np.arange(1.0, 21.0)  # along the ray, in units of the move that the fit has made
_ZOOMS = 6
_WORTH = 4  # off the ray, the other rows may lose this many times less than on it


@np.errstate(all="ignore")
def rival_starts(
    objective: VirtualLoss, base: np.ndarray, z: np.ndarray, value: np.ndarray, virtual: Virtual
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the minima z, whose objectives are `value`, may have a lower rival, and where to seek it."""

    def log_prob(index: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The virtual points' log densities along their rays, of the shape (lengths, fits)."""
        lengths = np.broadcast_to(lengths, (len(lengths), len(index)))
        X, y, move = virtual.X[index], virtual.y[index], z[index] - base
        table = [paired(objective.model, "log_prob", base + t[:, None] * move, X, y) for t in lengths]
        return np.where(np.isnan(table), -np.inf, table)

    before, here, after = log_prob(np.arange(len(z)), np.arange(3.0)[:, None])
    index = np.flatnonzero(before + after - 2 * here > _CONVEX * (1 + np.abs(here)))
    if not len(index):
        return index, z[index]
    lengths = np.exp(_peak(lambda logs: log_prob(index, np.exp(logs))))
    starts = base + lengths[:, None] * (z[index] - base)
    gain = log_prob(index, lengths[None])[0] - here[index]
    loss = objective.value(starts, virtual.take(index)).objective - value[index] + gain
    promising = loss < _WORTH * gain
    return index[promising], starts[promising]


def _peak(height: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Where each ray is highest, from grids that close in on it."""
    best = _LOG_LENGTHS[height(_LOG_LENGTHS[:, None]).argmax(axis=0)]
    for zoom in range(1, _ZOOMS + 1):
        offsets = np.arange(-2, 3) / 3**zoom
        best = best + offsets[height(best + offsets[:, None]).argmax(axis=0)]
    return best
