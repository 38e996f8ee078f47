"""Run tasks on worker processes of one thread each, on this machine or on a Dask cluster."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from typing import Any

import psutil
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor
from threadpoolctl import threadpool_limits

from compare.execution.cluster import DaskCluster
from compare.execution.pool import POLL_SECONDS, WORKER_ENVIRONMENT, WorkerPool
from condmodel.errors import InputError

MAX_WORKERS = 1024
MAX_GROWTH_BYTES = 4 * 10**9


class ThisProcess:
    """No worker at all, for a debugger or a profiler."""

    can_grow = False

    def __init__(self) -> None:
        self._limits = threadpool_limits(1)

    def idle(self) -> int:
        return 1

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future:
        future: Future = Future()
        future.set_result(function(task))
        return future

    def close(self) -> None:
        self._limits.restore_original_limits()


class LocalProcesses:
    """Spawned processes, started when first needed.

    Each has an executor of its own, so that a death costs one task and leaves no doubt about which.
    """

    can_grow = True

    def __init__(self, count: int) -> None:
        self._count = count
        self._latest: dict[ProcessPoolExecutor, Future] = {}

    def idle(self) -> int:
        return self._count - sum(not last.done() for last in self._latest.values())

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future:
        executor = next((executor for executor, last in self._latest.items() if last.done()), None)
        if executor is None:
            executor = ProcessPoolExecutor(
                1, env=WORKER_ENVIRONMENT, initializer=_start_worker, initargs=(os.getpid(),)
            )
        try:
            self._latest[executor] = executor.submit(function, task)
        except BrokenProcessPool:
            del self._latest[executor]
            executor.shutdown()
            return self.submit(function, task)
        return self._latest[executor]

    def close(self) -> None:
        for executor in self._latest:
            executor.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # on Windows, getppid keeps the number of a dead parent
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tolerate_growth()
    threading.Thread(target=watch, daemon=True).start()


def tolerate_growth() -> None:
    """loky takes a growth of 300 MB for a leak, and replaces the worker. Loading JAX alone can take more.

    It has no public setting for this.
    """
    process_executor._MAX_MEMORY_LEAK_SIZE = MAX_GROWTH_BYTES


def open_pool(workers: int | None = None, scheduler: str | None = None) -> closing[WorkerPool]:
    """A pool to use in a `with` block: one worker a core by default, and this process if `workers` is 0."""
    if scheduler is not None:
        if workers is not None:
            raise InputError("Give workers or a scheduler, not both: a cluster brings its own workers.")
        return closing(DaskCluster(scheduler))
    if workers is None:
        workers = cpu_count(only_physical_cores=True)
    if not isinstance(workers, int) or not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be a whole number from 0 to {MAX_WORKERS}, not {workers!r}.")
    return closing(LocalProcesses(workers) if workers else ThisProcess())


def imap(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Any]:
    """`function(task)` for every task, in the order in which they finish."""
    waiting = deque(tasks)
    flying: set[Future] = set()
    with open_pool(workers, scheduler) as pool:
        while waiting or flying:
            flying |= {
                pool.submit(function, waiting.popleft()) for _ in range(min(pool.idle(), len(waiting)))
            }
            if not flying:
                time.sleep(POLL_SECONDS)
            done, flying = wait(flying, POLL_SECONDS, FIRST_COMPLETED)
            yield from (future.result() for future in done)
