import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from condmodel.errors import InputError
from improper import SMPRegressor
from tests.improper.samples import PLAIN, WORKED_QUERIES, WORKED_X


def refit(X, y, lam, sigma, x, response):
    """The minimiser of (33), as one least-squares problem."""
    ridge = np.sqrt(2 * (len(y) + 1) * lam) * sigma * np.eye(len(x))
    return np.linalg.lstsq(np.vstack([X, x, ridge]), np.concatenate([y, [response], 0 * x]))[0]


def log_numerator(X, y, lam, sigma, x, response):
    theta = refit(X, y, lam, sigma, x, response)
    return norm.logpdf(response, theta @ x, sigma) - lam * theta @ theta


@pytest.mark.parametrize(
    ("lam", "mean", "variance"),
    [(0, [1.691111, -2.026420], [1.96, 45.871355]), (0.05, [1.520928, -1.884286], [1.779592, 24.687922])],
)
def test_worked_values(lam, mean, variance):
    model = SMPRegressor(lam, noise_scale=1, **PLAIN).fit(WORKED_X, [1.2, -0.7, 0.1, 2.9, -1])
    law = model.predict_dist(WORKED_QUERIES)
    assert law.mean == pytest.approx(mean, abs=5e-7)
    assert law.variance == pytest.approx(variance, abs=5e-7)


def test_gaussian_location():
    y = np.array([0.3, -1, 2, 4])
    law = SMPRegressor(0, noise_scale=1, **PLAIN).fit(np.ones((4, 1)), y).predict_dist([[1.0]])
    assert (law.mean[0], law.variance[0]) == pytest.approx((y.mean(), (1 + 1 / 4) ** 2))


@given(
    rows=st.integers(2, 12),
    columns=st.sampled_from([1, 3, 6, 30]),
    lam=st.sampled_from([1e-3, 0.1, 5]),
    sigma=st.sampled_from([0.2, 1, 4]),
    preprocess=st.booleans(),
    seed=st.integers(0, 999),
)
def test_density_leverage_and_virtual_fits_match_literal_refits(rows, columns, lam, sigma, preprocess, seed):
    """The density times the normaliser is the numerator. It integrates to 1, so both are right."""
    rng = np.random.default_rng(seed)
    X, y, responses = rng.normal(2, 3, (rows + 1, columns)), rng.normal(5, 2, rows), np.array([-4, 1, 9.0])
    centre, spread, offset = (X[:-1].mean(0), X[:-1].std(0), y.mean()) if preprocess else (0, 1, 0)
    Z = np.column_stack([np.full(rows + 1, float(preprocess)), (X - centre) / spread])
    model = SMPRegressor(lam, noise_scale=sigma, fit_intercept=preprocess, standardize=preprocess).fit(
        X[:-1], y
    )
    found = model.predict_dist(X[-1:]).log_prob(responses[:, None])[:, 0] + model.leverage(X[-1:])
    arguments = Z[:-1], y - offset, lam, sigma, Z[-1]
    assert found == pytest.approx([log_numerator(*arguments, r - offset) for r in responses], rel=1e-7)
    fits = model.virtual_fits(X[-1:], responses[:, None])
    for coef, intercept, response in zip(fits.coef[:, 0], fits.intercept[:, 0], responses, strict=True):
        theta = refit(*arguments, response - offset)
        assert coef == pytest.approx(theta[1:] / spread, abs=1e-8)
        assert X @ coef + intercept == pytest.approx(Z @ theta + offset, abs=1e-7)


def test_collinear_columns_have_infinite_variance_off_their_line():
    x, y = np.arange(1.0, 7), np.array([1.1, 1.9, 3.2, 3.8, 5.1, 6.2])
    X, queries = np.column_stack([x, 2 * x]), np.array([[10, 20], [10, 20.01]])
    model = SMPRegressor(0).fit(X, y)
    law, inflation = model.predict_dist(queries), 1 + 1 / 6 + (10 - 3.5) ** 2 / 17.5
    assert law.mean[0] == pytest.approx(-0.02 + 1.02 * 10)
    assert law.variance == pytest.approx([0.128 / 4 * inflation**2, np.inf])
    assert law.log_prob(10)[1] == -np.inf
    assert model.leverage(queries) == pytest.approx([np.log(inflation), np.inf])
    fits = model.virtual_fits(queries, 3.0)
    assert fits.coef[1] @ queries[1] + fits.intercept[1] == pytest.approx(3)
    assert X @ fits.coef[1] + fits.intercept[1] == pytest.approx(-0.02 + 1.02 * x)


@pytest.mark.parametrize("columns", [5, 6, 10, 40])
def test_as_many_columns_as_rows(columns):
    rng = np.random.default_rng(columns)
    X, y = rng.normal(size=(7, columns)), rng.normal(size=6)
    assert np.isfinite(SMPRegressor().fit(X[:6], y).predict_dist(X).log_prob(0)).all()
    variance = SMPRegressor(0, noise_scale=1, **PLAIN).fit(X[:6], y).predict_dist(X).variance
    hat = np.diag(X[:6] @ np.linalg.pinv(X[:6]))
    assert variance[:6] == pytest.approx((1 + hat) ** 2)
    assert np.isinf(variance[6]) == (columns > 6)


def test_a_design_of_zeros_spans_only_zero():
    law = (
        SMPRegressor(0, noise_scale=2, **PLAIN)
        .fit(np.zeros((3, 2)), [1, 2, 3])
        .predict_dist([[0, 0], [0, 1]])
    )
    assert law.variance.tolist() == [4, np.inf]


@pytest.mark.parametrize("standardize", [True, False])
def test_a_large_offset(standardize):
    i = np.arange(20)
    X = 1.7e9 + i[:, None]
    model = SMPRegressor(0, standardize=standardize).fit(X, 2 * i + 0.5 * (-1.0) ** i)
    assert np.diff(model.predict(X[[0, -1]]))[0] / 19 == pytest.approx(1.9924812, abs=2e-7)
    assert 18 * model.noise_scale_**2 == pytest.approx(4.962406, rel=2e-7 if standardize else 2e-6)


def test_filip_keeps_its_digits(reference_data):
    """The training leverages of a degree-10 polynomial, against those in an orthogonal basis."""
    frame = pd.read_csv(reference_data / "nist" / "Filip.csv")
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    X = x[:, None] ** np.arange(1, 11)
    basis = np.linalg.qr(np.polynomial.legendre.legvander((x - x.mean()) / 3, 10))[0]
    law = SMPRegressor(0, noise_scale=1).fit(X, y).predict_dist(X)
    assert law.mean == pytest.approx(basis @ (basis.T @ y), rel=1e-6)
    assert law.scale == pytest.approx(1 + np.sum(basis**2, axis=1), rel=1e-6)


def test_defaults_follow_the_units_of_the_response():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y = X[:, 0] + rng.normal(size=30)
    law = SMPRegressor().fit(X, y).predict_dist(X)
    moved = SMPRegressor().fit(X * 1e-5 + 3, y * 1e6 - 40).predict_dist(X * 1e-5 + 3)
    assert moved.mean == pytest.approx(law.mean * 1e6 - 40, rel=1e-6)
    assert moved.scale == pytest.approx(law.scale * 1e6, rel=1e-6)


def test_far_queries_are_finite_until_they_are_refused():
    model = SMPRegressor().fit(WORKED_X, [1.2, -0.7, 0.1, 2.9, -1])
    assert np.isfinite(model.predict_dist(WORKED_QUERIES * 1e90).log_prob(0)).all()
    with pytest.raises(InputError, match="standard deviations"):
        model.predict(WORKED_QUERIES * 1e200)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("rows", [1, 50_000])
@pytest.mark.parametrize("settings", [{}, {"lam": 0, "noise_scale": 1.0, **PLAIN}])
@pytest.mark.parametrize("varying", [0, 1, 2])
def test_a_query_that_is_not_finite_is_refused_even_in_an_unused_column(value, rows, settings, varying):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(20, 2)) * (np.arange(2) < varying), np.zeros((rows, 2))
    queries[-1, -1] = value
    with pytest.raises(InputError, match="NaN or infinity"):
        SMPRegressor(**settings).fit(X, rng.normal(size=20)).predict(queries)
