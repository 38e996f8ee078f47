"""SMP where it is slowest beside one plain fit: many classes, one query a call, and many columns."""

import math
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

from benchmarks.measure import Row, best_times, seconds
from benchmarks.smp import Sample, simulated
from improper import SMPClassifier

_FIT = "one scikit-learn fit"


def _is_within_tol(model: SMPClassifier, queries: np.ndarray, found: np.ndarray) -> bool:
    """Whether these log probabilities are those of far tighter fits."""
    tol = model.tol
    tight = model.set_params(tol=1e-10).predict_log_proba(queries)
    return bool(np.abs(found - tight).max() <= model.set_params(tol=tol).tol)


def _twenty_classes() -> Iterator[Row]:
    sample, model = simulated(600, 15, 100, classes=20), SMPClassifier(calibrate=True)
    fit, queries, peer = best_times(
        lambda: model.fit(sample.X, sample.y),
        lambda: model.predict_log_proba(sample.queries),
        lambda: LogisticRegression().fit(sample.X, sample.y),
        repeats=3,
    )
    accurate = _is_within_tol(model, sample.queries[:10], model.predict_log_proba(sample.queries)[:10])
    yield Row("Tuned, calibrated fit, 20 classes, 600 × 15", fit, _FIT, peer, 1 / 40)
    yield Row("A query there", queries / len(sample.queries), _FIT, peer, 1 / 0.3, accurate=accurate)


def _fit_and_queries(classes: int, fewer: Row | None = None, factor: float = 1.0) -> Row:
    """With `fewer`, the same work at classes/factor, the time may be factor² times that."""
    sample, model, found = simulated(1000, 10, 100, classes=classes), SMPClassifier(), []
    took = seconds(lambda: found.append(model.fit(sample.X, sample.y).predict_log_proba(sample.queries)))
    return Row(
        f"Default fit and 100 queries, {classes} classes, 1,000 × 10",
        took,
        target_seconds=fewer.seconds * factor**2 if fewer else 60 * (classes / 100) ** 2,
        accurate=_is_within_tol(model, sample.queries[:1], found[0][:1]),
        note=f"as the classes to the power {math.log(took / fewer.seconds, factor):.2f}" if fewer else "",
    )


def _one_query_a_call(sample: Sample) -> Row:
    ours, theirs = (model.fit(sample.X, sample.y) for model in (SMPClassifier(), LogisticRegression()))
    calls = (lambda m=m: [m.predict_proba(query[None]) for query in sample.queries] for m in (ours, theirs))
    took, peer = (total / len(sample.queries) for total in best_times(*calls))
    return Row("One query a call, 1,200 × 16", took, "scikit-learn's plain predict_proba", peer, 1)


def cases() -> Iterator[Row]:
    yield from _twenty_classes()
    yield (five := _fit_and_queries(5))
    yield from (_fit_and_queries(classes, five, classes / 5) for classes in (20, 50))
    yield _one_query_a_call(simulated(1200, 16, 100))


def large_cases() -> Iterator[Row]:
    yield _fit_and_queries(100)
    sample = simulated(5000, 1000, 1)
    with warnings.catch_warnings(action="ignore"):  # of defaults that will change
        peer = seconds(lambda: LogisticRegressionCV(scoring="neg_log_loss").fit(sample.X, sample.y))
    took = seconds(lambda: SMPClassifier().fit(sample.X, sample.y))
    yield Row("Tuned fit, 5,000 × 1,000", took, "LogisticRegressionCV", peer, 2)
