"""Tuning on rows that come in groups, or as copies."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from compare import baselines
from condmodel.errors import InputError
from condmodel.families import Gaussian, Logistic, Softmax
from condmodel.fitting import newton
from condmodel.fitting.leaveout import leave_out
from condmodel.fitting.objective import Objective
from condmodel.problem import pose
from improper import SMPClassifier, SMPRegressor

REGRESSORS = [SMPRegressor(), baselines.RidgeRegressor(), baselines.LaplaceRegressor()]


@pytest.mark.parametrize(("family", "share"), [(Gaussian(), 1e-9), (Logistic(), 0.1), (Softmax(3), 0.1)])
@pytest.mark.parametrize("size", [1, 2, 7])
def test_leaving_out_a_group_matches_a_literal_refit(family, share, size):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(420, 4)), rng.uniform(0.5, 2, 420)
    y = family.predictive(X[:, : family.outputs]).sample(rng)
    groups = rng.permutation(420) // size
    problem = replace(pose(X, y, family, False, False, weights=weights, groups=groups), precision=1.0)
    found, parts = newton.fit(problem), []
    leave_out(problem, found, lambda part: parts.append(part) or 0)
    held = groups == 0
    literal = newton.fit(Objective(family, X[~held], y[~held], 1.0, weights[~held]))
    eta, root = X[held] @ literal.theta, np.tensordot(X[held], literal.whitener(), 1)
    assert np.abs(parts[0].eta[:size] - eta).max() < share * np.abs(X[held] @ found.theta - eta).max()
    np.testing.assert_allclose(parts[0].spread[:size], root @ root.mT, atol=share * np.max(root @ root.mT))


def subjects(rng, count, d):
    """Five near copies of each subject."""
    groups = np.arange(count).repeat(5)
    return rng.normal(size=(count, d))[groups] + 0.05 * rng.normal(size=(5 * count, d)), groups


@pytest.mark.parametrize(
    "model",
    [
        SMPClassifier(),
        SMPClassifier(calibrate=True),
        baselines.RidgeClassifier(),
        baselines.LaplaceClassifier(),
    ],
    ids=str,
)
@pytest.mark.parametrize("d", [10, 60])
def test_repeated_subjects_do_not_make_noise_look_like_signal(model, d):
    rng, losses = np.random.default_rng(d), []
    for _ in range(10):
        X, groups = subjects(rng, 40, d)
        y, new = rng.integers(2, size=40), rng.normal(size=(50, d))
        fits = clone(model).fit(X, y[groups], groups=groups), clone(model).fit(X[::5], y)
        losses.append([-fit.predict_log_proba(new).mean() for fit in fits])
    grouped, single = np.transpose(losses)
    assert np.median(grouped) < np.log(2) + 0.05  # the intercept alone costs 1/80
    assert np.mean(grouped - single) < 3 * np.std(grouped - single) / np.sqrt(10) + 0.01


@pytest.mark.parametrize("model", REGRESSORS, ids=str)
@pytest.mark.parametrize("given_as", ["groups", "copies", "weights"])
@pytest.mark.parametrize("d", [10, 30])
def test_intervals_cover_new_subjects(model, given_as, d):
    rng, covered = np.random.default_rng(d), []
    for _ in range(30):
        (X, groups), new = subjects(rng, 15, d), rng.normal(size=(40, d))
        y = (X[::5, 0] + rng.normal(size=15))[groups]
        if given_as == "groups":
            model.fit(X, y + 0.05 * rng.normal(size=75), groups=groups)
        elif given_as == "copies":
            model.fit(X[::5][groups], y)
        else:
            model.fit(X[::5], y[::5], sample_weight=np.full(15, 5))
        covered.append(
            np.mean(np.abs(model.predict_dist(new).cdf(new[:, 0] + rng.normal(size=40)) - 0.5) < 0.475)
        )
    assert np.mean(covered) > 0.9


def test_large_groups_do_not_hide_a_signal_within_them():
    rng, groups = np.random.default_rng(0), np.arange(6).repeat(100)
    X = rng.normal(size=(600, 5))
    model = baselines.RidgeRegressor().fit(
        X, X[:, 0] + rng.normal(size=6)[groups] + rng.normal(size=600), groups=groups
    )
    assert model.coef_[0] == pytest.approx(1, abs=4 * np.sqrt(2 / 600))


@pytest.mark.parametrize("model", REGRESSORS, ids=str)
def test_one_group_of_nearly_all_the_rows_does_not_hide_the_noise(model):
    rng = np.random.default_rng(0)
    for _ in range(10):
        X = rng.normal(size=(40, 3))
        model.fit(X, X[:, 0] + rng.normal(size=40), groups=np.minimum(np.arange(40), 2))
        assert model.noise_scale_ > 1 - 4 / np.sqrt(2 * 36)


def test_one_group_cannot_be_tuned_on():
    with pytest.raises(InputError, match="one group"):
        SMPClassifier().fit([[0.0], [1], [2]], [0, 1, 1], groups=["a"] * 3)
