"""Run the trials that a study still lacks, and save them as they finish."""

from __future__ import annotations

import math
import os
import pickle
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
from tqdm import tqdm

from compare.execution import environment
from compare.execution.trial import Batch, Bench, run_batch
from compare.execution.workers import Pool, completed, open_pool
from compare.results import store
from compare.results.records import Trial
from compare.results.summary import RISK_COLUMN
from compare.study.definition import QUICK, Study, read
from compare.study.fingerprint import code_digest
from compare.study.plan import Cell, plan
from condmodel.errors import InputError

if TYPE_CHECKING:
    from compare.results.frames import Results

# A batch is long enough to hide its round trip and its commit, and short enough to lose without regret.
BATCH_SECONDS = 0.25
SECONDS_PER_BYTE = 5e-8  # a large table travels with each batch, which is then longer
MAX_BATCH = 500
DEAD_WORKER = "The worker died during this trial, twice. It may have run out of memory."
MAX_DEATHS = 3
GIVEN_UP = f"Not run, because {MAX_DEATHS} other trials of this method, scenario and n killed their workers."

_Turn = tuple[bytes, int]  # a pickled bench, and n


def run(
    study: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run a study: a dict, the path of a TOML file, or by default the built-in quick study.

    Trials are saved in the folder `out` as they finish, and those already there are not run again. With no
    `out`, nothing is written. `workers` is the number of local processes: one a core by default, and 0 to
    stay in this process. `scheduler` is the address of a Dask scheduler to use instead.
    """
    checked = read(QUICK if study is None else study)
    cells, notes = plan(checked)
    folder = None if out is None else Path(out)
    with open_pool(workers, scheduler) as pool, store.writing(folder) as saved:
        for cell in cells:
            cell.id = (saved.cells(cell.key) or [saved.new_cell(cell.key)])[0]
        planned = [(cell.id, cell.replicates, cell.facts) for cell in cells]
        number = saved.begin_run(cells[0].source.kind, checked.record, environment.versions(), notes, planned)
        parts = {part for cell in cells for part in (cell.source.kind, *cell.method.packages)}
        code = {part: code_digest(part) for part in ("trial", "methods", *parts)}
        with tqdm(total=0, unit="trial", disable=None, leave=False, smoothing=0.02) as bar:
            runner = _Runner(checked, saved, pool, code, bar)
            runner.complete(cells)
            while checked.target_se and _extend(cells, saved, checked.target_se):
                saved.replan(number, [cell.replicates for cell in cells])
                runner.complete(cells)
        from compare.results.frames import Results  # pandas loads here, so that the workers start sooner

        return Results(saved, folder, number)


@dataclass
class _Queue:
    """The replicates that one source lacks at one size, and how many of them make a batch."""

    work: Iterator[tuple[int, tuple[int, ...]]]
    size: int = 1


class _Runner:
    def __init__(self, study: Study, saved: store.Store, pool: Pool, code: dict[str, str], bar: tqdm) -> None:
        self.study, self.saved, self.pool, self.code, self.bar = study, saved, pool, code, bar
        self.name = uuid.uuid4().hex
        self.benches: dict[str, bytes] = {}
        self.suspects: deque[Batch] = deque()
        self.struck: set[tuple[int, int]] = set()  # each cell and replicate that was on a worker that died
        self.deaths: Counter[int] = Counter()
        self.reached: dict[int, int] = {}  # how many replicates of each cell this run has dealt with

    def complete(self, cells: list[Cell]) -> None:
        """Run every trial that the cells lack."""
        queues = self._queues(cells)
        turns = deque(queues)
        while turns or self.suspects:
            for batch, future in completed(self.pool, run_batch, self._batches(queues, turns)):
                try:
                    trials, seconds = future.result()
                except self.pool.died:
                    self._retry_alone(batch)
                    continue
                aim, count = max(BATCH_SECONDS, SECONDS_PER_BYTE * len(batch.bench)), len(batch.work)
                queues[batch.bench, batch.n].size = max(
                    1, min(int(aim * count / seconds), 4 * count, MAX_BATCH)
                )
                self._save(trials)

    def _retry_alone(self, batch: Batch) -> None:
        """After a worker's death, run each of its trials again, alone. A second death fails that trial."""
        for replicate, ids in batch.work:
            for cell in ids:
                if (cell, replicate) in self.struck:
                    self.deaths[cell] += 1
                    self._save([Trial(cell, replicate, failed=True, transient=True, reason=DEAD_WORKER)])
                else:
                    self.struck.add((cell, replicate))
                    self.suspects.append(replace(batch, work=[(replicate, (cell,))]))

    def _spare(self, batch: Batch) -> Batch:
        """The batch less the cells that keep killing workers, whose trials are failed without being run."""
        banned = {cell for cell, count in self.deaths.items() if count >= MAX_DEATHS}
        if not banned:
            return batch
        lost = [(cell, replicate) for replicate, ids in batch.work for cell in ids if cell in banned]
        self._save([Trial(*pair, failed=True, transient=True, reason=GIVEN_UP) for pair in lost])
        work = [
            (replicate, tuple(cell for cell in ids if cell not in banned)) for replicate, ids in batch.work
        ]
        return replace(batch, work=[(replicate, ids) for replicate, ids in work if ids])

    def _save(self, trials: list[Trial]) -> None:
        self.saved.add(trials)
        self.bar.update(len(trials))

    def _queues(self, cells: list[Cell]) -> dict[_Turn, _Queue]:
        """The missing work of each source and size."""
        by_source: dict[str, list[Cell]] = {}
        for cell in cells:
            by_source.setdefault(cell.source_key, []).append(cell)
        queues = {}
        for key, members in by_source.items():
            if key not in self.benches:
                methods = {cell.id: cell.method for cell in members}
                self.benches[key] = _pickled(
                    Bench(members[0].source, methods, self.study.seed, self.study.queries)
                )
            for n, missing in sorted(self._missing(members).items()):
                queues[self.benches[key], n] = _Queue(_work(missing))
        self.bar.refresh()
        return queues

    def _missing(self, cells: list[Cell]) -> dict[int, dict[int, np.ndarray]]:
        """For each n, the mask of the replicates that each cell lacks."""
        missing: dict[int, dict[int, np.ndarray]] = {}
        # Two labels may name one cell. The longer of them goes first, and leaves nothing to the other.
        for cell in sorted(cells, key=lambda cell: -cell.replicates):
            reached = self.reached.get(cell.id, 0)
            self.reached[cell.id] = max(cell.replicates, reached)
            lacks = ~self.saved.done(cell.id, cell.replicates)
            lacks[:reached] = False
            if lacks.any():
                missing.setdefault(cell.n, {})[cell.id] = lacks
                self.bar.total += int(lacks.sum())
        return missing

    def _batches(self, queues: dict[_Turn, _Queue], turns: deque[_Turn]) -> Iterator[Batch]:
        """Queues take turns, so that an unfinished run has something of each."""
        while turns or self.suspects:
            if self.suspects:
                batch = self.suspects.popleft()
            else:
                bench, n = turn = turns.popleft()
                if work := list(islice(queues[turn].work, queues[turn].size)):
                    turns.append(turn)
                batch = Batch(self.name, bench, n, work, self.study.folder, self.code)
            if (batch := self._spare(batch)).work:
                yield batch


def _pickled(bench: Bench) -> bytes:
    try:
        return cloudpickle.dumps(bench)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"A scenario or a method cannot be sent to the workers ({error}). "
            "Put it in a module, and name it by its import path."
        ) from error


def _work(missing: dict[int, np.ndarray]) -> Iterator[tuple[int, tuple[int, ...]]]:
    for replicate in range(max(map(len, missing.values()))):
        if ids := tuple(
            cell for cell, lacks in missing.items() if replicate < len(lacks) and lacks[replicate]
        ):
            yield replicate, ids


def _extend(cells: list[Cell], saved: store.Store, target: float) -> bool:
    """Plan more replicates where the standard error is above target, and say whether any were added.

    The step depends only on a cell's own first replicates, so resuming or adding workers cannot change it.
    """
    extended = False
    for cell in cells:
        if cell.replicates >= cell.cap or cell.facts["mean_status"] != "finite":
            continue
        trials = saved.trials(cell.id, cell.replicates)
        risks = trials[RISK_COLUMN[cell.source.kind]]
        if not np.isfinite(risks).all():
            continue
        count = cell.replicates
        needed = risks.var(ddof=1) / target**2 if count > 1 else math.inf
        if needed > count:
            cell.replicates = min(math.ceil(np.clip(1.1 * needed, 1.25 * count, 4 * count)), cell.cap)
            extended = True
    return extended
