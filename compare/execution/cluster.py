"""The workers of a Dask cluster as a pool."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from functools import cache, partial
from typing import Any

from threadpoolctl import threadpool_limits

from compare.execution.pool import WORKER_ENVIRONMENT, WorkerDied, say
from condmodel.errors import InputError, require

CONNECT_SECONDS = 10
PAUSE_SECONDS = 20.0  # for which an idle worker may stay paused
ABSENCE_SECONDS = 20.0  # after which a cluster with no worker is remarked on


class DaskCluster:
    """Workers may join and leave at any time.

    Each task is given to one idle worker. So its clock starts at once, and Dask cannot hand one that has
    killed its worker on to the others.
    """

    can_grow = False

    def __init__(self, address: str) -> None:
        self._distributed, self._address = require("distributed", "cluster"), address
        try:
            self._client = self._distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address!r}. Start one with `dask scheduler`, and give "
                "the address that it prints."
            ) from error
        self._busy: dict[str, tuple[Future, Any]] = {}  # our future and Dask's, by worker
        self._idle: list[str] = []
        self._used: set[str] = set()
        self._paused: dict[str, float] = {}  # since when each has been paused with nothing running
        self._last_seen = time.monotonic()

    def idle(self) -> int:
        workers = self._workers()
        if any(worker["nthreads"] > 1 for worker in workers.values()):
            raise InputError(
                "A Dask worker has several threads, so its tasks would share a clock. "
                "Start the workers with --nthreads 1."
            )
        stuck = self._stuck(workers)
        for address, (future, task) in list(self._busy.items()):
            if not future.done() and (address not in workers or address in stuck):
                _settle(future, error=WorkerDied())
                task.cancel()
            if future.done():
                del self._busy[address]
        self._revive(stuck, workers)
        if workers:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > ABSENCE_SECONDS:
            say(f"The cluster at {self._address} has no worker. Waiting for one; Ctrl-C stops the run.")
            self._last_seen = float("inf")
        running = [address for address, worker in workers.items() if worker["status"] == "running"]
        self._idle = [address for address in running if address not in self._busy]
        return len(self._idle)

    def _workers(self) -> dict[str, dict[str, Any]]:
        with suppress(OSError, CancelledError):
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            if self._client.status == "running":
                return workers
        raise ConnectionError(
            f"The Dask cluster at {self._address} has closed. The trials saved so far are safe. "
            "Start it again, and repeat the command to resume."
        )

    def _stuck(self, workers: dict[str, dict[str, Any]]) -> list[str]:
        """Dask pauses a worker at 80% of its memory limit, and an idle one never comes down from there."""
        now = time.monotonic()
        self._paused = {
            address: self._paused.get(address, now)
            for address, worker in workers.items()
            if worker["status"] == "paused" and not worker["metrics"].get("task_counts", {}).get("executing")
        }
        return [address for address, since in self._paused.items() if now - since > PAUSE_SECONDS]

    def _revive(self, stuck: list[str], workers: dict[str, dict[str, Any]]) -> None:
        """Replace the workers that this run has filled, as the local pool does."""
        if filled := [address for address in stuck if address in self._used and workers[address]["nanny"]]:
            say(f"Dask has paused {', '.join(filled)} for lack of memory. Restarting what is paused.")
            self._client.restart_workers(filled, raise_for_error=False)
            self._used -= set(filled)
        elif stuck and len(stuck) == len(workers):
            raise InputError(
                "Dask has paused every worker for lack of memory. The trials saved so far are safe. "
                "Start the workers with a higher --memory-limit, and repeat the command to resume."
            )

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future:
        address = self._idle.pop()
        future: Future = Future()
        submitted = self._client.submit(_on_one_thread, function, task, pure=False, workers=[address])
        submitted.add_done_callback(partial(self._finish, future))
        self._busy[address] = future, submitted
        self._used.add(address)
        return future

    def _finish(self, future: Future, submitted: Any) -> None:
        try:
            _settle(future, submitted.result())
        except (self._distributed.KilledWorker, CancelledError):
            _settle(future, error=WorkerDied())
        except BaseException as error:
            _settle(future, error=error if self._client.status == "running" else WorkerDied())

    def close(self) -> None:
        self._client.close()


def _settle(future: Future, result: Any = None, error: BaseException | None = None) -> None:
    """A worker's result and the news of its loss may cross. The first counts."""
    with suppress(InvalidStateError):
        future.set_result(result) if error is None else future.set_exception(error)


@cache
def _limit_threads() -> None:
    os.environ.update(WORKER_ENVIRONMENT)
    threadpool_limits(1)


def _on_one_thread(function: Callable[[Any], Any], task: Any) -> Any:
    _limit_threads()
    return function(task)
