"""Monte Carlo over training sets, for the quantities that have no closed form."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from compare.scenarios.designs import Design
from compare.scenarios.finite import Rows
from condmodel import limits
from condmodel.blocks import row_blocks
from condmodel.errors import check_count

Seed = int | np.random.Generator


class Estimate(NamedTuple):
    """A mean and its standard error, which is 0 for a closed form and NaN where there is no variance."""

    value: float
    se: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        """From independent draws."""
        return cls(float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values))))

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, factor * self.se)


def as_design(design: Design | ArrayLike) -> Design:
    """A matrix stands for the uniform law on its rows."""
    return design if isinstance(design, Design) else Rows(design)


def over_samples(
    statistic: Callable[[np.ndarray], np.ndarray], design: Design, n: int, replicates: int | None, seed: Seed
) -> np.ndarray:
    """`statistic` of stacks of isotropic samples, (replicates, n, rank of Σ), drawn in blocks.

    Left to itself it draws about a million numbers, in 8 to 4,000 replicates.
    """
    check_count("n", n)
    limits.check_shape(n, design.d)
    if replicates is None:
        replicates = int(np.clip(2**20 // (n * design.d), 8, 4000))
    check_count("replicates", replicates, 2)
    rng, values = np.random.default_rng(seed), []
    for block in row_blocks(replicates, n * design.d):
        size = block.stop - block.start
        values.append(statistic((design.sample(size * n, rng) @ design.whitener).reshape(size, n, -1)))
    return np.concatenate(values)


def spectrum(samples: np.ndarray) -> np.ndarray:
    """The eigenvalues of each sample's Σ̂ (5), rising. Those lost in rounding are zero."""
    values = np.linalg.eigvalsh(samples.mT @ samples / samples.shape[-2])
    return np.where(values > 1e-14 * values[..., -1:], values, 0.0)
