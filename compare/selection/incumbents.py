"""The best subset of each size that a search has met so far."""

import numpy as np

# Sums of squares this close, relatively, are a tie; otherwise rounding would make the search visit every tie.
TIE = 1e-10


class Incumbents:
    """``rss[k]`` and ``supports[k]`` for sizes k = 0, …, ``largest``. Sums below ``floor`` are all equal."""

    def __init__(self, columns: int, largest: int, floor: float) -> None:
        self.largest = largest
        self.floor = floor
        self.rss = np.where(np.arange(columns + 1) <= largest, np.inf, 0.0)
        self.supports = np.zeros((columns + 1, columns), dtype=bool)

    def to_beat(self, sizes: np.ndarray) -> np.ndarray:
        """What a subset of each size must fall below to be an improvement; −∞ where nothing can."""
        return np.where(self.rss > self.floor, self.rss * (1 - TIE), -np.inf)[sizes]

    def offer(self, rss: np.ndarray, sizes: np.ndarray, kept: np.ndarray, added: np.ndarray) -> None:
        """Consider the subsets made of masks ``kept`` (batch, p) and indices ``added`` (batch, any)."""
        better = np.flatnonzero(rss < self.to_beat(sizes))
        if not len(better):
            return
        better = better[np.argsort(rss[better], kind="stable")]
        winners = better[np.unique(sizes[better], return_index=True)[1]]
        self.rss[sizes[winners]] = rss[winners]
        self.supports[sizes[winners]] = kept[winners]
        self.supports[sizes[winners, None], added[winners]] = True
