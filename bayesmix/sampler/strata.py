"""Which posteriors to sample, and for how long.

(25) is a mean over i. The range of i is cut into strata. Each of `REPEATS` independent repeats draws two
prefixes from each stratum, mirrored about its middle, and weights them by its width. That is unbiased.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayesmix.sampler.chains import LANES
from bayesmix.sampler.kernel import GROUP

REPEATS = GROUP // 2
PER_BATCH = LANES // GROUP
MIN_DRAWS = 4
_SPLITS = np.array([1, 2, 3, 4, 6, 8, 12, 16])
_LENGTHS = np.array([1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
_STARTING_COST = 16  # of a chain's preconditioner and warm-up, in draws
_ROWS_PER_OVERHEAD = 300  # a gradient on this many rows costs as much as the rest of a leapfrog step


@dataclass(frozen=True, order=True)
class Stratum:
    """Prefixes low ≤ i < high, their `weight` in the mixture, and the length and effort of their chains."""

    low: int
    high: int
    weight: float
    draws: int
    level: int = 0

    def prefixes(self, rng: np.random.Generator) -> np.ndarray:
        """The prefix of each chain: repeat r has chains 2r and 2r + 1."""
        offset = rng.integers(self.high - self.low, size=REPEATS)
        return np.column_stack([self.low + offset, self.high - 1 - offset]).ravel()

    def behead(self) -> list["Stratum"]:
        """The first prefix as a stratum of its own, and the rest, if any."""
        share = self.weight / (self.high - self.low)
        rest = (
            [replace(self, low=self.low + 1, weight=self.weight - share)] if self.high > self.low + 1 else []
        )
        return [replace(self, high=self.low + 1, weight=share), *rest]

    def split(self, count: int) -> list["Stratum"]:
        """Cut into `count` strata, which share a prefix where there are too few to go round."""
        width = self.high - self.low
        if count <= width:
            edges = [self.low + width * k // count for k in range(count + 1)]
            return [
                replace(self, low=a, high=b, weight=self.weight * (b - a) / width) for a, b in pairwise(edges)
            ]
        shares = np.diff(count * np.arange(width + 1) // width).tolist()
        return [
            replace(self, low=self.low + k, high=self.low + k + 1, weight=self.weight / width / share)
            for k, share in enumerate(shares)
            for _ in range(share)
        ]


def first_strata(low: int, n: int, d: int, count: int, draws: int, averaged: bool = False) -> list[Stratum]:
    """About `count` strata of low, …, n. Their widths grow as (i + d)^¾, as ρ̂ᵢ moves ever more slowly.

    If orders are `averaged` they grow as i + d, and a prefix that is wider than that gets several strata.
    """
    if averaged:
        grid = np.geomspace(low + d, n + 1 + d, count + 1) - d
    else:
        grid = np.linspace((low + d) ** 0.25, (n + 1 + d) ** 0.25, count + 1) ** 4 - d
    edges = np.unique(np.rint(grid).astype(int)).tolist()
    strata = [Stratum(a, b, (b - a) / (n + 1 - low), draws) for a, b in pairwise(edges)]
    if not averaged:
        return strata
    shares = np.diff(np.rint(np.interp(edges, grid, np.arange(count + 1)))).clip(1).astype(int)
    return [
        piece for stratum, share in zip(strata, shares, strict=True) for piece in stratum.split(int(share))
    ]


def every_prefix(low: int, n: int) -> list[Stratum]:
    """One stratum for each of low, …, n."""
    return Stratum(low, n + 1, 1.0, MIN_DRAWS).split(n + 1 - low)


def batches(strata: list[Stratum]) -> list[list[Stratum]]:
    """Group neighbours into full batches. Spare chains go to the first stratum, where they cost least."""
    first, *rest = sorted(strata)
    strata = first.split(1 + -len(strata) % PER_BATCH) + rest
    return [strata[start : start + PER_BATCH] for start in range(0, len(strata), PER_BATCH)]


def refine(
    strata: list[Stratum],
    within: np.ndarray,
    between: np.ndarray,
    power: int,
    aim: float,
    max_draws: int,
    reads_rows: bool,
) -> list[list[Stratum] | None]:
    """The cheapest way to bring the error down to `aim`: what replaces each stratum, or None to keep it.

    Cut into k strata with chains m times as long, its error should be within/(km) + between/k^power. Each
    stratum minimises cost + price × error, and the price is the least that meets the aim within `max_draws`.
    """
    splits, lengths = (grid.ravel() for grid in np.meshgrid(_SPLITS, _LENGTHS))
    draws = 2 * np.ceil(np.outer([stratum.draws for stratum in strata], lengths) / 2).astype(int)
    error = within[:, None] / (splits * lengths) + between[:, None] / splits**power
    rows = np.array([[stratum.high * reads_rows + _ROWS_PER_OVERHEAD] for stratum in strata])
    cost = rows * splits * (draws + _STARTING_COST) * 1.0
    cost[:, 0] = 0  # the first choice changes nothing
    each = np.arange(len(strata))
    chosen = np.zeros(len(strata), int)
    low, high, met = 0.0, 60.0, False  # bounds on the logarithm of price × aim
    for _ in range(14):
        middle = (low + high) / 2
        choice = np.argmin(cost + math.exp(middle) / aim * error, axis=1)
        affordable = GROUP * np.sum(splits[choice] * draws[each, choice]) <= max_draws
        enough = error[each, choice].sum() <= aim
        if affordable and (enough or not met):
            chosen, met = choice, enough
        low, high = (middle, high) if affordable and not enough else (low, middle)
    return [
        replace(stratum, draws=int(draws[k, choice])).split(int(splits[choice])) if choice else None
        for k, (stratum, choice) in enumerate(zip(strata, chosen, strict=True))
    ]
