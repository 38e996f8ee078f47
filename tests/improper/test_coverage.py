"""With σ estimated, 95% intervals cover at least 90% on a right model, whatever n and d."""

import numpy as np
import pytest

from compare.baselines import ExactMixtureRegressor, LaplaceRegressor, MLERegressor, RidgeRegressor
from condmodel.errors import InputError
from improper import SMPRegressor


def coverage(model, n, d, signal, common, replicates=100):
    rng, covered = np.random.default_rng([n, d]), []
    for _ in range(replicates):
        X = rng.normal(size=(n + 40, d)) + common * rng.normal(size=(n + 40, 1))
        y = signal * X @ rng.normal(size=d) / np.sqrt(d) + rng.normal(size=n + 40)
        covered.append(np.mean(np.abs(model.fit(X[:n], y[:n]).predict_dist(X[n:]).cdf(y[n:]) - 0.5) < 0.475))
    return np.mean(covered), np.std(covered) / np.sqrt(replicates)


@pytest.mark.parametrize("model", [SMPRegressor(), RidgeRegressor(), LaplaceRegressor()], ids=str)
@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 1), (3, 6), (5, 3), (16, 14), (10, 30)])
@pytest.mark.parametrize(("signal", "common"), [(0.3, 3), (100, 0)])
def test_the_default_intervals_cover(model, n, d, signal, common):
    assert coverage(model, n, d, signal, common)[0] > 0.9


@pytest.mark.parametrize(("n", "d", "share"), [(20, 17, 0.1), (50, 30, 0.02)])
def test_they_cover_rows_that_differ_in_a_column_that_was_constant(n, d, share):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        X = (rng.random((n + 40, d)) < share).astype(float)
        y = 100 * X @ rng.normal(size=d) + rng.normal(size=n + 40)
        covered.append(np.abs(SMPRegressor().fit(X[:n], y[:n]).predict_dist(X[n:]).cdf(y[n:]) - 0.5) < 0.475)
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("d", [3, 40])
def test_a_virtual_fit_at_such_a_row_is_shown_in_the_users_units(d):
    rng = np.random.default_rng(0)
    X, query = rng.normal(size=(12, d)), rng.normal(size=(1, d))
    X[:, 1] = 5
    model = SMPRegressor().fit(X, X[:, 0] + rng.normal(size=12))
    fits, solution = model.virtual_fits(query, 4.0), model.solution_
    expected = solution.design.matrix(query)[0] @ solution.refit(query, np.array([4.0]))[0] + solution.centre
    assert fits.coef[0, 1] != 0
    assert fits.coef[0] @ query[0] + fits.intercept[0] == pytest.approx(expected)


def test_they_are_not_too_wide_with_rows_to_spare():
    mean, error = coverage(SMPRegressor(), 200, 5, 1, 1)
    assert mean == pytest.approx(0.95, abs=4 * error)


@pytest.mark.parametrize(
    ("model", "n", "d"),
    [
        (RidgeRegressor(0.01), 10, 30),
        (SMPRegressor(0.1), 3, 2),
        (SMPRegressor("theory"), 8, 7),
        (ExactMixtureRegressor(order="given"), 2, 1),
    ],
    ids=str,
)
def test_the_marginal_likelihood_cannot_drive_the_noise_to_nothing(model, n, d):
    mean, error = coverage(model, n, d, 1, 0)
    assert mean > 0.9 - 2 * error


@pytest.mark.parametrize("model", [SMPRegressor, RidgeRegressor, LaplaceRegressor, MLERegressor])
@pytest.mark.parametrize("y", [[0.0] * 4, [7.0] * 4, [0.3, 0.1 + 0.2] * 2])
def test_a_constant_response_needs_a_given_noise(model, y):
    X = np.arange(4.0)[:, None]
    with pytest.raises(InputError, match="y is constant"):
        model().fit(X, y)
    np.testing.assert_allclose(model(noise_scale=1.0).fit(X, y).predict(X), y)
