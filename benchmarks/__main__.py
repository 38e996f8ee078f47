"""Run the benchmarks and print them as Markdown: `python -m benchmarks [--large] [AREA ...]`.

Each area is a module here with `cases()` and perhaps `large_cases()`. It runs in a process of its own, on one
core unless it sets `CORES`. A wrong answer makes the exit status 1; a missed target is only printed.
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Row

_HEADER = "| Work | klrisk | Peer | Its time | Ratio | Target | Peak memory | Notes |\n" + "| --- " * 8 + "|"


def areas() -> dict[str, int]:
    """The cores of each area, read from its source so that no library starts its threads here."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))}
    return {
        name: int(cores[1]) if (cores := re.search(r"^CORES = (\d+)", source, re.M)) else 1
        for name, source in sources.items()
        if re.search(r"^def cases\(", source, re.M)
    }


def _verdict(row: Row) -> str:
    if not row.accurate:
        return "**wrong answer**"
    if row.target_seconds is not None:
        target, met = f"{row.target_seconds:.3g} s", row.seconds <= row.target_seconds
    elif row.target_ratio is not None and row.peer_seconds is not None:
        target, met = f"{row.target_ratio:,.4g}×", row.peer_seconds / row.seconds >= row.target_ratio
    else:
        return ""
    return f"{target} met" if met else f"**{target} missed**"


def _line(row: Row) -> str:
    from compare.report.numbers import duration

    peer_time, ratio = "missing" if row.peer else "", ""
    if row.peer_seconds is not None:
        times = row.peer_seconds / row.seconds
        peer_time, ratio = duration(row.peer_seconds), f"{times:,.0f}×" if times >= 100 else f"{times:.3g}×"
    memory = f"{row.peak_bytes / 1e6:,.0f} MB" if row.peak_bytes else ""
    cells = [row.work, duration(row.seconds), row.peer, peer_time, ratio, _verdict(row), memory, row.note]
    return "| " + " | ".join(cells) + " |"


def _run_here(area: str, large: bool) -> int:
    module, wrong = importlib.import_module(f"benchmarks.{area}"), 0
    print(f"\n### {area}\n\n{_HEADER}", flush=True)
    for cases in (module.cases, getattr(module, "large_cases", tuple) if large else tuple):
        for row in cases():
            print(_line(row), flush=True)
            wrong += not row.accurate
    return int(wrong > 0)


def _run_apart(area: str, cores: int, large: bool) -> int:
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
    command = [sys.executable, "-m", "benchmarks", "--here", area, *(["--large"] if large else [])]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        return subprocess.run(command, env={**os.environ, **dict.fromkeys(names, str(cores))}).returncode
    finally:
        os.sched_setaffinity(0, allowed)


def main() -> int:
    known = areas()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--large", action="store_true", help="add the cases that take minutes")
    parser.add_argument("--here", choices=known, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        return _run_here(args.here, args.large)
    if unknown := set(args.areas) - set(known):
        parser.error(f"no area is called {unknown.pop()!r}")
    return int(any([_run_apart(area, known[area], args.large) for area in args.areas or known]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
