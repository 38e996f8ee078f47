"""Run tasks on worker processes of one thread each, on this machine or on a Dask cluster."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import cache
from itertools import islice
from typing import Any, Protocol

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor
from threadpoolctl import threadpool_limits

from condmodel.errors import InputError, require

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "PJRT_NPROC"],
    "1",
)
# Workers share a GPU, so none may reserve most of its memory.
WORKER_ENVIRONMENT = ONE_THREAD | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
MAX_WORKERS = 1024
CONNECT_SECONDS = 10


class Pool(Protocol):
    """Somewhere to run tasks. A future raises `died` if its worker was lost."""

    died: type[BaseException]

    def slots(self) -> int:
        """How many tasks to keep in flight."""

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future: ...

    def close(self) -> None: ...


class ThisProcess:
    """No worker at all, for a debugger or a profiler."""

    died: type[BaseException] = BrokenProcessPool

    def __init__(self) -> None:
        self._limits = threadpool_limits(1)

    def slots(self) -> int:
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

    died: type[BaseException] = BrokenProcessPool

    def __init__(self, count: int) -> None:
        self._count = count
        self._latest: dict[ProcessPoolExecutor, Future] = {}

    def slots(self) -> int:
        return self._count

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
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky takes a growth of 300 MB for a leak, and replaces the worker. Loading JAX alone can take more.
    process_executor._MAX_MEMORY_LEAK_SIZE = 4 * 10**9
    threading.Thread(target=watch, daemon=True).start()


class DaskCluster:
    """The workers of a running Dask scheduler. They may join and leave at any time."""

    def __init__(self, address: str) -> None:
        distributed = require("distributed", "cluster")
        self.died: type[BaseException] = distributed.KilledWorker
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address!r}. Start one with `dask scheduler`, and give "
                "the address that it prints."
            ) from error
        self._executor = self._client.get_executor(pure=False)

    def slots(self) -> int:
        threads = self._client.nthreads()
        if any(count > 1 for count in threads.values()):
            raise InputError(
                "A Dask worker has several threads, so its tasks would share a clock. "
                "Start the workers with --nthreads 1."
            )
        return 2 * max(len(threads), 1)

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future:
        return self._executor.submit(_on_one_thread, function, task)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()


@cache
def _limit_threads() -> None:
    os.environ.update(WORKER_ENVIRONMENT)
    threadpool_limits(1)


def _on_one_thread(function: Callable[[Any], Any], task: Any) -> Any:
    _limit_threads()
    return function(task)


def add_import_folder(folder: os.PathLike[str]) -> None:
    """Let this process import the modules in a user's folder. They cannot shadow an installed package."""
    if os.fspath(folder) not in sys.path:
        sys.path.append(os.fspath(folder))


def open_pool(workers: int | None = None, scheduler: str | None = None) -> closing[Pool]:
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


def completed(
    pool: Pool, function: Callable[[Any], Any], tasks: Iterable[Any]
) -> Iterator[tuple[Any, Future]]:
    """Each task with its finished future, in the order in which they finish.

    A task is taken from `tasks` only when a worker is ready for it, so a generator can shape its later
    tasks by the earlier results.
    """
    waiting = iter(tasks)
    flying: dict[Future, Any] = {}
    while True:
        for task in islice(waiting, max(pool.slots() - len(flying), 0)):
            flying[pool.submit(function, task)] = task
        if not flying:
            return
        for future in wait(flying, return_when=FIRST_COMPLETED).done:
            yield flying.pop(future), future


def imap(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Any]:
    """`function(task)` for every task, in the order in which they finish."""
    with open_pool(workers, scheduler) as pool:
        for _, future in completed(pool, function, tasks):
            yield future.result()
