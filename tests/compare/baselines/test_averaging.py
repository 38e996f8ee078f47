"""The rivals that average over parameters or over rounds."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp
from scipy.stats import norm

from compare.baselines import AIOLIClassifier, ExactMixtureRegressor, LaplaceClassifier, LaplaceRegressor
from compare.baselines.laplace import logistic_normal
from condmodel.families import Softmax

PLAIN = {"fit_intercept": False, "standardize": False}
X = np.array([[1, 0.5], [-1, 0.25], [0.5, -1], [2, 1], [-0.5, -0.5]])
SIGNS, Y = np.array([1, -1, -1, 1, 1]), np.array([1.2, -0.7, 0.1, 2.9, -1])
QUERIES = np.array([[1.0, 1], [-3, 2]])


def conjugate_log_density(i, y, tau, sigma):
    covariance = np.linalg.inv(X[:i].T @ X[:i] / sigma**2 + np.eye(2) / tau**2)
    variance = sigma**2 + np.sum(QUERIES @ covariance * QUERIES, axis=1)
    return norm.logpdf(y, QUERIES @ covariance @ X[:i].T @ Y[:i] / sigma**2, np.sqrt(variance))


def test_the_exact_mixture_gives_the_worked_values():
    model = ExactMixtureRegressor(prior_scale=2.0, order="given", noise_scale=1.0, **PLAIN).fit(X, Y)
    np.testing.assert_allclose(
        model.predict_dist(QUERIES).log_prob([1.5, 0]), [-1.379503, -2.367343], atol=1e-6
    )


@pytest.mark.parametrize(("start", "first"), [(0, 0), (0.5, 3), (1, 5)])
@pytest.mark.parametrize("tau", [0.3, 1e3])
def test_the_exact_mixture_is_the_mean_of_the_conjugate_predictives(start, first, tau):
    model = ExactMixtureRegressor(tau, "given", start, 0.5, **PLAIN).fit(X, Y)
    literal = logsumexp([conjugate_log_density(i, 0.7, tau, 0.5) for i in range(first, 6)], axis=0)
    np.testing.assert_allclose(
        model.predict_dist(QUERIES).log_prob(0.7), literal - np.log(6 - first), atol=1e-7
    )


def test_a_weight_in_the_exact_mixture_is_a_power_on_its_rows_likelihood():
    weights = np.array([2, 1, 3, 1, 2])
    model = ExactMixtureRegressor(2.0, "given", 0.0, 0.5, **PLAIN).fit(X, Y, sample_weight=weights)
    terms = [conjugate_log_density(0, 0.7, 2.0, 0.5)]
    for i in range(1, 6):
        copies = np.arange(i).repeat(weights[:i])
        terms.append(
            LaplaceRegressor(2.0, 0.5, **PLAIN).fit(X[copies], Y[copies]).predict_dist(QUERIES).log_prob(0.7)
        )
    np.testing.assert_allclose(model.predict_dist(QUERIES).log_prob(0.7), logsumexp(terms, axis=0, b=1 / 6))


def test_laplace_is_exact_for_the_gaussian_model():
    law = LaplaceRegressor(2.0, 0.5, **PLAIN).fit(X, Y).predict_dist(QUERIES)
    np.testing.assert_allclose(law.log_prob(0.7), conjugate_log_density(5, 0.7, 2.0, 0.5))


@pytest.mark.parametrize("mean", [-900.0, -30.0, -2.0, 0.0, 0.7, 12.0])
@pytest.mark.parametrize("spread", [0.0, 0.3, 1.49, 1.51, 6.0, 50.0])
def test_the_logistic_normal_integral_matches_a_fine_grid_in_both_tails(mean, spread):
    z = np.linspace(-60, 60, 120_001)
    literal = [logsumexp(norm.logpdf(z) - np.logaddexp(0, s * (mean + spread * z)), b=1e-3) for s in (1, -1)]
    np.testing.assert_allclose(logistic_normal(np.array([mean]), np.array([spread]))[0], literal, atol=3e-6)


def test_softmax_laplace_matches_sampling_from_its_normal_law():
    rng = np.random.default_rng(0)
    rows, labels, family = rng.normal(size=(30, 2)), rng.integers(3, size=30), Softmax(3)
    model = LaplaceClassifier(2.0, **PLAIN).fit(rows, labels)
    weights = family.curvature(rows @ model.theta_)
    hessian = sum(np.kron(np.outer(z, z), w) for z, w in zip(rows, weights, strict=True)) + np.eye(4) / 4
    draws = rng.multivariate_normal(model.theta_.ravel(), np.linalg.inv(hessian), 40_000).reshape(-1, 2, 2)
    probs = np.exp(family.log_probs(QUERIES @ draws))
    assert np.all(np.abs(model.predict_proba(QUERIES) - probs.mean(axis=0)) < 4 * probs.std(axis=0) / 200)


def test_aioli_matches_its_definition():
    radius, bound, past = 3.0, np.sqrt(5), []

    def play(x, rounds):
        def objective(theta):
            surrogate = sum(g @ (theta - at) + eta / 2 * (g @ (theta - at)) ** 2 for g, at, eta in rounds)
            return (
                surrogate
                + np.logaddexp(0, theta @ x)
                + np.logaddexp(0, -theta @ x)
                + theta @ theta / radius**2
            )

        return minimize(objective, np.zeros(2), tol=1e-10).x

    for x, y in zip(X, SIGNS, strict=True):
        theta = play(x, past)
        past.append((-y * x * expit(-y * theta @ x), theta, np.exp(y * theta @ x) / (1 + radius * bound)))
    literal = [np.mean([expit(play(x, past[:t]) @ x) for t in range(6)]) for x in QUERIES]
    ours = AIOLIClassifier(radius, **PLAIN).fit(X, SIGNS).predict_proba(QUERIES)
    np.testing.assert_allclose(ours[:, 1], literal, atol=1e-6)
    np.testing.assert_allclose(ours.sum(axis=1), 1)
