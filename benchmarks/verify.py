"""The whole of `klrisk verify`, in a new process."""

import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.measure import Row, run_command

CORES = 2


def cases() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        run = run_command([sys.executable, "-m", "compare", "verify", "--out", folder])
    yield Row("`klrisk verify`, cold, two cores", run.seconds, target_seconds=120, peak_bytes=run.peak_bytes)
