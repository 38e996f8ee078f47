"""The shifted mixture beside the progressive one, at the same tolerance and in CPU time."""

import time
from collections.abc import Iterator

import numpy as np
from sklearn.base import clone

from bayesmix import ShiftedMixtureClassifier
from benchmarks.measure import Row
from benchmarks.mixture import PLAIN, _class_kl, _sample


def cases() -> Iterator[Row]:
    """The error is measured against a run at a thirtieth of the tolerance."""
    for n, d in (200, 5), (1000, 20):
        X, y, progressive = _sample(n, d)
        shifted = ShiftedMixtureClassifier(progressive.prior_scale, random_state=0, **PLAIN)
        careful = clone(shifted).set_params(mc_tol=shifted.mc_tol / 30, max_draws=10**6, random_state=9)
        exact, seconds, errors = careful.fit(X, y).predict_proba(X[:200]), np.empty((6, 2)), []
        for seed in range(len(seconds)):
            for k, model in enumerate((shifted, progressive)):
                start = time.process_time()
                model.set_params(random_state=seed).fit(X, y)
                seconds[seed, k] = time.process_time() - start
            found = shifted.diagnostics_
            errors.append((_class_kl(exact, shifted.predict_proba(X[:200])), found.mc_kl))
        (own, peer), (error, reported) = np.median(seconds[1:], axis=0), np.mean(errors, axis=0)
        yield Row(
            f"Shifted mixture, {n:,} × {d}",
            own,
            "the progressive mixture",
            peer,
            0.1,
            accurate=bool(error <= found.tolerance),
            note=f"error {error:.1e}, reported {reported:.1e}, tolerance {found.tolerance:.1e}",
        )
