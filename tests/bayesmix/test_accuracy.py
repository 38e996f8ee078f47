"""The sampled mixture against exact ones.

A test allows the tolerance that the fit promises. Where it compares single values, a KL of ε moves a
probability p by about √(2εp(1−p)), and four times that is allowed.
"""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from threadpoolctl import threadpool_limits

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from tests.bayesmix import exact
from tests.bayesmix.exact import PLAIN

ROWS = np.array([(1, 0.5), (-1, 0.25), (0.5, -1), (2, 1), (-0.5, -0.5)])
QUERIES = np.array([(1.0, 1.0), (-3.0, 2.0)])
LABELS, RESPONSES = np.array([1, -1, -1, 1, 1]), np.array([1.2, -0.7, 0.1, 2.9, -1])


def classifier(tau, **settings):
    return ProgressiveMixtureClassifier(tau, **{**PLAIN, "random_state": 0, "classes": [0, 1], **settings})


def regressor(tau, **settings):
    return ProgressiveMixtureRegressor(tau, **{**PLAIN, "random_state": 0, "noise_scale": 1.0, **settings})


def part_error(values):
    """The standard error of the mean of a fit's independent parts."""
    return np.std(values, axis=0, ddof=1) / np.sqrt(len(values))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, [0.75500, 0.38093]), ({"prefixes": "all"}, [0.75500, 0.38093]), ({"start": 1}, [0.80917, 0.38892])],
)
def test_worked_logistic_values(settings, expected):
    quadrature = exact.logistic_mixture(ROWS, (LABELS + 1) // 2, QUERIES, 2, low=5 * settings.get("start", 0))
    np.testing.assert_allclose(quadrature[:, 1], expected, atol=2e-5)
    fitted = classifier(2, mc_tol=3e-5, classes=None, **settings).fit(ROWS, LABELS)
    allowed = 4 * np.sqrt(fitted.diagnostics_.tolerance / 2)
    np.testing.assert_allclose(fitted.predict_proba(QUERIES)[:, 1], expected, atol=allowed)


def test_worked_gaussian_values():
    exact = regressor(2, prefixes="all").fit(ROWS, RESPONSES).predict_dist(QUERIES)
    np.testing.assert_allclose(exact.log_prob([1.5, 0]), [-1.379503, -2.367343], atol=1e-6)
    fitted = regressor(2, mc_tol=5e-4, sampler="nuts").fit(ROWS, RESPONSES)
    log_density = fitted.predict_dist(QUERIES).log_prob([1.5, 0])
    allowed = 4 * np.sqrt(2 * fitted.diagnostics_.tolerance)
    np.testing.assert_allclose(log_density, [-1.379503, -2.367343], atol=allowed)


@pytest.mark.parametrize(
    ("n", "d", "tau", "size", "settings"),
    [
        (200, 2, 1, 2, {}),
        (40, 2, 0.01, 2, {}),
        (60, 1, 30, 2, {}),
        (20, 2, 20, 1000, {}),  # separable
        (20, 1, 300, 1000, {}),
        (30, 2, 2, 2, {"prefixes": "all"}),
        (50, 2, 2, 2, {"start": 0.5}),
    ],
)
def test_logistic_matches_quadrature(n, d, tau, size, settings):
    X, y = exact.logistic_sample(n, d, size=size)
    fitted = classifier(tau, **settings).fit(X, y)
    expected = exact.logistic_mixture(X, y, X, tau, low=round(n * settings.get("start", 0)))
    assert fitted.diagnostics_.tolerance == pytest.approx(0.002 * d / n)
    assert fitted.diagnostics_.converged
    assert exact.class_kl(expected, fitted.predict_dist(X)) < fitted.diagnostics_.tolerance


@pytest.mark.parametrize(
    ("n", "d", "tau", "noise"),
    [(250, 5, 0.5, 1), (100, 5, 0.5, 3), (30, 2, 5, 1), (6, 5, 1, 1), (3, 7, 1, 1)],
)
@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_gaussian_matches_the_conjugate_form(n, d, tau, noise, sampler):
    X, y = exact.gaussian_sample(n, d, noise=noise)
    fitted = regressor(tau, sampler=sampler).fit(X, y)
    kl = exact.response_kl(exact.gaussian_mixture(X, y, X[:10], tau), nodes=61)
    assert kl(fitted.predict_dist(X[:10])) < fitted.diagnostics_.tolerance


@pytest.mark.parametrize("noise", [0.02, 1.0])
@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_sampled_noise_matches_quadrature(noise, sampler):
    X, y = exact.gaussian_sample(30, 4, noise=noise)
    fitted = regressor(0.7, noise_scale="auto", sampler=sampler).fit(X, y)
    kl = exact.response_kl(exact.unknown_noise_mixture(X, y, X[:10], 0.7, *fitted.target_.constants[1:]))
    assert kl(fitted.predict_dist(X[:10])) < fitted.diagnostics_.tolerance
    assert noise / 2 < fitted.noise_scale_ < noise * 2


def test_softmax_matches_quadrature_over_symmetric_coefficients():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(25)
    y = (softmax(np.outer(x, [0, 2, -2]), axis=1).cumsum(axis=1) < rng.random((25, 1))).sum(axis=1)
    # Three independent N(0, τ²/2) coefficients, less their mean, which changes no probability.
    points, log_prior = exact.prior_grid(2, 1.5 / np.sqrt(2))
    coefficients = points @ np.linalg.svd(np.ones((1, 3)))[2][1:]
    log_probs = log_softmax(x[:, None, None] * coefficients, axis=2)
    weights = exact.mixed_weights(log_prior, log_probs[np.arange(25), :, y])
    fitted = classifier(1.5, classes=None).fit(x[:, None], y)
    assert exact.class_kl(weights @ np.exp(log_probs), fitted.predict_dist(x[:, None])) < 0.002 * 2 / 25


def test_average_is_the_mean_over_all_orders():
    X, y = ROWS[:4], np.array([1, 0, 0, 0])
    each = [exact.logistic_mixture(X[list(p)], y[list(p)], X, 2) for p in permutations(range(4))]
    fitted = classifier(2, order="average", mc_tol=2e-4).fit(X, y)
    assert exact.class_kl(np.mean(each, axis=0), fitted.predict_dist(X)) < fitted.diagnostics_.tolerance
    assert exact.class_kl(each[0], fitted.predict_dist(X)) > 10 * fitted.diagnostics_.tolerance


def test_shuffle_is_the_mixture_of_its_own_order():
    X, y = exact.logistic_sample(40, 2)
    X, y = X[np.argsort(y)], np.sort(y)
    fitted = classifier(2, order="shuffle").fit(X, y)
    assert sorted(fitted.order_) == list(range(40)) != list(fitted.order_)
    expected = exact.logistic_mixture(X[fitted.order_], y[fitted.order_], X, 2)
    assert exact.class_kl(expected, fitted.predict_dist(X)) < fitted.diagnostics_.tolerance


@pytest.mark.parametrize("model", ["logistic", "gaussian"])
def test_the_error_estimate_is_honest(model):
    """Over seeds, the true error is on average the estimated one, up to a half and 3 standard errors."""
    if model == "logistic":
        X, y = exact.logistic_sample(40, 2)
        expected = exact.logistic_mixture(X, y, X, 2)
        fits = [classifier(2, random_state=seed).fit(X, y) for seed in range(40)]
        true = np.array([exact.class_kl(expected, fit.predict_dist(X)) for fit in fits])
    else:
        X, y = exact.gaussian_sample(20, 6, noise=2)
        kl = exact.response_kl(exact.gaussian_mixture(X, y, X, 0.6), nodes=41)
        fits = [regressor(0.6, sampler="nuts", random_state=seed).fit(X, y) for seed in range(20)]
        true = np.array([kl(fit.predict_dist(X)) for fit in fits])
    stated = np.mean([fit.diagnostics_.mc_kl for fit in fits])
    assert stated / 1.5 - 3 * part_error(true) < true.mean() < 1.5 * stated + 3 * part_error(true)
    assert np.mean(true > fits[0].diagnostics_.tolerance) <= 0.05


@pytest.mark.parametrize(("tau", "size"), [(2, 2), (10, 1000)])
def test_short_chains_are_unbiased(tau, size):
    X, y = exact.logistic_sample(16, 2, size=size)
    fits = [classifier(tau, mc_tol=0.02, random_state=seed).fit(X, y) for seed in range(40)]
    values = np.array([fit.predict_proba(QUERIES)[:, 1] for fit in fits])
    gap = values.mean(axis=0) - exact.logistic_mixture(X, y, QUERIES, tau)[:, 1]
    assert (np.abs(gap) < 4 * part_error(values)).all()


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("bayesmix.sampler.sampling._CELLS_FOR_THREADS", 0)
    X, y = exact.logistic_sample(250, 2)
    fits = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(classifier(1, mc_tol=5e-4).fit(X, y))
    np.testing.assert_array_equal(fits[0].mixture_.z, fits[1].mixture_.z)
    expected = exact.logistic_mixture(X, y, X, 1)
    assert exact.class_kl(expected, fits[1].predict_dist(X)) < fits[1].diagnostics_.tolerance


def test_parts_average_to_the_mixture():
    X, y = exact.logistic_sample(30, 3)
    fitted = classifier(1).fit(X, y)
    parts = np.array([part.probs for part in fitted.predict_parts(X)])
    np.testing.assert_allclose(parts.mean(axis=0), fitted.predict_proba(X), rtol=1e-12)
    assert (part_error(parts) > 0).all()
    fitted = regressor(1, noise_scale="auto").fit(X, X[:, 0] + y)
    densities = np.exp([part.log_prob(0.3) for part in fitted.predict_parts(X)])
    np.testing.assert_allclose(
        np.log(densities.mean(axis=0)), fitted.predict_dist(X).log_prob(0.3), rtol=1e-10
    )


def test_the_noise_is_sampled_beside_a_column_in_far_larger_units():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3))
    y = X @ [1, -2, 0.5] + 0.01 * rng.standard_normal(300)
    fit = ProgressiveMixtureRegressor(2.0, start=1.0, random_state=0, **PLAIN).fit(X * [1e8, 1, 1], y)
    theta, rss = np.linalg.lstsq(X, y)[:2]
    sigma = np.sqrt(rss[0] / 297)
    assert fit.noise_scale_ == pytest.approx(sigma, rel=2 / np.sqrt(2 * 297))
    np.testing.assert_allclose(fit.predict(X * [1e8, 1, 1]), X @ theta, atol=sigma * np.sqrt(3 / 300))
