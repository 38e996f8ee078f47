"""The nested-model estimators against literal fits of every model."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import compare
from compare.selection import NestedCpRegressor, NestedMixtureRegressor

PLAIN = {"fit_intercept": False, "standardize": False}


@parametrize_with_checks([NestedCpRegressor(), NestedMixtureRegressor(random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n", "collinear"), [(30, False), (30, True), (4, False)])
@pytest.mark.parametrize("intercept", [False, True])
def test_cp_equals_a_fit_of_every_model(n, collinear, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6))
    if collinear:
        X[:, 1] = 2 * X[:, 0]
    y = X[:, :3].sum(1) + 0.7 * rng.normal(size=n)
    designs = [np.c_[np.ones((n, int(intercept))), X[:, :D]] for D in range(7)]
    fits = [(Z, *np.linalg.lstsq(Z, y)[:3:2]) for Z in designs]
    size = np.argmin([round(np.sum((y - Z @ theta) ** 2) + 2 * 0.49 * rank, 9) for Z, theta, rank in fits])
    model = NestedCpRegressor(noise_scale=0.7, fit_intercept=intercept).fit(X, y)
    assert model.size_ == size
    np.testing.assert_allclose(model.predict(X), fits[size][0] @ fits[size][1])


@pytest.mark.parametrize("intercept", [False, True])
def test_the_mixture_equals_ratios_of_evidences(intercept):
    rng = np.random.default_rng(1)
    X, y, tau, sigma = rng.normal(size=(8, 3)), 2 * rng.normal(size=8), 1.5, 0.8
    centred = y - intercept * y[:7].mean()

    def evidence(rows):
        if not rows:
            return 0.0
        designs = [np.c_[np.ones((8, int(intercept))), X[:, :D]][rows] for D in range(4)]
        covariances = [tau**2 * Z @ Z.T + sigma**2 * np.eye(len(rows)) for Z in designs]
        return special.logsumexp(
            [stats.multivariate_normal(cov=C).logpdf(centred[rows]) for C in covariances], b=1 / 4
        )

    model = NestedMixtureRegressor(tau, sigma, fit_intercept=intercept, standardize=False, random_state=0)
    order = model.fit(X[:7], y[:7]).order_.tolist()
    expected = special.logsumexp([evidence([*order[:i], 7]) - evidence(order[:i]) for i in range(8)], b=1 / 8)
    assert model.predict_dist(X[7:]).log_prob(y[7])[0] == pytest.approx(expected)


def test_the_evidence_finds_the_true_model():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(400, 8))
    weights = (
        NestedMixtureRegressor(random_state=0, **PLAIN)
        .fit(X, X[:, :3].sum(1) + rng.normal(size=400))
        .model_weights_
    )
    np.testing.assert_allclose(weights[0], 1 / 9)
    assert weights[-1].argmax() == 3


def test_the_study_runs():
    study = tomllib.loads((Path(__file__).parents[3] / "studies/nested.toml").read_text(encoding="utf-8"))
    summary = compare.run(study | {"sizes": [30], "replicates": 2, "queries": 10}, workers=0).summary()
    assert {"nested-cp", "nested-mixture", "smp"} <= set(summary["method"])
    assert (summary["failed"] == 0).all()
    assert (summary["kl_to_truth"] > 0).all()
