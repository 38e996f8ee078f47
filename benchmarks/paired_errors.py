"""How often a paired gap, give or take two standard errors, covers its mean over simulated tables."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import compare
from benchmarks.measure import Row
from compare import tables

_METHODS = ["smp-auto", "ridge-auto"]
_ROWS, _SIZES, _SUBJECTS = 120, [25, 90], 24


def cases() -> Iterator[Row]:
    for target in "Student", "classes":
        for design in "independent", "groups", "time":
            yield _coverage(target, design, count=100, splits=5)


def large_cases() -> Iterator[Row]:
    for target in "normal", "Student", "classes":
        for design in "independent", "groups", "time":
            yield _coverage(target, design, count=200, splits=20)


def _table(target: str, design: str, rng: np.random.Generator) -> tables.Table:
    """Four predictors, of which one matters. Subjects explain 64% of the variance; time is AR(0.7)."""
    cells, options, column = rng.normal(size=(_ROWS, 5)), {}, np.arange(_ROWS)
    if target == "Student":
        cells[:, 4] = rng.standard_t(5, _ROWS)
    if design == "groups":
        column, options = rng.integers(_SUBJECTS, size=_ROWS), {"group": "by"}
        cells = 0.6 * cells + 0.8 * rng.normal(size=(_SUBJECTS, 5))[column]
    elif design == "time":
        cells, options = lfilter([0.7], [1, -0.7], cells, axis=0), {"time": "by"}
    y = cells[:, 0] + cells[:, 4]
    frame = pd.DataFrame(cells[:, :4], columns=list("abcd")).assign(
        by=column, y=y > 0 if target == "classes" else y
    )
    return tables.load(frame, "y", drop=["by"], keep=list("abcd"), **options)


def _coverage(target: str, design: str, count: int, splits: int) -> Row:
    start, found = time.perf_counter(), []
    for seed in range(count):
        study = tables.study(
            _table(target, design, np.random.default_rng(seed)), _SIZES, splits, _METHODS, queries=1
        )
        paired = compare.run(study, workers=0).paired()
        found.append(paired.loc[paired["method"] == _METHODS[0], ["difference", "difference_se"]].to_numpy())
    gaps, errors = np.moveaxis(found, 2, 0)
    covered = np.mean(np.abs(gaps - gaps.mean(axis=0)) < 2 * errors, axis=0)
    widths = np.median(errors, axis=0) / gaps.std(axis=0)
    notes = [
        f"n = {n}: covers {share:.1%}, median error {width:.2f} of the true one"
        for n, share, width in zip(_SIZES, covered, widths, strict=True)
    ]
    return Row(
        f"{count} tables, {target}, {design}, {splits} splits",
        time.perf_counter() - start,
        accurate=bool(covered.min() > 0.9 - 2 * np.sqrt(0.09 / count)),
        note="; ".join(notes),
    )
