"""The record of one benchmark, and the clocks that fill it."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

# A process inherits its parent's peak memory, so commands are started from this small one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stderr=subprocess.STDOUT)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


@dataclass(frozen=True)
class Row:
    """One piece of work. `seconds` and `peer_seconds` are in the same unit: per fit, per query, …"""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None  # None beside a named peer: it is missing, and `note` says why
    target_ratio: float | None = None  # the least peer_seconds / seconds that meets the target
    _: KW_ONLY
    target_seconds: float | None = None  # the most seconds that meet it
    accurate: bool = True  # a fast wrong answer fails the run
    peak_bytes: int | None = None
    note: str = ""  # the error measured, for instance


def best_times(*functions: Callable[[], object], repeats: int = 5) -> list[float]:
    """The least wall time of each function, warm. Calls alternate, so that drift hits all alike."""
    times = [[seconds(function) for function in functions] for _ in range(repeats + 1)]
    return [min(column) for column in zip(*times[1:], strict=True)]


def seconds(function: Callable[[], object]) -> float:
    """The wall time of one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peak_bytes(function: Callable[[], object]) -> int:
    """The most memory that Python and NumPy held during a call. For JAX, use `run_command`."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass(frozen=True)
class CommandRun:
    seconds: float
    peak_bytes: int  # resident, of the largest process
    output: str


def run_command(
    command: Sequence[str], env: Mapping[str, str] | None = None, cwd: str | None = None
) -> CommandRun:
    """Run a command in a new process, with `env` added to the environment. It must succeed."""
    launcher = [sys.executable, "-c", _LAUNCHER, *command]
    done = subprocess.run(
        launcher, capture_output=True, text=True, cwd=cwd, env={**os.environ, **(env or {})}
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout}")
    elapsed, kilobytes = done.stderr.split()
    return CommandRun(float(elapsed), int(kilobytes) * 1024, done.stdout)
