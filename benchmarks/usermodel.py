"""A logistic model written in NumPyro beside the built-in one, and posteriors on demand."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import rel_entr

from bayesmix import ProgressiveMixture, ProgressiveMixtureClassifier
from bayesmix.sampler.checks import rhat_and_ess
from benchmarks.measure import Row, best_times
from condmodel.families import Array
from condmodel.jaxenv import compilations
from improper import SMP, SMPClassifier

N, D, TAU, QUERIES = 1000, 20, 1.0, 1000


def logistic(X: Array, y: Array = None) -> None:
    coef = numpyro.sample("coef", dist.Normal(0, TAU).expand([X.shape[1]]).to_event(1))
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Bernoulli(logits=X @ coef), obs=y)


def cases() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X, queries = np.split(rng.normal(size=(N + QUERIES, D)) / np.sqrt(D), [N])
    y = (rng.logistic(size=N) < X @ rng.normal(scale=TAU, size=D)).astype(int)

    own = ProgressiveMixture(logistic, random_state=0)
    built_in = ProgressiveMixtureClassifier(TAU, fit_intercept=False, standardize=False, random_state=0)
    ours, theirs = best_times(lambda: own.fit(X, y), lambda: built_in.fit(X, y))
    # Each is within the tolerance of the exact mixture, so they are within four times that of each other.
    kl = rel_entr(built_in.predict_proba(X), own.predict_proba(X)).sum(axis=1).mean()
    agree, note = kl < 4 * own.diagnostics_.tolerance, f"KL between them {kl:.1e}"
    work = f"Mixture of a NumPyro logistic model, {N:,} × {D}"
    yield Row(f"{work}, fit", ours, "the built-in mixture", theirs, 1 / 3, accurate=agree, note=note)
    ours, theirs = best_times(lambda: own.predict_proba(queries), lambda: built_in.predict_proba(queries))
    yield Row(f"{work}, per query", ours / QUERIES, "the built-in mixture", theirs / QUERIES, accurate=agree)

    smp = SMP(logistic).fit(X, y)
    fast = SMPClassifier(lam=1 / (2 * (N + 1) * TAU**2), fit_intercept=False, standardize=False).fit(X, y)
    ours, theirs = best_times(
        lambda: smp.predict_proba(queries), lambda: fast.predict_proba(queries), repeats=2
    )
    gap = np.abs(smp.predict_log_proba(queries) - fast.predict_log_proba(queries)).max()
    yield Row(
        f"SMP of a NumPyro logistic model, {N:,} × {D}, per query",
        ours / QUERIES,
        "the built-in SMP",
        theirs / QUERIES,
        accurate=gap < smp.tol + fast.tol,
        note=f"largest gap in log probability {gap:.1e}",
    )

    ess = rhat_and_ess(built_in.posterior(N).posterior["coef"].values)[1]
    before, prefixes = compilations(), count(N, -1)
    (seconds,) = best_times(lambda: built_in.posterior(next(prefixes), predictive=False), repeats=3)
    sound = ess >= 1000 and compilations() == before
    yield Row(f"posterior(i) at a new i, {N:,} × {D}", seconds, accurate=sound, note=f"bulk ESS {ess:.0f}")
    (seconds,) = best_times(built_in.path, repeats=2)
    yield Row(f"path(), {N:,} × {D}", seconds)
