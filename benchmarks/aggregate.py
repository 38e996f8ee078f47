"""The aggregate beside boosted trees, Gaussian processes, a forest and tuned linear models.

The quick cases are times. The large ones are held-out log losses, and take about half an hour. Fits are on
one thread, and their times are processor times. The UCI benchmark reads the folder `KLRISK_REFERENCE_DATA`.
"""

import os
import time
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import roots_hermitenorm, softmax

from aggregate import AggregateClassifier, AggregateRegressor
from benchmarks.aggregate_peers import NUMBERS_ONLY, PEERS, losses
from benchmarks.aggregate_tables import split, tables
from benchmarks.measure import Row, peak_bytes
from improper import SMPClassifier, SMPRegressor

TARGETS = {"two classes": 0.98, "more classes": 0.96, "numbers": -0.10}
SPLITS = {60: 3, 300: 2}
# A normal law can lose without limit on one wild row. A split counts for no more than this many nats.
MOST_CREDIT = 0.5
PUBLISHED = {
    "yacht": -0.77,
    "energy": -1.08,
    "concrete": -2.93,
    "kin8nm": 1.14,
    "power": -2.79,
    "protein": -2.87,
}


def _ours(X, y, queries, outcomes, seed):
    start = time.process_time()
    law = (
        (AggregateRegressor if y.dtype.kind == "f" else AggregateClassifier)(seed)
        .fit(X, y)
        .predict_dist(queries)
    )
    loss, seconds = -law.log_prob(outcomes).mean(), time.process_time() - start
    return {"loss": loss, "seconds": seconds, "covered": np.mean(np.abs(law.cdf(outcomes) - 0.5) < 0.475)}


def _peer(name, sample, logarithm):
    start = time.process_time()
    return {"loss": losses(PEERS[name], *sample, logarithm).mean(), "seconds": time.process_time() - start}


def measure(part, kind, n, peers=tuple(PEERS), splits=SPLITS, most_tables=None):
    """A row for each table, split and method."""
    found = {}
    for table, X, y in islice(tables(part, kind), most_tables):
        for index in range(splits[n] if split(table, y, n, 0) else 0):
            train, test = split(table, y, n, index)
            sample = X[train], y[train], X[test], y[test]
            found[table, index, "aggregate"] = _ours(*sample, index)
            for name in peers:
                if kind == "numbers" or name not in NUMBERS_ONLY:
                    found[table, index, name] = plain = _peer(name, sample, False)
                    if kind == "numbers":
                        found[table, index, f"{name} on log y"] = (
                            _peer(name, sample, True) if y.min() > 0 else plain
                        )
    return pd.DataFrame(found).T.rename_axis(["table", "split", "method"]).unstack("method")


def against(found, kind):
    """For each peer: the ratio or difference of mean losses, its error over tables, and the wins."""
    figures = {}
    for name in found["loss"].columns.drop("aggregate"):
        pair = found["loss"][["aggregate", name]].dropna()
        gaps = pair["aggregate"] - pair[name]
        if kind == "numbers":
            gaps = gaps.clip(lower=-MOST_CREDIT)
        gaps, peer = gaps.groupby("table").mean(), pair[name].groupby("table").mean()
        figure, error = gaps.mean(), gaps.sem()
        if kind != "numbers":
            figure, error = 1 + figure / peer.mean(), (gaps - figure * peer / peer.mean()).sem() / peer.mean()
        figures[name] = {"figure": figure, "error": error, "wins": sum(gaps < 0), "tables": len(gaps)}
    return pd.DataFrame(figures).T.sort_values("figure", ascending=False)


def _met(is_met):
    return "met" if is_met else "**missed**"


def _timed(work, found, n, note=""):
    seconds = found["seconds"].mean()
    return Row(work, seconds["aggregate"], "CatBoost", seconds["CatBoost"], 2 if n == 60 else 1, note=note)


def public_tables(part) -> Iterator[Row]:
    for kind, target in TARGETS.items():
        for n in SPLITS:
            found = measure(part, kind, n)
            name, best = next(against(found, kind).iterrows())
            note = (
                f"{best.figure:.3f} ± {best.error:.3f} against {name} (target {target} "
                f"{_met(best.figure <= target)}); lower on {best.wins:.0f} of {best.tables:.0f} tables"
            )
            if kind == "numbers":
                covered = found["covered", "aggregate"].mean()
                note += f"; 95% intervals cover {covered:.1%} ({_met(0.93 <= covered <= 0.97)})"
            yield _timed(f"{part} tables, {kind}, {n} rows", found, n, note)


def _linear_losses(classes, n, d, norm, seed):
    """The exact risks of the aggregate and of SMP on 300 queries, where the linear model is right."""
    rng = np.random.default_rng([classes, n, d, norm, seed])
    X, theta = rng.normal(size=(n + 300, d)), rng.normal(size=(d, classes if classes > 2 else 1))
    eta = X @ (norm * theta / np.linalg.norm(theta, axis=0))
    if classes:
        eta = np.pad(eta, ((0, 0), (classes - eta.shape[1], 0)))
        y, outcomes, shares = (
            (eta + rng.gumbel(size=eta.shape)).argmax(axis=1),
            np.arange(classes)[:, None],
            softmax(eta[n:], 1).T,
        )
        models = AggregateClassifier(seed, classes=range(classes)), SMPClassifier(classes=range(classes))
    else:
        nodes, shares = (column[:, None] for column in roots_hermitenorm(12))
        y, outcomes, shares = eta[:, 0] + rng.normal(size=len(X)), eta[n:, 0] + nodes, shares / shares.sum()
        models = AggregateRegressor(seed), SMPRegressor()
    laws = [model.fit(X[:n], y[:n]).predict_dist(X[n:]) for model in models]
    return *(-np.sum(shares * law.log_prob(outcomes)) / 300 for law in laws), models[0].weights_["linear"]


def linear_is_right() -> Iterator[Row]:
    for kind, classes in zip(TARGETS, (2, 4, 0), strict=True):
        for n, replicates in (60, 12), (300, 4):
            start, laws = time.process_time(), [(3, 2), (10, 1), (10, 3), (25, 2)]
            found = np.array(
                [[_linear_losses(classes, n, *law, r) for r in range(replicates)] for law in laws]
            )
            ours, linear, weight = np.moveaxis(found, -1, 0)
            gaps = (ours - linear) / (linear.mean(axis=1, keepdims=True) if classes else 1)
            error = np.sqrt(gaps.var(axis=1, ddof=1).mean() / gaps.size)
            yield Row(
                f"Linear model right, {kind}, {n} rows: both fits",
                (time.process_time() - start) / gaps.size,
                note=f"{gaps.mean():+.4f} ± {error:.4f} {'of' if classes else 'nats on'} SMP's loss "
                f"({_met(gaps.mean() <= (0.01 if classes else 0.02))}), "
                f"at worst {gaps.mean(axis=1).max():+.4f}; linear weight {weight.mean():.2f}",
            )


def uci(names=tuple(PUBLISHED)) -> Iterator[Row]:
    """Hernández-Lobato and Adams' splits."""
    for name in names:
        table = pd.read_csv(Path(os.environ["KLRISK_REFERENCE_DATA"], "uci", f"{name}.csv"))
        y, X, rng, found = table.pop("y").to_numpy(float), table.to_numpy(float), np.random.RandomState(1), []
        for index in range(5 if name == "protein" else 20):
            train, test = np.split(rng.choice(range(len(y)), len(y), replace=False), [round(0.9 * len(y))])
            found.append(_ours(X[train], y[train], X[test], y[test], index))
        mean, error = pd.DataFrame(found).mean(), pd.DataFrame(found).loss.sem()
        note = (
            f"log likelihood {-mean.loss:.3f} ± {error:.3f} (published {PUBLISHED[name]} "
            f"{_met(-mean.loss > PUBLISHED[name])}); 95% intervals cover {mean.covered:.1%}"
        )
        yield Row(f"UCI {name}", mean.seconds, note=note)


def long_table(kind) -> Row:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(45_400, 10))
    y = np.exp(np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + rng.normal(size=len(X)) / 3)
    if kind != "numbers":
        y = np.digitize(y, [1] if kind == "two classes" else [0.4, 0.8, 1.3, 2.5])
    found = {}
    peak = peak_bytes(lambda: found.update(_ours(X[400:], y[400:], X[:400], y[:400], 0)))
    return Row(f"{kind}, 45,000 rows", found["seconds"], target_seconds=60, peak_bytes=peak)


def cases() -> Iterator[Row]:
    for kind in TARGETS:
        for n in SPLITS:
            found = measure("confirmation", kind, n, ["CatBoost"], dict.fromkeys(SPLITS, 1), most_tables=6)
            yield _timed(f"A fit and 400 predictions, {kind}, {n} rows", found, n)
    yield long_table("numbers")


def large_cases() -> Iterator[Row]:
    warnings.simplefilter("ignore")  # the peers warn of their bounds, and of their own future defaults
    yield from map(long_table, ["two classes", "more classes"])
    yield from linear_is_right()
    yield from public_tables("design")
    yield from public_tables("confirmation")
    if "KLRISK_REFERENCE_DATA" in os.environ:
        yield from uci()
