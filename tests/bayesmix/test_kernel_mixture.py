"""The mixture under a Gaussian process, against the process's closed form and against importance sampling."""

import pickle

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import norm, poisson
from sklearn.gaussian_process.kernels import RBF

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from condmodel.errors import InputError
from tests.bayesmix.exact import PLAIN

KERNEL, TAU, N, TOL = RBF(1.0), 1.5, 6, 0.002
X = np.vstack([np.random.default_rng(0).normal(size=(N + 2, 2)), [[9, 9]]])  # the last three are queries
SETTINGS = {"kernel": KERNEL, "order": "given", "random_state": 0, "mc_tol": TOL, **PLAIN}


def kl(exact, found, step=1.0):
    return np.mean(np.sum(np.exp(exact) * (exact - found), axis=0)) * step


def by_importance(log_lik, y, values):
    """(25) from draws of the process at the rows and the queries: (values, queries)."""
    f = TAU * np.random.default_rng(1).normal(size=(100_000, len(X))) @ np.linalg.cholesky(KERNEL(X)).T
    weights = np.exp(np.pad(log_lik(y, f[:, :N]), ((0, 0), (1, 0))).cumsum(axis=1))
    weights = (weights / weights.sum(axis=0)).mean(axis=1)
    return np.log([weights @ np.exp(log_lik(value, f[:, N:])) for value in values])


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_numbers_follow_the_process_in_closed_form(sampler):
    y, grid, K = np.sin(X[:N, 0]), np.linspace(-9, 9, 361)[:, None], TAU**2 * KERNEL(X)
    terms = []
    for i in range(N + 1):
        gain = np.linalg.solve(K[:i, :i] + 0.25 * np.eye(i), K[:i, N:])
        variance = 0.25 + TAU**2 - np.sum(gain * K[:i, N:], axis=0)
        terms.append(norm.logpdf(grid, y[:i] @ gain, np.sqrt(variance)))
    exact = logsumexp(terms, axis=0) - np.log(N + 1)
    model = ProgressiveMixtureRegressor(TAU, noise_scale=0.5, sampler=sampler, **SETTINGS).fit(X[:N], y)
    found = model.predict_dist(X[N:]).log_prob(grid)
    assert kl(exact, found, 0.05) < 2 * TOL
    np.testing.assert_allclose(found[:, -1], exact[:, -1], atol=1e-9)  # all in the query's own direction


def test_classes_follow_importance_sampling():
    y = np.array([0, 1, 1, 0, 1, 1])
    exact = by_importance(lambda y, f: np.log(expit((2 * y - 1) * f)), y, [0, 1])
    model = ProgressiveMixtureClassifier(TAU, sampler="nuts", **SETTINGS).fit(X[:N], y)
    assert kl(exact, pickle.loads(pickle.dumps(model)).predict_log_proba(X[N:]).T) < TOL
    with pytest.raises(InputError, match="not linear in the columns"):
        model.summary()
    assert not hasattr(model, "coef_")
    latent = model.posterior(0, log_likelihood=False).posterior["latent"].values.reshape(-1, N)
    np.testing.assert_allclose(np.cov(latent.T), TAU**2 * KERNEL(X[:N]), atol=4 * TAU**2 * np.sqrt(2 / 1000))


def test_counts_follow_importance_sampling():
    y, values = np.array([0, 3, 1, 0, 2, 1]), np.arange(8)
    exact = by_importance(lambda y, f: poisson.logpmf(y, np.exp(f)), y, values)
    model = ProgressiveMixtureRegressor(TAU, family="poisson", **SETTINGS).fit(X[:N], y)
    found = model.predict_dist(X[N:]).log_prob(values[:, None])
    exact, found = (np.vstack([each, np.log1p(-np.exp(each).sum(axis=0))]) for each in (exact, found))
    assert kl(exact, found) < 2 * TOL


def test_the_tuned_process_learns_a_curve():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(260, 2))
    y = np.sin(2 * rows[:, 0]) + rng.normal(size=260) / 10
    curve, line = (
        ProgressiveMixtureRegressor(kernel=kernel, random_state=0)
        .fit(rows[:60], y[:60])
        .predict_dist(rows[60:])
        for kernel in ("matern", None)
    )
    assert np.mean(curve.log_prob(y[60:]) - line.log_prob(y[60:])) > 1
    assert np.mean(np.abs(curve.cdf(y[60:]) - 0.5) < 0.475) > 0.95 - 3 * np.sqrt(0.05 * 0.95 / 200)
