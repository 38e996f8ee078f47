"""What every place that runs tasks has in common."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Protocol

from joblib.externals.loky import BrokenProcessPool
from tqdm import tqdm

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "PJRT_NPROC"],
    "1",
)
# Workers share a GPU, so none may reserve most of its memory.
WORKER_ENVIRONMENT = ONE_THREAD | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
POLL_SECONDS = 0.5

WorkerDied = BrokenProcessPool  # what a task's future raises if its worker was lost


class WorkerPool(Protocol):
    """Somewhere to run tasks. One that `can_grow` takes a task even when no worker is idle."""

    can_grow: bool

    def idle(self) -> int:
        """How many tasks can start now."""

    def submit(self, function: Callable[[Any], Any], task: Any) -> Future: ...

    def close(self) -> None: ...


def say(text: str) -> None:
    """Tell the user now, above any progress bar."""
    tqdm.write(f"klrisk: {text}", file=sys.stderr)
    sys.stderr.flush()


@contextmanager
def saying_after(seconds: float, speak: Callable[[], None]) -> Iterator[None]:
    """Call `speak` from another thread, if the block lasts that long."""
    timer = threading.Timer(seconds, speak)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
