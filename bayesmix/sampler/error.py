"""The Monte Carlo error of a sampled mixture: the mean KL from the exact mixture to the computed one.

It is the jackknife over the independent repeats of each stratum. Where the error is small, that is half the
variance of the density over the density. Unlike that formula, it also sees a tail which rests on one draw.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesmix.sampler.strata import REPEATS
from bayesmix.sampler.target import Probe

_BLOCK = 256  # draws whose densities are held at once
_TINY = 1e-300


class Densities(NamedTuple):
    """The density at some pairs (x, y) from each half of each repeat, (strata, repeats, 2, pairs).

    `measure` integrates over y and averages over x.
    """

    halves: np.ndarray
    measure: np.ndarray


def probed(probe: Probe, z: Any, lengths: np.ndarray, importance: np.ndarray) -> Densities:
    """z holds each stratum's chains in turn, of these `lengths`. Repeat r has chains 2r and 2r + 1.

    A draw counts by its `importance` in the densities, and once in the law that the probe's y came from.
    """
    segments = np.arange(2 * len(lengths) * 2 * REPEATS)  # the halves of the chains
    cells = (segments // 4 * 2 + segments % 2).repeat(lengths.repeat(4 * REPEATS) // 2)
    sums: Any = None
    uncounted: Any = 0.0
    for start in range(0, len(z), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(z)))
        table, present = probe.density(z[block]), np.unique(cells[block])
        sums = np.zeros((len(segments) // 2, table.shape[1])) if sums is None else sums
        sums[present] += ((cells[block] == present[:, None]) * importance[block]).astype(table.dtype) @ table
        if (importance[block] != 1).any():
            uncounted += (1 - importance[block]) @ table / len(z)
    halves = np.reshape(sums, (len(lengths), REPEATS, 2, -1)) / lengths[:, None, None, None]
    if probe.weights is not None:
        return Densities(halves, probe.weights)
    drawn = (lengths / lengths.sum()) @ halves.mean(axis=2).mean(axis=1) + uncounted
    proposal = probe.simulated * drawn + probe.background
    return Densities(halves, probe.stands_for / (len(proposal) * (proposal + _TINY)))


def stratum_errors(found: Densities, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stratum's error, in two terms: what longer chains would remove, and what only more would."""
    halves = found.halves
    repeats = halves.mean(axis=2)
    strata = repeats.mean(axis=1)
    mixture = weights @ strata + _TINY
    mass = found.measure * mixture

    scale = weights[:, None, None] / mixture
    gap = (repeats - strata[:, None]) * scale
    # Without one repeat of one stratum, the density is lower by the share `lost`.
    lost = np.minimum(gap / (REPEATS - 1), 1 - 1e-15)
    total = (REPEATS - 1) * np.mean((-np.log1p(-lost) - lost) @ mass, axis=1)

    variance = np.sum(gap**2 @ mass, axis=1) / (REPEATS - 1)
    within = np.mean(((halves[:, :, 0] - halves[:, :, 1]) * scale / 2) ** 2 @ mass, axis=1)
    share = np.minimum(within / (variance + _TINY), 1)
    return total * share, total * (1 - share)


def pooled_error(found: Densities, weights: np.ndarray) -> float:
    """The whole error, where the strata of one repeat depend on each other."""
    whole = Densities(np.tensordot(weights, found.halves, 1)[None], found.measure)
    return float(np.sum(stratum_errors(whole, np.ones(1))))
