"""SubsetRegressor as an estimator, and on the inputs that break least squares."""

import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from compare.selection import SubsetRegressor
from condmodel.errors import InputError
from tests import public


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    return X, 3 + X[:, [1, 4, 6]] @ [2, -2, 2] + 0.5 * rng.normal(size=200)


@parametrize_with_checks([SubsetRegressor(), SubsetRegressor("slope")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("criterion", "constant"), [("cp", 2), ("bic", np.log(200)), ("slope", 2)])
def test_the_choice_minimises_the_criterion_and_is_least_squares(sample, criterion, constant):
    X, y = sample
    model = SubsetRegressor(criterion).fit(X, y)
    sizes = np.arange(9)
    variance = (model.rss_ / (199 - sizes)).min() if criterion == "slope" else model.rss_[-1] / 191
    assert model.noise_scale_**2 == pytest.approx(variance)
    assert model.support_.sum() == np.argmin(model.rss_ / variance + constant * sizes)
    assert model.support_[[1, 4, 6]].all()
    theta = np.linalg.lstsq(np.c_[np.ones(200), X[:, model.support_]], y)[0]
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_[model.support_]], theta)
    expected = stats.norm.logpdf(y, X @ model.coef_ + model.intercept_, np.sqrt(variance))
    np.testing.assert_allclose(model.predict_dist(X).log_prob(y), expected)


def test_the_constant_and_the_largest_size_are_obeyed(sample):
    assert SubsetRegressor(constant=0).fit(*sample).support_.all()
    assert not SubsetRegressor(constant=1e6).fit(*sample).support_.any()
    assert not SubsetRegressor(max_size=0).fit(*sample).support_.any()
    limited = SubsetRegressor(max_size=2).fit(*sample)
    assert limited.support_.sum() == 2
    assert limited.noise_scale_ == SubsetRegressor().fit(*sample).noise_scale_


def test_units_and_offsets_do_not_matter(sample):
    X, y = sample
    moved = (X + 1e6) * np.logspace(-170, 170, 8)
    plain, other = SubsetRegressor().fit(X, y), SubsetRegressor().fit(moved, 1e-9 * y + 1)
    np.testing.assert_array_equal(plain.subsets_, other.subsets_)
    np.testing.assert_allclose((other.predict(moved) - 1) * 1e9, plain.predict(X), atol=1e-5)


def test_collinear_columns_count_once():
    x = np.arange(1.0, 7)
    model = SubsetRegressor().fit(np.c_[x, 2 * x], [1.1, 1.9, 3.2, 3.8, 5.1, 6.2])
    assert model.support_.tolist() == [True, False]
    assert (model.intercept_, model.coef_[0], model.rss_[-1]) == pytest.approx((-0.02, 1.02, 0.128))
    assert model.noise_scale_**2 == pytest.approx(0.128 / 4)


@pytest.mark.parametrize("first", [0, 1, 2])
def test_a_dependency_blurred_by_an_offset_is_still_one(sample, first):
    X, y = sample
    columns = np.roll(np.c_[X[:, 1], X[:, 4], (X[:, 1] + X[:, 4]) / 3 + 1.7e9], first, axis=1)
    assert SubsetRegressor(constant=0).fit(columns, y).support_.sum() == 2


def test_large_offset():
    i = np.arange(20)
    model = SubsetRegressor().fit(1.7e9 + i[:, None], 2 * i + 0.5 * (-1.0) ** i)
    assert (model.coef_[0], model.rss_[1]) == pytest.approx((1.9924812, 4.962406), abs=1e-6)


def powers(name, degree):
    table = public.table(f"nist/{name}")
    return table["x"].to_numpy(float)[:, None] ** np.arange(1, degree + 1), table["y"]


def test_filip_has_its_certified_digits():
    model = SubsetRegressor(constant=0).fit(*powers("Filip", 10))
    certified = public.certified("Filip")[0]
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_], certified, rtol=1e-6)


def test_wampler1_asks_for_a_noise_scale():
    X, y = powers("Wampler1", 5)
    with pytest.raises(InputError, match="noise_scale"):
        SubsetRegressor().fit(X, y)
    np.testing.assert_allclose(SubsetRegressor(noise_scale=1e-3).fit(X, y).coef_, 1, rtol=1e-6)


@pytest.mark.parametrize("columns", [5, 10])
@pytest.mark.parametrize("criterion", ["cp", "bic", "slope"])
def test_no_residual_degree_of_freedom_asks_for_a_noise_scale(columns, criterion):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(6, columns)), rng.normal(size=6)
    with pytest.raises(InputError, match="noise_scale"):
        SubsetRegressor(criterion).fit(X, y)
    assert np.isfinite(SubsetRegressor(noise_scale=0.5).fit(X, y).predict_dist(X).log_prob(y)).all()


@pytest.mark.parametrize("true", [[], [2, 17, 30]])
def test_an_exact_fit_by_fewer_columns_is_chosen(true):
    X = np.random.default_rng(2).normal(size=(100, 40))
    model = SubsetRegressor(max_seconds=60).fit(X, X[:, true].sum(1) + 0.1)
    assert np.flatnonzero(model.support_).tolist() == true
    with pytest.raises(InputError, match="noise_scale"):
        model.predict_dist(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "aic"},
        {"noise_scale": 0},
        {"noise_scale": "high"},
        {"constant": -1},
        {"max_size": 1.5},
        {"max_seconds": np.nan},
        {"criterion": "slope", "noise_scale": 1.0},
    ],
)
def test_wrong_settings_are_named(sample, settings):
    with pytest.raises(InputError, match=list(settings)[-1]):
        SubsetRegressor(**settings).fit(*sample)
