"""Whole studies on two cores: the quick study, a second worker, and a worker's memory."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import compare
from benchmarks.harness import KLRISK, cheap_study, write_toml
from benchmarks.measure import Row, run_command
from compare.methods.builtin import build
from compare.protocol import Setting

CORES = 2


def cases() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        run = run_command([*KLRISK, "run", "--out", folder], env={"KLRISK_CACHE": f"{folder}/cache"})
        summary = compare.load(folder).summary()
    accurate = not (summary["failed"].any() or summary["mc_flag"].any())
    note = f"{summary['replicates'].sum():,} trials and the report, with an empty compilation cache"
    work = "the quick study, cold, two cores"
    yield Row(work, run.seconds, target_seconds=20, accurate=accurate, peak_bytes=run.peak_bytes, note=note)


def large_cases() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield second_worker(Path(folder))
        yield worker_memory(Path(folder, "memory"))


def second_worker(folder: Path, trials: int = 80_000) -> Row:
    file = write_toml(cheap_study(trials), folder / "long.toml")
    seconds, risks = [], []
    for workers in ("1", "2"):
        out = str(folder / workers)
        seconds.append(
            run_command([*KLRISK, "run", file, "--out", out, "--workers", workers, "--no-report"]).seconds
        )
        risks.append(compare.load(out).trials()["excess_risk"])
    work = f"{trials:,} cheap trials on two workers, whole command"
    return Row(work, seconds[1], "one worker", seconds[0], 1.7, accurate=risks[0].equals(risks[1]))


def watched_mixture(setting: Setting, log: str) -> object:
    """The mixture, with its worker's process and resident bytes logged before each fit."""
    with open(log, "a") as file:
        print(os.getpid(), psutil.Process().memory_info().rss, file=file)
    return build("mixture", setting)


def worker_memory(log: Path, fits: int = 1000) -> Row:
    method = {"name": watched_mixture, "log": str(log)}
    study = {"sizes": 30, "replicates": fits, "scenario": {"name": "logistic", "d": 2}, "method": method}
    trials = compare.run(study, workers=1).trials()
    processes, resident = np.loadtxt(log)[-fits + 100 :].T
    growth = np.median(resident[-100:]) - np.median(resident[:100])
    is_level = len(set(processes)) == 1 and growth < 0.05 * resident[0]
    return Row(
        f"a mixture fit in a worker, median of {fits:,}",
        trials["fit_seconds"].median(),
        accurate=bool(is_level and not trials["failed"].any()),
        peak_bytes=int(resident.max()),
        note=f"memory grew by {growth / 1e6:.1f} MB after the first 200 fits",
    )
