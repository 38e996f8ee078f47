"""SMP's predictions on two cores, beside the same call held to one."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import Row, best_times
from benchmarks.smp import simulated
from improper import SMPClassifier, SMPRegressor

CORES = 2


def _row(name: str, model: SMPClassifier | SMPRegressor, n: int, d: int, count: int, classes: int = 2) -> Row:
    sample = simulated(n, d, count, classes)
    model.fit(sample.X, sample.y)

    def predict(threads: int) -> np.ndarray:
        with threadpool_limits(threads):
            return model.predict_dist(sample.queries).log_prob(1)

    two, one = best_times(lambda: predict(2), lambda: predict(1), repeats=3)
    accurate = np.allclose(predict(2), predict(1), atol=2e-5)
    return Row(f"{name}, {count:,} queries, {n:,} × {d}, two cores", two, "one core", one, accurate=accurate)


def cases() -> Iterator[Row]:
    yield _row("Logistic SMP", SMPClassifier(), 1200, 16, 100_000)
    yield _row("Logistic SMP", SMPClassifier(), 12_000, 40, 100_000)
    yield _row("Softmax SMP, 5 classes", SMPClassifier(), 1000, 20, 2000, classes=5)
    yield _row("Gaussian SMP", SMPRegressor(), 10_000, 50, 300_000)
