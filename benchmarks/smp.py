"""SMP beside warm refits in scikit-learn and JAX, and beside statsmodels. Times are per query unless said."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import smp_peers
from benchmarks.measure import Row, best_times, peak_bytes
from compare.report.numbers import duration
from compare.tables import load
from improper import SMPClassifier, SMPRegressor

_PLAIN = {"fit_intercept": False, "standardize": False}
_TOL = 1e-5
_TABLES = {
    "binary/pima": "Outcome",
    "binary/sonar": "Class",
    "binary/spambase": "type",
    "multiclass/vehicle": "Class",
}


@dataclass(frozen=True)
class Sample:
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray


def simulated(
    n: int,
    d: int,
    queries: int = 10_000,
    classes: int = 2,
    signal: float = 1.5,
    correlation: float = 0.0,
    tails: float | None = None,
    shift: float = 0.0,
) -> Sample:
    """Normal or Student columns. Log odds have the standard deviation `signal`; `shift` favours class 0."""
    rng = np.random.default_rng([n, d])
    X = np.sqrt(1 - correlation) * rng.normal(size=(n + queries, d))
    X += np.sqrt(correlation) * rng.normal(size=(len(X), 1))
    coef = rng.normal(size=(d, classes))
    logits = X @ coef * signal / np.std(X @ (coef[:, 1] - coef[:, 0]))
    if tails:
        scales = np.sqrt(tails / rng.chisquare(tails, (len(X), 1)))
        X, logits = X * scales, logits * scales
    if shift:
        X[:, 0] = 1
        logits[:, 0] += shift
    return Sample(X[:n], np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)[:n], X[n:])


def _beside_refits(
    work: str, sample: Sample, target: float | None = None, batch: int | None = None
) -> Iterator[Row]:
    """Under the prior N(0, I). Each peer is timed on the few queries that it can answer in a second or so."""
    X, y, queries = sample.X, sample.y, sample.queries
    (n, d), classes, lam = X.shape, int(y.max()) + 1, 0.5 / (len(y) + 1)
    work, model = f"{work}, {n:,} × {d:,}", SMPClassifier(lam, tol=_TOL, **_PLAIN)
    batches = np.array_split(queries, len(queries) // (batch or len(queries)))

    def ours() -> np.ndarray:
        return np.vstack([model.predict_log_proba(some) for some in batches])

    fit = best_times(lambda: model.fit(X, y), repeats=1)[0]
    start, found = time.perf_counter(), ours()
    cold, few = time.perf_counter() - start, queries[: np.clip(2_000_000 // (n * d * classes), 2, 20)]
    exact = smp_peers.scikit_learn(X, y, lam, tol=1e-11)(few)
    tight = SMPClassifier(lam, tol=1e-10, **_PLAIN).fit(X, y).predict_log_proba(queries[: 10**7 // n])
    error = max(np.abs(found[: len(few)] - exact).max(), np.abs(found[: len(tight)] - tight).max())
    peer = smp_peers.scikit_learn(X, y, lam, tol=1e-4)
    warm, refits = best_times(ours, lambda: peer(few), repeats=3)
    seconds, accurate = warm / len(queries), bool(error <= _TOL)
    note = (
        f"error {error:.0e}, the peer's at its default tol {np.abs(peer(few) - exact).max():.0e}; "
        f"fit {duration(fit)}; first {len(queries):,} queries, with their precomputation, {duration(cold)}"
    )
    name = f"{classes} warm scikit-learn refits"
    yield Row(work, seconds, name, refits / len(few), target, accurate=accurate, note=note)
    if classes == 2:
        some, peer = (
            queries[: batch or 32 * int(np.clip(10**6 // (n * d * d), 1, min(16, len(queries) // 32)))],
            smp_peers.jax_newton(X, y, lam),
        )
        gap = np.abs(peer(some) - found[: len(some)]).max()
        note = "" if gap <= 2 * _TOL else f"the peer is wrong, by {gap:.0e}"
        jitted = best_times(lambda: peer(some), repeats=3)[0] / len(some)
        yield Row(
            work, seconds, "JAX Newton refits", jitted, 2 if target else None, accurate=accurate, note=note
        )


def _real_tables() -> Iterator[Row]:
    """Half of each table trains, standardised and with a constant column. The other half are queries."""
    folder = os.environ.get("KLRISK_REFERENCE_DATA")
    for name, target in _TABLES.items() if folder else ():
        table = load(Path(folder or "", f"{name}.csv"), target)
        X = table.matrix().to_numpy()
        X = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0)])
        yield from _beside_refits(f"SMP on {Path(name).name}", Sample(X[::2], table.y[::2], X[1::2]))


def _gaussian(n: int, d: int, defaults: bool) -> Row:
    """With `defaults`, SMP tunes λ and σ and both sides fit an intercept. Without, SMP is (31)."""
    sample, work = simulated(n, d, 100_000), f"Gaussian SMP, fit and 100,000 queries, {n:,} × {d}"
    X, queries, peer = sample.X, sample.queries, "statsmodels OLS, get_prediction"
    y = X.sum(axis=1) + np.random.default_rng(0).normal(size=n)
    exact = SMPRegressor(0, noise_scale=1.0, fit_intercept=defaults, standardize=defaults)
    model, work = (SMPRegressor(), f"{work}, defaults") if defaults else (exact, work)

    def ours() -> object:
        law = model.fit(X, y).predict_dist(queries)
        return law.mean, law.variance

    try:
        least_squares = smp_peers.statsmodels(intercept=defaults)
    except ImportError:
        return Row(work, best_times(ours)[0], peer, note="statsmodels is not installed")
    law, expected = exact.fit(X, y).predict_dist(queries), least_squares(X, y, queries)
    seconds, theirs = best_times(ours, lambda: least_squares(X, y, queries), repeats=9)
    accurate = np.allclose([law.mean, law.variance], expected, rtol=1e-9, atol=1e-9)
    return Row(work, seconds, peer, theirs, 2, accurate=accurate)


def _whole(work: str, model: SMPClassifier | SMPRegressor, sample: Sample, limit: float) -> Row:
    """A default fit and all its queries, which must need less than `limit` bytes with the data."""
    data, results = sample.X.nbytes + sample.queries.nbytes, []
    start = time.perf_counter()
    peak = data + peak_bytes(
        lambda: results.append(model.fit(sample.X, sample.y).predict_dist(sample.queries))
    )
    seconds, (n, d) = time.perf_counter() - start, sample.X.shape
    return Row(
        f"{work}, default fit and {len(sample.queries):,} queries, {n:,} × {d:,}",
        seconds,
        accurate=bool(np.isfinite(results[0].log_prob(1)).all() and peak < limit),
        peak_bytes=peak,
        note=f"in all; memory is {peak / data:.1f} times the data, which it includes",
    )


def cases() -> Iterator[Row]:
    for n, d, target in [(100, 10, 80), (150, 8, 400), (1000, 20, 80), (1200, 16, 400), (12_000, 40, 800)]:
        yield from _beside_refits("Logistic SMP", simulated(n, d), target)
    yield from _beside_refits("Softmax SMP, 5 classes", simulated(1000, 20, 500, classes=5), 30)
    for n, d in [(100, 5), (1000, 20), (10_000, 50)]:
        yield from (_gaussian(n, d, defaults) for defaults in (False, True))
    untuned = {
        "correlation 0.95": simulated(1200, 16, 2000, correlation=0.95),
        "Student columns (2 degrees)": simulated(1200, 16, 2000, tails=2),
        "a strong signal": simulated(1200, 16, 2000, signal=4),
        "near separation": simulated(150, 8, 2000, signal=30),
        "a rare class": simulated(1200, 16, 2000, shift=5),
        "more columns than rows": simulated(50, 150, 200),
    }
    for name, sample in untuned.items():
        yield from _beside_refits(f"Logistic SMP, {name}", sample)
    yield from _beside_refits("Logistic SMP, one query a call", simulated(1200, 16, 100), batch=1)
    yield from _real_tables()
    yield _whole("Logistic SMP", SMPClassifier(), simulated(1200, 16, 100_000), 1e9)
    yield _whole("Logistic SMP", SMPClassifier(), simulated(100, 20_000, 100), 1e9)


def large_cases() -> Iterator[Row]:
    yield from _beside_refits("Logistic SMP", simulated(120_000, 40), 5000)
    yield from _beside_refits("Logistic SMP, a strong signal", simulated(12_000, 40, signal=4))
    yield from _beside_refits("Softmax SMP, 5 classes", simulated(10_000, 20, 200, classes=5))
    sample = simulated(1_000_000, 50)
    yield _whole("Logistic SMP", SMPClassifier(), sample, 5 * sample.X.nbytes)
    yield _whole("Gaussian SMP", SMPRegressor(), sample, 5 * sample.X.nbytes)
