"""Whole commands on tables: comparing, predicting, reading and refusing."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import compare
from benchmarks.measure import CommandRun, Row, best_times, run_command
from compare.tables import load

CORES = 2
_PUBLIC = {
    "binary/pima": "Outcome",
    "regression/concrete": "strength",
    "binary/endometrial": "HG",
    "binary/sex2": "case",
    "binary/saheart": "chd",
    "binary/titanic": "Survived",
    "binary/ionosphere": "Class",
    "binary/sonar": "Class",
    "binary/german_credit": "credit_risk",
    "multiclass/penguins": "species",
    "multiclass/glass": "Type",
    "multiclass/vehicle": "Class",
    "regression/prostate": "lpsa",
    "regression/hitters": "Salary",
    "regression/auto": "mpg",
    "wine/winequality-red": "quality",
    "wine/winequality-white": "quality",
    "binary/spambase": "type",
}
_SMALL_ROWS = 1_100


def cases() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _reading(Path(folder), 100_000, 20)
        yield from _reading(Path(folder), 100, 5_000)
        yield _predicting(Path(folder), 100_000)
        yield _refusing(Path(folder))
    yield from _comparisons(list(_PUBLIC)[:2])


def large_cases() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _reading(Path(folder), 1_000_000, 20)
        yield _predicting(Path(folder), 1_000_000)
    yield from _comparisons(list(_PUBLIC)[2:])


def _klrisk(*arguments: object) -> CommandRun:
    return run_command([sys.executable, "-m", "compare", *map(str, arguments)], {"KLRISK_CACHE": "off"})


def _simulated(rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(4)).add_prefix("x")
    labels = np.where(frame["x0"] + rng.logistic(size=rows) > 0, "yes", "no")
    return frame.assign(region=rng.choice(["north", "south", "east"], rows), y=labels)


def _comparisons(names: list[str]) -> Iterator[Row]:
    """On the public tables, if KLRISK_REFERENCE_DATA names their folder; else on one simulated table."""
    reference = os.environ.get("KLRISK_REFERENCE_DATA")
    with tempfile.TemporaryDirectory() as folder:
        files = {Path(reference or "", f"{name}.csv"): _PUBLIC[name] for name in names}
        if not reference:
            files = {Path(folder, "simulated.csv"): "y"}
            _simulated(800, 8).to_csv(*files, index=False)
        for path, target in files.items():
            run = _klrisk("data", path, "--target", target, "--out", Path(folder, path.stem))
            summary = compare.load(Path(folder, path.stem)).summary().query("method != 'mle'")
            rows, columns = load(path, target).features.shape
            yield Row(
                f"klrisk data, {path.stem} ({rows:,} × {columns}), cold",
                run.seconds,
                target_seconds=60 if rows <= _SMALL_ROWS else None,
                accurate=bool(np.isfinite(summary["log_loss"]).all()),
                peak_bytes=run.peak_bytes,
            )


def _reading(folder: Path, rows: int, columns: int) -> Iterator[Row]:
    frame, path = _simulated(rows, columns), folder / "read.csv"
    for form, marks in {"CSV": {}, "CSV with decimal commas": {"sep": ";", "decimal": ","}}.items():
        frame.to_csv(path, index=False, **marks)
        ours, peer = best_times(lambda: load(path, "y"), lambda m=marks: pd.read_csv(path, **m), repeats=3)
        numbers = load(path, "y").features.iloc[:, :columns]
        yield Row(
            f"Read and check a {form}, {rows:,} × {columns:,}",
            ours,
            "pandas.read_csv, told the format",
            peer,
            target_ratio=1 / 3 if rows > columns else None,
            accurate=np.array_equal(numbers, frame.iloc[:, :columns]),
        )


def _predicting(folder: Path, rows: int) -> Row:
    train, new, out = (folder / f"{name}.csv" for name in ("train", "new", "out"))
    _simulated(1_000, 10).to_csv(train, index=False)
    queries = _simulated(rows, 10, seed=1)
    queries.to_csv(new, index=False)
    run = _klrisk("predict", train, new, "--target", "y", "--out", out)
    error = np.abs(pd.read_csv(out)["P(yes)"] - 1 / (1 + np.exp(-queries["x0"]))).mean()
    return Row(
        f"klrisk predict, 1,000 × 11 and {rows:,} new rows",
        run.seconds,
        accurate=bool(error < 0.1),
        peak_bytes=run.peak_bytes,
        note=f"mean distance from the true probability {error:.3f}",
    )


def _refusing(folder: Path) -> Row:
    path = folder / "long.csv"
    path.write_text("x,y\n" + "0.5,a\n1.5,b\n" * 10_000_000)
    script = "import sys; from compare.cli import main; sys.exit(main(sys.argv[1:]) != 2)"
    run = run_command([sys.executable, "-c", script, "data", str(path), "--target", "y"])
    return Row(
        "klrisk data refuses 20,000,000 rows",
        run.seconds,
        target_seconds=5,
        accurate="the limit is" in run.output,
        peak_bytes=run.peak_bytes,
    )
