"""Keep the workers busy, save what they finish, and deal with trials that die or take long.

Each trial that a dead worker held is run again, alone. One that kills its worker again, or passes the time
limit, is a failed row. After three of those in a cell, the rest of its trials are failed without being run.
`sys.exit` in a method fails its trial and spares the worker.

A trial that has run for 20 seconds is named, and left to finish. The other methods go first, and if such
trials hold every local worker, one more is started for the rest. On a cluster the rest go on while any worker
is free. Quick trials travel in batches. If one of them runs for 15 seconds, its worker is replaced and they
are run again one by one.
"""

from __future__ import annotations

import pickle
import time
import uuid
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from dataclasses import dataclass

import cloudpickle
import numpy as np
from tqdm import tqdm

from compare.execution.pool import POLL_SECONDS, WorkerDied, WorkerPool, say, saying_after
from compare.execution.reuse import Reuse
from compare.execution.schedule import Schedule, Work
from compare.execution.trial import Bench
from compare.execution.worker import Job, run_job
from compare.execution.workers import ThisProcess
from compare.results.records import Trial
from compare.results.store import Store
from compare.study.definition import Study
from compare.study.plan import Cell
from condmodel.errors import InputError

SLOW_SECONDS = 20.0  # after which a trial is named
PATIENCE_SECONDS = 15.0  # after which a batch of quick trials is broken up, to find the one that is not
MAX_DEATHS = 3
DEAD_WORKER = "The worker died during this trial, twice. The method exited, crashed or ran out of memory."
TIMED_OUT = "Stopped at the time limit of {:g} s."
GIVEN_UP = f"Not run: {MAX_DEATHS} other trials of this method, scenario and n died or met the time limit."


@dataclass
class _Flight:
    work: Work
    started: float
    is_named: bool = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


class Supervisor:
    def __init__(
        self, study: Study, saved: Store, reuse: Reuse, pool: WorkerPool, time_limit: float | None, bar: tqdm
    ) -> None:
        self.study, self.saved, self.reuse, self.pool, self.bar = study, saved, reuse, pool, bar
        self.time_limit, self.runs_here = time_limit, isinstance(pool, ThisProcess)
        self.name = uuid.uuid4().hex
        self.schedule = Schedule()
        self.benches: dict[str, bytes] = {}
        self.flying: dict[Future, _Flight] = {}
        self.struck: set[tuple[int, int]] = set()  # each replicate and cell that was on a worker that died
        self.deaths: Counter[int] = Counter()
        self.reached: dict[int, int] = {}  # how many replicates of each cell this run has dealt with
        self.named: set[int] = set()

    def complete(self, cells: list[Cell]) -> None:
        """Run every trial that the cells lack."""
        self._enlist(cells)
        while self.schedule or self.flying:
            self._fill()
            if not self.flying:
                time.sleep(POLL_SECONDS)
            for future in wait(self.flying, POLL_SECONDS, FIRST_COMPLETED).done:
                self._land(future, self.flying.pop(future))
            for flight in self.flying.values():
                if not flight.is_named and flight.seconds > SLOW_SECONDS:
                    flight.is_named = True
                    self._name(flight.work)

    def _enlist(self, cells: list[Cell]) -> None:
        by_source: dict[str, list[Cell]] = {}
        for cell in cells:
            by_source.setdefault(cell.source_key, []).append(cell)
        for key, members in by_source.items():
            if key not in self.benches:
                methods = {cell.id: cell.method for cell in members}
                own = {cell.id for cell in members if cell.mentions.modules}
                bench = Bench(members[0].source, methods, own, self.study.seed, self.study.queries)
                self.benches[key] = _pickled(bench)
            # Two labels may name one cell. The longer of them goes first, and leaves nothing to the other.
            for cell in sorted(members, key=lambda cell: (cell.n, -cell.replicates)):
                reached = self.reached.get(cell.id, 0)
                self.reached[cell.id] = max(cell.replicates, reached)
                lacking = reached + np.flatnonzero(~self.saved.done(cell.id, cell.replicates)[reached:])
                if len(lacking):
                    self.schedule.add(cell, lacking, len(self.benches[key]))
                    self.bar.total += len(lacking)
        self.bar.refresh()

    def _fill(self) -> None:
        """Methods that may be hanging go last. If they hold every worker, the others get one more."""
        for _ in range(self.pool.idle()):
            if not (work := self.schedule.take(self._held()) or self.schedule.take()):
                return
            self._submit(work)
        is_blocked = self.pool.can_grow and all(map(self._is_overdue, self.flying.values()))
        if is_blocked and (work := self.schedule.take(self._held())):
            self._submit(work)

    def _is_overdue(self, flight: _Flight) -> bool:
        expected = sum(self.schedule.seconds.get(cell, 0.0) for _, cell in flight.work)
        # Until a trial has finished, a slow start of the workers is the likelier cause.
        patience = 3 * expected if self.schedule.seconds else 2 * SLOW_SECONDS
        return flight.is_named and flight.seconds > patience

    def _held(self) -> set[str]:
        """The methods that are on a cell of which they have finished nothing, or overdue several times."""
        doubts: Counter[str] = Counter()
        for flight in self.flying.values():
            cell = flight.work[0][1]
            if cell not in self.schedule.seconds:
                doubts[self.schedule.method(cell)] += MAX_DEATHS
            elif flight.is_named and self._is_overdue(flight):
                doubts.update({self.schedule.method(cell) for _, cell in flight.work})
        return {method for method, count in doubts.items() if count >= MAX_DEATHS}

    def _submit(self, work: Work) -> None:
        cell, flight = self.schedule.cells[work[0][1]], _Flight(work, time.monotonic())
        patience = None if self.runs_here or len(work) == 1 else PATIENCE_SECONDS
        bench = self.benches[cell.source_key]
        job = Job(
            self.name, bench, cell.n, work, self.study.folder, self.time_limit, patience, self.runs_here
        )
        with saying_after(SLOW_SECONDS, lambda: self._name(work)) if self.runs_here else nullcontext():
            self.flying[self.pool.submit(run_job, job)] = flight

    def _name(self, work: Work) -> None:
        """Say, once for each cell, what is taking long."""
        cells = {cell for _, cell in work}
        if cells <= self.named:
            return
        self.named |= cells
        facts = self.schedule.cells[work[0][1]].facts
        methods = " or ".join(sorted(map(self.schedule.method, cells)))
        if self.time_limit:
            outlook = f"It will be stopped at the time limit of {self.time_limit:g} s."
        else:
            outlook = "It is left to finish. To fail such trials instead, give --time-limit SECONDS"
            outlook += " and at least one worker." if self.runs_here else "."
        where = f"{facts['scenario']} at n = {facts['n']:,}"
        say(f"{methods} has run for {SLOW_SECONDS:g} s on {where}. {outlook}")

    def _land(self, future: Future, flight: _Flight) -> None:
        try:
            done = future.result()
        except WorkerDied:
            self._mourn(flight)
            return
        self.schedule.measured((trial.cell for trial in done.trials), done.seconds)
        self.reuse.record(done.common, done.own)
        self._save(done.trials)

    def _mourn(self, flight: _Flight) -> None:
        """After a worker's death, run each of its trials again, alone. A second death fails that trial."""
        limit = self.time_limit
        timed_out = len(flight.work) == 1 and limit is not None and flight.seconds >= limit
        for replicate, cell in flight.work:
            if timed_out or (replicate, cell) in self.struck:
                self.deaths[cell] += 1
                self._fail(cell, [replicate], TIMED_OUT.format(limit) if timed_out else DEAD_WORKER)
            else:
                self.struck.add((replicate, cell))
                self.schedule.retry_alone(replicate, cell)
        for cell in {cell for _, cell in flight.work if self.deaths[cell] >= MAX_DEATHS}:
            self._fail(cell, self.schedule.withdraw(cell), GIVEN_UP)

    def _fail(self, cell: int, replicates: list[int], reason: str) -> None:
        self._save([Trial(cell, each, failed=True, transient=True, reason=reason) for each in replicates])

    def _save(self, trials: list[Trial]) -> None:
        self.saved.add(trials)
        self.bar.update(len(trials))


def _pickled(bench: Bench) -> bytes:
    try:
        return cloudpickle.dumps(bench)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"A scenario or a method cannot be sent to the workers ({error}). "
            "Put it in a module, and name it by its import path."
        ) from error
