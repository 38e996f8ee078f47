"""Choose the training rows and the held-out rows of a split: at random, by whole groups, or in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from condmodel.errors import InputError

MOST_HELD_OUT = 2_000  # drawn afresh for each split, so that a long table costs no more than a short one
_PERIODS = 10  # blocks of time in the whole table, which the standard errors take as independent
_FEWEST_PERIODS = 3
_HORIZON = 0.1  # the share of the table that a split in time is scored on
_HELD_GROUPS = 0.25  # the share of the groups that it holds out
_ATTEMPTS = 1_000

Rows = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Partition:
    """A table of `count` rows, with each row's group (a code from 0) and time where it has them."""

    count: int
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @cached_property
    def largest(self) -> int:
        """The greatest n that leaves a row to hold out, however the split falls."""
        spare = 1 if self.groups is None else np.bincount(self.groups).max()
        if self.times is None:
            return int(self.count - spare)
        earlier = np.sum(self.times < self.times.max())
        return int(earlier if self.groups is None else min(0.6 * earlier, self.count - spare))

    @property
    def group_size(self) -> float:
        return 1 if self.groups is None else self.count / (self.groups.max() + 1)

    def check(self, n: int) -> None:
        """Refuse a size at which no split can be made."""
        if 2 <= n <= self.largest:
            return
        held = ["whole groups"] * (self.groups is not None) + ["later times"] * (self.times is not None)
        rows = f"{self.count:,} rows" + (f", and {' and '.join(held)} to hold out" if held else "")
        if self.largest < 2:
            raise InputError(f"With {rows}, too few are left to train on.")
        raise InputError(f"With {rows}, --sizes must lie between 2 and {self.largest:,}, not {n:,}.")

    def draw(self, n: int, rng: np.random.Generator) -> Rows:
        """The positions of n training rows, and of the held-out rows in rising order."""
        if self.times is not None:
            train, held = self._in_time(self.times, n, rng)
        elif self.groups is not None:
            train, held = self._by_groups(self.groups, n, rng)
        else:
            train, held = np.split(
                rng.choice(self.count, min(self.count, n + MOST_HELD_OUT), replace=False), [n]
            )
        if len(held) > MOST_HELD_OUT:
            held = rng.choice(held, MOST_HELD_OUT, replace=False)
        return rng.permutation(
            train
        ) if self.groups is not None or self.times is not None else train, np.sort(held)

    def periods(self, n: int, rows: np.ndarray) -> np.ndarray | None:
        """The block of time of each held-out row. Equal times share one."""
        if self.times is None:
            return None
        later = self.count - n
        position = np.maximum(np.searchsorted(self._sorted_times, self.times[rows]) - n, 0)
        return position * max(_PERIODS * later // self.count, _FEWEST_PERIODS) // later

    @cached_property
    def _sorted_times(self) -> np.ndarray:
        return np.sort(np.asarray(self.times))

    def _by_groups(self, groups: np.ndarray, n: int, rng: np.random.Generator) -> Rows:
        """Groups train in a random order. What is left of the one that reaches n rows goes unused."""
        turn = rng.permutation(groups.max() + 1)[groups]
        train = np.argsort(turn + rng.random(self.count))[:n]
        return train, np.flatnonzero(turn > turn[train[-1]])

    def _in_time(self, times: np.ndarray, n: int, rng: np.random.Generator) -> Rows:
        """The last n rows before a random time train, and the next rows of other groups are held out."""
        ordered = self._sorted_times
        horizon = max(1, int(min(_HORIZON * self.count, (self.count - n) / 2)))
        starts = np.flatnonzero(np.diff(ordered) > 0) + 1  # how many rows precede each later time
        starts = starts[starts >= n]
        starts = starts[starts <= max(self.count - horizon, starts[0])]
        for _ in range(_ATTEMPTS):
            start = rng.choice(starts)
            earlier = times < ordered[start]
            later = ~earlier & (times <= ordered[min(start + horizon, self.count) - 1])
            if self.groups is not None:
                is_held = (rng.random(self.groups.max() + 1) < _HELD_GROUPS)[self.groups]
                on_both = np.isin(self.groups, np.intersect1d(self.groups[earlier], self.groups[later]))
                earlier, later = earlier & ~(on_both & is_held), later & ~(on_both & ~is_held)
            if earlier.sum() >= n and later.any():
                rows = rng.permutation(np.flatnonzero(earlier))
                return rows[np.argsort(times[rows], kind="stable")[-n:]], np.flatnonzero(later)
        raise InputError(f"No {n:,} rows precede the rows of other groups. Give smaller --sizes.")
