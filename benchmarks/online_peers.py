"""What a careful user of scikit-learn, BlackJAX or River would write to play a sequence."""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np


def smp_by_refits(
    X: np.ndarray, y: np.ndarray, precision: float, rounds: np.ndarray, solver: str, tol: float
) -> tuple[np.ndarray, float]:
    """SMP's loss in these rounds, and the mean CPU time of one: two refits, each from the last round's fit.

    That is the refit under the label that came, so a whole curve needs no other. Finding it is not timed.
    """
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / precision, fit_intercept=False, solver=solver, tol=tol, warm_start=True)
    losses, seconds = [], 0.0
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for t in rounds.tolist():
            last, labels, terms = model.fit(X[:t], y[:t]).coef_, y[: t + 1].copy(), np.empty(2)
            start = time.process_time()
            for label in 0, 1:
                model.coef_, labels[t] = last.copy(), label
                theta = model.fit(X[: t + 1], labels).coef_[0]
                terms[label] = np.logaddexp(0, (1 - 2 * label) * (X[t] @ theta))
                terms[label] += precision / (2 * (t + 1)) * (theta @ theta)
            seconds += time.process_time() - start
            losses.append(np.logaddexp(0, terms[y[t]] - terms[1 - y[t]]))
    return np.array(losses), seconds / len(rounds)


def blackjax_smc(X: np.ndarray, y: np.ndarray, tau: float, count: int) -> Callable[[], np.ndarray]:
    """A function that gives each round's loss, by SMC in float32 with preconditioned HMC moves.

    Rows are padded to one of six lengths, which compile once. Fewer leapfrog steps or stages were worse.
    """
    import jax
    import jax.numpy as jnp
    from blackjax.smc import base

    from benchmarks.smc_stage import advance

    n, d = X.shape
    signed = jnp.asarray(X * (2 * y - 1)[:, None], jnp.float32)
    edges = np.unique(np.rint(np.geomspace(d, n + d, round(d * np.log(n / d) / 0.75))).astype(int)) - d
    lengths = [n // 64, n // 16, n // 4, n // 2, 3 * n // 4, n]

    @partial(jax.jit, static_argnums=(4, 5))
    def stage(key: Any, state: Any, low: Any, high: Any, seen: int, new: int) -> tuple[Any, jax.Array]:
        state, gains = advance(signed, tau, key, state, low, high, seen, new)
        return state, -jnp.diff(jax.nn.logsumexp(gains, axis=0), prepend=jnp.log(count))

    def run() -> np.ndarray:
        keys, losses = jax.random.split(jax.random.key(0), len(edges)), []
        state = base.init(tau * jax.random.normal(keys[0], (count, d)), {})
        for key, (low, high) in zip(keys[1:], pairwise(edges), strict=True):
            seen = min(size for size in lengths if size >= low)
            state, found = stage(key, state, low, high, seen, int(np.diff(edges)[edges[:-1] <= seen].max()))
            losses.append(np.asarray(found, float)[: high - low])
        return np.concatenate(losses)

    return run


def river(rows: list[dict[int, float]], y: np.ndarray, optimizer: Any = None) -> np.ndarray:
    """The losses of River's logistic regression, with no intercept, as the others have none."""
    from river.linear_model import LogisticRegression

    model, probs = LogisticRegression(optimizer, intercept_lr=0), []
    for x, label in zip(rows, y.astype(bool).tolist(), strict=True):
        probs.append(model.predict_proba_one(x)[label])
        model.learn_one(x, label)
    return -np.log(probs)
