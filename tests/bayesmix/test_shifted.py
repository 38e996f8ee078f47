import numpy as np
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesmix import ShiftedMixtureClassifier
from bayesmix.shifted.potential import ShiftedRows
from condmodel import online_loss
from condmodel.errors import InputError
from condmodel.families import class_family
from condmodel.fitting.objective import Objective

PLAIN = {"order": "given", "fit_intercept": False, "standardize": False}
ROWS = np.array([(1, 0.5), (-1, 0.25), (0.5, -1), (2, 1), (-0.5, -0.5)])
LABELS, QUERIES = np.array([1, 0, 0, 1, 1]), np.array([(1.0, 1), (-3, 2)])


def by_quadrature(X, y, queries, tau, mus, classes=2, nodes=81):
    """The definition, on a grid that is finest near 0: the mean prediction, and each round's log loss."""
    family, line = class_family(classes), np.linspace(-1, 1, nodes) * np.arcsinh(6 * tau)
    grid = np.stack(np.meshgrid(*[line] * (X.shape[1] * (classes - 1))), axis=-1)
    grid = grid.reshape(-1, X.shape[1], classes - 1)
    law = np.prod(np.cosh(grid) * np.exp(-(np.sinh(grid) ** 2) / (2 * tau**2)), axis=(1, 2))
    law, theta = law / law.sum(), np.sinh(grid)
    total, losses = law.copy(), []
    for x, label, mu in zip(X, y, np.full(len(y), mus), strict=True):
        p = (1 - mu) * np.exp(family.log_probs(x @ theta)[:, label]) + mu / classes
        losses.append(-np.log(law @ p))
        law = law * (p + law @ p) / 2
        law /= law.sum()
        total += law
    plain = np.tensordot(total / (len(y) + 1), np.exp(family.log_probs(queries @ theta)), 1)
    return (1 - mu) * plain + mu / classes, np.array(losses)


def sample(n, d, classes, signal=1.0, flipped=0.0):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((n, d))
    y = (signal * X @ rng.standard_normal((d, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return X, np.where(rng.random(n) < flipped, rng.integers(classes, size=n), y)


def test_the_worked_values():
    worked = [0.62424, 0.43719]
    assert by_quadrature(ROWS, LABELS, QUERIES, 2, 0.1)[0][:, 1] == pytest.approx(worked, abs=1e-5)
    model = ShiftedMixtureClassifier(2.0, 0.1, mc_tol=1e-5, max_draws=10**6, random_state=0, **PLAIN)
    found = model.fit(ROWS, LABELS).predict_proba(QUERIES)[:, 1]
    # The draws are independent, and a probability's standard deviation is at most ½.
    assert found == pytest.approx(worked, abs=4 * 0.5 / np.sqrt(model.diagnostics_.chains / 2))


@pytest.mark.parametrize(
    ("n", "d", "classes", "tau", "signal", "flipped"),
    [(200, 2, 2, 2, 1, 0), (150, 1, 3, 2, 1, 0), (100, 2, 2, 10, 30, 0), (100, 2, 2, 8, 30, 0.3)],
)
def test_the_error_against_quadrature_is_the_one_reported(n, d, classes, tau, signal, flipped):
    X, y = sample(n, d, classes, signal, flipped)
    exact = by_quadrature(X, y, X[:40], tau, 0.01, classes, nodes=121)[0]
    errors, reported = [], []
    for seed in range(6):
        model = ShiftedMixtureClassifier(tau, 0.01, mc_tol=0.01, random_state=seed, **PLAIN).fit(X, y)
        errors.append(np.sum(exact * (np.log(exact) - model.predict_log_proba(X[:40]))) / 40)
        reported.append(model.diagnostics_.mc_kl)
    assert np.mean(errors) < model.diagnostics_.tolerance
    # At worst the ratio is F(6, 18), which leaves this range once in 500 times.
    assert 1 / 15 < np.mean(errors) / np.mean(reported) < 6


@pytest.mark.parametrize("classes", [2, 4])
def test_the_potential_and_its_gradient(classes):
    (X, y), rng, family = sample(30, 3, classes), np.random.default_rng(0), class_family(classes)
    offset = rng.standard_normal(30) if classes == 2 else None
    objective = Objective(family, X, y, 0.5, offset=offset)
    rows, shifts = ShiftedRows(objective, np.float64), rng.random((30, 4))
    z, way = rng.standard_normal((2, 4, 5, 3 * (classes - 1)))
    likelihoods = np.exp(family.log_prob(objective.predictor(z.reshape(4, 5, 3, -1)), y))
    value, gradient = rows.potential(z, shifts)
    assert value == pytest.approx(np.vecdot(z, z) / 4 - np.log(likelihoods + shifts.T[:, None]).sum(axis=2))
    above, below = (rows.potential(z + step * way, shifts)[0] for step in (1e-6, -1e-6))
    assert np.vecdot(gradient, way) == pytest.approx((above - below) / 2e-6, abs=1e-6)


def test_the_rounds_are_those_of_the_definition():
    X, y = sample(100, 2, 2)
    losses = online_loss(ShiftedMixtureClassifier(2.0, mc_tol=2e-4, random_state=0, **PLAIN), X, y)
    gaps = losses - by_quadrature(X, y, X[:1], 2, 1 / (np.arange(100) + 2))[1]
    assert np.mean(gaps**2) / 2 < 2e-4 * np.mean(np.minimum(1, 2 / np.arange(1, 101))) * 4


def test_partial_fit_gives_the_fit_and_the_parts_average_to_it():
    X, y = sample(60, 2, 3)
    whole = ShiftedMixtureClassifier(random_state=0).fit(X, y)
    pieces = ShiftedMixtureClassifier(random_state=0).partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert pieces.predict_proba(X) == pytest.approx(whole.predict_proba(X))
    assert np.mean([part.probs for part in whole.predict_parts(X)], axis=0) == pytest.approx(
        whole.predict_proba(X)
    )
    assert whole.smoothing_ == 6 / (2 * 66)


def test_an_offset_is_added_to_the_log_odds():
    model = ShiftedMixtureClassifier(1e-4, 0.0, random_state=0, **PLAIN).fit(ROWS, LABELS, offset=np.ones(5))
    assert model.predict_proba(QUERIES, offset=[2, -1])[:, 1] == pytest.approx(expit([2, -1]), abs=1e-3)


def test_it_warns_when_the_draws_run_out():
    with pytest.warns(ConvergenceWarning, match="max_draws"):
        model = ShiftedMixtureClassifier(2.0, mc_tol=1e-9, max_draws=500, random_state=0).fit(ROWS, LABELS)
    assert not model.diagnostics_.converged


@pytest.mark.parametrize(
    "setting", [{"smoothing": 1}, {"smoothing": -0.1}, {"order": "average"}, {"mc_tol": 0}, {"max_draws": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        ShiftedMixtureClassifier(**setting).fit(ROWS, LABELS)


@parametrize_with_checks([ShiftedMixtureClassifier(1.0, mc_tol=0.1, random_state=0)])
def test_scikit_learn_accepts(estimator, check):
    check(estimator)
