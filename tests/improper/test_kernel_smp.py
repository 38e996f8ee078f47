"""Kernel SMP against explicit features and literal refits; its tuning; and what it refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from condmodel import kernelmap, kernels
from condmodel.errors import InputError
from condmodel.tuning import lengths
from improper import SMPClassifier, SMPRegressor
from tests.improper import literal
from tests.improper.samples import PLAIN


def quadratic(A, B):
    return (1 + A @ B.T) ** 2


def features(X):
    """Those of `quadratic`: every ordered product of two of (1, x)."""
    X = np.column_stack([np.ones(len(X)), X])
    return (X[:, :, None] * X[:, None]).reshape(len(X), -1)


def wavy(n, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + noise * rng.normal(size=n)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(2, 3), st.floats(-4, 0), st.integers(0, 99))
def test_a_polynomial_kernel_is_literal_refits_on_its_features(n, classes, log_lam, seed):
    rng, lam = np.random.default_rng(seed), 10**log_lam
    X, y, queries = rng.normal(size=(n, 3)), rng.integers(classes, size=n), 2 * rng.normal(size=(2, 3))
    model = SMPClassifier(lam, classes=range(classes), kernel=quadratic, **PLAIN).fit(X, y)
    expected = literal.log_probs(features(X), y, classes, lam, features(queries))
    np.testing.assert_allclose(model.predict_log_proba(queries), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "kernel"), [("matern", Matern(np.sqrt(3), nu=2.5)), ("additive", kernels.additive)]
)
def test_a_named_kernel_is_literal_refits_on_a_root_of_its_matrix(name, kernel):
    X, y = wavy(28)
    values, vectors = np.linalg.eigh(kernel(X, X))
    root, y = vectors * np.sqrt(np.maximum(values, 0)), (y[:25] > 0.5).astype(int)
    found = SMPClassifier(0.003, kernel=name, **PLAIN).fit(X[:25], y).predict_log_proba(X[25:])
    np.testing.assert_allclose(found, literal.log_probs(root[:25], y, 2, 0.003, root[25:]), atol=1e-5)


@pytest.mark.parametrize("n", [6, 40, 1500])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative-binomial"])
def test_regression_is_that_on_the_features_with_weights_and_offsets(family, n):
    rng = np.random.default_rng(n)
    X, queries = rng.normal(size=(n, 3)) / 2, rng.normal(size=(3, 3))
    y, rows = rng.poisson(2, n), {"sample_weight": rng.uniform(0.5, 2, n), "offset": rng.normal(size=n) / 4}
    own = {"gaussian": {"noise_scale": 0.7}, "poisson": {}, "negative-binomial": {"noise_scale": 0.5}}[family]
    same = {"lam": 0.02, "family": family, "max_count": 30, **own, **PLAIN}
    found = SMPRegressor(kernel=quadratic, **same).fit(X, y, **rows).predict_dist(queries, 0.1)
    expected = SMPRegressor(**same).fit(features(X), y, **rows).predict_dist(features(queries), 0.1)
    values = np.arange(6.0)[:, None]
    np.testing.assert_allclose(found.log_prob(values), expected.log_prob(values), atol=1e-5)


def test_with_no_penalty_the_variance_is_infinite_only_outside_the_span():
    X, y = wavy(33)
    same = {"lam": 0, "noise_scale": 1.0, **PLAIN}
    found = SMPRegressor(kernel=quadratic, **same).fit(X[3:], y[3:]).predict_dist(X[:3])
    expected = SMPRegressor(**same).fit(features(X[3:]), y[3:]).predict_dist(features(X[:3]))
    np.testing.assert_allclose([found.loc, found.scale], [expected.loc, expected.scale], rtol=1e-7)
    few = SMPRegressor(kernel=quadratic, **same).fit(X[:5], y[:5]).predict_dist(X[4:6])
    assert few.scale.tolist() == [pytest.approx(2), np.inf]
    with pytest.raises(InputError, match="need a penalty"):
        SMPClassifier(0, kernel="matern").fit(X, y > 0)


@pytest.mark.parametrize("form", [lengths.Matern, lengths.Additive])
def test_the_slopes_of_a_kernel_are_its_finite_differences(form):
    rng = np.random.default_rng(0)
    X, W, point = rng.normal(size=(9, 3)), np.cov(rng.normal(size=(9, 4))), rng.normal(size=4)

    def at(logs):
        return form.at(X, np.exp(logs[0]), np.exp(logs[1:]))

    steps = [np.vdot(W, at(point + h)(X, X) - at(point - h)(X, X)) / 4e-5 for h in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(np.append(*at(point).gram(X)[1](W)), steps, rtol=1e-5)


@pytest.mark.parametrize("kernel", ["matern", "additive"])
def test_tuned_intervals_cover_and_beat_the_linear_model(kernel):
    covered, gains = [], []
    for seed in range(20):
        (X, y), (queries, truth) = wavy(60, seed), wavy(300, 100 + seed)
        law, line = (SMPRegressor(kernel=k).fit(X, y).predict_dist(queries) for k in (kernel, None))
        covered.append(np.mean(np.abs(law.cdf(truth) - 0.5) < 0.475))
        gains.append(np.mean(law.log_prob(truth) - line.log_prob(truth)))
    assert np.mean(covered) > 0.95 - 3 * np.std(covered) / np.sqrt(20)
    assert np.mean(covered) < 0.985 and np.mean(gains) > 0.7


def test_an_idle_column_gets_a_long_length_and_units_do_not_matter():
    X, y = wavy(150)
    model, units = SMPRegressor(kernel="matern").fit(X, y), np.array([1e-9, 1, 1e12])
    assert model.kernel_.lengths[2] > 5 * model.kernel_.lengths[0]
    moved = SMPRegressor(kernel="matern").fit((X + 50) * units, 1e6 * y).predict((X[:5] + 50) * units)
    np.testing.assert_allclose(moved / 1e6, model.predict(X[:5]), atol=1e-6)


def test_the_low_rank_form_covers_and_is_unsure_far_away(monkeypatch):
    monkeypatch.setattr(kernelmap, "MAX_LANDMARKS", 200)
    monkeypatch.setattr(lengths, "_ROWS", 100)
    (X, y), (queries, truth) = wavy(2000), wavy(4000, 1)
    model = SMPRegressor(kernel="matern").fit(X, y)
    covered = np.mean(np.abs(model.predict_dist(queries).cdf(truth) - 0.5) < 0.475)
    assert covered == pytest.approx(0.95, abs=4 * np.sqrt(0.05 * 0.95 * (1 / 2000 + 1 / 4000)))
    assert model.predict(np.full((1, 3), 1e200), return_std=True)[1] > y.std()


def test_the_landmarks_find_a_rare_level(monkeypatch):
    monkeypatch.setattr(kernelmap, "MAX_LANDMARKS", 60)
    X, y = wavy(2000)
    X[:, 2] = np.arange(2000) < 3
    found = SMPRegressor(1e-4, noise_scale=1.0, kernel=quadratic, **PLAIN).fit(X, y).predict(X[:5])
    expected = SMPRegressor(1e-4, noise_scale=1.0, **PLAIN).fit(features(X), y).predict(features(X[:5]))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_groups_are_not_memorised():
    rng = np.random.default_rng(0)
    groups, (centres, levels) = np.arange(30).repeat(6), (rng.normal(size=(530, 2)), rng.normal(size=530))
    X, y = centres[groups] + rng.normal(size=(180, 2)) / 100, levels[groups] + rng.normal(size=180) / 20
    law = SMPRegressor(kernel="matern").fit(X, y, groups=groups).predict_dist(centres[30:])
    assert -law.log_prob(levels[30:]).mean() < np.log(2 * np.pi * np.e) / 2 + 0.2


def test_a_frame_with_text_and_gaps_pickles_and_has_no_coefficients():
    X, y = wavy(120)
    frame = pd.DataFrame(
        {"a": np.where(X[:, 2] > 1.3, np.nan, X[:, 0]), "b": np.where(X[:, 1] > 0, "u", "v")}
    )
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    model = pickle.loads(pickle.dumps(SMPClassifier(kernel="matern").fit(frame[:80], y[:80])))
    assert model.score(frame[80:], y[80:]) > 0.8
    with pytest.raises(AttributeError, match="not linear in the columns"):
        _ = model.coef_
    for ask in model.summary, lambda: model.virtual_fits(frame[:1]):
        with pytest.raises(InputError, match="not linear in the columns"):
            ask()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("rbf", '"matern", "additive" or a function'),
        (Matern, "or a function"),
        (np.eye(20), "or a function"),
        (lambda A, B: A @ B.T + A[:, :1], "not symmetric"),
        (sigmoid_kernel, "not positive semi-definite"),
        (lambda A, B: -rbf_kernel(A, B), "not positive semi-definite"),
        (lambda A, B: B @ A.T, "has the shape"),
        (lambda a, b: np.exp(-np.sum((a - b) ** 2)), "has the shape"),
        (lambda a, b: a @ b, "raised ValueError"),
        (lambda A, B: np.sqrt(A @ B.T), "NaN"),
        (lambda A, B: 1j * A @ B.T, "real numbers"),
        (lambda A, B: rbf_kernel(A, B, 1 / A.var()), "a and b alone"),
    ],
)
def test_what_is_not_a_kernel_is_refused(kernel, message):
    with pytest.raises(InputError, match=message):
        SMPRegressor(kernel=kernel).fit(*wavy(20))


def test_a_function_that_fails_only_at_a_query_is_refused_there():
    def kernel(A, B):
        return A @ B.T - (np.maximum(A - 9, 0) @ np.maximum(B - 9, 0).T) ** 2

    with pytest.raises(InputError, match="not positive semi-definite"):
        SMPRegressor(kernel=kernel).fit(*wavy(20)).predict([[99.0, 0, 0]])


def test_a_kernel_in_single_precision_is_taken():
    X, y = wavy(200)
    single, double = (
        SMPRegressor(0.01, kernel=lambda A, B, t=t: rbf_kernel(A.astype(t), B.astype(t))).fit(X, y)
        for t in (np.float32, float)
    )
    np.testing.assert_allclose(single.predict(X + 0.3), double.predict(X + 0.3), atol=2e-3)


@parametrize_with_checks([SMPClassifier(kernel="additive"), SMPRegressor(kernel="matern")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
