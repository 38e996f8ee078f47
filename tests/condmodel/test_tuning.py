from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

from condmodel.errors import InputError
from condmodel.families import Gaussian, Logistic, Softmax
from condmodel.fitting import newton
from condmodel.fitting.leaveout import leave_out
from condmodel.fitting.objective import Objective
from condmodel.problem import pose
from condmodel.tuning.auto import settle_lam, settle_prior


def sample(family, n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X[:, 0] + rng.normal(size=n)
    return X, y if isinstance(family, Gaussian) else np.digitize(y, [0, 1][: family.outputs])


def predictor(problem, X):
    theta = newton.fit(problem).theta
    return problem.design.matrix(X) @ theta + problem.centre


@pytest.mark.parametrize(("family", "share"), [(Gaussian(), 1e-9), (Logistic(), 0.05), (Softmax(3), 0.05)])
def test_leaving_out_matches_literal_refits(family, share):
    problem = replace(pose(*sample(family, 150, 3), family, True, True), precision=1.0)
    Z, y = problem.Z, problem.y
    found = newton.fit(Objective(family, Z, y, 1.0))
    literal = [
        Z[i] @ newton.fit(Objective(family, np.delete(Z, i, 0), np.delete(y, i), 1.0)).theta
        for i in range(20)
    ]
    eta = leave_out(problem, found, lambda part: part.eta)
    assert np.abs(eta[:20] - literal).max() < share * np.abs(Z[:20] @ found.theta - literal).max()


def test_the_noise_at_a_given_prior_maximises_the_marginal_likelihood():
    X, y = sample(Gaussian(), 30, 4)
    best = minimize_scalar(
        lambda s: -multivariate_normal(cov=s**2 * np.eye(30) + 4 * X @ X.T).logpdf(y), bounds=(0.1, 5)
    )
    problem = settle_prior(pose(X, y, Gaussian(), False, False), 2.0, "auto")
    assert problem.noise_scale == pytest.approx(best.x, rel=1e-4)


@pytest.mark.parametrize("family", [Gaussian(), Logistic(), Softmax(3)], ids=str)
@pytest.mark.parametrize("d", [4, 90])
def test_tuned_fits_ignore_units_and_offsets(family, d):
    (X, y), queries = sample(family, 30, d), sample(family, 5, d, seed=1)[0]
    X[:, 1] = 0.1  # constant in training, but not in the queries
    unit, offset = np.geomspace(1e-6, 1e6, d), np.linspace(-300, 300, d)
    plain = settle_lam(pose(X, y, family, True, True), "auto", None, "auto")
    moved = settle_lam(pose((X + offset) * unit, y, family, True, True), "auto", None, "auto")
    np.testing.assert_allclose(
        predictor(moved, (queries + offset) * unit), predictor(plain, queries), atol=1e-8
    )


def test_tuned_regression_follows_the_units_of_the_response():
    X, y = sample(Gaussian(), 30, 4)
    plain, moved = (
        settle_prior(pose(X, v, Gaussian(), True, True), "auto", "auto") for v in (y, 1e7 * y + 3)
    )
    np.testing.assert_allclose((predictor(moved, X) - 3) / 1e7, predictor(plain, X), atol=1e-9)
    assert moved.noise_scale == pytest.approx(1e7 * plain.noise_scale)


@pytest.mark.parametrize("lam", [0.1, "auto"])
def test_the_row_span_gives_the_fit_of_all_the_columns(lam):
    (X, y), queries = sample(Logistic(), 12, 60), sample(Logistic(), 5, 60, seed=1)[0]
    reduced, full = (
        settle_lam(pose(X, y, Logistic(), True, True, reduce), lam, None) for reduce in (True, False)
    )
    assert reduced.Z.shape == (12, 14)
    np.testing.assert_allclose(predictor(reduced, queries), predictor(full, queries), atol=1e-8)
    lengths = [np.linalg.norm(problem.design.matrix(queries), axis=1) for problem in (reduced, full)]
    np.testing.assert_allclose(*lengths)


def test_many_unrelated_columns_do_not_look_like_signal():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(260, 3000)), rng.integers(2, size=260)
    problem = settle_lam(pose(X[:60], y[:60], Logistic(), True, True), "auto", None)
    assert np.abs(predictor(problem, X[60:])).mean() < 0.5


@pytest.mark.parametrize("d", [4, 90])
def test_coefficients_in_the_users_units_give_the_tuned_predictor(d):
    X, y = sample(Softmax(3), 30, d)
    X = np.cumsum(X, axis=1) * np.arange(1, d + 1) + 5
    problem = settle_lam(pose(X, y, Softmax(3), True, True), "auto", None)
    theta = newton.fit(problem).theta
    slopes, intercept = problem.design.coefficients(theta)
    np.testing.assert_allclose(problem.design.matrix(X), problem.Z, atol=1e-10)
    np.testing.assert_allclose(X @ slopes + intercept, problem.Z @ theta, atol=1e-10)


@pytest.mark.parametrize("family", [Gaussian(), Logistic()], ids=str)
@pytest.mark.parametrize("d", [4, 90])
def test_tuned_fits_ignore_offsets_without_standardising(family, d):
    (X, y), queries = sample(family, 30, d), sample(family, 5, d, seed=1)[0]
    plain, moved = (
        settle_prior(pose(X + shift, y, family, True, False), "auto", "auto") for shift in (0, 100)
    )
    np.testing.assert_allclose(predictor(moved, queries + 100), predictor(plain, queries), atol=1e-8)


def test_a_column_that_varies_by_rounding_alone_counts_as_constant():
    (X, y), queries = sample(Gaussian(), 30, 4), sample(Gaussian(), 5, 4, seed=1)[0]
    X[:, 1] = 0.3
    exact = settle_lam(pose(X, y, Gaussian(), True, True), "auto", None, "auto")
    X[::2, 1] = 0.1 + 0.2
    rounded = settle_lam(pose(X, y, Gaussian(), True, True), "auto", None, "auto")
    np.testing.assert_allclose(predictor(rounded, queries), predictor(exact, queries))


@pytest.mark.parametrize(
    ("n", "unit", "cause"), [(1, 1, "1 sample"), (9, 1e160, "Rescale"), (9, 1e-160, "Rescale")]
)
def test_a_noise_that_cannot_be_estimated_is_refused(n, unit, cause):
    X, y = sample(Gaussian(), n, 2)
    with pytest.raises(InputError, match=cause):
        settle_prior(pose(X, unit * y, Gaussian(), True, True), "auto", "auto")


def test_separable_classes_do_not_widen_the_prior_without_end():
    X, _ = sample(Logistic(), 500, 2)
    problem = settle_prior(pose(X, (X[:, 0] > 0).astype(int), Logistic(), True, True), "auto")
    assert problem.prior_scale * np.sqrt(np.mean(np.sum(problem.Z[:, 1:] ** 2, axis=1))) == pytest.approx(30)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_compressed_sample_of_a_tuned_regression_has_the_samples_products(fit_intercept):
    problem = settle_lam(
        pose(*sample(Gaussian(), 30, 4), Gaussian(), fit_intercept, True), "auto", None, "auto"
    )
    few, full = problem.upper, np.column_stack([problem.Z, problem.y])
    assert len(few) < len(full)
    np.testing.assert_allclose(few.T @ few, full.T @ full, atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_a_known_noise_scale_sets_the_prior_by_the_size_of_the_signal(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y = X @ [1, -2, 0.5] + noise * rng.normal(size=30)
    problem = settle_prior(pose(X, y, Gaussian(), False, False, True), "auto", noise_scale=1.0)

    def loss(log_tau):
        return -multivariate_normal(cov=np.exp(2 * log_tau) * X @ X.T + np.eye(30)).logpdf(y)

    # Given three coefficients, the posterior of log τ has a standard deviation of 1/√6.
    assert np.log(problem.prior_scale) == pytest.approx(minimize_scalar(loss, bounds=(-5, 5)).x, abs=6**-0.5)


@pytest.mark.parametrize("signal", [0, 1, 30])
def test_the_shortcuts_for_many_columns_keep_the_tuned_precision(signal, monkeypatch):
    rng = np.random.default_rng(signal)
    X = rng.normal(size=(300, 170))
    y = (signal * X[:, :9].mean(axis=1) + rng.logistic(size=300) > 0).astype(int)
    quick = settle_lam(problem := pose(X, y, Logistic(), True, True), "auto", None)
    monkeypatch.setattr(newton, "_DEAR", 10**6)
    assert quick.precision == pytest.approx(settle_lam(problem, "auto", None).precision, rel=0.1)
