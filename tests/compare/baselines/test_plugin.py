import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp

from compare.baselines import (
    BallClassifier,
    BallRegressor,
    FirthClassifier,
    MLEClassifier,
    MLERegressor,
    RidgeRegressor,
)
from condmodel.errors import FitError
from tests import public

PLAIN = {"fit_intercept": False, "standardize": False}
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


def column(values):
    return np.array(values, dtype=float)[:, None]


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("name", NIST)
def test_least_squares_has_the_certified_digits(name, standardize):
    (certified, deviation), table = public.certified(name), public.table(f"nist/{name}").astype(float)
    X, intercept = table.drop(columns="y").to_numpy(), not name.startswith("NoInt")
    if X.shape[1] == 1:
        X = X ** np.arange(1, len(certified) + 1 - intercept)
    model = MLERegressor(fit_intercept=intercept, standardize=standardize).fit(X, table["y"])
    np.testing.assert_allclose(coefficients(model)[-len(certified) :], certified, rtol=10**-5.5)
    assert model.noise_scale_ == pytest.approx(deviation, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("columns", "published"),  # Hastie, Tibshirani and Friedman's Tables 4.2 and 4.3
    [
        (
            "sbp tobacco ldl famhist obesity alcohol age",
            [-4.13, 0.006, 0.08, 0.185, 0.939, -0.035, 0.001, 0.043],
        ),
        ("tobacco ldl famhist age", [-4.204, 0.081, 0.168, 0.924, 0.044]),
    ],
)
def test_the_mle_matches_the_published_heart_disease_fit(columns, published):
    data = public.table("binary/saheart")
    data["famhist"] = data["famhist"] == "Present"
    model = MLEClassifier().fit(data[columns.split()], data["chd"])
    np.testing.assert_allclose(coefficients(model), published, atol=5e-4)


def test_least_squares_matches_the_published_prostate_fit(reference_data):
    published = json.loads((reference_data / "published/prostate_esl.json").read_text())["least_squares"]
    data = pd.read_csv(reference_data / "regression/prostate.csv")
    X, y, train = data[list(published["coef"])[1:]], data["lpsa"], data["train"] == "T"
    X = (X - X.mean()) / X.std(ddof=0)
    model = MLERegressor().fit(X[train], y[train])
    np.testing.assert_allclose(coefficients(model), list(published["coef"].values()), atol=5e-4)
    assert np.mean((model.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(
        published["test_mse"], abs=5e-4
    )


@pytest.mark.parametrize("name", ["endometrial", "sex2"])
def test_firth_matches_logistf_where_the_mle_does_not_exist(reference_data, name):
    published = json.loads((reference_data / "published/firth.json").read_text())[name]
    data = pd.read_csv(reference_data / published["data"])
    X, y = data[published["names"][1:]], data[published["target"]]
    np.testing.assert_allclose(coefficients(FirthClassifier().fit(X, y)), published["coef"], atol=2e-5)
    with pytest.raises(FitError, match="does not exist"):
        MLEClassifier().fit(X, y)


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    model = FirthClassifier().fit(column([0, 0, 0, 0, 1, 1, 1]), [0, 1, 0, 1, 1, 1, 1])
    np.testing.assert_allclose(coefficients(model), [0, np.log(7)], atol=1e-7)


@given(seed=st.integers(0, 10**6))
def test_firth_solves_its_score_equation_on_separated_data(seed):
    X = np.random.default_rng(seed).standard_t(3, size=(15, 5))
    y = X[:, 0] > 0
    p = FirthClassifier(classes=[False, True], **PLAIN).fit(X, y).predict_proba(X)[:, 1]
    root = X * np.sqrt(p * (1 - p))[:, None]
    leverage = np.diag(root @ np.linalg.pinv(root))
    np.testing.assert_allclose(X.T @ (y - p + leverage * (0.5 - p)), 0, atol=1e-6)


@pytest.mark.parametrize("labels", [(False, True), ("no", "yes"), (-1, 1), (1, 2)])
def test_label_types_give_one_fit(labels):
    model = MLEClassifier().fit(column([0, 0, 0, 0, 1, 1, 1, 1]), np.array(labels)[[0, 0, 0, 1, 0, 1, 1, 1]])
    assert model.coef_[0, 0] == pytest.approx(2.1972246)
    assert model.predict(column([0, 1])).tolist() == list(labels)


def test_collinear_columns_are_fitted_within_their_span_only():
    x = column(range(1, 7))
    model = MLERegressor().fit(np.hstack([x, 2 * x]), [1.1, 1.9, 3.2, 3.8, 5.1, 6.2])
    np.testing.assert_allclose(model.predict([[0, 0], [10, 20]]), [-0.02, 10.18])
    assert model.noise_scale_**2 == pytest.approx(0.128 / 4)
    with pytest.raises(FitError, match="singular"):
        model.predict([[1, 1]])


@pytest.mark.parametrize("standardize", [True, False])
def test_a_large_offset_costs_no_digits_that_matter(standardize):
    i = np.arange(20)
    model = MLERegressor(standardize=standardize).fit(column(1.7e9 + i), 2 * i + 0.5 * (-1.0) ** i)
    assert model.coef_[0] == pytest.approx(1.9924812, rel=1e-7)
    assert 18 * model.noise_scale_**2 == pytest.approx(4.962406, rel=1e-6)


@pytest.mark.parametrize("d", [5, 10, 20])
def test_with_no_rows_to_spare_only_a_penalised_fit_has_a_noise_scale(d):
    rng = np.random.default_rng(d)
    X, y = rng.normal(size=(7, d)), rng.normal(size=7)
    assert np.isfinite(RidgeRegressor().fit(X[:6], y[:6]).predict_dist(X).log_prob(y)).all()
    with pytest.raises(FitError, match="noise_scale"):
        MLERegressor().fit(X[:6], y[:6])


@pytest.mark.parametrize("radius", [0.3, 3.0, 40.0])
@pytest.mark.parametrize("kind", ["gaussian", "logistic", "separated"])
def test_the_ball_fit_matches_a_general_constrained_solver(kind, radius):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 3))
    y = X[:, 0] + (kind != "separated") * rng.normal(size=25)
    if kind == "gaussian":
        model, losses = BallRegressor(radius, **PLAIN).fit(X, y), lambda eta: (y - eta) ** 2 / 2
    else:
        model, losses = (
            BallClassifier(radius, **PLAIN).fit(X, y > 0),
            lambda eta: np.logaddexp(0, -np.sign(y) * eta),
        )
    inside = {"type": "ineq", "fun": lambda theta: radius**2 - theta @ theta}
    literal = minimize(lambda theta: losses(X @ theta).sum(), np.zeros(3), constraints=inside, tol=1e-12)
    assert np.linalg.norm(model.coef_) <= radius * (1 + 1e-12)
    assert losses(X @ model.coef_.ravel()).sum() == pytest.approx(literal.fun, abs=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
def test_on_separated_classes_the_ball_fit_reaches_a_distant_boundary(classes):
    X = np.random.default_rng(0).normal(size=(4, 3))
    model = BallClassifier(500.0, classes=range(classes), **PLAIN).fit(X, [0, 1, 1, 0])
    assert np.linalg.norm(model.estimate_.theta) == pytest.approx(500)


@pytest.mark.parametrize("settings", [{}, PLAIN])
def test_least_squares_finds_the_rank_of_a_wide_design(settings):
    rng = np.random.default_rng(0)
    factors, loadings, y = rng.normal(size=(13, 2)), rng.normal(size=(2, 30)), rng.normal(size=10)
    wide, narrow = (MLERegressor(**settings).fit(X[:10], y) for X in (factors @ loadings, factors))
    np.testing.assert_allclose(wide.predict(factors @ loadings), narrow.predict(factors))
    assert wide.noise_scale_ == pytest.approx(narrow.noise_scale_)


@pytest.mark.parametrize("radius", [1e3, 1e5])
def test_beyond_underflow_the_ball_fit_still_minimises_the_loss(radius):
    signed = np.array([[2.0, 1], [1, -3], [5, 0]])
    model = BallClassifier(radius, **PLAIN).fit(signed * [[1], [-1], [1]], [1, 0, 1])

    def log_loss(angle):
        return logsumexp(-radius * signed @ [np.cos(angle), np.sin(angle)])

    angle = minimize_scalar(log_loss, bounds=(-1, 1), options={"xatol": 1e-12}).x
    np.testing.assert_allclose(model.coef_[0], radius * np.array([np.cos(angle), np.sin(angle)]), rtol=1e-5)


def test_partly_separated_classes_take_the_ball_fit_to_its_boundary():
    X, y = np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]]), [1, 1, 0, 1]
    coef = BallClassifier(200.0, **PLAIN).fit(X, y).coef_[0]
    np.testing.assert_allclose(coef, [np.log(2), np.sqrt(200**2 - np.log(2) ** 2)], atol=1e-6)
