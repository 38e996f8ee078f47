"""The harness on one core: its overhead, its start-up, a long summary, and benchopt as its peer."""

import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import compare
from benchmarks.measure import Row, run_command
from compare import scenarios, seeds
from compare.methods.builtin import BuiltIn
from compare.study.simulation import Simulation

KLRISK = [sys.executable, "-m", "compare"]
METHODS = ["mle", "ridge"]
N, QUERIES = 50, 100


def cheap_study(trials: int) -> dict:
    replicates = trials // len(METHODS)
    return {"sizes": N, "replicates": replicates, "queries": QUERIES, "scenario": "linear", "method": METHODS}


def write_toml(study: dict, path: Path) -> str:
    path.write_text("".join(f"{key} = {value!r}\n" for key, value in study.items()))
    return str(path)


def cases() -> Iterator[Row]:
    yield from start_up()
    with tempfile.TemporaryDirectory() as folder:
        yield overhead(Path(folder, "overhead"))
        yield long_summary(Path(folder, "long"))
        yield against_benchopt(Path(folder))


def start_up() -> Iterator[Row]:
    def best(command: list[str]) -> float:
        return min(run_command(command).seconds for _ in range(5))

    empty = best([sys.executable, "-c", "pass"])
    for argument in ("--help", "list"):
        seconds = best([*KLRISK, argument])
        yield Row(f"klrisk {argument}", seconds, "an empty Python", empty, target_seconds=empty + 0.3)


def bare_loop(replicates: int) -> list[float]:
    """Sampling, fitting, predicting and scoring, with no harness around them."""
    source, rng = Simulation(scenarios.build("linear")), np.random.default_rng(0)
    makers = [BuiltIn(name).prepare(source.setting(N)).make for name in METHODS]
    risks = []
    for _ in range(replicates):
        sample = source.draw(N, rng)
        X, y = sample.queries(QUERIES, rng)
        for make in makers:
            estimator = make(0).fit(sample.X, sample.y)
            estimator.predict_dist(X).log_prob(y)
            risks.append(sample.score(estimator).excess_risk)
    return risks


def overhead(folder: Path, trials: int = 10_000) -> Row:
    """A run on a worker process, saved to disk, less its start-up and less the bare work."""

    def seconds(count: int) -> float:
        start = time.perf_counter()
        compare.run(cheap_study(count), folder / str(time.monotonic_ns()), workers=1)
        return time.perf_counter() - start

    bare_loop(10)
    seconds(2)
    start = time.perf_counter()
    bare_loop(trials // len(METHODS))
    bare = (time.perf_counter() - start) / trials
    added = (seconds(trials + 2) - seconds(2)) / trials - bare
    note = f"beyond {bare * 1e3:.2f} ms of sampling, fitting and scoring"
    return Row("harness overhead per trial", max(added, 1e-6), target_seconds=1e-3, note=note)


def long_summary(folder: Path) -> Row:
    """A million trials, as 1,000 copies of each of 1,000 real ones in 100 cells."""
    methods = [{"name": "ridge", "lam_factor": {"sweep": list(range(1, 11))}}]
    study = cheap_study(20) | {"sizes": range(20, 120, 10), "method": methods}
    small = compare.run(study, folder, workers=0).summary()
    with closing(sqlite3.connect(folder / "trials.sqlite")) as connection:
        columns = [row[1] for row in connection.execute("PRAGMA table_info(trials)")]
        connection.executescript(
            f"""WITH RECURSIVE copies(k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM copies WHERE k < 999)
            INSERT INTO trials SELECT cell, replicate + 10 * k, {", ".join(columns[2:])}
            FROM trials, copies ORDER BY 1, 2;
            UPDATE plan SET replicates = 10000"""
        )
    run = run_command([*KLRISK, "summary", str(folder)])
    large = compare.load(folder).summary()
    accurate = large["replicates"].sum() == 10**6 and np.allclose(large["excess_risk"], small["excess_risk"])
    work = "klrisk summary, a million trials"
    return Row(work, run.seconds, target_seconds=10, accurate=bool(accurate), peak_bytes=run.peak_bytes)


def replicate(source: Simulation, number: int) -> tuple:
    """The sample and the queries that the cheap study draws, for benchopt to use as well."""
    names = (source.name, N, number)
    sample = source.draw(N, seeds.rng(0, *names, "sample"))
    return sample, sample.queries(QUERIES, seeds.rng(0, *names, "queries"))


def against_benchopt(folder: Path) -> Row:
    """Neither draws a report. benchopt runs without its cache, which is faster but cannot resume."""
    work, out = "2,000 cheap trials, whole command", folder / "ours"
    file = write_toml(cheap_study(2000), folder / "cheap.toml")
    ours = run_command([*KLRISK, "run", file, "--out", str(out), "--workers", "1", "--no-report"])
    if find_spec("benchopt") is None:
        return Row(work, ours.seconds, "benchopt", note="benchopt is not installed")
    peer = shutil.copytree(Path(__file__).with_name("benchopt_peer"), folder / "peer")
    command = [sys.executable, "-m", "benchopt", "run", str(peer), "--no-plot", "--no-cache"]
    theirs = run_command(
        [*command, "--output", "risks"], env={"PYTHONPATH": str(Path(__file__).parent.parent)}
    )
    expected = np.sort(pd.read_parquet(peer / "outputs" / "risks.parquet")["objective_value"])
    found = np.sort(compare.load(out).trials()["excess_risk"])
    accurate = len(found) == len(expected) and np.allclose(found, expected, rtol=1e-9)
    note = "the same 2,000 risks"
    return Row(
        work,
        ours.seconds,
        "benchopt",
        theirs.seconds,
        2,
        accurate=accurate,
        peak_bytes=ours.peak_bytes,
        note=note,
    )
