"""The progressive mixture beside NumPyro, `particles`, BlackJAX and a Gibbs chain.

Errors are measured at training rows. A Gaussian mixture is compared with its closed form, and a class model's
with a run at a tenth of the tolerance and six times the warm-up.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from benchmarks import mixture_peers as peers
from benchmarks.measure import Row, best_times, run_command
from compare.baselines import ExactMixtureRegressor
from condmodel.jaxenv import CACHE_VARIABLE, float64

PLAIN: dict[str, Any] = {"order": "given", "fit_intercept": False, "standardize": False}
_SEEDS = 8
_POSTERIOR = "one compiled NumPyro posterior"
_DATA = """
import time, numpy as np
rng = np.random.default_rng(0)
X = rng.standard_normal(({n}, {d}))
eta = X.sum(axis=1) * 2 / {d} ** 0.5
y = (rng.random({n}) < 1 / (1 + np.exp(-eta))).astype(int)
"""
_CLOCK = "\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"


def _sample(n: int, d: int, gaussian: bool = False) -> tuple[np.ndarray, np.ndarray, Any]:
    """A well specified sample, and the mixture that the theory gives for it: τ = ‖θ*‖/√d."""
    rng = np.random.default_rng(0)
    X, tau = rng.standard_normal((n, d)), (1 if gaussian else 2) / np.sqrt(d)
    eta = X.sum(axis=1) * tau
    if gaussian:
        regressor = ProgressiveMixtureRegressor(tau, noise_scale=1.0, sampler="nuts", random_state=0, **PLAIN)
        return X, eta + rng.standard_normal(n), regressor
    return (
        X,
        (rng.random(n) < expit(eta)).astype(int),
        ProgressiveMixtureClassifier(tau, sampler="nuts", random_state=0, **PLAIN),
    )


def _reference(mixture: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Class probabilities at the first rows, from a far more accurate run with the same settings."""
    careful = clone(mixture).set_params(mc_tol=mixture.mc_tol / 10, num_warmup=30)
    return careful.fit(X, y).predict_proba(X[:500])


def _class_kl(exact: np.ndarray, probs: np.ndarray) -> float:
    return float(np.mean(np.sum(exact * np.log(exact / probs), axis=1)))


def _error(mixture: Any, X: np.ndarray, y: np.ndarray) -> float:
    if isinstance(mixture, ProgressiveMixtureClassifier):
        return _class_kl(_reference(mixture, X, y), mixture.predict_proba(X[:500]))
    exact = (
        ExactMixtureRegressor(mixture.prior_scale, noise_scale=1.0, **PLAIN).fit(X, y).predict_dist(X[:30])
    )
    nodes = exact.mean + np.linspace(-12, 12, 49)[:, None]
    log_exact = exact.log_prob(nodes)
    gap = log_exact - mixture.predict_dist(X[:30]).log_prob(nodes)
    return float(np.mean(np.sum(0.5 * np.exp(log_exact) * (gap + np.expm1(-gap)), axis=0)))


def _accuracy(mixture: Any, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    error, tolerance = _error(mixture, X, y), mixture.diagnostics_.tolerance
    return {"accurate": error < tolerance, "note": f"error {error:.1e}, tolerance {tolerance:.1e}"}


def _fit(n: int, d: int, target: float | None = None, gaussian: bool = False) -> Row:
    X, y, mixture = _sample(n, d, gaussian)

    def peer() -> None:
        with float64():
            peers.compiled_posterior(X.copy(), y.copy(), mixture.prior_scale, gaussian).block_until_ready()

    ours, theirs = best_times(partial(mixture.fit, X, y), peer, repeats=5 if n < 5000 else 1)
    work = f"{'Gaussian' if gaussian else 'Logistic'} mixture fit, {n:,} × {d}"
    return Row(work, ours, _POSTERIOR, theirs, target, **_accuracy(mixture, X, y))


def _seeded(mixture: Any, X: np.ndarray, y: np.ndarray) -> Callable[[], object]:
    """Fits from several seeds, since some need a second round."""
    return lambda: [clone(mixture).set_params(random_state=seed).fit(X, y) for seed in range(_SEEDS)]


def _averaged(n: int, d: int, gaussian: bool = False) -> Row:
    """The default fit beside that of one order. Its error is measured from a second seed."""
    X, y, _ = _sample(n, d, gaussian)
    kind = ProgressiveMixtureRegressor if gaussian else ProgressiveMixtureClassifier
    default, single = kind(random_state=0), kind(order="shuffle", random_state=0)
    ours, theirs = best_times(_seeded(default, X, y), _seeded(single, X, y), repeats=2)
    law, other = (each.fit(X, y).predict_dist(X[:200]) for each in (default, kind(random_state=1)))
    values = law.sample(0, (10,))
    error = float(np.mean((law.log_prob(values) - other.log_prob(values)) ** 2)) / 4
    tolerance = default.diagnostics_.tolerance
    work = f"Default {'Gaussian' if gaussian else 'logistic'} mixture fit, all orders, {n:,} × {d}"
    note = f"error {error:.1e}, tolerance {tolerance:.1e}"
    return Row(
        work, ours / _SEEDS, "one order", theirs / _SEEDS, 1 / 3, accurate=error < tolerance, note=note
    )


def _default_regressor() -> Iterator[Row]:
    X, y, _ = _sample(300, 8, gaussian=True)
    mixture = ProgressiveMixtureRegressor(random_state=0).fit(X, y)
    problem, noise = mixture.target_.problem, mixture.target_.constants[1:]

    def peer() -> None:
        with float64():
            peers.compiled_regression(problem.Z, problem.y, problem.prior_scale, *noise).block_until_ready()

    ours, theirs = best_times(_seeded(mixture, X, y), peer, repeats=2)
    yield Row("Default Gaussian mixture fit, 300 × 8", ours / _SEEDS, _POSTERIOR, theirs, 4)
    law, levels = mixture.predict_dist(X), np.array([[0.025], [0.5], [0.975]])
    ends = law.icdf(levels)
    ours, theirs = best_times(partial(law.icdf, levels), partial(law.cdf, ends), repeats=2)
    accurate = np.abs(law.cdf(ends) - levels).max() < 1e-11
    yield Row("Its quantiles, 3 for each of 300 rows", ours, "its `cdf`", theirs, 1 / 4, accurate=accurate)


def _count_fits() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 4))
    y = rng.poisson(3 * np.exp(0.3 * X.sum(axis=1)) * rng.gamma(4, 0.25, 200))
    for family in "poisson", "negative-binomial":
        mixture = ProgressiveMixtureRegressor(family=family, random_state=0)
        seconds = best_times(partial(mixture.fit, X, y), repeats=1)[0]
        yield Row(f"Default {family} mixture fit, 200 × 4", seconds, accurate=mixture.diagnostics_.converged)


def _awkward_fits() -> Iterator[Row]:
    """Inputs far from the standard normal design, with the default settings."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((300, 10))
    noise, score = rng.logistic(size=300), X.sum(axis=1) / 2
    tailed = rng.standard_t(2, X.shape) @ (0.9 ** np.abs(np.subtract.outer(range(10), range(10))))
    wide = rng.standard_normal((50, 2000))
    samples = {
        "correlated, heavy-tailed, 300 × 10": (tailed, tailed[:, 0] + noise > 0),
        "separable, 300 × 10": (X, score > 0),
        "a rare class, 300 × 10": (X, score + noise > 5),
        "5 classes, 300 × 10": (
            X,
            (softmax(X[:, :5], axis=1).cumsum(axis=1) < rng.random((300, 1))).sum(axis=1),
        ),
        "50 × 2,000": (wide, wide[:, :200].sum(axis=1) > 0),
    }
    for name, (rows, y) in samples.items():
        mixture = ProgressiveMixtureClassifier(random_state=0)
        seconds = best_times(partial(mixture.fit, rows, y), repeats=1)[0]
        yield Row(f"Default mixture fit, {name}", seconds, **_accuracy(mixture, rows, y))


def _sequential_samplers() -> Iterator[Row]:
    """Double a peer's particles until its error is under ours, and interpolate its time at our error."""
    X, y, mixture = _sample(1000, 20)
    ours = best_times(partial(mixture.fit, X, y))[0]
    exact = _reference(mixture, X, y)
    error, tau = _class_kl(exact, mixture.predict_proba(X[:500])), mixture.prior_scale
    work = "Logistic mixture fit at equal error, 1,000 × 20"
    for name, package, sampler, count, target in (
        ("`particles` IBIS", "particles", peers.ibis, 2000, 5),
        ("BlackJAX SMC, float32", "blackjax", peers.blackjax_smc, 150, 5),
        ("a Pólya-Gamma Gibbs chain", "polyagamma", peers.gibbs, 500, 10),
    ):
        if not find_spec(package):
            yield Row(work, ours, name, note=f"{package} is not installed")
            continue
        errors, times = [], []
        for particles in count * 2 ** np.arange(5):
            run = sampler(X, y, tau, int(particles))
            theta, weights = run()
            ones = np.array([expit(theta @ row) @ weights for row in X[:500]])
            errors.append(_class_kl(exact, np.column_stack([1 - ones, ones])))
            times += best_times(run, repeats=1)
            if errors[-1] < error:
                break
        seconds = float(np.exp(np.interp(-np.log(error), -np.log(errors[-2:]), np.log(times[-2:]))))
        note = f"our error {error:.1e}; its error {errors[-1]:.1e} with {particles:,} particles or sweeps"
        yield Row(
            work, ours, name, seconds, target, accurate=error < mixture.diagnostics_.tolerance, note=note
        )


def _prediction(gaussian: bool) -> Iterator[Row]:
    X, y, mixture = _sample(1000, 20, gaussian)
    queries, answers, _ = _sample(100_000, 20, gaussian)
    draws = mixture.fit(X, y).mixture_
    theta = mixture.target_.theta(draws.z)[..., 0]
    resampled = theta[np.random.default_rng(0).choice(len(theta), 4000, p=draws.weights)]

    def peer() -> np.ndarray:
        with float64():
            return peers.log_predictive(resampled, queries, answers, gaussian)

    ours, theirs = best_times(lambda: mixture.predict_dist(queries).log_prob(answers), peer, repeats=1)
    eta = queries[:200] @ theta.T
    at = answers[:200, None]
    density = np.exp(-((at - eta) ** 2) / 2) / np.sqrt(2 * np.pi) if gaussian else expit((2 * at - 1) * eta)
    # Only a call of the timed size takes the Gaussian model's float32 exponentials.
    gap = np.abs(np.log(density @ draws.weights) - mixture.predict_dist(queries).log_prob(answers)[:200])
    accurate = gap.max() < (1e-5 if gaussian else 1e-10)
    work = f"{'Gaussian' if gaussian else 'Logistic'} mixture prediction"
    peer_name, note = "NumPyro `log_likelihood`, 4,000 draws", f"{len(theta):,} draws; error {gap.max():.0e}"
    yield Row(f"{work}, 100,000 queries", ours, peer_name, theirs, 2, accurate=accurate, note=note)
    one = best_times(lambda: mixture.predict_dist(queries[:1]).log_prob(answers[:1]), repeats=100)[0]
    yield Row(f"{work}, one query", one)


def _cold_starts() -> Iterator[Row]:
    def seconds(imports: str, call: str, cache: str) -> float:
        script = _DATA.format(n=1000, d=20) + imports + _CLOCK.format(call)
        return float(run_command([sys.executable, "-c", script], {CACHE_VARIABLE: cache}).output.split()[-1])

    theirs = seconds("from benchmarks.mixture_peers import first_run", "first_run(X, y, 0.447)", "off")
    fit = f"assert Mixture(0.447, sampler='nuts', random_state=0, **{PLAIN}).fit(X, y).diagnostics_.converged"
    with tempfile.TemporaryDirectory() as cache:
        for state, target in (("empty", 1), ("filled", 2)):
            ours = seconds("from bayesmix import ProgressiveMixtureClassifier as Mixture", fit, cache)
            work = f"First mixture fit in a new process, 1,000 × 20, {state} disk cache"
            yield Row(
                work, ours, "a first NumPyro `MCMC.run`", theirs, target, note="imports are off the clock"
            )


def _million_rows(estimator: str, response: str) -> Row:
    imports = f"from bayesmix import {estimator}"
    fit = f"fitted = {estimator}(random_state=0).fit(X, {response})"
    script = (
        imports + _DATA.format(n=10**6, d=50) + _CLOCK.format(fit) + "\nprint(fitted.diagnostics_.converged)"
    )
    idle, run = (run_command([sys.executable, "-c", code]) for code in (imports, script))
    seconds, converged = run.output.split()[-2:]
    times = (run.peak_bytes - idle.peak_bytes) / 4e8
    note = f"{times:.1f} times the data, itself included, beyond the imports; the limit is 5"
    work = f"`{estimator}()`, 1,000,000 × 50, first fit"
    return Row(
        work, float(seconds), accurate=converged == "True" and times < 5, peak_bytes=run.peak_bytes, note=note
    )


def cases() -> Iterator[Row]:
    yield _fit(20, 2)
    yield _fit(200, 5)
    yield _fit(1000, 20, target=4)
    yield _fit(10_000, 50, target=4)
    yield _fit(1000, 20, target=4, gaussian=True)
    yield _averaged(200, 5)
    yield _averaged(1000, 20)
    yield _averaged(300, 8, gaussian=True)
    yield from _default_regressor()
    yield from _sequential_samplers()
    yield from _prediction(gaussian=False)
    yield from _cold_starts()


def large_cases() -> Iterator[Row]:
    yield _averaged(10_000, 50)
    yield from _count_fits()
    yield from _awkward_fits()
    yield _fit(10_000, 50, target=4, gaussian=True)
    yield _fit(100_000, 50)
    yield from _prediction(gaussian=True)
    yield _million_rows("ProgressiveMixtureClassifier", "y")
    yield _million_rows("ProgressiveMixtureRegressor", "eta + rng.standard_normal(len(X))")
