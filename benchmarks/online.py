"""Whole regret curves at 10,000 × 20, beside scikit-learn, BlackJAX and River. Times are CPU times."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

from bayesmix import ProgressiveMixtureClassifier
from benchmarks import online_peers
from benchmarks.measure import Row
from compare import scenarios
from condmodel import online_loss
from improper import SMPClassifier

N, D = 10_000, 20
_PLAIN = {"fit_intercept": False, "standardize": False}
_TOL = 1e-5
_SAMPLED_ROUNDS = 50
_MISSING = 'pip install ".[bench]"'

LAW = scenarios.build("logistic", d=D).at(N)
X, Y = LAW.sample(N, np.random.default_rng(0))
TAU = LAW.B / np.sqrt(D)


def _timed(function: Callable[[], np.ndarray], repeats: int = 2) -> tuple[np.ndarray, float]:
    """The result, and the least CPU time of some calls, of which the first may compile."""
    seconds = []
    for _ in range(repeats):
        start, result = time.process_time(), function()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def _regret(losses: np.ndarray) -> str:
    return f"{np.sum(losses + LAW.comparator(X).log_prob(Y)):.1f}"


def _smp(precision: float) -> Callable[[], np.ndarray]:
    return partial(online_loss, SMPClassifier("theory", np.sqrt(precision / 2), **_PLAIN), X, Y)


def _mixture(mc_tol: float, seed: int = 0) -> Callable[[], np.ndarray]:
    return partial(
        online_loss, ProgressiveMixtureClassifier(TAU, mc_tol=mc_tol, random_state=seed, **_PLAIN), X, Y
    )


def smp(name: str, precision: float) -> Row:
    """The peer has its faster solver, at the loosest tolerance that is as accurate as ours must be."""
    losses, seconds = _timed(_smp(precision), 3)
    rounds = (np.arange(_SAMPLED_ROUNDS) * 2 + 1) * N // (2 * _SAMPLED_ROUNDS)
    refits = partial(online_peers.smp_by_refits, X, Y, precision, rounds)
    exact, times = refits("newton-cholesky", 1e-12)[0], {}
    for solver in "newton-cholesky", "lbfgs":
        for tol in 1e-5, 1e-6, 1e-7, 1e-8:
            found, each = refits(solver, tol)
            if np.abs(found - exact).max() <= _TOL:
                times[solver] = each
                break
    solver, error = min(times, key=times.__getitem__), np.abs(losses[rounds] - exact).max()
    note = f"regret {_regret(losses)}; error {error:.0e}; the peer is timed on {len(rounds)} of the rounds"
    peer = f"scikit-learn, warm {solver}"
    return Row(
        f"SMP's curve, {name}", seconds, peer, N * times[solver], 100, accurate=error <= _TOL, note=note
    )


def mixture() -> Row:
    """The error is half the summed squares of the losses' errors: about what Monte Carlo adds to the regret.

    It falls as one over the particles, so the peer's time is scaled to our error.
    """
    losses, seconds = _timed(_mixture(0.002))
    if not find_spec("blackjax"):
        return Row("The mixture's curve", seconds, "BlackJAX", note=_MISSING)
    exact = _mixture(0.002 / 8, seed=1)()
    theirs, peer_seconds = _timed(online_peers.blackjax_smc(X, Y, TAU, 1000))
    error, peer_error = (np.sum((each - exact) ** 2) / 2 for each in (losses, theirs))
    own = error / 9  # of the reference, which has eight times our particles
    error, peer_error = error - own, peer_error - own
    note = (
        f"regret {_regret(losses)}, and {_regret(theirs)} by the peer; error {error:.3f}, which the peer's "
        f"{peer_error:.3f} in {peer_seconds:.1f} s is scaled to"
    )
    allowed = 0.002 * np.minimum(1, D / np.arange(1, N + 1)).sum()
    scaled = peer_seconds * peer_error / error
    return Row(
        "The mixture's curve", seconds, "BlackJAX SMC", scaled, 5, accurate=error <= allowed, note=note
    )


def river() -> Iterator[Row]:
    """At its defaults, and with the AdaGrad step that proves best on this very sequence."""
    losses, seconds = _timed(_smp(TAU**-2))
    if not find_spec("river"):
        yield Row("SMP's curve", seconds, "River", note=_MISSING)
        return
    from river.optim import AdaGrad

    rows = [dict(enumerate(x)) for x in X.tolist()]
    runs = {"defaults": _timed(lambda: online_peers.river(rows, Y))}
    tuned = {
        step: _timed(lambda s=step: online_peers.river(rows, Y, AdaGrad(s)), 1)
        for step in (0.05, 0.1, 0.2, 0.4, 0.8)
    }
    best = min(tuned, key=lambda step: tuned[step][0].sum())
    for name, (theirs, peer_seconds) in (runs | {f"AdaGrad({best})": tuned[best]}).items():
        note = f"regret {_regret(losses)}, and {_regret(theirs)} by the peer"
        yield Row("SMP's curve, at the mixture's prior", seconds, f"River, {name}", peer_seconds, note=note)


def cases() -> Iterator[Row]:
    yield smp("at the theorem's λ", 2 * LAW.R**2)
    yield smp("at the mixture's prior", TAU**-2)
    yield mixture()
    yield from river()
