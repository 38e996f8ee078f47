"""What a user would write instead of SMP's fast path: a warm refit for each query and label.

Each peer makes its base fit once, and returns a function from queries to SMP's log probabilities.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from condmodel.families import Logistic
from condmodel.fitting import newton
from condmodel.fitting.objective import Objective
from condmodel.jaxenv import float64

Peer = Callable[[np.ndarray], np.ndarray]


def scikit_learn(X: np.ndarray, y: np.ndarray, lam: float, tol: float) -> Peer:
    """Warm-started `newton-cholesky` refits, on one buffer whose last row is the virtual point."""
    classes = int(y.max()) + 1
    weight = 1 if classes == 2 else 2  # its softmax has a vector for each class
    precision = 2 * (len(y) + 1) * lam * weight
    # scikit-learn 1.10 renames C, the prior variance, to its inverse alpha.
    penalty = {"alpha": precision} if "alpha" in LogisticRegression().get_params() else {"C": 1 / precision}
    model = LogisticRegression(solver="newton-cholesky", fit_intercept=False, warm_start=True, **penalty)
    base = model.set_params(tol=1e-12).fit(X, y).coef_.copy()
    model.set_params(tol=tol)
    rows, labels = np.vstack([X, X[:1]]), np.append(y, 0)

    def predict(queries: np.ndarray) -> np.ndarray:
        terms = np.empty((len(queries), classes))
        for query, label in np.ndindex(terms.shape):
            rows[-1], labels[-1], model.coef_ = queries[query], label, base.copy()
            coef = model.fit(rows, labels).coef_
            logits = np.append(0, coef @ rows[-1]) if classes == 2 else coef @ rows[-1]
            terms[query, label] = logits[label] - np.logaddexp.reduce(logits) - weight * lam * np.sum(coef**2)
        return log_softmax(terms, axis=1)

    return predict


def jax_newton(X: np.ndarray, y: np.ndarray, lam: float) -> Peer:
    """Logistic Newton refits, jitted and vmapped, with no line search.

    The first step reuses the base Hessian. Later Hessians are one matrix product for the whole batch, with
    the rows' pairwise products computed beforehand.
    """
    import jax
    import jax.numpy as jnp
    from jax.scipy.linalg import cho_solve

    n, d = X.shape
    precision = 2 * (n + 1) * lam
    upper = np.triu_indices(d)
    place = np.zeros((d, d), int)
    place[upper] = place.T[upper] = np.arange(len(upper[0]))

    def step(data: Any, x: Any, state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        (signed, products), (theta, _, count) = data, state
        wrong, own = jax.nn.sigmoid(-signed @ theta), jax.nn.sigmoid(-x @ theta)
        gradient = precision * theta - wrong @ signed - own * x
        hessian = ((wrong * (1 - wrong)) @ products)[place] + own * (1 - own) * jnp.outer(x, x)
        move = cho_solve((jnp.linalg.cholesky(hessian + precision * jnp.eye(d)), True), gradient)
        return theta - move, move @ gradient, count + 1

    def term(data: Any, base: Any, inverse: Any, x: Any) -> Any:
        own, toward = jax.nn.sigmoid(-x @ base), inverse @ x
        length = own / (1 + own * (1 - own) * (x @ toward))
        first = base + length * toward, length * own * (x @ toward), 0
        # Newton's error after a step is about that step's squared decrement.
        theta = jax.lax.while_loop(lambda s: (s[1] > 1e-5) & (s[2] < 30), lambda s: step(data, x, s), first)[
            0
        ]
        return jax.nn.log_sigmoid(x @ theta) - lam * theta @ theta

    @jax.jit
    def log_probs(data: Any, base: Any, inverse: Any, queries: Any) -> Any:
        signed = jnp.concatenate([-queries, queries])
        terms = jax.lax.map(lambda x: term(data, base, inverse, x), signed, batch_size=64)
        return jax.nn.log_softmax(terms.reshape(2, -1).T)

    found, signed = newton.fit(Objective(Logistic(), X, y, precision)), X * (2 * y - 1)[:, None]
    root, products = found.whitener()[:, 0], np.hstack([X[:, j, None] * X[:, j:] for j in range(d)])
    with float64():
        data, base, inverse = jax.device_put(((signed, products), found.theta[:, 0], root @ root.T))

    def predict(queries: np.ndarray) -> np.ndarray:
        with float64():
            return np.asarray(log_probs(data, base, inverse, queries.copy()))

    return predict


def statsmodels(intercept: bool) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """The mean and variance of (31) at unit noise, from OLS and its standard errors of prediction."""
    from statsmodels.api import OLS, add_constant

    def predict(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if intercept:
            X, queries = add_constant(X), add_constant(queries)
        fit = OLS(y, X).fit()
        prediction = fit.get_prediction(queries)
        return prediction.predicted_mean, (1 + prediction.var_pred_mean / fit.scale) ** 2

    return predict
