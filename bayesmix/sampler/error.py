"""The Monte Carlo error of a sampled mixture: the mean KL from the exact mixture to the computed one.

It is the jackknife over the independent repeats of each stratum. Where the error is small, that is half the
variance of the density over the density. Unlike that formula, it also sees a tail which rests on one draw.
"""

import numpy as np

from bayesmix.sampler.strata import REPEATS
from bayesmix.sampler.target import Probe

_BLOCK = 256  # draws whose densities are held at once
_TINY = 1e-300


def stratum_errors(
    probe: Probe, draws: list[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each stratum's error, in two terms: what longer chains would remove, and what only more chains would.

    `draws` has an array (chains, length, dim) for each stratum, and repeat r has chains 2r and 2r + 1.
    """
    halves = _half_means(probe, draws)
    repeats = halves.mean(axis=2)
    strata = repeats.mean(axis=1)
    mixture = weights @ strata + _TINY
    measure = probe.weights
    if measure is None:
        counts = np.array([z.shape[1] for z in draws])
        proposal = probe.simulated * (counts / counts.sum()) @ strata + probe.background
        measure = 1 / (len(mixture) * (proposal + _TINY))
    mass = measure * mixture

    scale = weights[:, None, None] / mixture
    gap = (repeats - strata[:, None]) * scale
    # Without one repeat of one stratum, the density is lower by the share `lost`.
    lost = np.minimum(gap / (REPEATS - 1), 1 - 1e-15)
    total = (REPEATS - 1) * np.mean((-np.log1p(-lost) - lost) @ mass, axis=1)

    variance = np.sum(gap**2 @ mass, axis=1) / (REPEATS - 1)
    within = np.mean(((halves[:, :, 0] - halves[:, :, 1]) * scale / 2) ** 2 @ mass, axis=1)
    share = np.minimum(within / (variance + _TINY), 1)
    return total * share, total * (1 - share)


def _half_means(probe: Probe, draws: list[np.ndarray]) -> np.ndarray:
    """The mean density over each half of each repeat's two chains: (strata, repeats, 2, pairs)."""
    means = []
    for z in draws:
        cells = z.reshape(REPEATS, 2, 2, -1, z.shape[2]).transpose(1, 3, 0, 2, 4).reshape(-1, z.shape[2])
        blocks = (probe.density(cells[start : start + _BLOCK]) for start in range(0, len(cells), _BLOCK))
        sums = sum(block.reshape(-1, REPEATS, 2, block.shape[1]).sum(axis=0) for block in blocks)
        means.append(sums / z.shape[1])
    return np.array(means, dtype=float)
