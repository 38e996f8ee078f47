"""The exact subset search on easy and hard designs, and the other model-selection work."""

import sys
import tempfile
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Row, best_times, peak_bytes, run_command
from compare.selection import SubsetRegressor, exercise1

TARGET_SECONDS = {30: 0.2, 40: 2.0}
PROBLEMS = (
    ("independent", "sparse strong"),
    ("AR(0.9)", "no"),
    ("AR(0.9)", "weak"),
    ("equicorrelated 0.5", "weak"),
    ("five-factor", "weak"),
    ("randomly mixed", "weak"),
    # Equal signals make many subsets nearly tie, which is the hardest case that we know.
    ("AR(0.9)", "equal weak"),
    ("AR(0.5)", "equal weak"),
    ("equicorrelated 0.5", "equal weak"),
    ("independent", "equal strong"),
)


def sample(design: str, signals: str, p: int, n: int = 1000, seed: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Columns of unit variance, and a response with unit noise."""
    rng = np.random.default_rng(seed)
    Z, lag = rng.normal(size=(n, p)), abs(np.arange(p)[:, None] - np.arange(p))
    X = {
        "independent": Z,
        "AR(0.5)": Z @ np.linalg.cholesky(0.5**lag).T,
        "AR(0.9)": Z @ np.linalg.cholesky(0.9**lag).T,
        "equicorrelated 0.5": Z + rng.normal(size=(n, 1)),
        "five-factor": 0.3 * Z + rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)),
        "randomly mixed": Z @ rng.normal(size=(p, p)),
    }[design]
    theta = {
        "no": np.zeros(p),
        "weak": 0.05 * rng.normal(size=p),
        "sparse strong": 1.0 * (np.arange(p) % 6 == 0),
        "equal weak": np.full(p, 0.1),
        "equal strong": np.ones(p),
    }[signals]
    X = X / X.std(axis=0)
    return X, X @ theta + rng.normal(size=n)


def _least_rss(X: np.ndarray, y: np.ndarray, subsets: np.ndarray) -> float:
    """The least RSS among subsets of one size, by the normal equations in one batch."""
    X, y = X - X.mean(axis=0), y - y.mean()
    gram, inner = (X.T @ X)[subsets[:, :, None], subsets[:, None]], (y @ X)[subsets]
    return float(y @ y - np.vecdot(inner, np.linalg.solve(gram, inner[..., None])[..., 0]).max())


def _exhaustive(X: np.ndarray, y: np.ndarray, sizes: list[int]) -> list[float]:
    return [_least_rss(X, y, np.array(list(combinations(range(X.shape[1]), size)))) for size in sizes]


def _is_accurate(model: SubsetRegressor, X: np.ndarray, y: np.ndarray) -> bool:
    """Exhaustive search agrees at the extreme sizes, and no swap of one column improves any other."""
    p = X.shape[1]
    extremes = [1, 2, 3, p - 2, p - 1]
    accurate = np.allclose(model.rss_[extremes], _exhaustive(X, y, extremes), rtol=1e-7)
    for subset, rss in zip(model.subsets_[1:-1], model.rss_[1:-1], strict=True):
        inside, outside = np.flatnonzero(subset), np.flatnonzero(~subset)
        swaps = np.array([np.where(inside == old, new, inside) for old in inside for new in outside])
        accurate &= _least_rss(X, y, swaps) >= rss * (1 - 1e-7)
    return bool(accurate)


def _search(design: str, signals: str, p: int, n: int = 1000) -> Row:
    X, y = sample(design, signals, p, n)
    model = SubsetRegressor(progress=False)
    (seconds,) = best_times(lambda: model.fit(X, y), repeats=2)
    return Row(
        f"Best subsets, {n:,} × {p}, {design} columns, {signals} signals",
        seconds,
        target_seconds=TARGET_SECONDS.get(p) if n == 1000 else None,
        accurate=_is_accurate(model, X, y),
        peak_bytes=peak_bytes(lambda: model.fit(X, y)),
    )


def _against_enumeration(p: int = 18) -> Row:
    X, y = sample("AR(0.9)", "equal weak", p)
    model, sizes = SubsetRegressor(), list(range(1, p + 1))
    ours, theirs = best_times(lambda: model.fit(X, y), lambda: _exhaustive(X, y, sizes), repeats=1)
    accurate = np.allclose(model.rss_[1:], _exhaustive(X, y, sizes), rtol=1e-8)
    return Row(f"Best subsets, 1,000 × {p}", ours, "batched enumeration in NumPy", theirs, accurate=accurate)


def _command() -> Row:
    X, y = sample("AR(0.5)", "sparse strong", 12, 5000)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(Path(folder, "table.csv"), index=False)
        run = run_command(
            [sys.executable, "-m", "compare", "select", "table.csv", "--target", "y"], cwd=folder
        )
        chosen = set(pd.read_csv(next(Path(folder).rglob("coefficients.csv")))["column"])
    return Row(
        "klrisk select, 5,000 × 12, cold",
        run.seconds,
        accurate={"x0", "x6"} <= chosen,
        peak_bytes=run.peak_bytes,
    )


def _exercise() -> Row:
    risks = []
    (seconds,) = best_times(lambda: risks.append(exercise1().regressograms.risk(2)), repeats=1)
    risk, se = risks[0]
    work = "Arlot's Exercise 1: 3,000 samples × 400 models"
    return Row(work, seconds, accurate=abs(risk - 1.88) < 6 * se, note=f"risk of Cp {risk:.3f} ± {se:.3f}")


def cases() -> Iterator[Row]:
    for p in TARGET_SECONDS:
        for design, signals in PROBLEMS:
            yield _search(design, signals, p)
    yield _search("AR(0.9)", "weak", 30, n=100_000)
    yield _against_enumeration()
    yield _command()
    yield _exercise()


def large_cases() -> Iterator[Row]:
    for p in (50, 60):
        yield _search("AR(0.9)", "weak", p)
