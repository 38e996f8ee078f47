"""Which of the missing trials go to a worker next, and how many together."""

from collections import Counter, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from compare.study.plan import Cell

# A batch is long enough to hide its round trip and its commit, and short enough to lose without regret.
BATCH_SECONDS = 0.25
SECONDS_PER_BYTE = 5e-8  # a large table travels with each batch, which is then longer
MAX_BATCH = 500

Work = list[tuple[int, int]]  # the replicate and the cell of each trial, all of one source and size


@dataclass
class _Queue:
    """The replicates that each cell of one source and size lacks, and the seconds that a batch aims at."""

    aim: float
    lacking: dict[int, np.ndarray] = field(default_factory=dict)


class Schedule:
    """Sources and sizes take turns, so that an unfinished run has something of each.

    A trial goes alone until its cell is known to be quick. So a slow one holds up no other, and has a name.
    """

    def __init__(self) -> None:
        self.seconds: dict[int, float] = {}  # of a trial, by cell
        self.cells: dict[int, Cell] = {}
        self._queues: dict[tuple[str, int], _Queue] = {}
        self._retries: deque[tuple[int, int]] = deque()

    def __bool__(self) -> bool:
        return bool(self._queues or self._retries)

    def add(self, cell: Cell, replicates: np.ndarray, bench_bytes: int) -> None:
        self.cells[cell.id] = cell
        aim = max(BATCH_SECONDS, SECONDS_PER_BYTE * bench_bytes)
        self._queues.setdefault((cell.source_key, cell.n), _Queue(aim)).lacking[cell.id] = replicates

    def retry_alone(self, replicate: int, cell: int) -> None:
        self._retries.append((replicate, cell))

    def withdraw(self, cell: int) -> list[int]:
        """Take out the replicates that a cell still lacks."""
        replicates = [replicate for replicate, other in self._retries if other == cell]
        self._retries = deque(retry for retry in self._retries if retry[1] != cell)
        turn = self.cells[cell].source_key, self.cells[cell].n
        if turn in self._queues:
            replicates += self._queues[turn].lacking.pop(cell, np.empty(0)).tolist()
            if not self._queues[turn].lacking:
                del self._queues[turn]
        return replicates

    def measured(self, cells: Iterable[int], seconds: Iterable[float]) -> None:
        totals: dict[int, float] = {}
        counts: Counter[int] = Counter()
        for cell, taken in zip(cells, seconds, strict=True):
            totals[cell] = totals.get(cell, 0.0) + taken
            counts[cell] += 1
        self.seconds |= {cell: max(total / counts[cell], 1e-6) for cell, total in totals.items()}

    def method(self, cell: int) -> str:
        return self.cells[cell].facts["method"]

    def take(self, held: Collection[str] = ()) -> Work:
        """The next batch, with none of the `held` methods. It is empty if there is none."""
        for retry in self._retries:
            if self.method(retry[1]) not in held:
                self._retries.remove(retry)
                return [retry]
        for turn, queue in self._queues.items():
            if cells := [cell for cell in queue.lacking if self.method(cell) not in held]:
                work = self._batch(queue, sorted(cells, key=lambda cell: queue.lacking[cell][0]))
                del self._queues[turn]
                if queue.lacking:
                    self._queues[turn] = queue
                return work
        return []

    def _batch(self, queue: _Queue, cells: list[int]) -> Work:
        """The cell that is furthest behind, with the quick ones that can share its samples."""
        first, *others = cells
        chosen, seconds = [first], self.seconds.get(first, queue.aim)
        for cell in others:
            if seconds + self.seconds.get(cell, queue.aim) < queue.aim:
                chosen.append(cell)
                seconds += self.seconds[cell]
        end = queue.lacking[first][0] + np.clip(int(queue.aim / seconds), 1, MAX_BATCH)
        work = []
        for cell in chosen:
            taken, queue.lacking[cell] = np.split(
                queue.lacking[cell], [queue.lacking[cell].searchsorted(end)]
            )
            work += [(replicate, cell) for replicate in taken.tolist()]
            if not len(queue.lacking[cell]):
                del queue.lacking[cell]
        return sorted(work)
